"""What the guide reads of a table: the rows of its weights to add up.

A search turns and deals unseen cards as blanks, so a table may show some.
Stored weights need these rows to stay as they are.
"""

import math
from itertools import accumulate

import numpy as np

from spider_agents.players.bounds import is_trapped
from spider_gym.kernels import (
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
    ranks_in,
    wide,
)
from spider_gym.support import Array

BLANK = 15  # a rank that nothing fits on, and that fits on nothing

# A run's level: on top, in order under the top, or under one, two or more breaks of the order.
_LEVELS = 5
_ON_FACE_DOWN, _ON_TABLE, _IN_ORDER, _BREAK = range(4)
# Each feature has a block of rows: (cases, a number in each case). A pile names some once, some for each run.
PILE_BLOCKS = {
    "any": (1, 1),
    "face_down": (3, 6),  # by whether its top card is known, just turned or just dealt
    "remembered_rank": (1, RANKS),
    "run_low": (2 * _LEVELS, RANKS),  # by level, and whether what lies on it is out of order
    "run_high": (4 * _LEVELS, RANKS),  # by level, and what it lies on
    "run_length": (3, RANKS),  # by level
    "run_step": (2, RANKS),  # up or down in rank, to the card under it
    "runs": (1, 16),
    "breaks": (1, 12),
}
_ANY, _DOWN, _REMEMBERED, _LOW, _HIGH, _LENGTH, _STEP, _RUNS, _BREAKS, PILE_ROWS = accumulate(
    map(math.prod, PILE_BLOCKS.values()), initial=0
)
MOST_ROWS = 4 * 104 + 5 * PILES  # that the piles of one table can name

# Sets of cards, a bit for each. A run "wants" the card that would continue it upwards.
SETS = 9
_TOPS, _TOP_WANTS, _NEEDS, _LOWS, _WANTS, _NEAR, _NEARISH, _FACE_UP, _BLANKS = range(SETS)

# A table names one row of each block. A number that is too large gets the block's last row.
TABLE_BLOCKS = {
    "packets": (4, 6),  # left, by whether blanks were turned, dealt, both or neither
    "completed": (1, 9),
    "joker_rank": (1, 14),
    "joker_used": (1, 2),
    "empty_bonuses": (1, 11),
    "empty_piles": (1, 5),
    "face_down": (1, 16),  # in threes
    "run_would_trap": (1, 2),  # one more completed run would leave too few cards to deal on
    "known_packets": (1, 3),
    "joins_now": (1, 5),  # cards that a top run wants, and that lie on top
    "joins_on_buried": (1, 8),  # that a top run wants, and that end any run
    "joins_of_buried": (1, 8),  # that any run wants, and that lie on top
    "joins_anywhere": (1, 14),  # that any run wants, and that end any run
    "moves_now": (1, 6),  # ranks on top that a top run which is out of order could go on
    "top_ranks": (1, 11),
    "suit_in_reach": (1, 14),  # the most ranks of one suit that lie under no break
    "suit_near": (1, 14),  # under one break at most
    "suit_face_up": (1, 14),
    "whole_suits": (1, 5),  # with every rank face up
    "joker_fits": (1, 3),  # nowhere, on another suit, on its own
}
_TABLE_SIZES = np.prod(list(TABLE_BLOCKS.values()), axis=1)
_TABLE_STARTS = np.cumsum(_TABLE_SIZES) - _TABLE_SIZES
TABLE_FEATURES, TABLE_ROWS = len(_TABLE_SIZES), int(_TABLE_SIZES.sum())
AMOUNTS = 5


@inner
def blank_unseen(g: Struct) -> None:
    """Prepare a view for searching."""
    for pile in range(PILES):
        for i in range(g.down[pile]):
            if g.cards[pile, i] & UNSEEN:
                g.cards[pile, i] = UNSEEN | BLANK
        for packet in range(PACKETS):
            if g.packets[packet, pile] & UNSEEN:
                g.packets[packet, pile] = UNSEEN | BLANK


@inlined
def _name(rows: Array, at: int, row: int) -> int:
    rows[at] = row
    return at + 1


@inner
def describe_pile(g: Struct, pile: int, rows: Array, at: int, sets: Array) -> int:
    """Write a pile's rows from `rows[at]` on, and its sets. Returns where the rows end."""
    cards, end, down = g.cards[pile], wide(g.height[pile]), wide(g.down[pile])
    for i in range(SETS):
        sets[i] = 0
    if end and cards[end - 1] == BLANK:
        end -= 1
        sets[_BLANKS] = 1 if end == down else 2  # turned, or dealt
    at = _name(rows, at, _ANY)
    at = _name(rows, at, _DOWN + 6 * sets[_BLANKS] + min(down, 5))
    if down and cards[down - 1] < UNSEEN:
        at = _name(rows, at, _REMEMBERED + (cards[down - 1] & RANK) - 1)

    runs = breaks = 0
    link = _BREAK
    while end > down:
        start = end - 1
        while start > down and cards[start - 1] == cards[start] + 1:
            start -= 1
        low, high = wide(cards[end - 1]), wide(cards[start])
        level = min(breaks + (runs > 0), _LEVELS - 1)
        at = _name(rows, at, _LOW + RANKS * (2 * level + (link == _BREAK)) + (low & RANK) - 1)
        if start == down:
            link = _ON_FACE_DOWN if down else _ON_TABLE
        else:
            step = (cards[start - 1] & RANK) - (high & RANK)
            link = _IN_ORDER if step == 1 else _BREAK
            at = _name(rows, at, _STEP + step + RANKS)
        at = _name(rows, at, _HIGH + RANKS * (4 * level + link) + (high & RANK) - 1)
        at = _name(rows, at, _LENGTH + RANKS * min(level, 2) + end - start - 1)

        wanted = 2 << high
        held = wanted - (1 << low)
        if runs == 0:
            sets[_TOPS], sets[_TOP_WANTS], sets[_NEEDS] = 1 << low, wanted, wanted * (link != _IN_ORDER)
        sets[_LOWS] |= 1 << low
        sets[_WANTS] |= wanted
        sets[_NEAR] |= held * (breaks == 0)
        sets[_NEARISH] |= held * (breaks <= 1)
        sets[_FACE_UP] |= held
        runs, breaks, end = runs + 1, breaks + (link == _BREAK), start
    at = _name(rows, at, _RUNS + min(runs, 15))
    return _name(rows, at, _BREAKS + min(breaks, 11))


@inlined
def _by_suit(cards: int) -> tuple[int, int, int, int]:
    low, high = cards & 0xFFFF_FFFF, cards >> 32
    return count_bits(low & 0xFFFF), count_bits(low >> 16), count_bits(high & 0xFFFF), count_bits(high >> 16)


@inlined
def known_packets(g: Struct) -> int:
    """How many packets were dealt and taken back."""
    known = 0
    for packet in range(PACKETS):
        known += 0 < g.packets[packet, 1] < UNSEEN
    return known


@inlined
def describe_table(g: Struct, sets: Array, rows: Array, amounts: Array) -> None:
    """`sets` is the union of the piles'. rows: [TABLE_FEATURES]; amounts: float32[AMOUNTS]"""
    joker = (g.joker > 0) << g.joker
    tops, top_wants = sets[_TOPS], sets[_TOP_WANTS]
    face_up = _by_suit(sets[_FACE_UP] | joker)
    features = (  # in the order of TABLE_BLOCKS
        (PACKETS + 1) * sets[_BLANKS] + count_bits(g.stock),  # packets
        wide(g.runs),  # completed
        g.joker & RANK if g.rules.jokers else RANKS,  # joker_rank: no joker is much like one with a king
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
        max(_by_suit(sets[_NEAR] | joker)),  # suit_in_reach
        max(_by_suit(sets[_NEARISH] | joker)),  # suit_near
        max(face_up),  # suit_face_up
        (face_up[0] == RANKS) + (face_up[1] == RANKS) + (face_up[2] == RANKS) + (face_up[3] == RANKS),
        ((tops & (joker << 1)) != 0) + ((ranks_in(tops) & ranks_in(joker << 1)) != 0),  # joker_fits
    )
    for i in range(TABLE_FEATURES):
        rows[i] = _TABLE_STARTS[i] + min(features[i], _TABLE_SIZES[i] - 1)
    describe_amounts(g, amounts)


@inlined
def describe_amounts(g: Struct, amounts: Array) -> None:
    """The seconds left, and the points that could pay for undos."""
    seconds, purse = g.rules.time_limit - g.time, g.score * (g.rules.undo_depth > 0)
    amounts[0], amounts[1] = min(seconds, 100) * 0.01 - 1, min(seconds, 400) * 0.0025 - 1
    amounts[2], amounts[3], amounts[4] = (
        min(purse, 100) * 0.01,
        min(purse, 400) * 0.0025,
        min(purse, 1000) * 0.001,
    )


@kernel
def describe_batch(games: Array, sets: Array, out: tuple[Array, Array, Array, Array]) -> int:
    """For training: each pile's rows and where they start, and each table's rows and amounts.

    sets: int64[2, SETS], scratch space. Returns the number of the piles' rows.
    """
    pile_rows, starts, table_rows, amounts = out
    at = 0
    for i in range(len(games)):
        sets[1] = 0
        for pile in range(PILES):
            starts[PILES * i + pile] = at
            at = describe_pile(games[i], pile, pile_rows, at, sets[0])
            for k in range(SETS):
                sets[1, k] |= sets[0, k]
        describe_table(games[i], sets[1], table_rows[i], amounts[i])
    starts[PILES * len(games)] = at
    return at
