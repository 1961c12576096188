"""The value networks are fitted by self-play. Each round plays games while it learns from earlier rounds."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spider_agents.models.devices import weights_of
from spider_agents.players.search.look_ahead import new_planner
from spider_agents.players.search.networks import LARGE_PREFIX, large_weights, new_networks
from spider_agents.players.search.self_play import new_episode, play_episode
from spider_agents.players.search.small_network import SHAPES
from spider_agents.training.optimizer_state import optimizer_state, restore_optimizer, tensors_under
from spider_agents.training.value import large_network, small_network
from spider_agents.training.value.replay_buffer import ReplayBuffer
from spider_gym import TRAINING_DEALS, Game, Outcome, Rules
from spider_gym.kernels import GAME, state_of
from spider_gym.support import Array

_ROUND = 50  # A round plays this many games with the same weights.
_REPLAY_RATIO = 2  # Each state is sampled this many times, on average.
_COST_WEIGHT = 0.3
# A new small network gets full shaping for this many games, which then fades over as many.
_SHAPING_GAMES = 600
_PRETRAINING_GAMES = 3000  # A new large network learns from this many games before the search uses it.
# Lambda starts high, to carry the outcomes back to the early game, and then falls to lower the variance.
_LAMBDAS, _LARGE_LAMBDAS = (0.93, 0.5), (0.9, 0.7)
_WARMUP_GAMES = 500


class ValueFit:
    """A fit holds the networks, their optimizer and the replay buffer, and runs rounds of self-play."""

    def __init__(self, rules: Rules, seed: int, start: dict[str, Array] | None, with_large: bool) -> None:
        self._rules, self._rng = rules, np.random.default_rng(seed)
        self._is_new, self._large_is_new = start is None, not large_weights(start or {})
        self._small = small_network.SmallNetwork(self._rng, start)
        self._large = (
            large_network.LargeNetwork(self._rng, large_weights(start or {})) if with_large else None
        )
        self._networks = nn.ModuleList([self._small, self._large]) if self._large else self._small
        # The search plays with a moving average of the weights, which is less noisy.
        self._average = {
            name: (start or {}).get(name, array.detach().numpy()).copy()
            for name, array in self._learned().items()
        }
        self._optimizer = torch.optim.AdamW(self._networks.parameters(), weight_decay=0.01, fused=True)
        capacity, self._batch_size, self._ema_rate = (
            (240_000, 512, 0.004) if with_large else (60_000, 256, 0.01)
        )
        self._buffer = ReplayBuffer(capacity)
        # `played` counts games, and `_fresh` the states added since the last updates.
        self.played = self._fresh = 0

    def _learned(self) -> dict[str, Tensor]:
        """Return the current weights, under the keys of a weights file."""
        large = self._large.weights() if self._large else {}
        return self._small.weights() | {LARGE_PREFIX + name: array for name, array in large.items()}

    def _pretraining(self) -> bool:
        """Return whether the large network is still too new for the search to use it."""
        return self._large is not None and self._large_is_new and self.played < _PRETRAINING_GAMES

    def _acting_weights(self) -> dict[str, Array]:
        """Return a copy of the averaged weights that the search plays with."""
        return {
            name: array.copy()
            for name, array in self._average.items()
            if name in SHAPES or not self._pretraining()
        }

    def weights(self) -> dict[str, Array]:
        """Return what a weights file holds: the acting weights, and their calibration on the latest games."""
        return self._acting_weights() | {"calibration": self._buffer.calibration()}

    def state(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """Return all that the next round depends on, as arrays and as values that JSON can hold."""
        arrays = {f"average.{name}": array for name, array in self._average.items()}
        arrays |= {f"network.{name}": array for name, array in weights_of(self._networks).items()}
        arrays |= optimizer_state(self._networks, self._optimizer) | self._buffer.state()
        values = {"played": self.played, "fresh": self._fresh, "rng": self._rng.bit_generator.state}
        return arrays, values | {"is_new": self._is_new, "judge_is_new": self._large_is_new}

    def restore(self, arrays: dict[str, Array], values: dict[str, Any]) -> None:
        self.played, self._fresh, self._rng.bit_generator.state = (
            values["played"],
            values.get("fresh", 0),
            values["rng"],
        )
        self._is_new, self._large_is_new = values["is_new"], values.get("judge_is_new", True)
        self._average = {name: arrays[f"average.{name}"].copy() for name in self._average}
        self._networks.load_state_dict(tensors_under("network.", arrays))
        restore_optimizer(self._networks, self._optimizer, arrays)
        self._buffer.restore(arrays)
        self._fresh *= len(self._buffer) > 0

    def rounds(self, games: int, nodes: int, learning_rate: float, jobs: int) -> Iterator[list[Game]]:
        """Play and learn until `games` games are played, and yield each round's finished games.

        The learning rate falls linearly to a twentieth.
        """
        actor = _Actor(nodes)
        with ThreadPoolExecutor(jobs) as threads:
            for played in range(self.played, games, _ROUND):
                shaping = float(np.clip(2 - played / _SHAPING_GAMES, 0, 1)) * self._is_new
                deals = self._rng.integers(
                    TRAINING_DEALS.start, TRAINING_DEALS.stop, min(_ROUND, games - played)
                )
                ended = [Game(self._rules, deal) for deal in deals.tolist()]
                play = partial(actor.play, self._acting_weights(), (self._td_lambda(games), shaping))
                # Without a warm-up, a trained network would overfit the few states of the first rounds.
                warmup = 1 if self._is_new else min((played + _ROUND) / _WARMUP_GAMES, 1)
                learn = partial(self._learn, learning_rate * warmup * (1 - 0.95 * played / games), shaping)
                learning, episodes = threads.submit(learn), list(threads.map(play, ended))
                learning.result()
                for game, (states, targets) in zip(ended, episodes, strict=True):
                    self._buffer.add(states, targets, game.outcome == Outcome.WON)
                    self._fresh += len(targets)
                self.played += len(ended)
                if self.played == games:
                    learn()
                yield ended

    def _td_lambda(self, games: int) -> float:
        if self._large is None:
            return float(np.interp(self.played / games, (0.15, 0.7), _LAMBDAS))
        age = self.played / _PRETRAINING_GAMES if self._large_is_new else np.inf
        return float(np.interp(age, (2, 6), _LARGE_LAMBDAS))

    def _learn(self, learning_rate: float, shaping: float) -> None:
        """Take gradient steps in proportion to the number of new states."""
        self._optimizer.param_groups[0]["lr"] = learning_rate
        replay_ratio = _REPLAY_RATIO + 5 * shaping + 2 * self._pretraining()
        steps = 1 + int(replay_ratio * self._fresh / self._batch_size) if self._fresh and learning_rate else 0
        for _ in range(steps):
            self._update()
        self._fresh = 0

    def _update(self) -> None:
        """Take one gradient step on a batch from the replay buffer, and update the moving average."""
        states, *targets = self._buffer.sample(self._rng, self._batch_size)
        win_probabilities, costs = map(torch.from_numpy, targets)
        learned, loss = self._learned(), torch.zeros(())
        if self._large:
            logits = large_network.predict(large_weights(learned), states)
            loss += functional.binary_cross_entropy_with_logits(logits, win_probabilities)
            if not self._pretraining():  # The small network is then distilled from the large one.
                win_probabilities = logits.detach().sigmoid()
        # A fitted small network gets no gradient during pretraining, so that it keeps playing well.
        if self._is_new or not self._pretraining():
            loss += _small_network_loss(learned, states, win_probabilities, costs)
        for name, average in self._average.items():
            average += self._ema_rate * (learned[name].detach().numpy() - average)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()


def _small_network_loss(
    learned: dict[str, Tensor], states: Array, win_probabilities: Tensor, costs: Tensor
) -> Tensor:
    """Return the cross-entropy of a win, plus a Huber loss of the cost weighted by the win probability."""
    logits, cost = small_network.predict(learned, states)
    errors = (cost - costs) / (40 + 0.25 * cost.detach().clamp(min=0))
    cost_losses = win_probabilities.clamp(0, 1) * functional.huber_loss(errors, 0 * costs, reduction="none")
    win_loss = functional.binary_cross_entropy_with_logits(logits, win_probabilities)
    return win_loss + _COST_WEIGHT * cost_losses.mean()


class _Actor(threading.local):
    """An actor plays the games of self-play, with separate memory in each thread."""

    def __init__(self, nodes: int) -> None:
        self._nodes, self._planner, self._episode = nodes, new_planner(nodes), new_episode()
        self._weights: dict[str, Array] = {}

    def play(
        self, weights: dict[str, Array], target_settings: tuple[float, float], game: Game
    ) -> tuple[Array, Array]:
        """Play a game to its end, and return its states, uint8[n, GAME.itemsize], and targets, TARGET[n]."""
        if weights is not self._weights:
            self._weights, self._networks = weights, new_networks(weights)
        states, targets = self._episode[:2]
        count = play_episode(
            self._planner, self._networks, self._episode, state_of(game), self._nodes, target_settings
        )
        return states[:count].view(np.uint8).reshape(count, GAME.itemsize).copy(), targets[:count].copy()
