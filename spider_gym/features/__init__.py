"""Hand-made features of the piles, the table and each legal move, which follow from the observation alone."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spider_gym import layout
from spider_gym.engine.lanes import LANES
from spider_gym.engine.state import ACTIONS, PILES, new_state
from spider_gym.features.cards import kernels as cards
from spider_gym.features.cards.summary import POSITION
from spider_gym.features.kernels import COMPACT, describe
from spider_gym.support import Array

_FEATURES, _CARDS = len(layout.FEATURE_NAMES), max(layout.CARDS_COUNTERS.values()) + 1
_COLUMNS = layout.PILE_COLUMNS, layout.TABLE_COLUMNS, layout.MOVE_COLUMNS
_CARDS_COLUMNS = layout.CARDS_PILE_COLUMNS, layout.CARDS_TABLE_COLUMNS, layout.CARDS_MOVE_COLUMNS
_DTYPES = {(_FEATURES,): np.float32, (COMPACT,): np.uint8, (_CARDS,): np.int32}


class MoveFeatures(NamedTuple):
    """The features of n positions, which have m legal actions in all.

    For "cards", the names of the columns are in `layout.CARDS_PILE_COLUMNS` and so on.

    Attributes:
        piles: float32 [n, 10, columns], with `layout.PILE_COLUMNS`.
        table: float32 [n, columns], with `layout.TABLE_COLUMNS`.
        moves: float32 [m, columns], with `layout.MOVE_COLUMNS`.
        games: int64 [m], the position that each row of `moves` belongs to.
        actions: int64 [m], the id of its action.
    """

    piles: Array
    table: Array
    moves: Array
    games: Array
    actions: Array


def move_features(observations: ArrayLike, masks: ArrayLike) -> MoveFeatures:
    """Return the features of a batch of observations, and of their legal actions.

    "features" and "compact" give the same columns, and "cards" gives richer ones. The actions are those that
    `masks` [n, 236] allows, in the order of `masks.nonzero()`.
    """
    given, masks = np.asarray(observations), np.asarray(masks)
    if given.shape[1:] not in _DTYPES or masks.shape != (len(given), ACTIONS):
        raise ValueError(
            f'move_features takes a batch of observations, "features" [n, {_FEATURES}], "compact" '
            f'[n, {COMPACT}] or "cards" [n, {_CARDS}], and masks [n, {ACTIONS}], '
            f"not {list(given.shape)} and {list(masks.shape)}"
        )
    if masks.dtype != np.bool_ and (masks < 0).any():
        raise ValueError("masks must be 1 for a legal action and 0 for any other, and never negative")
    masks, dtype = np.ascontiguousarray(masks, np.bool_), _DTYPES[given.shape[1:]]
    with np.errstate(invalid="ignore"):
        observations = np.ascontiguousarray(given, dtype)
    if dtype is np.int32:
        features, codes = _allocate(masks, _CARDS_COLUMNS), observations[:, : layout.CARDS_JOKER + 1]
        valid = observations.min(initial=0) >= 0 and codes.max(initial=0) <= layout.UNKNOWN
        valid = valid and cards.describe(
            observations, masks, new_state(), np.zeros(2, POSITION), tuple(features)
        )
    else:
        features = _allocate(masks, _COLUMNS)
        scratch = np.empty(_FEATURES, np.int64), np.zeros((4, LANES), np.int8)
        valid = describe(observations, masks, *scratch, tuple(features))
    if not valid or (dtype is not np.float32 and given.dtype != dtype and (observations != given).any()):
        raise ValueError(
            "these observations are of no game. move_features decodes them to whole numbers, so they must "
            "not be normalised or scaled: with VecNormalize, pass norm_obs=False"
        )
    return features


def _allocate(masks: Array, columns: tuple[tuple[str, ...], ...]) -> MoveFeatures:
    """Return arrays for the kernels to fill."""
    size, moves = len(masks), np.count_nonzero(masks)
    pile, table, move = map(len, columns)
    return MoveFeatures(
        np.empty((size, PILES, pile), np.float32),
        np.empty((size, table), np.float32),
        np.empty((moves, move), np.float32),
        np.empty(moves, np.int64),
        np.empty(moves, np.int64),
    )
