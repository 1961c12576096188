"""The structured network as a trainee without torch. Its results do not depend on the number of threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from spider_agents.models.devices import torch_threads
from spider_agents.models.move_features.kernels import FEATURES, MOVE_ROW, check_tables, scratch
from spider_agents.models.networks import Structured
from spider_agents.training.trainees import adam, passes
from spider_agents.training.trainees.autograd import Trainee
from spider_agents.training.trainees.losses import VERDICT, Loss
from spider_agents.training.trainees.passes import BLOCK, Block, Layers
from spider_gym.kernels import ACTIONS, LANES, PILES, StepThreads
from spider_gym.support import Array

_SHARD_TABLES = 128  # with fewer, adding up the shards would take too much of the time
_SHARDS = 16
_MOMENTS = ("exp_avg", "exp_avg_sq")


def _zeros(*shape: int) -> Array:
    """Torch starts them at a cache line."""
    return torch.zeros(shape, dtype=torch.float32).numpy()


def _whole_lanes(width: int) -> int:
    """The units that this adds have no weights and get no gradient."""
    return -(-width // LANES) * LANES


def _layers(width: int, *leading: int) -> Layers:
    full, half = _whole_lanes(width), _whole_lanes(width // 2)
    sizes = (
        (FEATURES, full),
        (full + FEATURES, 2 * full),
        (2 * full, 2 * full),
        (MOVE_ROW, full),
        (full, half),
    )
    return Layers(
        *(_zeros(*leading, inputs + 1, outputs) for inputs, outputs in (*sizes, (1, full), (1, half)))
    )


def _block(width: int) -> Block:
    full, half, moves = _whole_lanes(width), _whole_lanes(width // 2), BLOCK * ACTIONS
    arrays = [
        *(_zeros(BLOCK * PILES, columns) for columns in (FEATURES, full)),
        *(_zeros(BLOCK, columns) for columns in (full + FEATURES, 2 * full, 2 * full)),
        *(_zeros(moves, columns) for columns in (MOVE_ROW, full, half)),
        *(_zeros(count) for count in (moves, moves, BLOCK)),
        *(np.zeros(count, np.int64) for count in (moves, BLOCK + 1)),
        *scratch(),
    ]
    return Block(*arrays)


def _places(network: Structured, layers: Layers) -> list[tuple[Tensor, slice, Array]]:
    """Each parameter, some of its last axis, and where `layers` has that part."""
    width, full, whole = network.width, layers.pile.shape[1], slice(None)
    places = [
        (network.context.weight, slice(width), layers.context[:width, : 2 * width].T),
        (network.context.weight, slice(width, None), layers.context[full:-1, : 2 * width].T),
        (network.context.bias, whole, layers.context[-1, : 2 * width]),
    ]
    for layer, matrix in (
        (network.pile, layers.pile),
        (network.value_hidden, layers.heads),
        (network.move_context, layers.heads[:, full:]),
        (network.move, layers.move),
        (network.move_hidden, layers.move_hidden),
    ):
        outputs, inputs = layer.weight.shape
        places += [
            (layer.weight, whole, matrix[:inputs, :outputs].T),
            (layer.bias, whole, matrix[-1, :outputs]),
        ]
    for layer, matrix in ((network.value, layers.value), (network.score, layers.score)):
        places += [(layer.weight, whole, matrix[:1, : layer.in_features]), (layer.bias, whole, matrix[1, :1])]
    return places


class CompiledTrainee(Trainee):
    def __init__(self, network: Structured, optimizer: Optimizer | None, threads: StepThreads) -> None:
        super().__init__(network, optimizer)
        width, self._threads, self._steps = network.width, threads, 0
        weights, *moments = stores = [_layers(width) for _ in range(1 + len(_MOMENTS))]
        self._places = [_places(network, layers) for layers in stores]
        gradients = _layers(width, _SHARDS if optimizer else 1)
        self._turned = [
            turned.T
            for turned in (weights.context[: -1 - FEATURES], weights.heads[:-1], weights.move_hidden[:-1])
        ]
        self._network = weights, tuple(_zeros(*turned.shape) for turned in self._turned), gradients
        self._state = (
            *(tuple(layer.reshape(-1) for layer in layers) for layers in (weights, *moments)),
            tuple(layer.reshape(len(layer), -1) for layer in gradients),
        )
        self._blocks = [_block(width) for _ in range(threads.size)]

    def _pairs(self) -> Iterator[tuple[Array, Array]]:
        """Torch's arrays and ours."""
        weights, *moments = self._places
        for parameter, part, ours in weights:
            yield parameter.detach().numpy()[..., part], ours
        for name, places in zip(_MOMENTS, moments, strict=True) if self.optimizer else ():
            for parameter, part, ours in places:
                yield self._torch_state(parameter)[name].numpy()[..., part], ours

    def _torch_state(self, parameter: Tensor) -> dict[str, Tensor]:
        assert self.optimizer
        state: dict[str, Tensor] = self.optimizer.state[parameter]
        if not state:
            state.update(step=torch.zeros(()), **{name: torch.zeros_like(parameter) for name in _MOMENTS})
        return state

    @contextmanager
    def at_work(self) -> Iterator[None]:
        pairs = list(self._pairs())
        for theirs, ours in pairs:
            ours[...] = theirs
        if not self.optimizer:
            yield
            return
        counts = [self._torch_state(parameter)["step"].numpy() for parameter in self.network.parameters()]
        self._steps = int(counts[0])
        with torch_threads(1):  # torch's own would compete with ours for the cores
            yield
        for theirs, ours in pairs:
            theirs[...] = ours
        for count in counts:
            count[...] = self._steps

    def assess(self, observations: Array, masks: Array, lessons: Array) -> Array:
        return self._run(observations, masks, np.arange(len(masks)), lessons, Loss(), False, BLOCK)

    def descend(self, observations: Array, masks: Array, rows: Array, lessons: Array, loss: Loss) -> Array:
        assert self.optimizer
        for transposed, turned in zip(self._network[1], self._turned, strict=True):
            transposed[...] = turned
        size = max(_SHARD_TABLES, -(-len(rows) // _SHARDS))
        verdicts = self._run(observations, masks, rows, lessons, loss, True, size)
        (group,), self._steps = self.optimizer.param_groups, self._steps + 1
        settings = group["lr"], *group["betas"], group["eps"]
        adam.step(self._state, -(-len(rows) // size), self._steps, loss.max_gradient_norm, settings)
        return verdicts

    def _run(
        self,
        observations: Array,
        masks: Array,
        rows: Array,
        lessons: Array,
        loss: Loss,
        learns: bool,
        size: int,
    ) -> Array:
        check_tables(observations, masks)
        verdicts = np.zeros(len(rows), VERDICT)
        batch, shares = (observations, masks, rows, lessons, verdicts), -(-len(rows) // size)
        self._threads.run(passes.run, shares, batch, self._network, loss, learns, size, own=self._blocks)
        return verdicts
