"""This is the large value network in torch, for training. `players.search.large_network` is its fast twin."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.players.search.large_network import features
from spider_agents.players.search.large_network.network import POOLS, SHAPES, pool_batch, pool_gradients
from spider_agents.players.search.vectors import WIDTH
from spider_agents.training.value.shared_parts import OWN_SCALE, SharedParts
from spider_gym.kernels import ANALYSIS
from spider_gym.support import Array

_INIT_STDS = {"first_layer": 0.035, "second_layer": 0.06}
# A scale below 1 lowers a weight's effective learning rate. That suits the outputs, which only one phase
# uses, and the shortcut, whose every weight moves the output.
_SCALES = {"rows": OWN_SCALE, "shortcut": 0.3, "outputs": 0.3, "output_biases": 0.3}


class _Pool(torch.autograd.Function):
    """This computes the pooled embeddings and their gradients with the search's kernels."""

    @staticmethod
    def forward(context: Any, rows: Tensor, gate: Tensor, encodings: Array) -> Tensor:
        context.saved = saved = rows.detach().numpy(), gate.detach().numpy(), encodings
        pools = torch.empty(len(encodings), POOLS * WIDTH)
        pool_batch(*saved, pools.numpy())
        return pools

    @staticmethod
    def backward(context: Any, pools: Tensor) -> tuple[Tensor, Tensor, None]:
        rows, gate = torch.zeros(SHAPES["rows"]), torch.zeros(SHAPES["run_gate"])
        saved: tuple[Array, Array, Array] = context.saved
        pool_gradients(*saved, pools.contiguous().numpy(), rows.numpy(), gate.numpy())
        return rows, gate, None


class LargeNetwork(nn.Module):
    def __init__(self, rng: np.random.Generator, start: dict[str, Array] | None = None) -> None:
        super().__init__()
        first = start or {
            **{name: rng.normal(0, _INIT_STDS.get(name, 0), shape) for name, shape in SHAPES.items()},
            "run_gate": np.resize([0.5, -0.5], SHAPES["run_gate"]),
        }
        self._parts = SharedParts(features.SHAPES_OF_BLOCKS)
        own = {name: first[name] / _SCALES.get(name, 1) for name in SHAPES}
        shared = {
            "rows": rng.normal(0, 0 if start else 0.04, (self._parts.count, WIDTH)),
            "outputs": rng.normal(0, 0 if start else 0.07, WIDTH),
        }
        self.own, self.shared = (
            nn.ParameterDict({name: torch.tensor(array).float() for name, array in each.items()})
            for each in (own, shared)
        )

    def weights(self) -> dict[str, Tensor]:
        """Return the weights as the search takes them, with the shared parts added."""
        weights = {name: own * _SCALES.get(name, 1) for name, own in self.own.items()}
        weights["rows"] += self._parts.rows(self.shared["rows"])
        weights["outputs"] += self.shared["outputs"]
        return weights


def predict(weights: dict[str, Tensor], states: Array) -> Tensor:
    """Return the logit of a win, of shape [n], for `states`, a GAME[n]."""
    encoded = np.empty(len(states), features.ENCODING)
    features.encode_batch(states, np.zeros(1, ANALYSIS), encoded)
    amounts, phases = torch.tensor(encoded["amounts"]), torch.tensor(encoded["phase"], dtype=torch.int64)
    pools = _Pool.apply(weights["rows"], weights["run_gate"], encoded)
    pools = pools + nn.functional.pad(amounts @ weights["amount_rows"], ((POOLS - 1) * WIDTH, 0))
    first, second = weights["first_layer"].transpose(0, 1).flatten(1), weights["second_layer"]
    hidden = torch.addmm(first[-1], pools, first[:-1]).relu()
    hidden = torch.addmm(second[-1], hidden, second[:-1]).relu()
    logits = torch.addmm(weights["output_biases"], hidden, weights["outputs"].T).gather(1, phases[:, None])
    return logits[:, 0] + pools @ weights["shortcut"].flatten()
