"""Fitting the search's value by self-play: each round plays some games, and learns from the rounds before."""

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
from spider_agents.players.search import nnue
from spider_agents.players.search.look_ahead import new_planner
from spider_agents.players.search.self_play import new_episode, play_and_learn
from spider_agents.players.search.value import OF_JUDGE, judge_in, new_value
from spider_agents.training.optimizer_state import optimizer_state, restore_optimizer, under
from spider_agents.training.value import guide, judge
from spider_agents.training.value.replay_buffer import ReplayBuffer
from spider_gym import TRAINING_DEALS, Game, Outcome, Rules
from spider_gym.kernels import GAME, state_of
from spider_gym.support import Array

_ROUND = 50  # games between updates
_PASSES = 2  # how often a table is learned from, on average
_COST_WEIGHT = 0.3
_GUIDED_GAMES = 600  # of a new guide; the guidance then fades over as many
_WATCHED_GAMES = 3000  # that a new judge learns from before it plays
# Long traces first, to carry the outcomes back to the early game; then short ones, which are less noisy.
_TRACES, _JUDGES_TRACES = (0.93, 0.5), (0.9, 0.7)
_WARMING_GAMES = 500


class ValueFit:
    def __init__(self, rules: Rules, seed: int, start: dict[str, Array] | None, judged: bool) -> None:
        self._rules, self._rng = rules, np.random.default_rng(seed)
        self._is_new, self._judge_is_new = start is None, not judge_in(start or {})
        self._guide = guide.Guide(self._rng, start)
        self._judge = judge.Judge(self._rng, judge_in(start or {})) if judged else None
        self._networks = nn.ModuleList([self._guide, self._judge]) if self._judge else self._guide
        # The search plays with a moving average of the weights, which is less noisy.
        self._average = {
            name: (start or {}).get(name, array.detach().numpy()).copy()
            for name, array in self._learned().items()
        }
        self._optimizer = torch.optim.AdamW(self._networks.parameters(), weight_decay=0.01, fused=True)
        memory, self._batch, self._pace = (240_000, 512, 0.004) if judged else (60_000, 256, 0.01)
        self._buffer = ReplayBuffer(memory)
        self.played = self._fresh = 0  # games; tables that no update was made for yet

    def _learned(self) -> dict[str, Tensor]:
        of_judge = self._judge.weights() if self._judge else {}
        return self._guide.weights() | {OF_JUDGE + name: array for name, array in of_judge.items()}

    def _judge_watches(self) -> bool:
        return self._judge is not None and self._judge_is_new and self.played < _WATCHED_GAMES

    def _playing(self) -> dict[str, Array]:
        return {
            name: array.copy()
            for name, array in self._average.items()
            if name in nnue.SHAPES or not self._judge_watches()
        }

    def weights(self) -> dict[str, Array]:
        """For a file: those that play, and their calibration on the latest games."""
        return self._playing() | {"calibration": self._buffer.calibration()}

    def state(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """All that the next round depends on: arrays, and what JSON can hold."""
        arrays = {f"average.{name}": array for name, array in self._average.items()}
        arrays |= {f"network.{name}": array for name, array in weights_of(self._networks).items()}
        arrays |= optimizer_state(self._networks, self._optimizer) | self._buffer.state()
        values = {"played": self.played, "fresh": self._fresh, "rng": self._rng.bit_generator.state}
        return arrays, values | {"is_new": self._is_new, "judge_is_new": self._judge_is_new}

    def restore(self, arrays: dict[str, Array], values: dict[str, Any]) -> None:
        self.played, self._fresh, self._rng.bit_generator.state = (
            values["played"],
            values.get("fresh", 0),
            values["rng"],
        )
        self._is_new, self._judge_is_new = values["is_new"], values.get("judge_is_new", True)
        self._average = {name: arrays[f"average.{name}"].copy() for name in self._average}
        self._networks.load_state_dict(under("network.", arrays))
        restore_optimizer(self._networks, self._optimizer, arrays)
        self._buffer.restore(arrays)
        self._fresh *= len(self._buffer) > 0

    def rounds(self, games: int, nodes: int, learning_rate: float, jobs: int) -> Iterator[list[Game]]:
        """Yields each round's finished games. The learning rate falls to a twentieth."""
        player = _Player(nodes)
        with ThreadPoolExecutor(jobs) as threads:
            for played in range(self.played, games, _ROUND):
                guidance = float(np.clip(2 - played / _GUIDED_GAMES, 0, 1)) * self._is_new
                deals = self._rng.integers(
                    TRAINING_DEALS.start, TRAINING_DEALS.stop, min(_ROUND, games - played)
                )
                ended = [Game(self._rules, deal) for deal in deals.tolist()]
                play = partial(player.play, self._playing(), (self._trace(games), guidance))
                # A trained network would forget much on the few tables of the first rounds.
                warmth = 1 if self._is_new else min((played + _ROUND) / _WARMING_GAMES, 1)
                learn = partial(self._learn, learning_rate * warmth * (1 - 0.95 * played / games), guidance)
                learning, episodes = threads.submit(learn), list(threads.map(play, ended))
                learning.result()
                for game, (tables, targets) in zip(ended, episodes, strict=True):
                    self._buffer.add(tables, targets, game.outcome == Outcome.WON)
                    self._fresh += len(targets)
                self.played += len(ended)
                if self.played == games:
                    learn()
                yield ended

    def _trace(self, games: int) -> float:
        if self._judge is None:
            return float(np.interp(self.played / games, (0.15, 0.7), _TRACES))
        age = self.played / _WATCHED_GAMES if self._judge_is_new else np.inf
        return float(np.interp(age, (2, 6), _JUDGES_TRACES))

    def _learn(self, learning_rate: float, guidance: float) -> None:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        passes = _PASSES + 5 * guidance + 2 * self._judge_watches()
        for _ in range(1 + int(passes * self._fresh / self._batch) if self._fresh and learning_rate else 0):
            self._update()
        self._fresh = 0

    def _update(self) -> None:
        tables, *targets = self._buffer.sample(self._rng, self._batch)
        win_probabilities, costs = map(torch.from_numpy, targets)
        learned, loss = self._learned(), torch.zeros(())
        if self._judge:
            verdicts = judge.predict(judge_in(learned), tables)
            loss += functional.binary_cross_entropy_with_logits(verdicts, win_probabilities)
            if not self._judge_watches():  # the guide's job is then to agree with it
                win_probabilities = verdicts.detach().sigmoid()
        if self._is_new or not self._judge_watches():  # a fitted guide is left to play its best for the judge
            loss += _guides_loss(learned, tables, win_probabilities, costs)
        for name, average in self._average.items():
            average += self._pace * (learned[name].detach().numpy() - average)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()


def _guides_loss(
    learned: dict[str, Tensor], tables: Array, win_probabilities: Tensor, costs: Tensor
) -> Tensor:
    odds, cost = guide.predict(learned, tables)
    errors = (cost - costs) / (40 + 0.25 * cost.detach().clamp(min=0))
    misses = win_probabilities.clamp(0, 1) * functional.huber_loss(errors, 0 * costs, reduction="none")
    return functional.binary_cross_entropy_with_logits(odds, win_probabilities) + _COST_WEIGHT * misses.mean()


class _Player(threading.local):
    """Each thread gets memory of its own."""

    def __init__(self, nodes: int) -> None:
        self._nodes, self._planner, self._episode = nodes, new_planner(nodes), new_episode()
        self._weights: dict[str, Array] = {}

    def play(
        self, weights: dict[str, Array], teaching: tuple[float, float], game: Game
    ) -> tuple[Array, Array]:
        if weights is not self._weights:
            self._weights, self._value = weights, new_value(weights)
        tables, targets = self._episode[:2]
        count = play_and_learn(
            self._planner, self._value, self._episode, state_of(game), self._nodes, teaching
        )
        return tables[:count].view(np.uint8).reshape(count, GAME.itemsize).copy(), targets[:count].copy()
