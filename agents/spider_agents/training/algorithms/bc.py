"""Behaviour cloning: learn the moves of a dataset, and its returns, without playing."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from torch.nn.functional import mse_loss

from spider_agents.integrations.policy import SpiderPolicy, legal_log_probabilities
from spider_agents.integrations.vec_env import SpiderVecEnv
from spider_agents.models.masks import unpacked
from spider_agents.training.algorithms.learner import ORDER, Infos, Learner, Row, descend
from spider_agents.training.settings import LossWeight, OfflineSettings
from spider_gym.support import Array
from spider_gym.support.extras import require


@dataclass(frozen=True, kw_only=True)
class BcSettings(OfflineSettings):
    learning_rate: float = 3e-3
    value_weight: LossWeight = 0.02


class BcLearner(Learner[BcSettings]):
    SETTINGS = BcSettings
    CURVES = (("agreement", "moves matched"), ("imitation_loss", "cross-entropy"))

    def __init__(self, settings: BcSettings) -> None:
        require(settings.EXTRA, settings.algo)
        from spider_agents.offline.examples import Dataset, Examples

        dataset = Dataset(str(settings.dataset))
        self._examples = Examples(dataset, settings.gamma)
        self._epoch, self._order = -1, np.empty(0, np.int64)
        super().__init__(
            settings, SpiderVecEnv(dataset.env, **asdict(dataset.rules)), dataset.rules, dataset.prune
        )

    def describe(self, row: Row) -> str:
        return f"{row['steps']:,} examples, {row['agreement']:.0%} of their moves matched"

    def _algorithm(self, **shared: Any) -> MaskablePPO:
        """It only holds the policy and its optimiser, so that SB3's users can go on from `model.zip`."""
        return MaskablePPO(SpiderPolicy, **shared)

    def _learn(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        self.sb3._update_learning_rate(self.sb3.policy.optimizer)
        size, metrics = self.settings.batch_size, []
        for start in range(self.steps, self.steps + self.settings.rollout_size, size):
            batch = self._examples.read(self._indexes(start, start + size))
            observations, actions, returns = (
                torch.from_numpy(batch[name].copy()) for name in ("observation", "action", "return")
            )
            out = self.model.network(observations.float(), unpacked(batch["mask"]))
            imitation_loss = -legal_log_probabilities(out)[out.actions == actions[out.games]].mean()
            value_loss = mse_loss(out.values.flatten(), returns)
            descend(self.sb3, imitation_loss + self.settings.value_weight * value_loss)
            agreement = (out.best() == actions).float().mean()
            metrics.append([imitation_loss.item(), value_loss.item(), agreement.item()])
        means = np.mean(metrics, axis=0).tolist()
        return [], dict(zip(("imitation_loss", "value_loss", "agreement"), means, strict=True))

    def _indexes(self, start: int, stop: int) -> Array:
        """A stretch of an endless row of shuffles of all the examples."""
        count, parts = len(self._examples), []
        for epoch in range(start // count, (stop - 1) // count + 1):
            if epoch != self._epoch:
                self._epoch = epoch
                self._order = np.random.default_rng(self._seed(ORDER, epoch)).permutation(count)
            parts.append(self._order[max(start - epoch * count, 0) : stop - epoch * count])
        return np.concatenate(parts)

    def state(self) -> dict[str, Array]:
        return super().state() | {"examples": np.frombuffer(self._examples.digest, np.uint8)}

    def restore(self, arrays: dict[str, Array]) -> None:
        if arrays["examples"].tobytes() != self._examples.digest:
            raise ValueError(f"it learned from other games than those now in {self.settings.dataset}")
        super().restore(arrays)
