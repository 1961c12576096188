"""Hand-made features of the piles, the table and each legal move, which follow from the observation alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spider_gym import layout
from spider_gym.engine.lanes import LANES
from spider_gym.engine.state import ACTIONS, PILES
from spider_gym.features.kernels import COMPACT, describe
from spider_gym.support import Array

_FEATURES = len(layout.FEATURE_NAMES)


class MoveFeatures(NamedTuple):
    """The features of n positions, which have m legal actions in all. docs/features.md has each column."""

    piles: Array  # float32 [n, 10, 32], with `layout.PILE_COLUMNS`
    table: Array  # float32 [n, 32], with `layout.TABLE_COLUMNS`
    moves: Array  # float32 [m, 96], with `layout.MOVE_COLUMNS`
    games: Array  # int64 [m]: the position that each row of `moves` belongs to
    actions: Array  # int64 [m]: the id of its action


def move_features(observations: ArrayLike, masks: ArrayLike) -> MoveFeatures:
    """Return the features of a batch of "features" or "compact" observations, and of their legal actions.

    The actions are those that `masks` [n, 236] allows, in the order of `masks.nonzero()`.
    """
    given, masks = np.asarray(observations), np.asarray(masks)
    if given.shape[1:] not in ((_FEATURES,), (COMPACT,)) or masks.shape != (len(given), ACTIONS):
        raise ValueError(
            f'move_features takes a batch of observations, "features" [n, {_FEATURES}] or "compact" '
            f"[n, {COMPACT}], and masks [n, {ACTIONS}], not {list(given.shape)} and {list(masks.shape)}"
        )
    if masks.dtype != np.bool_ and (masks < 0).any():
        raise ValueError("masks must be 1 for a legal action and 0 for any other, and never negative")
    masks, is_compact = np.ascontiguousarray(masks, np.bool_), given.shape[1] == COMPACT
    with np.errstate(invalid="ignore"):
        observations = np.ascontiguousarray(given, np.uint8 if is_compact else np.float32)
    size, moves = len(masks), np.count_nonzero(masks)
    features = MoveFeatures(
        np.empty((size, PILES, len(layout.PILE_COLUMNS)), np.float32),
        np.empty((size, len(layout.TABLE_COLUMNS)), np.float32),
        np.empty((moves, len(layout.MOVE_COLUMNS)), np.float32),
        np.empty(moves, np.int64),
        np.empty(moves, np.int64),
    )
    scratch = np.empty(_FEATURES, np.int64), np.zeros((4, LANES), np.int8)
    whole = describe(observations, masks, *scratch, tuple(features))
    if not whole or (is_compact and (observations != given).any()):
        raise ValueError(
            "these observations are of no game. move_features decodes them to whole numbers, so they must "
            "not be normalised or scaled: with VecNormalize, pass norm_obs=False"
        )
    return features
