"""Telling a game's own observations from normalised ones, which a network that decodes them would misread."""

import numpy as np
from torch import Tensor

from spider_gym import layout
from spider_gym.kernels import OBSERVATIONS, observation_space

_KINDS = {observation_space(kind).shape: kind for kind in OBSERVATIONS}


def kind_of(observations: Tensor) -> str | None:
    """Return the kind of observation that a batch has the shape of, if any."""
    return _KINDS.get(tuple(observations.shape[1:]))


def is_raw(observations: Tensor) -> bool:
    """Return whether a batch holds the whole numbers of a game, which "features" has over its divisors."""
    numbers = observations.detach().float().numpy(force=True)
    if kind_of(observations) == "features":
        numbers = numbers * layout.FEATURE_DIVISORS
    # The tolerance is for observations that were kept in half precision. No negative number passes.
    return bool((np.abs(numbers - np.rint(numbers)) <= 0.01 * numbers).all())


def check_raw(observations: Tensor) -> None:
    if kind_of(observations) and not is_raw(observations):
        raise ValueError(
            "these observations are of no game. This network decodes them to whole numbers, so they must not "
            "be normalised or scaled: with VecNormalize, pass norm_obs=False"
        )
