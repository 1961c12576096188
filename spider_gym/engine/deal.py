"""Numbered deals: SplitMix64 drives a Fisher-Yates shuffle, the same on every machine."""

import numpy as np

from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.piles import measure
from spider_gym.engine.state import (
    DECK,
    FACE,
    GAME,
    PACKETS,
    PILES,
    RANKS,
    RUNS,
    STOCK_CHANGED,
    UNSEEN,
    Struct,
    struct_of,
)
from spider_gym.support import Array

FIRST_VALIDATION_DEAL = 1_000_000
FIRST_TRAINING_DEAL = 2**32
DEAL_LIMIT = 2**53

_ON_TABLE = DECK - PACKETS * PILES
_GAME_BYTES = GAME.itemsize


@inlined
def mix(z: np.uint64) -> np.uint64:
    """Return SplitMix64's output for a state, which also makes a good hash."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def below(stream: np.uint64, bound: int) -> tuple[np.uint64, int]:
    """Advance a SplitMix64 stream; return it and an exactly uniform number in [0, bound)."""
    size = np.uint64(bound)
    while True:
        stream += np.uint64(0x9E3779B97F4A7C15)
        draw = mix(stream)
        number = draw % size
        if draw - number <= np.uint64(0) - size:  # else it fell in the last, incomplete block
            return stream, np.int64(number)  # type: ignore[return-value]


@inner
def lay_out(state: Array, rules: Struct, deal: int) -> None:
    """Start a game in `state` from a deal's number."""
    for i in range(_GAME_BYTES):
        state[i] = 0
    g = struct_of(state)
    g.rules = rules
    g.deal = deal

    deck = g.summary  # free until the first observation
    for run in range(RUNS):
        for rank in range(RANKS):
            deck[RANKS * run + rank] = UNSEEN + 16 * (run % rules.suits) + rank + 1
    stream = np.uint64(deal)
    for i in range(DECK - 1, 0, -1):
        stream, j = below(stream, i + 1)
        deck[i], deck[j] = deck[j], deck[i]
    for i in range(DECK):
        if i < _ON_TABLE:
            g.cards[i % PILES, i // PILES] = deck[i]
            g.height[i % PILES] += 1
        else:
            g.packets[(i - _ON_TABLE) // PILES, (i - _ON_TABLE) % PILES] = deck[i]
        deck[i] = 0

    for pile in range(PILES):
        g.down[pile] = g.height[pile] - 1
        g.cards[pile, g.down[pile]] &= FACE
        measure(g, pile)
    g.stock = (1 << PACKETS) - 1
    g.stale |= STOCK_CHANGED
    if rules.open_stock:
        for packet in range(PACKETS):
            g.packets[packet, 0] &= FACE


@inner
def conceal(g: Struct) -> None:
    """Erase everything that the player cannot know."""
    g.deal = -1
    for pile in range(PILES):
        for i in range(g.down[pile]):
            if g.cards[pile, i] & UNSEEN:
                g.cards[pile, i] = UNSEEN
        for packet in range(PACKETS):
            if g.packets[packet, pile] & UNSEEN:
                g.packets[packet, pile] = UNSEEN


@inner
def list_unknown(g: Struct, pool: Array) -> int:
    """Write the cards whose places are unknown into `pool[:DECK]`, and return how many there are."""
    left = pool[DECK:]  # scratch space: a count for each of the 128 card codes
    left[:] = 0
    for suit in range(g.rules.suits):
        for rank in range(1, RANKS + 1):
            left[16 * suit + rank] = RUNS // g.rules.suits - g.foundations[suit]
    left[g.joker] -= 1
    for pile in range(PILES):
        for i in range(g.height[pile]):
            left[g.cards[pile, i] & FACE] -= 1
        for packet in range(PACKETS):
            left[g.packets[packet, pile] & FACE] -= 1
    count = 0
    for card in range(1, UNSEEN):
        for _ in range(left[card]):
            pool[count] = card
            count += 1
    return count


def new_pool() -> Array:
    return np.zeros(DECK + 128, np.int8)


@inner
def fill_unknown(g: Struct, pool: Array) -> None:
    """Put the cards of `pool`, in its order, in the places that `conceal` erased."""
    count = 0
    for pile in range(PILES):
        for i in range(g.down[pile]):
            if g.cards[pile, i] == UNSEEN:
                g.cards[pile, i] |= pool[count]
                count += 1
        for packet in range(PACKETS):
            if g.packets[packet, pile] == UNSEEN:
                g.packets[packet, pile] |= pool[count]
                count += 1
