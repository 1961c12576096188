"""Telling tables apart. A table's key is the sum of these hashes, so the piles' order does not count."""

import numpy as np

from spider_gym.kernels import FACE, Struct, inlined, mix
from spider_gym.support import Array


@inlined
def pile_hash(g: Struct, pile: int, place: int = 0) -> np.uint64:
    """With a `place`, equal piles hash apart."""
    cards = np.uint64(g.down[pile] + 1 + 256 * place)
    for i in range(g.height[pile]):
        cards = cards * np.uint64(0x9E3779B97F4A7C15) + np.uint64(g.cards[pile, i] & FACE)
    return mix(cards)


@inlined
def tray_hash(g: Struct, joker_used: bool) -> np.uint64:
    """Of the joker, and of which packets are left."""
    return mix(np.uint64(g.joker + (g.stock << 8) + (joker_used << 16)))


@inlined
def find_slot(seen: Array, size: int, key: np.uint64) -> int:
    """Where an open hash set holds `key`, or would. Its `size` is a power of two."""
    slot = np.int64(key >> np.uint64(1)) & (size - 1)
    while seen[slot] and seen[slot] != key:
        slot = (slot + 1) & (size - 1)
    return slot  # type: ignore[return-value]
