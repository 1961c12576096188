"""These hashes detect transpositions. A state's key is their sum, so it ignores the order of the piles."""

from typing import Any

import numpy as np

from spider_gym.kernels import FACE, Code, Struct, inlined, mix, operation
from spider_gym.support import Array

_USUAL_HEIGHT = 24
_FACES = FACE * 0x0101010101010101


@operation
def _word(code: Code, cards: Any, at: Any) -> Any:
    return code.builder.bitcast(code.load(cards, at, 8), at.type)


@inlined
def pile_hash(g: Struct, pile: int, place: int = 0) -> np.uint64:
    """Return a hash of the pile's cards. Equal piles with different `place`s get different hashes."""
    cards = np.uint64(g.down[pile] + 1 + 256 * place) * np.uint64(0x9E3779B97F4A7C15)
    # A pile is padded with zeros. Most fit in the first words, and a loop of a fixed length is faster.
    for at in range(0, max(g.height[pile], _USUAL_HEIGHT), 8):
        cards = mix(cards + np.uint64(_word(g.cards[pile], at) & _FACES))
    return cards


@inlined
def tray_hash(g: Struct, joker_used: bool) -> np.uint64:
    """Return a hash of the joker and of which packets are left."""
    return mix(np.uint64(g.joker + (g.stock << 8) + (joker_used << 16)))


@inlined
def find_slot(seen: Array, key: np.uint64) -> int:
    """Return the slot of `seen` that holds `key`, or the empty slot where it belongs.

    `seen` is a hash set with open addressing, whose size is a power of two.
    """
    size = len(seen)
    slot = np.int64(key >> np.uint64(1)) & (size - 1)
    while seen[slot] and seen[slot] != key:
        slot = (slot + 1) & (size - 1)
    return slot  # type: ignore[return-value]
