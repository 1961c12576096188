"""`spider_gym.move_features` for torch networks.

They are computed on the CPU. On another device, a batch keeps them with its observations, so that its
minibatches never leave that device.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spider_agents.models.scores import at_least_float32, scatter
from spider_gym import move_features


class Features(NamedTuple):
    """The result of `spider_gym.move_features` as tensors, for n positions with m legal actions in all."""

    piles: Tensor  # [n, 10, 32]
    table: Tensor  # [n, 32]
    moves: Tensor  # [m, 96]
    games: Tensor  # [m]
    actions: Tensor  # [m]

    def scatter(self, scores: Tensor) -> Tensor:
        """Return [n, 236] for the legal actions' scores, [m] or [m, 1]. The other actions get -1e8."""
        if scores.shape not in (self.actions.shape, (*self.actions.shape, 1)):
            raise ValueError(
                f"scatter takes a score for each row of `moves`: [{len(self.actions)}], "
                f"not {list(scores.shape)}"
            )
        return scatter(scores, self.games, self.actions, len(self.table))


class FeatureExtractor(nn.Module):
    """A layer without weights: `features = extractor(observations, masks)`, on the observations' device."""

    def forward(self, observations: Tensor, masks: Tensor) -> Features:
        if torch.jit.is_tracing() or torch.compiler.is_exporting():
            raise RuntimeError(
                "a network on the move features cannot be traced or exported: they are computed outside "
                "torch, so the graph would ignore its input. The relational network can be"
            )
        if observations.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "the move features decode an observation to whole numbers, so no gradient can reach one "
                "with requires_grad: detach it, or use the relational network or the MLP"
            )
        return cached_features(observations, masks) or extract(observations, masks)


def has_extractor(network: nn.Module) -> bool:
    return any(isinstance(module, FeatureExtractor) for module in network.modules())


def extract(observations: Tensor, masks: Tensor) -> Features:
    numbers = at_least_float32(observations) if observations.is_floating_point() else observations
    arrays = move_features(numbers.numpy(force=True), masks.numpy(force=True))
    return Features(*(torch.from_numpy(array).to(observations.device) for array in arrays))


def concatenate(parts: Sequence[Features]) -> Features:
    firsts = accumulate((len(part.table) for part in parts), initial=0)
    shifted = (part._replace(games=part.games + first) for part, first in zip(parts, firsts, strict=False))
    return Features(*map(torch.cat, zip(*shifted, strict=True)))


def select(features: Features, rows: Tensor) -> Features:
    """Return the features of the positions with these indices."""
    piles, table, moves, games, actions = features
    ends = torch.searchsorted(games, rows, right=True)
    counts = ends - torch.searchsorted(games, rows)
    games = torch.repeat_interleave(counts)
    kept = (ends - counts.cumsum(0))[games] + torch.arange(len(games), device=games.device)
    return Features(piles[rows], table[rows], moves[kept], games, actions[kept])


def cache_features(observations: Tensor, masks: Tensor, features: Features) -> Tensor:
    """Return an alias of `observations` that carries its features."""
    alias: Any = observations.detach()
    alias.cached_features = masks, _versions(alias, masks), features
    return alias


def cached_features(observations: Tensor, masks: Tensor) -> Features | None:
    """Return the features that `observations` carries, unless it or the masks have changed since."""
    cached_masks, versions, features = getattr(observations, "cached_features", (None, None, None))
    return features if cached_masks is masks and versions == _versions(observations, masks) else None


def _versions(*tensors: Tensor) -> list[int]:
    return [tensor._version for tensor in tensors]  # noqa: SLF001 (torch counts changes in place there)
