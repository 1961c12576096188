"""Masks as bits, for storing many of them."""

import numpy as np

from spider_gym.kernels import ACTIONS
from spider_gym.support import Array

MASK_BYTES = -(-ACTIONS // 8)


def packed(masks: Array) -> Array:
    return np.packbits(masks != 0, axis=-1)


def unpacked(masks: Array) -> Array:
    return np.unpackbits(masks, axis=-1, count=ACTIONS).view(np.bool_)
