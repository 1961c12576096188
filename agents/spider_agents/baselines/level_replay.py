"""Prioritised level replay (Jiang et al., 2021): PPO that goes back to the deals on which it errs most.

    spider-gym train --algo spider_agents.baselines.level_replay:LevelReplay --steps 1000000 --out runs/replay

With the chance `replay_rate`, a new game is one of the `levels` best-scored deals so far.
"""

import random
from collections.abc import Iterator

import numpy as np

from spider_agents import PPO, Batch


class LevelReplay(PPO):
    defaults = {"replay_rate": 0.5, "levels": 1000, "temperature": 0.3, "staleness_weight": 0.3}  # noqa: RUF012

    def setup(self) -> None:
        super().setup()
        self.levels: dict[int, tuple[float, int]] = {}  # A deal's score and its latest step, the best first.

    def step(self) -> Batch:
        deals = self.games.deals  # Read them first: a game that ends has a new deal after the step.
        step = super().step()
        step.deals = deals
        for game in self.games.ended:
            if self.levels and random.random() < self.settings.replay_rate:
                self.games.set_start(game.index, self.choose())
        return step

    def choose(self) -> int:
        """Draw a deal by the rank of its score, or else by the time since it was played."""
        if random.random() < self.settings.staleness_weight:
            weights = np.array([1 + self.steps - played for _, played in self.levels.values()])
        else:
            weights = np.arange(1, len(self.levels) + 1) ** (-1 / self.settings.temperature)
        return int(np.random.choice(list(self.levels), p=weights / weights.sum()))  # noqa: NPY002

    def minibatches(self, rollout: Batch) -> Iterator[Batch]:
        """Score each deal of the rollout by its mean absolute advantage, which is its L1 value loss."""
        deals, rows = np.unique(rollout.deals.numpy(force=True), return_inverse=True)
        scores = np.bincount(rows, rollout.advantages.abs().numpy(force=True)) / np.bincount(rows)
        for deal, score in zip(deals.tolist(), scores.tolist(), strict=True):
            self.levels[deal] = score, self.steps
        self.levels = dict(sorted(self.levels.items(), key=lambda item: -item[1][0])[: self.settings.levels])
        return super().minibatches(rollout)
