"""The large value network's sparse features form a bag of embedding rows for each run, pile, rank and suit.

Unlike the small network's features, these relate each run to the rest of the state and to the unseen cards.
`spider_gym.features.cards` defines their terms. Stored weights depend on the order of the rows, so
it must not change.
"""

import math
from itertools import accumulate

import numpy as np

from spider_agents.players.search.features import AMOUNTS, encode_amounts, known_packets
from spider_gym.kernels import (
    ABSENT,
    BREAK,
    DECK,
    DEPTHS,
    IN_ORDER,
    LINKS,
    ON_TABLE,
    PACKETS,
    PILES,
    RANK,
    RANKS,
    SUITS,
    UNSEEN,
    Struct,
    analyse,
    count_bits,
    count_of,
    elsewhere,
    face_down,
    helpful_cards,
    inlined,
    inner,
    is_trapped,
    kernel,
    shortfall,
    unsigned,
    wide,
)
from spider_gym.support import Array

# A phase is the number of packets left, and whether blanks were turned, dealt, both or neither.
PHASES = 4 * (PACKETS + 1)
_LAYERS = 4  # Layers are coarser buckets of depth.
_LAYER = np.array([0, 1, 1, 2, 2, 3, 3, 3], np.int8)

# Each feature has a block of rows, of the shape (cases, values in each case). A bag selects one row of each
# of its blocks. A value that is too large gets its case's last row.
BLOCKS = {
    "run": {
        "high": (LINKS * _LAYERS, RANKS),
        "low": (2 * _LAYERS, RANKS),  # The cases are the layer, and whether the run is open.
        "length": (LINKS * 2, RANKS),  # The cases are the link, and whether the run is open.
        "depth": (LINKS * 2, DEPTHS),
        # The nearest open host has a depth, is in this pile, or is absent.
        "host": (LINKS * _LAYERS, DEPTHS + 2),
        # The host of its own suit has a layer, is in this pile, or has 2, 1 or 0 copies unseen.
        "own_suit_host": (LINKS * 2, _LAYERS + 4),
        "unseen_hosts": (LINKS * 2, 9),  # The cases are the link, and whether a host is on top.
        # A guest is a card that would go on the run. The cases are the unseen guests of the run's suit, and
        # whether the run is open.
        "unseen_guests": (2 * 3, 9),
        "step": (2, RANKS),  # This is the difference in rank to the card under the run.
        "places_short": (2 * 3, 5),  # This counts the free places lacking to uncover the run.
        "suit_missing": (3, 7),  # This counts its suit's ranks that are not face up, by the run's length.
    },
    "pile": {
        "phase": (4, PACKETS + 1),
        "face_down": (3, 6),  # The cases are a top card that is known, just turned or just dealt.
        "remembered_rank": (1, RANKS + 1),
        "runs": (2, 12),  # From here on, the cases include whether the pile has face-down cards.
        "effort": (2, 20),  # This is the effort of clearing the pile.
        "places_short": (2 * 4, 6),  # The cases also include the free places spent.
        "free_places": (2, 4),
    },
    "rank": {
        "phase": (4, PACKETS + 1),
        "unseen": (RANKS, 9),
        "on_top": (4, 4),  # This counts the top cards of the rank, by the top runs out of order that want it.
        "near": (5, 5),  # This counts the same for open runs in the first three layers.
        "anywhere": (7, 7),
        "surplus": (9, 9),  # This is its face-up cards less those of the rank below, by its unseen cards.
        "unseen_below": (4, 9),  # The cases are the number of its cards on top.
        "wanted_near": (5, 9),  # This counts its unseen cards, by the near runs that want it.
    },
    "suit": {
        "phase": (4, PACKETS + 1),
        # Each card has its nearest layer, or is not face up. The cases are its unseen copies.
        **{f"rank_{rank}": (3, _LAYERS + 1) for rank in range(1, RANKS + 1)},
        "missing": (3, RANKS + 1),  # The cases are the suit's completed runs.
        "pieces": (4, RANKS + 1),  # This counts the runs that hold its face-up ranks, by the ranks missing.
        "effort": (4, 16),  # This is the effort of uncovering those runs, in threes, by the ranks missing.
        "places_short": (4, 6),
        "longest": (1, RANKS + 1),
        "from_king": (1, RANKS + 1),
    },
    "global": {
        "free_places": (PHASES, 5),
        "completed": (PACKETS + 1, 9),
        "face_down": (PACKETS + 1, 23),  # This and the runs are counted in twos.
        "runs": (PACKETS + 1, 24),
        "breaks": (PACKETS + 1, 24),
        "joker_rank": (1, RANKS + 1),
        "run_would_trap": (1, 2),
        "known_packets": (1, 3),
        # This counts the piles in which a card can be turned without filling a free place.
        "turns_at_hand": (4, 5),
        "turns_in_reach": (4, 5),  # This also counts those that leave free places filled.
        "gaps_at_hand": (4, 4),
        "would_move": (4, 11),  # These are the tenths of the unseen cards that would fit on a top card.
        "would_host": (4, 11),  # These are the tenths that would host a top run which is out of order.
        "would_join": (4, 11),  # These are the twentieths that would join a top run in its suit.
    },
}
SHAPES_OF_BLOCKS = [shape for blocks in BLOCKS.values() for shape in blocks.values()]
_STARTS = np.array(list(accumulate(map(math.prod, SHAPES_OF_BLOCKS), initial=0)))
_NUMBERS = np.array([numbers for _, numbers in SHAPES_OF_BLOCKS])
ROWS = int(_STARTS[-1])
_RUN, _PILE, _RANK, _SUIT, _GLOBAL, _ = accumulate(map(len, BLOCKS.values()), initial=0)

_BAGS = {"pile": PILES, "rank": RANKS, "suit": SUITS, "global": 1, "run": DECK}
ENCODING = np.dtype(
    [
        ("first", "i2", PILES + 1),  # Each pile's runs start at this index.
        ("phase", "i2"),
        ("amounts", "f4", AMOUNTS),
        *((f"{kind}s", "u2", (bags, len(BLOCKS[kind]))) for kind, bags in _BAGS.items()),
    ],
    align=True,
)


@inlined
def _row(block: int, case: int, number: int) -> int:
    return _STARTS[block] + _NUMBERS[block] * case + min(number, _NUMBERS[block] - 1)


@inner
def _encode_suit(g: Struct, analysis: Struct, suit: int, encoded: Struct) -> None:
    rows, found = encoded.suits[suit], analysis.suits[suit]
    for rank in range(1, RANKS + 1):
        card = 16 * suit + rank
        holder, unseen = wide(analysis.holders[card]), min(wide(analysis.unseen[card]), 2)
        layer = _LAYERS * (g.joker != card) if holder < 0 else wide(_LAYER[analysis.runs[holder].dig.depth])
        rows[rank] = _row(_SUIT + rank, unseen, layer)
    at, gaps = _SUIT + RANKS, min(found.missing, 3)
    rows[0] = _row(_SUIT, 0, 0) + encoded.phase
    rows[RANKS + 1] = _row(at + 1, min(wide(g.foundations[suit]), 2), found.missing)
    rows[RANKS + 2] = _row(at + 2, gaps, found.pieces)
    rows[RANKS + 3] = _row(at + 3, gaps, found.effort // 3)
    rows[RANKS + 4] = _row(at + 4, gaps, found.short)
    rows[RANKS + 5] = _row(at + 5, 0, found.longest)
    rows[RANKS + 6] = _row(at + 6, 0, found.from_king)


@inlined
def _own_suit_host(analysis: Struct, run: Struct) -> int:
    nearest = analysis.ends[unsigned(run.high + 1)]
    depth = elsewhere(nearest, wide(run.pile))
    if depth != ABSENT:
        return wide(_LAYER[depth])
    return _LAYERS if nearest.depth != ABSENT else _LAYERS + 3 - min(analysis.unseen[run.high + 1], 2)


@inner
def _encode_runs(analysis: Struct, encoded: Struct) -> None:
    for i in range(analysis.first[PILES]):
        run, rows = analysis.runs[i], encoded.runs[i]
        low, high, link, is_open = run.low & RANK, run.high & RANK, wide(run.link), wide(run.open)
        layer, host = wide(_LAYER[run.dig.depth]), elsewhere(analysis.hosts[high + 1], wide(run.pile))
        if host == ABSENT and analysis.hosts[high + 1].depth != ABSENT:
            host = DEPTHS
        guests = min(wide(analysis.unseen[unsigned(run.low - 1)]), 2)
        rows[0] = _row(_RUN, LINKS * layer + link, high - 1)
        rows[1] = _row(_RUN + 1, 2 * layer + is_open, low - 1)
        rows[2] = _row(_RUN + 2, 2 * link + is_open, high - low)
        rows[3] = _row(_RUN + 3, 2 * link + is_open, wide(run.dig.depth))
        rows[4] = _row(_RUN + 4, LINKS * layer + link, host)
        rows[5] = _row(_RUN + 5, 2 * link + (layer > 1), _own_suit_host(analysis, run))
        rows[6] = _row(_RUN + 6, 2 * link + (host == 0), wide(analysis.unseen_ranks[high + 1]))
        rows[7] = _row(_RUN + 7, 2 * guests + is_open, wide(analysis.unseen_ranks[low - 1]))
        rows[8] = _row(_RUN + 8, 0, 0) + ((run.under & RANK) - high + RANKS) * (run.under > 0)
        rows[9] = _row(_RUN + 9, 2 * min(wide(run.dig.spent), 2) + is_open, shortfall(run.dig, analysis))
        rows[10] = _row(_RUN + 10, min((high - low + 1) // 2, 2), analysis.suits[run.low >> 4].missing)


@inner
def _encode_piles(g: Struct, analysis: Struct, encoded: Struct) -> None:
    for pile in range(PILES):
        rows, cleared, down = encoded.piles[pile], analysis.cleared[pile], wide(g.down[pile])
        covers, below = wide(down > 0), g.cards[pile, max(down - 1, 0)]
        rows[0] = _row(_PILE, 0, 0) + encoded.phase
        rows[1] = _row(_PILE + 1, wide(analysis.blank[pile]), down)
        rows[2] = _row(_PILE + 2, 0, (below & RANK) * (below < UNSEEN) * covers)
        rows[3] = _row(_PILE + 3, covers, analysis.first[pile + 1] - analysis.first[pile])
        rows[4] = _row(_PILE + 4, covers, wide(cleared.effort))
        rows[5] = _row(_PILE + 5, 2 * min(wide(cleared.spent), 3) + covers, shortfall(cleared, analysis))
        rows[6] = _row(_PILE + 6, covers, analysis.free_places)


@inner
def _encode_ranks(analysis: Struct, encoded: Struct) -> None:
    near = anywhere = wanted_top = wanted_near = wanted = face_up = 0  # Each packs four bits for each rank.
    for i in range(analysis.first[PILES]):
        run = analysis.runs[i]
        low, above = 1 << (4 * (run.low & RANK)), 16 << (4 * (run.high & RANK))
        face_up += (above - low) // 15
        host, wants, layer = low * run.open, above * (run.link != IN_ORDER), _LAYER[run.dig.depth]
        anywhere, wanted = anywhere + host, wanted + wants
        near, wanted_near = near + host * (layer < 3), wanted_near + wants * (layer < 3)
        wanted_top += wants * (layer == 0)
    for rank in range(1, RANKS + 1):
        rows, unseen = encoded.ranks[rank - 1], wide(analysis.unseen_ranks[rank])
        on_top = min(count_of(analysis.tops, rank), 3)
        rows[0] = _row(_RANK, 0, 0) + encoded.phase
        rows[1] = _row(_RANK + 1, rank - 1, unseen)
        rows[2] = _row(_RANK + 2, min(count_of(wanted_top, rank), 3), on_top)
        rows[3] = _row(_RANK + 3, min(count_of(wanted_near, rank), 4), count_of(near, rank))
        rows[4] = _row(_RANK + 4, min(count_of(wanted, rank), 6), count_of(anywhere, rank))
        rows[5] = _row(_RANK + 5, unseen, max(count_of(face_up, rank) - count_of(face_up, rank - 1) + 4, 0))
        rows[6] = _row(_RANK + 6, on_top, wide(analysis.unseen_ranks[rank - 1]))
        rows[7] = _row(_RANK + 7, min(count_of(wanted_near, rank), 4), unseen)


@inner
def _encode_global(g: Struct, analysis: Struct, encoded: Struct) -> None:
    rows, packets, blanks = encoded.globals[0], count_bits(g.stock), encoded.phase // (PACKETS + 1)
    breaks = turns = costly_turns = gaps = 0
    for i in range(analysis.first[PILES]):
        breaks += analysis.runs[i].link == BREAK
    for pile in range(PILES):
        cleared = analysis.cleared[pile]
        if analysis.first[pile] < analysis.first[pile + 1] and cleared.needed <= analysis.free_places:
            on_table = analysis.runs[analysis.first[pile + 1] - 1].link == ON_TABLE
            turns += not on_table and not cleared.spent
            costly_turns += not on_table
            gaps += on_table and not cleared.spent
    move, host, join, unseen = helpful_cards(analysis)
    rows[0] = _row(_GLOBAL, wide(encoded.phase), analysis.free_places)
    rows[1] = _row(_GLOBAL + 1, packets, wide(g.runs))
    rows[2] = _row(_GLOBAL + 2, packets, (face_down(g) + 1) // 2)
    rows[3] = _row(_GLOBAL + 3, packets, analysis.first[PILES] // 2)
    rows[4] = _row(_GLOBAL + 4, packets, breaks)
    rows[5] = _row(_GLOBAL + 5, 0, g.joker & RANK)
    rows[6] = _row(_GLOBAL + 6, 0, wide(is_trapped(g, g.runs + 1)))
    rows[7] = _row(_GLOBAL + 7, 0, known_packets(g))
    rows[8] = _row(_GLOBAL + 8, blanks, turns)
    rows[9] = _row(_GLOBAL + 9, blanks, costly_turns)
    rows[10] = _row(_GLOBAL + 10, blanks, gaps)
    rows[11] = _row(_GLOBAL + 11, blanks, 10 * move // unseen)
    rows[12] = _row(_GLOBAL + 12, blanks, 10 * host // unseen)
    rows[13] = _row(_GLOBAL + 13, blanks, 20 * join // unseen)


@inner
def encode(g: Struct, analysis: Struct, encoded: Struct) -> None:
    """Write a state's features into `encoded`, an ENCODING. `analysis` is scratch space, an ANALYSIS."""
    blanks = 0
    analyse(g, analysis)
    for pile in range(PILES):
        blanks |= analysis.blank[pile]
        encoded.first[pile] = analysis.first[pile]
    encoded.first[PILES], encoded.phase = analysis.first[PILES], (PACKETS + 1) * blanks + count_bits(g.stock)
    for suit in range(SUITS):
        _encode_suit(g, analysis, suit, encoded)
    _encode_runs(analysis, encoded)
    _encode_piles(g, analysis, encoded)
    _encode_ranks(analysis, encoded)
    _encode_global(g, analysis, encoded)
    encode_amounts(g, encoded.amounts)


@kernel
def encode_batch(states: Array, analysis: Array, encodings: Array) -> None:
    for i in range(len(states)):
        encode(states[i], analysis[0], encodings[i])
