"""A2C. SB3's own takes no masks, so this puts its update on the masked rollouts of MaskablePPO."""

from dataclasses import dataclass

from stable_baselines3.common.utils import explained_variance
from torch.nn.functional import mse_loss

from spider_agents.training.algorithms.built_in import Metrics, OnPolicyAlgorithm
from spider_agents.training.settings import OnPolicySettings


@dataclass(frozen=True, kw_only=True)
class A2cSettings(OnPolicySettings):
    learning_rate: float = 4e-3
    gamma: float = 0.99
    entropy_weight: float = 0.03


class A2c(OnPolicyAlgorithm):
    SETTINGS = A2cSettings

    def learn(self) -> Metrics:
        """One gradient step on the whole rollout."""
        self.collect()
        settings, buffer = self.settings, self.sb3.rollout_buffer
        (rollout,) = buffer.get()
        values, log_probs, entropies = self.sb3.policy.evaluate_actions(
            rollout.observations, rollout.actions.long().flatten(), rollout.action_masks
        )
        advantages = (rollout.advantages - rollout.advantages.mean()) / (rollout.advantages.std() + 1e-8)
        policy_loss = -(advantages * log_probs).mean()
        value_loss, entropy_loss = mse_loss(values.flatten(), rollout.returns), -entropies.mean()
        self.descend(
            policy_loss + settings.value_weight * value_loss + settings.entropy_weight * entropy_loss
        )
        return {
            "policy_gradient_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy_loss": entropy_loss.item(),
            "explained_variance": explained_variance(buffer.values.flatten(), buffer.returns.flatten()),
        }
