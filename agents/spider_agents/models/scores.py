"""The scores of all 236 actions, from those of the legal ones."""

import torch
from torch import Tensor

from spider_gym.kernels import ACTIONS

ILLEGAL = -1e8  # not -inf, whose entropy term would be NaN


def at_least_float32(outputs: Tensor) -> Tensor:
    """Return these in float32 at least, since half precision cannot hold the score of an illegal action."""
    return outputs if outputs.dtype == torch.float64 else outputs.float()


def scatter(scores: Tensor, games: Tensor, actions: Tensor, size: int) -> Tensor:
    """Return the scores [size, 236], for the score, the game and the id of each legal action."""
    scores = at_least_float32(scores.flatten())
    dense = scores.new_full((size * ACTIONS,), ILLEGAL)
    return dense.scatter_(0, games * ACTIONS + actions, scores).view(-1, ACTIONS)
