"""The features of piles and legal moves that the structured network reads.

They are computed on the CPU. On another device, a batch keeps them with its observations, so that its
minibatches never leave that device.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spider_agents.models.move_features.kernels import COMPACT, describe
from spider_agents.models.raw_observations import check_raw


class MoveFeatures(NamedTuple):
    """The features of n positions, which have m legal moves in all, in the order of their masks."""

    piles: Tensor  # [n, 10, FEATURES]
    table: Tensor  # [n, FEATURES]
    counts: Tensor  # [n], the number of legal moves in each position
    moves: Tensor  # [m, MOVE_ROW]: the features of the source pile, the target pile and the move itself
    actions: Tensor  # [m]

    @classmethod
    def concatenate(cls, parts: Sequence["MoveFeatures"]) -> "MoveFeatures":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def select(self, rows: Tensor) -> "MoveFeatures":
        """Return the features of the positions with these indices."""
        counts = self.counts[rows]
        shifts = (self.counts.cumsum(0)[rows] - counts.cumsum(0)).repeat_interleave(counts)
        moves = shifts + torch.arange(len(shifts), device=shifts.device)
        return MoveFeatures(
            self.piles[rows], self.table[rows], counts, self.moves[moves], self.actions[moves]
        )


def move_features(observations: Tensor, masks: Tensor) -> MoveFeatures:
    """Return the features that these observations carry, or else compute them."""
    if features := cached_features(observations, masks):
        return features
    check_raw(observations[:1])
    dtype = torch.uint8 if observations.shape[-1] == COMPACT else torch.float32
    numbers = np.ascontiguousarray(observations.to(dtype).numpy(force=True))
    arrays = describe(numbers, masks.numpy(force=True))
    return MoveFeatures(*(torch.from_numpy(array).to(observations.device) for array in arrays))


def cache_features(observations: Tensor, masks: Tensor, features: MoveFeatures) -> Tensor:
    """Return an alias of `observations` that carries its features."""
    alias: Any = observations.detach()
    alias.cached_features = masks, _versions(alias, masks), features
    return alias


def cached_features(observations: Tensor, masks: Tensor) -> MoveFeatures | None:
    """Return the features that `observations` carries, unless it or the masks have changed since."""
    cached_masks, versions, features = getattr(observations, "cached_features", (None, None, None))
    return features if cached_masks is masks and versions == _versions(observations, masks) else None


def _versions(*tensors: Tensor) -> list[int]:
    return [tensor._version for tensor in tensors]  # noqa: SLF001 (torch counts changes in place there)
