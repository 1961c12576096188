"""Masks as bits and cards as bytes, for storing many of them."""

import numpy as np

from spider_gym.kernels import ACTIONS
from spider_gym.layout import CARDS_COUNTERS, CARDS_JOKER
from spider_gym.support import Array

MASK_BYTES = -(-ACTIONS // 8)
_CODES = CARDS_JOKER + 1  # the counters after them outgrow a byte
CARDS_BYTES = _CODES + 4 * len(CARDS_COUNTERS)


def packed(masks: Array) -> Array:
    return np.packbits(masks != 0, axis=-1)


def unpacked(masks: Array) -> Array:
    return np.unpackbits(masks, axis=-1, count=ACTIONS).view(np.bool_)


def packed_cards(cards: Array) -> Array:
    return np.hstack([cards[:, :_CODES].astype(np.uint8), cards[:, _CODES:].astype(np.int32).view(np.uint8)])


def unpacked_cards(cards: Array) -> Array:
    return np.hstack([cards[:, :_CODES], cards[:, _CODES:].copy().view(np.int32)])
