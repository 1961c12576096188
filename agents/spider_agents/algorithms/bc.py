"""Behaviour cloning: learn the moves of a dataset, and its returns, without playing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from spider_agents.algorithms.built_in import BuiltInAlgorithm, Metrics
from spider_agents.algorithms.settings import ORDER, LossWeight, OfflineSettings
from spider_agents.models.packing import unpacked, unpacked_cards
from spider_agents.training.trainees.losses import Loss, lessons_of
from spider_gym.support import Array


@dataclass(frozen=True, kw_only=True)
class BcSettings(OfflineSettings):
    learning_rate: float = 3e-3
    value_weight: LossWeight = 0.02


class Bc(BuiltInAlgorithm):
    SETTINGS = BcSettings
    CURVES = (("agreement", "moves matched"), ("imitation_loss", "cross-entropy"))
    settings: BcSettings

    def setup(self) -> None:
        from spider_agents.offline.examples import Examples

        super().setup()
        self._examples = Examples(self.settings.open_dataset(), self.settings.gamma)
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def learn(self) -> Metrics:
        settings = self.settings
        examples = self._examples.read(self._indexes(self.steps, self.steps + settings.rollout_size))
        observations, masks = examples["observation"].copy(), unpacked(examples["mask"])
        if settings.observation == "cards":
            observations = unpacked_cards(observations)
        elif settings.observation == "features":
            observations = torch.from_numpy(observations).float().numpy()  # NumPy's halves are slow
        lessons = lessons_of(len(masks), examples["action"], advantage=1, target=examples["return"])
        loss = Loss(policy=1.0, value=settings.value_weight)
        batches = np.arange(len(masks)).reshape(-1, settings.batch_size)
        verdicts = np.concatenate(
            [self.trainee.descend(observations, masks, rows, lessons.take(rows), loss) for rows in batches]
        )
        self.steps += settings.rollout_size
        return {
            "imitation_loss": -verdicts["log_prob"].mean(),
            "value_loss": np.square(verdicts["value"] - lessons["target"]).mean(),
            "agreement": (verdicts["best"] == lessons["action"]).mean(),
        }

    def _indexes(self, start: int, stop: int) -> Array:
        """A stretch of an endless row of shuffles of all the examples."""
        count, parts = len(self._examples), []
        for epoch in range(start // count, (stop - 1) // count + 1):
            if epoch != self._epoch:
                self._epoch = epoch
                self._order = np.random.default_rng(self.settings.seed_for(ORDER, epoch)).permutation(count)
            parts.append(self._order[max(start - epoch * count, 0) : stop - epoch * count])
        return np.concatenate(parts)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"examples": np.frombuffer(self._examples.digest, np.uint8)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["examples"].tobytes() != self._examples.digest:
            raise ValueError(f"it learned from other games than those now in {self.settings.dataset}")
        super().load_state_dict(state)
