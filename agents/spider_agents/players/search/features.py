"""The small value network's sparse features are indices of rows in its embedding matrices.

The search reveals unseen cards as blanks, so a state may have blanks on top of its piles. A *break* is a card
that does not lie on the next higher rank. Stored weights depend on the order of the rows, so it must not
change.
"""

import math
from itertools import accumulate

import numpy as np

from spider_gym.kernels import (
    BLANK,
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
    is_trapped,
    kernel,
    ranks_in,
    wide,
)
from spider_gym.support import Array

# A run's level is 0 on top, 1 under runs in rank order, and 2 to 4 under one, two or more breaks.
_LEVELS = 5
_ON_FACE_DOWN, _ON_TABLE, _IN_ORDER, _BREAK = range(4)
# Each feature has a block of rows, of the shape (cases, values in each case). A pile selects a row of some
# blocks once, and of the `run_` blocks once for each run.
PILE_BLOCKS = {
    "any": (1, 1),
    "face_down": (3, 6),  # The cases are a top card that is known, just turned or just dealt.
    "remembered_rank": (1, RANKS),
    "run_low": (2 * _LEVELS, RANKS),  # The cases are the level, and whether a break covers the run.
    "run_high": (4 * _LEVELS, RANKS),  # The cases are the level, and what the run lies on.
    "run_length": (3, RANKS),  # The cases are the level.
    "run_step": (2, RANKS),  # This is the difference in rank to the card under the run.
    "runs": (1, 16),
    "breaks": (1, 12),
}
_ANY, _DOWN, _REMEMBERED, _LOW, _HIGH, _LENGTH, _STEP, _RUNS, _BREAKS, PILE_ROWS = accumulate(
    map(math.prod, PILE_BLOCKS.values()), initial=0
)
MAX_PILE_ROWS = 4 * 104 + 5 * PILES  # The piles of one state select at most this many rows.

# These sets of cards have a bit for each card. A run "wants" the card that would continue it upwards.
SETS = 9
_TOPS, _TOP_WANTS, _NEEDS, _LOWS, _WANTS, _UNDER_NO_BREAK, _UNDER_ONE_BREAK, _FACE_UP, _BLANKS = range(SETS)

# A state selects one row of each global block. A value that is too large gets the block's last row.
GLOBAL_BLOCKS = {
    "packets": (4, 6),  # The cases are whether blanks were turned, dealt, both or neither.
    "completed": (1, 9),
    "joker_rank": (1, 14),
    "joker_used": (1, 2),
    "empty_bonuses": (1, 11),
    "empty_piles": (1, 5),
    "face_down": (1, 16),  # The cards are counted in threes.
    "run_would_trap": (1, 2),  # One more completed run would leave too few cards to deal on.
    "known_packets": (1, 3),
    "joins_now": (1, 5),  # This counts the cards on top that a top run wants.
    "joins_on_buried": (1, 8),  # This counts the lowest cards of any run that a top run wants.
    "joins_of_buried": (1, 8),  # This counts the cards on top that any run wants.
    "joins_anywhere": (1, 14),  # This counts the lowest cards of any run that any run wants.
    "moves_now": (1, 6),  # This counts the ranks on top that a top run which is out of order could go on.
    "top_ranks": (1, 11),
    "suit_in_reach": (1, 14),  # This is the most ranks of one suit that lie under no break.
    "suit_near": (1, 14),  # This is the same under at most one break.
    "suit_face_up": (1, 14),
    "whole_suits": (1, 5),  # This counts the suits that have every rank face up.
    "joker_fits": (1, 3),  # The joker's card fits nowhere, on another suit or on its own.
}
_GLOBAL_SIZES = np.prod(list(GLOBAL_BLOCKS.values()), axis=1)
_GLOBAL_STARTS = np.cumsum(_GLOBAL_SIZES) - _GLOBAL_SIZES
GLOBAL_FEATURES, GLOBAL_ROWS = len(_GLOBAL_SIZES), int(_GLOBAL_SIZES.sum())
AMOUNTS = 5


@inner
def blank_unseen(g: Struct) -> None:
    """Replace every unseen card with a blank, which prepares a view for the search."""
    for pile in range(PILES):
        for i in range(g.down[pile]):
            if g.cards[pile, i] & UNSEEN:
                g.cards[pile, i] = UNSEEN | BLANK
        for packet in range(PACKETS):
            if g.packets[packet, pile] & UNSEEN:
                g.packets[packet, pile] = UNSEEN | BLANK


@inlined
def _append(rows: Array, at: int, row: int) -> int:
    rows[at] = row
    return at + 1


@inner
def encode_pile(g: Struct, pile: int, rows: Array, at: int, sets: Array) -> int:
    """Write a pile's row indices from `rows[at]` on, and return the index after the last.

    Its sets of cards go to `sets`, an int64[SETS].
    """
    cards, end, down = g.cards[pile], wide(g.height[pile]), wide(g.down[pile])
    for i in range(SETS):
        sets[i] = 0
    if end and cards[end - 1] == BLANK:
        end -= 1
        sets[_BLANKS] = 1 if end == down else 2  # The blank was turned (1) or dealt (2).
    at = _append(rows, at, _ANY)
    at = _append(rows, at, _DOWN + 6 * sets[_BLANKS] + min(down, 5))
    if down and cards[down - 1] < UNSEEN:
        at = _append(rows, at, _REMEMBERED + (cards[down - 1] & RANK) - 1)

    runs = breaks = 0
    link = _BREAK
    while end > down:
        start = end - 1
        while start > down and cards[start - 1] == cards[start] + 1:
            start -= 1
        low, high = wide(cards[end - 1]), wide(cards[start])
        level = min(breaks + (runs > 0), _LEVELS - 1)
        at = _append(rows, at, _LOW + RANKS * (2 * level + (link == _BREAK)) + (low & RANK) - 1)
        if start == down:
            link = _ON_FACE_DOWN if down else _ON_TABLE
        else:
            step = (cards[start - 1] & RANK) - (high & RANK)
            link = _IN_ORDER if step == 1 else _BREAK
            at = _append(rows, at, _STEP + step + RANKS)
        at = _append(rows, at, _HIGH + RANKS * (4 * level + link) + (high & RANK) - 1)
        at = _append(rows, at, _LENGTH + RANKS * min(level, 2) + end - start - 1)

        wanted = 2 << high
        held = wanted - (1 << low)
        if runs == 0:
            sets[_TOPS], sets[_TOP_WANTS], sets[_NEEDS] = 1 << low, wanted, wanted * (link != _IN_ORDER)
        sets[_LOWS] |= 1 << low
        sets[_WANTS] |= wanted
        sets[_UNDER_NO_BREAK] |= held * (breaks == 0)
        sets[_UNDER_ONE_BREAK] |= held * (breaks <= 1)
        sets[_FACE_UP] |= held
        runs, breaks, end = runs + 1, breaks + (link == _BREAK), start
    at = _append(rows, at, _RUNS + min(runs, 15))
    return _append(rows, at, _BREAKS + min(breaks, 11))


@inlined
def _by_suit(cards: int) -> tuple[int, int, int, int]:
    """Count the cards of each suit in a set."""
    low, high = cards & 0xFFFF_FFFF, cards >> 32
    return count_bits(low & 0xFFFF), count_bits(low >> 16), count_bits(high & 0xFFFF), count_bits(high >> 16)


@inlined
def known_packets(g: Struct) -> int:
    """Return the number of packets whose cards are known, because their deal was undone."""
    known = 0
    for packet in range(PACKETS):
        known += 0 < g.packets[packet, 1] < UNSEEN
    return known


@inlined
def encode_global(g: Struct, sets: Array, rows: Array, amounts: Array) -> None:
    """Write the features of the whole state into `rows`, int64[GLOBAL_FEATURES], and `amounts`.

    `sets` is the union of the piles' sets of cards.
    """
    joker = (g.joker > 0) << g.joker
    tops, top_wants = sets[_TOPS], sets[_TOP_WANTS]
    face_up = _by_suit(sets[_FACE_UP] | joker)
    features = (  # These are in the order of GLOBAL_BLOCKS.
        (PACKETS + 1) * sets[_BLANKS] + count_bits(g.stock),  # packets
        wide(g.runs),  # completed
        # joker_rank: rules without a joker count as a king on it.
        g.joker & RANK if g.rules.jokers else RANKS,
        wide(g.joker_used),
        wide(g.bonuses),
        count_bits(g.empty),
        (face_down(g) + 2) // 3,
        wide(is_trapped(g, g.runs + 1)),  # run_would_trap
        known_packets(g),
        count_bits(tops & top_wants),  # joins_now
        count_bits(sets[_LOWS] & top_wants),  # joins_on_buried
        count_bits(tops & sets[_WANTS]),  # joins_of_buried
        count_bits(sets[_LOWS] & sets[_WANTS]),  # joins_anywhere
        count_bits(ranks_in(tops) & ranks_in(sets[_NEEDS])),  # moves_now
        count_bits(ranks_in(tops)),  # top_ranks
        max(_by_suit(sets[_UNDER_NO_BREAK] | joker)),  # suit_in_reach
        max(_by_suit(sets[_UNDER_ONE_BREAK] | joker)),  # suit_near
        max(face_up),  # suit_face_up
        (face_up[0] == RANKS) + (face_up[1] == RANKS) + (face_up[2] == RANKS) + (face_up[3] == RANKS),
        ((tops & (joker << 1)) != 0) + ((ranks_in(tops) & ranks_in(joker << 1)) != 0),  # joker_fits
    )
    for i in range(GLOBAL_FEATURES):
        rows[i] = _GLOBAL_STARTS[i] + min(features[i], _GLOBAL_SIZES[i] - 1)
    encode_amounts(g, amounts)


@inlined
def encode_amounts(g: Struct, amounts: Array) -> None:
    """Write the dense features, float32[AMOUNTS]: the seconds left, and the points that can pay for undos."""
    seconds, points = g.rules.time_limit - g.time, g.score * (g.rules.undo_depth > 0)
    amounts[0], amounts[1] = min(seconds, 100) * 0.01 - 1, min(seconds, 400) * 0.0025 - 1
    amounts[2], amounts[3], amounts[4] = (
        min(points, 100) * 0.01,
        min(points, 400) * 0.0025,
        min(points, 1000) * 0.001,
    )


@kernel
def encode_batch(states: Array, sets: Array, out: tuple[Array, Array, Array, Array]) -> int:
    """Encode a batch of states for training, and return the number of pile rows written.

    `out` takes the piles' row indices, the offset at which each pile's start, and each state's global rows
    and amounts. `sets` is scratch space, an int64[2, SETS].
    """
    pile_rows, starts, global_rows, amounts = out
    at = 0
    for i in range(len(states)):
        sets[1] = 0
        for pile in range(PILES):
            starts[PILES * i + pile] = at
            at = encode_pile(states[i], pile, pile_rows, at, sets[0])
            for k in range(SETS):
                sets[1, k] |= sets[0, k]
        encode_global(states[i], sets[1], global_rows[i], amounts[i])
    starts[PILES * len(states)] = at
    return at
