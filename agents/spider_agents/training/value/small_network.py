"""This is the small value network in torch, for training. `players.search.small_network` is its fast twin."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.players.search import features
from spider_agents.players.search.small_network import COST_SCALE, SHAPES
from spider_agents.players.search.vectors import WIDTH, scatter_bags, sum_bags
from spider_agents.training.value.shared_parts import OWN_SCALE, SharedParts
from spider_gym.kernels import PILES
from spider_gym.support import Array

_INIT_STDS = {"pile_layer": 0.04, "head_layer": 0.15, "outputs": 0.02}


class _SumBags(torch.autograd.Function):
    """This replaces `embedding_bag`, whose backward pass would take most of the time of a fit."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, rows: Array, starts: Array) -> Tensor:
        context.saved = matrix.shape, rows, starts
        sums = torch.empty(len(starts) - 1, WIDTH)
        sum_bags(matrix.detach().numpy(), rows, starts, sums.numpy())
        return sums

    @staticmethod
    def backward(context: Any, sums: Tensor) -> tuple[Tensor, None, None]:
        shape, rows, starts = context.saved
        matrix = torch.zeros(shape)
        scatter_bags(matrix.numpy(), rows, starts, sums.contiguous().numpy())
        return matrix, None, None


class SmallNetwork(nn.Module):
    def __init__(self, rng: np.random.Generator, start: dict[str, Array] | None = None) -> None:
        super().__init__()

        def normal(std: float, shape: tuple[int, ...]) -> Tensor:
            return torch.tensor(rng.normal(0, std, shape), dtype=torch.float32)

        self._parts = {
            "pile_rows": SharedParts(features.PILE_BLOCKS.values()),
            "table_rows": SharedParts(features.GLOBAL_BLOCKS.values()),
        }
        self.own, self.shared = nn.ParameterDict(), nn.ParameterDict()
        for name, shape in SHAPES.items():
            initial = torch.tensor(start[name]) if start else normal(_INIT_STDS.get(name, 0), shape)
            self.own[name] = initial / (OWN_SCALE if name in self._parts else 1)
        for name, parts in self._parts.items():
            self.shared[name] = normal(0 if start else 0.03, (parts.count, WIDTH))

    def weights(self) -> dict[str, Tensor]:
        """Return the weights as the search takes them, with the shared parts added to the rows."""
        rows = {
            name: OWN_SCALE * self.own[name] + parts.rows(self.shared[name])
            for name, parts in self._parts.items()
        }
        return {**self.own, **rows}


def predict(weights: dict[str, Tensor], states: Array) -> tuple[Tensor, Tensor]:
    """Return the logit of a win and its cost in points, each of shape [n], for `states`, a GAME[n]."""
    size = len(states)
    pile_rows, starts, global_rows, amounts = out = (
        np.empty(size * features.MAX_PILE_ROWS, np.int64),
        np.empty(size * PILES + 1, np.int64),
        np.empty((size, features.GLOBAL_FEATURES), np.int64),
        np.empty((size, features.AMOUNTS), np.float32),
    )
    features.encode_batch(states, np.empty((2, features.SETS), np.int64), out)
    piles = _SumBags.apply(weights["pile_rows"], pile_rows, starts).relu().unflatten(0, (size, PILES))
    # The piles' layer is linear, so their sum can pass through it at once.
    total = torch.addmm(PILES * weights["pile_layer"][-1], piles.sum(1), weights["pile_layer"][:-1])
    total += _SumBags.apply(
        weights["table_rows"], global_rows.ravel(), np.arange(size + 1) * global_rows.shape[1]
    )
    total += torch.from_numpy(amounts) @ weights["amount_rows"]
    hidden = torch.addmm(weights["head_layer"][-1], total.relu(), weights["head_layer"][:-1]).relu()
    logits, cost = nn.functional.linear(hidden, weights["outputs"], weights["output_biases"]).unbind(1)
    return logits, cost * COST_SCALE
