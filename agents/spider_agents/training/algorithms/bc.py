"""Behaviour cloning: learn the moves of a dataset, and its returns, without playing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import mse_loss

from spider_agents.integrations.policy import legal_log_probabilities
from spider_agents.models.any_network import legal_scores
from spider_agents.models.packing import unpacked, unpacked_cards
from spider_agents.training.algorithms.built_in import BuiltInAlgorithm, Metrics
from spider_agents.training.settings import ORDER, LossWeight, OfflineSettings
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
        size, metrics = self.settings.batch_size, []
        for start in range(self.steps, self.steps + self.settings.rollout_size, size):
            batch, cards = (
                self._examples.read(self._indexes(start, start + size)),
                self.settings.observation == "cards",
            )
            seen = unpacked_cards(batch["observation"]) if cards else batch["observation"]
            observations, actions, returns = (
                torch.from_numpy(each.copy()).to(self.sb3.device)
                for each in (seen, batch["action"], batch["return"])
            )
            out = legal_scores(
                self.module, observations if cards else observations.float(), unpacked(batch["mask"])
            )
            imitation_loss = -legal_log_probabilities(out)[out.actions == actions[out.games]].mean()
            value_loss = mse_loss(out.values.flatten(), returns)
            self.descend(imitation_loss + self.settings.value_weight * value_loss)
            agreement = (out.best() == actions).float().mean()
            metrics.append([imitation_loss.item(), value_loss.item(), agreement.item()])
        self.steps += self.settings.rollout_size
        means = np.mean(metrics, axis=0).tolist()
        return dict(zip(("imitation_loss", "value_loss", "agreement"), means, strict=True))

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
