"""A2C. SB3's own takes no masks, so this puts its update on the masked rollouts of MaskablePPO."""

from dataclasses import dataclass
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.utils import explained_variance
from torch.nn.functional import mse_loss

from spider_agents.training.algorithms.learner import KeepsEndings, OnlineLearner, descend, on_policy_keywords
from spider_agents.training.settings import OnPolicySettings


@dataclass(frozen=True, kw_only=True)
class A2cSettings(OnPolicySettings):
    learning_rate: float = 4e-3
    gamma: float = 0.99
    entropy_weight: float = 0.03


class A2c(KeepsEndings, MaskablePPO):
    def train(self) -> None:
        """One gradient step on the whole rollout."""
        self._update_learning_rate(self.policy.optimizer)
        buffer = self.rollout_buffer
        (rollout,) = buffer.get()
        values, log_probs, entropies = self.policy.evaluate_actions(
            rollout.observations, rollout.actions.long().flatten(), rollout.action_masks
        )
        assert entropies is not None
        advantages = (rollout.advantages - rollout.advantages.mean()) / (rollout.advantages.std() + 1e-8)
        policy_loss = -(advantages * log_probs).mean()
        value_loss, entropy_loss = mse_loss(values.flatten(), rollout.returns), -entropies.mean()
        descend(self, policy_loss + self.vf_coef * value_loss + self.ent_coef * entropy_loss)

        explained = explained_variance(buffer.values.flatten(), buffer.returns.flatten())
        metrics = policy_loss.item(), value_loss.item(), entropy_loss.item(), explained
        for name, value in zip(A2cLearner.METRICS, metrics, strict=True):
            self.logger.record(f"train/{name}", value)


class A2cLearner(OnlineLearner[A2cSettings]):
    SETTINGS = A2cSettings
    METRICS = ("policy_gradient_loss", "value_loss", "entropy_loss", "explained_variance")

    def _algorithm(self, **shared: Any) -> A2c:
        return A2c(batch_size=self.settings.rollout_size, **on_policy_keywords(self.settings), **shared)
