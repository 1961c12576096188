"""Fitting the search's value network by self-play: play some games, learn from the latest tables, repeat."""

import hashlib
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from spider_agents.models.devices import weights_of
from spider_agents.players.search.nnue import new_network
from spider_agents.players.search.self_play import new_buffer, play_and_learn
from spider_agents.players.search.tree import new_tree
from spider_agents.training.optimizer_state import optimizer_state, restore_optimizer, under
from spider_agents.training.value_network import ValueNetwork, predict
from spider_gym import TRAINING_DEALS, Game, Rules
from spider_gym.kernels import GAME, state_of
from spider_gym.support import Array

_ROUND = 50  # games between updates
_MEMORY = 60_000  # tables
_BATCH = 256
_PASSES = 2  # how often a table is learned from, on average
_COST_WEIGHT = 0.3
_GUIDED_GAMES = 600  # of a new network; the guidance then fades over as many
# Long traces first, to carry the outcomes back to the early game; then short ones, which are less noisy.
_TRACES = (0.93, 0.5)
_WARMING_GAMES = 500
_AVERAGING = 0.99  # the search plays with a moving average of the weights, which is less noisy

# The buffer is stored as the engine's bytes. A release with another layout fills a new one instead.
_PREFIX = "lessons." + hashlib.sha256(repr(GAME.descr).encode()).hexdigest()[:12]
_STORED = {name: f"{_PREFIX}.{name}" for name in ("tables", "costs", "total", "plans")}
_STORED["win_probabilities"] = f"{_PREFIX}.chances"


class ValueFit:
    def __init__(self, rules: Rules, seed: int, start: dict[str, Array] | None) -> None:
        self._rules, self._rng = rules, np.random.default_rng(seed)
        self._is_new = start is None
        self._network = ValueNetwork(self._rng, start)
        self.weights = {
            name: array.detach().numpy().copy() for name, array in self._network.weights().items()
        }
        self._optimizer = torch.optim.AdamW(self._network.parameters(), weight_decay=0.01, fused=True)
        self._buffer = new_buffer(_MEMORY)
        self.played = 0

    def state(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """All that the next round depends on: arrays, and what JSON can hold."""
        arrays = {f"average.{name}": array for name, array in self.weights.items()}
        arrays |= {f"network.{name}": array for name, array in weights_of(self._network).items()}
        arrays |= optimizer_state(self._network, self._optimizer)
        for name, key in _STORED.items():
            used = getattr(self._buffer, name)[: max(self._buffer.total[0], 1)]
            content = zlib.compress(used.view(np.uint8), 1)  # tables are mostly zeros
            arrays[key] = np.frombuffer(content, np.uint8)
        return arrays, {"played": self.played, "is_new": self._is_new, "rng": self._rng.bit_generator.state}

    def restore(self, arrays: dict[str, Array], values: dict[str, Any]) -> None:
        self.played, self._is_new, self._rng.bit_generator.state = (
            values["played"],
            values["is_new"],
            values["rng"],
        )
        self.weights = {name: arrays[f"average.{name}"].copy() for name in self.weights}
        self._network.load_state_dict(under("network.", arrays))
        restore_optimizer(self._network, self._optimizer, arrays)
        for name, key in _STORED.items() if _STORED["total"] in arrays else ():
            content = zlib.decompress(arrays[key].data)
            getattr(self._buffer, name).view(np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)

    def rounds(self, games: int, nodes: int, learning_rate: float) -> Iterator[list[Game]]:
        """Yields each round's finished games. The learning rate falls to a twentieth."""
        tree, buffer = new_tree(nodes), self._buffer
        for played in range(self.played, games, _ROUND):
            network, before, ended = new_network(self.weights), int(buffer.total[0]), []
            guidance = float(np.clip(2 - played / _GUIDED_GAMES, 0, 1)) * self._is_new
            trace = float(np.interp(played / games, (0.15, 0.7), _TRACES))
            count = min(_ROUND, games - played)
            for deal in self._rng.integers(TRAINING_DEALS.start, TRAINING_DEALS.stop, count).tolist():
                ended.append(Game(self._rules, deal))
                play_and_learn(tree, network, buffer, state_of(ended[-1]), nodes, (trace, guidance))
            # A trained network would forget much on the few tables of the first rounds.
            warmth = 1 if self._is_new else min((played + _ROUND) / _WARMING_GAMES, 1)
            self._optimizer.param_groups[0]["lr"] = learning_rate * warmth * (1 - 0.95 * played / games)
            for _ in range(1 + int((_PASSES + 5 * guidance) * (buffer.total[0] - before) / _BATCH)):
                self._update()
            self.played += len(ended)
            yield ended

    def _update(self) -> None:
        buffer = self._buffer
        count = int(buffer.total[0])
        # Early on, the older half of the games is of a much weaker player.
        chosen = self._rng.integers(max(count - _MEMORY, count // 2), count, _BATCH) % _MEMORY
        win_probabilities, costs = (
            torch.from_numpy(buffer.win_probabilities[chosen]),
            torch.from_numpy(buffer.costs[chosen]),
        )
        tables = buffer.tables.view(np.uint8).reshape(_MEMORY, -1)[chosen].view(buffer.tables.dtype).ravel()
        learned = self._network.weights()
        odds, cost = predict(learned, tables)
        errors = (cost - costs) / (40 + 0.25 * cost.detach().clamp(min=0))
        loss = functional.binary_cross_entropy_with_logits(odds, win_probabilities)
        loss += (
            _COST_WEIGHT
            * (win_probabilities * functional.huber_loss(errors, 0 * costs, reduction="none")).mean()
        )
        for name, average in self.weights.items():
            average += (1 - _AVERAGING) * (learned[name].detach().numpy() - average)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
