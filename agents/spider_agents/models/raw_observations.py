"""Decoding a game's own observations, and telling them from normalised ones, which would be misread."""

import numpy as np
import torch
from torch import Tensor

from spider_gym import layout
from spider_gym.kernels import OBSERVATIONS, observation_space

_KINDS = {observation_space(kind).shape: kind for kind in OBSERVATIONS}
_COMPACT = len(layout.COMPACT_TABLE)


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
    if observations.is_floating_point() and kind_of(observations) and not is_raw(observations):
        raise ValueError(
            "these observations are of no game. This network decodes them to whole numbers, so they must not "
            "be normalised or scaled: with VecNormalize, pass norm_obs=False"
        )


def as_features(observations: Tensor) -> Tensor:
    """Return "features" for a batch of "features" or "compact" observations, which may be revealed ones."""
    if observations.dtype != torch.uint8 and observations.shape[-1] != _COMPACT:
        return observations.float()
    check_raw(observations[:1])
    compact, device = observations.float(), observations.device
    with torch.autocast(device.type, enabled=False):  # Half precision cannot hold the score.
        numbers = compact[:, :_COMPACT] @ torch.tensor(
            layout.COMPACT_TABLE, dtype=torch.float32, device=device
        )
    features = numbers * torch.tensor(layout.FEATURE_SCALES, device=device)
    if compact.shape[1] == _COMPACT:
        return features
    highest = torch.tensor(observation_space("compact", True).high[_COMPACT:], device=device)
    return torch.cat([features, compact[:, _COMPACT:] / highest], 1)
