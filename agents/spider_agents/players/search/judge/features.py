"""What the judge reads of a table: rows of its weights, in a bag for each run, pile, rank and suit.

Unlike the guide's, these features relate each run to the rest of the table and to the unseen cards.
Stored weights need the rows to stay as they are.
"""

import math
from itertools import accumulate

import numpy as np

from spider_agents.players.bounds import is_trapped
from spider_agents.players.search.features import AMOUNTS, describe_amounts, known_packets
from spider_agents.players.search.judge.survey import (
    ABSENT,
    BREAK,
    CARDS,
    DEPTHS,
    IN_ORDER,
    LINKS,
    ON_TABLE,
    SURVEY,
    survey,
    tally,
)
from spider_gym.kernels import (
    DECK,
    PACKETS,
    PILES,
    RANK,
    RANKS,
    UNSEEN,
    Struct,
    count_bits,
    face_down,
    inlined,
    inner,
    kernel,
    unsigned,
    wide,
)
from spider_gym.support import Array

SUITS = 4
PHASES = 4 * (PACKETS + 1)  # packets left, by whether blanks were turned, dealt, both or neither
_LAYERS = 4  # depths, more coarsely
_LAYER = np.array([0, 1, 1, 2, 2, 3, 3, 3], np.int8)

# Each feature has a block of rows: (cases, a number in each case). A bag names one row of each of its blocks.
# A number that is too large gets its case's last row.
BLOCKS = {
    "run": {
        "high": (LINKS * _LAYERS, RANKS),
        "low": (2 * _LAYERS, RANKS),  # by whether it is open
        "length": (LINKS * 2, RANKS),  # by whether it is open
        "depth": (LINKS * 2, DEPTHS),
        "host": (LINKS * _LAYERS, DEPTHS + 2),  # the depth of the nearest open one; or in this pile; or none
        "own_suit_host": (LINKS * 2, _LAYERS + 4),  # its layer; or in this pile; or 2, 1 or 0 copies unseen
        "unseen_hosts": (LINKS * 2, 9),  # by whether a host shows
        "unseen_guests": (
            2 * 3,
            9,
        ),  # cards that would go on it: by whether it is open, and those of its suit
        "step": (2, RANKS),  # up or down in rank, to the card under it
        "places_short": (2 * 3, 5),  # to uncover it: by whether it is open, and the places spent
        "suit_missing": (3, 7),  # ranks of its suit that do not show, by its length
    },
    "pile": {
        "phase": (4, PACKETS + 1),
        "face_down": (3, 6),  # by whether its top card is known, just turned or just dealt
        "remembered_rank": (1, RANKS + 1),
        "runs": (2, 12),  # by whether cards lie face down, as are the next
        "effort": (2, 20),  # to clear it
        "places_short": (2 * 4, 6),  # by the places spent
        "free_places": (2, 4),
    },
    "rank": {
        "phase": (4, PACKETS + 1),
        "unseen": (RANKS, 9),
        "on_top": (4, 4),  # open runs that end in it, by the runs out of order that want it
        "near": (5, 5),  # the same, in the first three layers
        "anywhere": (7, 7),
        "surplus": (9, 9),  # its face-up cards less those of the rank below, by its unseen cards
        "unseen_below": (4, 9),  # by its cards on top
        "wanted_near": (5, 9),  # its unseen cards, by the near runs that want it
    },
    "suit": {
        "phase": (4, PACKETS + 1),
        # Each card's nearest layer, or that none shows; by its unseen copies.
        **{f"rank_{rank}": (3, _LAYERS + 1) for rank in range(1, RANKS + 1)},
        "missing": (3, RANKS + 1),  # by the runs completed
        "pieces": (4, RANKS + 1),  # runs that it takes to cover the ranks that show, by those missing
        "effort": (4, 16),  # to uncover them all, in threes; by the ranks missing
        "places_short": (4, 6),
        "longest": (1, RANKS + 1),
        "from_king": (1, RANKS + 1),
    },
    "table": {
        "free_places": (PHASES, 5),
        "completed": (PACKETS + 1, 9),
        "face_down": (PACKETS + 1, 23),  # in twos
        "runs": (PACKETS + 1, 24),  # in twos
        "breaks": (PACKETS + 1, 24),
        "joker_rank": (1, RANKS + 1),
        "run_would_trap": (1, 2),
        "known_packets": (1, 3),
        "turns_at_hand": (4, 5),  # piles that can be cleared down to a face-down card for nothing, by blanks
        "turns_in_reach": (4, 5),  # or by spending free places
        "gaps_at_hand": (4, 4),
        "would_move": (4, 11),  # tenths of the unseen cards that would fit on a top card, by blanks
        "would_host": (4, 11),  # that a top run which is out of order would fit on
        "would_join": (4, 11),  # in twentieths: that would join a top run in its suit
    },
}
SHAPES_OF_BLOCKS = [shape for blocks in BLOCKS.values() for shape in blocks.values()]
_STARTS = np.array(list(accumulate(map(math.prod, SHAPES_OF_BLOCKS), initial=0)))
_NUMBERS = np.array([numbers for _, numbers in SHAPES_OF_BLOCKS])
ROWS = int(_STARTS[-1])
_RUN, _PILE, _RANK, _SUIT, _TABLE, _ = accumulate(map(len, BLOCKS.values()), initial=0)

DESCRIPTION = np.dtype(
    [
        ("first", "i2", PILES + 1),  # of each pile's runs
        ("phase", "i2"),
        ("amounts", "f4", AMOUNTS),
        *(
            (f"{kind}s", "u2", (bags, len(BLOCKS[kind])))
            for kind, bags in (("pile", PILES), ("rank", RANKS), ("suit", SUITS), ("table", 1), ("run", DECK))
        ),
    ],
    align=True,
)
# The two nearest of some runs that lie in different piles.
_NEAREST = np.dtype([("depth", "i1"), ("pile", "i1"), ("second", "i1")])
SCRATCH = np.dtype(
    [
        ("survey", SURVEY),
        ("hosts", _NEAREST, 16),  # open runs, by their lowest rank
        ("ends", _NEAREST, CARDS),  # all runs, by their lowest card
        ("holders", "i1", CARDS),  # the nearest run that holds each card, or -1
        ("missing", "i8", SUITS),
        ("efforts", "i8", PILES),
    ],
    align=True,
)


@inlined
def _row(block: int, case: int, number: int) -> int:
    return _STARTS[block] + _NUMBERS[block] * case + min(number, _NUMBERS[block] - 1)


@inlined
def _enter(nearest: Struct, depth: int, pile: int) -> None:
    """Runs come pile by pile, and each pile's from its top."""
    if depth < nearest.depth:
        nearest.depth, nearest.pile, nearest.second = depth, pile, nearest.depth
    elif pile != nearest.pile:
        nearest.second = min(nearest.second, depth)


@inlined
def _elsewhere(nearest: Struct, pile: int) -> int:
    return wide(nearest.second if nearest.pile == pile else nearest.depth)


@inlined
def _short(dig: Struct, s: Struct) -> int:
    """0 with a free place to spare, 1 with just enough, and then the places lacking."""
    return max(dig.needed - s.free_places + 1, 0)


@inner
def _index(x: Struct) -> None:
    s = x.survey
    for card in range(CARDS):
        x.ends[card].depth, x.ends[card].pile, x.ends[card].second, x.holders[card] = ABSENT, -1, ABSENT, -1
    for rank in range(16):
        x.hosts[rank].depth, x.hosts[rank].pile, x.hosts[rank].second = ABSENT, -1, ABSENT
    for i in range(s.first[PILES]):
        run = s.runs[i]
        _enter(x.ends[unsigned(run.low)], wide(run.dig.depth), wide(run.pile))
        if run.open:
            _enter(x.hosts[run.low & RANK], wide(run.dig.depth), wide(run.pile))
        for card in range(unsigned(run.low), run.high + 1):
            other = s.runs[max(x.holders[card], 0)]
            # A long run is worth a little more digging.
            cost, others = run.dig.effort - run.high + run.low, other.dig.effort - other.high + other.low
            if x.holders[card] < 0 or cost < others:
                x.holders[card] = i


@inner
def _describe_suit(g: Struct, x: Struct, suit: int, d: Struct) -> None:
    s, rows = x.survey, d.suits[suit]
    missing = pieces = longest = from_king = short = effort = 0
    latest = -1
    for pile in range(PILES):
        x.efforts[pile] = 0
    for rank in range(1, RANKS + 1):
        card = 16 * suit + rank
        holder, unseen = wide(x.holders[card]), min(wide(s.unseen[card]), 2)
        if holder < 0:
            held = g.joker == card
            missing += not held
            rows[rank] = _row(_SUIT + rank, unseen, 0 if held else _LAYERS)
            continue
        run = s.runs[holder]
        rows[rank] = _row(_SUIT + rank, unseen, wide(_LAYER[run.dig.depth]))
        if holder != latest:
            pieces, latest, longest = pieces + 1, holder, max(longest, run.high - run.low + 1)
            short = max(short, _short(run.dig, s))
            effort += max(run.dig.effort - x.efforts[run.pile], 0)
            x.efforts[run.pile] = max(x.efforts[run.pile], run.dig.effort)
        if rank == RANKS:
            from_king = run.high - run.low + 1
    x.missing[suit], at, gaps = missing, _SUIT + RANKS, min(missing, 3)
    rows[0] = _row(_SUIT, 0, 0) + d.phase
    rows[RANKS + 1] = _row(at + 1, min(wide(g.foundations[suit]), 2), missing)
    rows[RANKS + 2] = _row(at + 2, gaps, pieces)
    rows[RANKS + 3] = _row(at + 3, gaps, effort // 3)
    rows[RANKS + 4] = _row(at + 4, gaps, short)
    rows[RANKS + 5] = _row(at + 5, 0, longest)
    rows[RANKS + 6] = _row(at + 6, 0, from_king)


@inlined
def _own_suit_host(x: Struct, run: Struct) -> int:
    nearest = x.ends[unsigned(run.high + 1)]
    depth = _elsewhere(nearest, wide(run.pile))
    if depth != ABSENT:
        return wide(_LAYER[depth])
    return _LAYERS if nearest.depth != ABSENT else _LAYERS + 3 - min(x.survey.unseen[run.high + 1], 2)


@inner
def _describe_runs(x: Struct, d: Struct) -> None:
    s = x.survey
    for i in range(s.first[PILES]):
        run, rows = s.runs[i], d.runs[i]
        low, high, link, is_open = run.low & RANK, run.high & RANK, wide(run.link), wide(run.open)
        layer, host = wide(_LAYER[run.dig.depth]), _elsewhere(x.hosts[high + 1], wide(run.pile))
        if host == ABSENT and x.hosts[high + 1].depth != ABSENT:
            host = DEPTHS
        guests = min(wide(s.unseen[unsigned(run.low - 1)]), 2)
        rows[0] = _row(_RUN, LINKS * layer + link, high - 1)
        rows[1] = _row(_RUN + 1, 2 * layer + is_open, low - 1)
        rows[2] = _row(_RUN + 2, 2 * link + is_open, high - low)
        rows[3] = _row(_RUN + 3, 2 * link + is_open, wide(run.dig.depth))
        rows[4] = _row(_RUN + 4, LINKS * layer + link, host)
        rows[5] = _row(_RUN + 5, 2 * link + (layer > 1), _own_suit_host(x, run))
        rows[6] = _row(_RUN + 6, 2 * link + (host == 0), wide(s.unseen_ranks[high + 1]))
        rows[7] = _row(_RUN + 7, 2 * guests + is_open, wide(s.unseen_ranks[low - 1]))
        rows[8] = _row(_RUN + 8, 0, 0) + ((run.under & RANK) - high + RANKS) * (run.under > 0)
        rows[9] = _row(_RUN + 9, 2 * min(wide(run.dig.spent), 2) + is_open, _short(run.dig, s))
        rows[10] = _row(_RUN + 10, min((high - low + 1) // 2, 2), x.missing[run.low >> 4])


@inner
def _describe_piles(g: Struct, s: Struct, d: Struct) -> None:
    for pile in range(PILES):
        rows, cleared, down = d.piles[pile], s.cleared[pile], wide(g.down[pile])
        covers, below = wide(down > 0), g.cards[pile, max(down - 1, 0)]
        rows[0] = _row(_PILE, 0, 0) + d.phase
        rows[1] = _row(_PILE + 1, wide(s.blank[pile]), down)
        rows[2] = _row(_PILE + 2, 0, (below & RANK) * (below < UNSEEN) * covers)
        rows[3] = _row(_PILE + 3, covers, s.first[pile + 1] - s.first[pile])
        rows[4] = _row(_PILE + 4, covers, wide(cleared.effort))
        rows[5] = _row(_PILE + 5, 2 * min(wide(cleared.spent), 3) + covers, _short(cleared, s))
        rows[6] = _row(_PILE + 6, covers, s.free_places)


@inner
def _describe_ranks(s: Struct, d: Struct) -> None:
    near = anywhere = wanted_top = wanted_near = wanted = face_up = 0  # four bits for each rank
    for i in range(s.first[PILES]):
        run = s.runs[i]
        low, above = 1 << (4 * (run.low & RANK)), 16 << (4 * (run.high & RANK))
        face_up += (above - low) // 15
        host, wants, layer = low * run.open, above * (run.link != IN_ORDER), _LAYER[run.dig.depth]
        anywhere, wanted = anywhere + host, wanted + wants
        near, wanted_near = near + host * (layer < 3), wanted_near + wants * (layer < 3)
        wanted_top += wants * (layer == 0)
    for rank in range(1, RANKS + 1):
        rows, unseen, on_top = d.ranks[rank - 1], wide(s.unseen_ranks[rank]), min(tally(s.tops, rank), 3)
        rows[0] = _row(_RANK, 0, 0) + d.phase
        rows[1] = _row(_RANK + 1, rank - 1, unseen)
        rows[2] = _row(_RANK + 2, min(tally(wanted_top, rank), 3), on_top)
        rows[3] = _row(_RANK + 3, min(tally(wanted_near, rank), 4), tally(near, rank))
        rows[4] = _row(_RANK + 4, min(tally(wanted, rank), 6), tally(anywhere, rank))
        rows[5] = _row(_RANK + 5, unseen, max(tally(face_up, rank) - tally(face_up, rank - 1) + 4, 0))
        rows[6] = _row(_RANK + 6, on_top, wide(s.unseen_ranks[rank - 1]))
        rows[7] = _row(_RANK + 7, min(tally(wanted_near, rank), 4), unseen)


@inlined
def _helpful_cards(s: Struct) -> tuple[int, int, int]:
    """Of the unseen cards: tenths that would move, tenths that would host, and twentieths that would join."""
    wanted = neighbours = 0
    for pile in range(PILES):
        if s.first[pile] < s.first[pile + 1]:
            run = s.runs[s.first[pile]]
            wanted |= (run.link != IN_ORDER) << ((run.high & RANK) + 1)
            neighbours |= (1 << (run.low - 1)) | (2 << run.high)
    unseen = move = host = join = 0
    for rank in range(1, RANKS + 1):
        unseen += s.unseen_ranks[rank]
        move += s.unseen_ranks[rank] * (tally(s.tops, rank + 1) > 0)
        host += s.unseen_ranks[rank] * ((wanted >> rank) & 1)
    for card in range(CARDS):
        join += s.unseen[card] * ((neighbours >> card) & 1)
    unseen = max(unseen, 1)
    return 10 * move // unseen, 10 * host // unseen, 20 * join // unseen


@inner
def _describe_table(g: Struct, s: Struct, d: Struct) -> None:
    rows, packets, blanks = d.tables[0], count_bits(g.stock), d.phase // (PACKETS + 1)
    breaks = turns = dear_turns = gaps = 0
    for i in range(s.first[PILES]):
        breaks += s.runs[i].link == BREAK
    for pile in range(PILES):
        cleared = s.cleared[pile]
        if s.first[pile] < s.first[pile + 1] and cleared.needed <= s.free_places:
            on_table = s.runs[s.first[pile + 1] - 1].link == ON_TABLE
            turns += not on_table and not cleared.spent
            dear_turns += not on_table
            gaps += on_table and not cleared.spent
    move, host, join = _helpful_cards(s)
    rows[0] = _row(_TABLE, wide(d.phase), s.free_places)
    rows[1] = _row(_TABLE + 1, packets, wide(g.runs))
    rows[2] = _row(_TABLE + 2, packets, (face_down(g) + 1) // 2)
    rows[3] = _row(_TABLE + 3, packets, s.first[PILES] // 2)
    rows[4] = _row(_TABLE + 4, packets, breaks)
    rows[5] = _row(_TABLE + 5, 0, g.joker & RANK)
    rows[6] = _row(_TABLE + 6, 0, wide(is_trapped(g, g.runs + 1)))
    rows[7] = _row(_TABLE + 7, 0, known_packets(g))
    rows[8] = _row(_TABLE + 8, blanks, turns)
    rows[9] = _row(_TABLE + 9, blanks, dear_turns)
    rows[10] = _row(_TABLE + 10, blanks, gaps)
    rows[11] = _row(_TABLE + 11, blanks, move)
    rows[12] = _row(_TABLE + 12, blanks, host)
    rows[13] = _row(_TABLE + 13, blanks, join)


@inner
def describe(g: Struct, x: Struct, d: Struct) -> None:
    """Fill in a DESCRIPTION, with the help of a SCRATCH."""
    s, blanks = x.survey, 0
    survey(g, s)
    for pile in range(PILES):
        blanks |= s.blank[pile]
        d.first[pile] = s.first[pile]
    d.first[PILES], d.phase = s.first[PILES], (PACKETS + 1) * blanks + count_bits(g.stock)
    _index(x)
    for suit in range(SUITS):
        _describe_suit(g, x, suit, d)
    _describe_runs(x, d)
    _describe_piles(g, s, d)
    _describe_ranks(s, d)
    _describe_table(g, s, d)
    describe_amounts(g, d.amounts)


@kernel
def describe_batch(tables: Array, scratch: Array, descriptions: Array) -> None:
    for i in range(len(tables)):
        describe(tables[i], scratch[0], descriptions[i])
