"""One game as a fixed-size struct, and the constants that give its fields meaning."""

from typing import Any, TypeAlias

import numpy as np

from spider_gym.engine.jit import inlined
from spider_gym.engine.lanes import LANES
from spider_gym.support import Array

Struct: TypeAlias = Any  # one element of a structured array, passed by reference

PILES = 10
PACKETS = 5
RANKS = 13
RUNS = 8
DECK = RUNS * RANKS
MAX_UNDOS = 5
MAX_BONUSES = 10
MAX_TIME_LIMIT = 100_000
MAX_SCORE = 1_000_000

# A card is 16 * suit + rank (1-13), so the next card of a run is always one less. 0 is no card.
RANK = 0x0F
FACE = 0x3F
UNSEEN = 0x40  # set until the player has seen the card; alone, it is an unseen card in a view

# The first id of each kind of action.
SPLIT = 100
TO_JOKER = 210
FROM_JOKER = 220
DEAL = 230
UNDO = 235
ACTIONS = 236
SPLITS = 11  # ids for each pile

# The places that cards move between: the piles, then these.
JOKER = 10
FIRST_PACKET = 11
EMPTY_PILE = 16  # whichever empty pile is leftmost
NOWHERE = -1

PLAYING, WON, TIMEOUT, STUCK = range(4)

TURNED, COMPLETED, EMPTIED, WIN, NO_JOKER, SECONDS_LEFT, UNDONE = range(7)
POINTS = np.array([20, 100, 100, 250, 100, 5, -50], np.int32)
EVENTS = len(POINTS)

PILE_FEATURES = 16
ALL_PILES = (1 << PILES) - 1
STOCK_CHANGED = 1 << PILES  # in `stale`

PACKED_RULES = np.dtype(
    [("suits", "i1"), ("jokers", "i1"), ("undo_depth", "i1"), ("open_stock", "?"), ("time_limit", "i4")],
    align=True,
)

# What it takes to undo a move. It names no card, so a view can keep it.
MOVE = np.dtype(
    [
        ("source", "i1"),
        ("target", "i1"),
        ("count", "i1"),
        ("revealed", "?"),  # it showed a card for the first time
        ("turned", "i2"),  # a bit for each pile
        ("completed", "i2"),  # a bit for each pile
        ("completed_suits", "i4"),  # two bits for each pile
        ("points", "i2"),
        ("bonuses", "i1"),  # before the move
        ("joker_used", "?"),  # before the move
    ],
    align=True,
)

GAME = np.dtype(
    [
        ("deal", "i8"),
        ("rules", PACKED_RULES),
        ("score", "i4"),
        ("time", "i4"),
        ("events", "i4", EVENTS),  # of the latest step
        ("points", "i4"),  # of those events
        ("illegal", "?"),
        ("outcome", "i1"),
        ("joker", "i1"),
        ("joker_used", "?"),
        ("bonuses", "i1"),
        ("runs", "i1"),  # completed
        ("stock", "i1"),  # a bit for each packet not yet dealt
        ("undos", "i1"),  # moves that can be taken back
        ("top", "i1", LANES),  # the top card's rank, or 0; padded for vector loads
        ("run", "i1", LANES),  # the top run's length
        ("height", "i1", PILES),
        ("down", "i1", PILES),  # face-down cards
        ("foundations", "i1", 4),  # completed runs by suit
        ("kept", "i1"),  # moves in `history`, which also serves observations and pruning
        ("latest", "i1"),  # index of the latest move in `history`, a ring
        ("stale", "i2"),  # a bit for each pile whose `summary` is out of date
        ("empty", "i2"),  # a bit for each empty pile
        ("starts", "i4", (PILES, 2)),  # see piles.py
        ("history", MOVE, MAX_UNDOS),
        ("summary", "i1", PILES * PILE_FEATURES + LANES),  # the slowly changing features, as whole numbers
        ("packets", "i1", (PACKETS, PILES)),
        ("cards", "i1", (PILES, DECK)),  # bottom card first, zero above the top
        ("padding", "i1", 46),  # to whole cache lines
    ],
    align=True,
)


def new_state() -> Array:
    """Return the zeroed bytes of one game. NumPy copies bytes ten times faster than structs."""
    return np.zeros(GAME.itemsize, np.uint8)


def fields(state: Array) -> Struct:
    """Return the struct in a game's bytes, for use in Python."""
    return np.frombuffer(state, GAME)[0]


@inlined
def struct_of(state: Array) -> Struct:
    """Return the struct in a game's bytes, for use in kernels."""
    return state.view(GAME)[0]


@inlined
def face_down(g: Struct) -> int:
    count = 0
    for pile in range(PILES):
        count += g.down[pile]
    return count


@inlined
def ranks_in(cards: int) -> int:
    """Turn a set with a bit for each card into one with a bit for each rank."""
    return (cards | (cards >> 16) | (cards >> 32) | (cards >> 48)) & 0xFFFF
