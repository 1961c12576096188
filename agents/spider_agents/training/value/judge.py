"""The judge in torch, for fitting. `players.search.judge.network` computes the same, faster."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.players.search.judge import features
from spider_agents.players.search.judge.network import POOLS, SHAPES, pool_batch, pool_gradients
from spider_agents.players.search.vectors import WIDTH
from spider_agents.training.value.shared_parts import OWN_PACE, SharedParts
from spider_gym.support import Array

_FIRST_SPREADS = {"first_layer": 0.035, "second_layer": 0.06}
# Small steps for what only one phase uses, and for the shortcut, whose every weight moves the output.
_PACES = {"rows": OWN_PACE, "shortcut": 0.3, "outputs": 0.3, "output_biases": 0.3}


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, gate: Tensor, descriptions: Array) -> Tensor:
        context.saved = saved = rows.detach().numpy(), gate.detach().numpy(), descriptions
        pools = torch.empty(len(descriptions), POOLS * WIDTH)
        pool_batch(*saved, pools.numpy())
        return pools

    @staticmethod
    def backward(context: Any, pools: Tensor) -> tuple[Tensor, Tensor, None]:
        rows, gate = torch.zeros(SHAPES["rows"]), torch.zeros(SHAPES["run_gate"])
        saved: tuple[Array, Array, Array] = context.saved
        pool_gradients(*saved, pools.contiguous().numpy(), rows.numpy(), gate.numpy())
        return rows, gate, None


class Judge(nn.Module):
    def __init__(self, rng: np.random.Generator, start: dict[str, Array] | None = None) -> None:
        super().__init__()
        first = start or {
            **{name: rng.normal(0, _FIRST_SPREADS.get(name, 0), shape) for name, shape in SHAPES.items()},
            "run_gate": np.resize([0.5, -0.5], SHAPES["run_gate"]),
        }
        self._parts = SharedParts(features.SHAPES_OF_BLOCKS)
        own = {name: first[name] / _PACES.get(name, 1) for name in SHAPES}
        shared = {
            "rows": rng.normal(0, 0 if start else 0.04, (self._parts.count, WIDTH)),
            "outputs": rng.normal(0, 0 if start else 0.07, WIDTH),
        }
        self.own, self.shared = (
            nn.ParameterDict({name: torch.tensor(array).float() for name, array in each.items()})
            for each in (own, shared)
        )

    def weights(self) -> dict[str, Tensor]:
        """As the search takes them."""
        weights = {name: own * _PACES.get(name, 1) for name, own in self.own.items()}
        weights["rows"] += self._parts.rows(self.shared["rows"])
        weights["outputs"] += self.shared["outputs"]
        return weights


def predict(weights: dict[str, Tensor], tables: Array) -> Tensor:
    """The log odds of a win, for an array of the engine's structs."""
    described = np.empty(len(tables), features.DESCRIPTION)
    features.describe_batch(tables, np.zeros(1, features.SCRATCH), described)
    amounts, phases = torch.tensor(described["amounts"]), torch.tensor(described["phase"], dtype=torch.int64)
    pools = _Pool.apply(weights["rows"], weights["run_gate"], described)
    pools = pools + nn.functional.pad(amounts @ weights["amount_rows"], ((POOLS - 1) * WIDTH, 0))
    first, second = weights["first_layer"].transpose(0, 1).flatten(1), weights["second_layer"]
    hidden = torch.addmm(first[-1], pools, first[:-1]).relu()
    hidden = torch.addmm(second[-1], hidden, second[:-1]).relu()
    odds = torch.addmm(weights["output_biases"], hidden, weights["outputs"].T).gather(1, phases[:, None])
    return odds[:, 0] + pools @ weights["shortcut"].flatten()
