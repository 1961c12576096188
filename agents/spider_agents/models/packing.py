"""Masks and observations in fewer bytes, for storing many of them. The tensors stay on their device."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from spider_gym.kernels import ACTIONS
from spider_gym.layout import CARDS_JOKER

_CARDS = CARDS_JOKER + 1  # The counters that follow the cards outgrow a byte.


def _bits(device: torch.device) -> Tensor:
    return torch.tensor([128, 64, 32, 16, 8, 4, 2, 1], dtype=torch.uint8, device=device)


def packed(name: str, values: Tensor) -> Tensor:
    """Return a batch's masks as bits, and its observations as bytes or halves. Other columns stay."""
    if name in ("masks", "next_masks"):
        bits = pad(values != 0, (0, -ACTIONS % 8)).unflatten(1, (-1, 8))
        return (bits * _bits(values.device)).sum(2, dtype=torch.uint8)
    if name not in ("observations", "next_observations") or values.dtype == torch.uint8:
        return values
    if values.is_floating_point():
        return values.half()  # This still tells each count in "features" from the next.
    counters = values[:, _CARDS:].int().flatten().view(torch.uint8).view(len(values), -1)
    return torch.cat([values[:, :_CARDS].to(torch.uint8), counters], 1)


def unpacked(name: str, values: Tensor, observation: str) -> Tensor:
    """Return a column as it was before it was packed, given the kind of its observations."""
    if name in ("masks", "next_masks"):
        return (values[:, :, None] & _bits(values.device)).flatten(1)[:, :ACTIONS].bool()
    if name not in ("observations", "next_observations") or observation == "compact":
        return values
    if observation == "features":
        return values.float()
    counters = values[:, _CARDS:].flatten().clone().view(torch.int32).view(len(values), -1)
    return torch.cat([values[:, :_CARDS].int(), counters], 1)
