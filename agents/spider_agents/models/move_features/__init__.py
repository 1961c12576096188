"""The features of piles and legal moves that the structured network reads.

They are computed on the CPU. A rollout keeps them with its observations, so that they are computed once for
each step, and its minibatches never leave the network's device.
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
    moves: Tensor  # [m, MOVE_ROW]
    actions: Tensor  # [m]

    @classmethod
    def concatenate(cls, parts: Sequence["MoveFeatures"]) -> "MoveFeatures":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def select(self, rows: Tensor) -> "MoveFeatures":
        """Return the features of the positions with these indices."""
        piles, table, counts = (each.index_select(0, rows) for each in (self.piles, self.table, self.counts))
        shifts = (self.counts.cumsum(0)[rows] - counts.cumsum(0)).repeat_interleave(counts)
        at = shifts + torch.arange(len(shifts), device=shifts.device)
        return MoveFeatures(piles, table, counts, self.moves.index_select(0, at), self.actions[at])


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
