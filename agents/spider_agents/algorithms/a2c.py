"""A2C: one gradient step on each whole rollout."""

from dataclasses import dataclass

import numpy as np

from spider_agents.algorithms.built_in import Metrics
from spider_agents.algorithms.rollout import OnPolicyAlgorithm, critic_metrics
from spider_agents.algorithms.settings import OnPolicySettings


@dataclass(frozen=True, kw_only=True)
class A2cSettings(OnPolicySettings):
    learning_rate: float = 4e-3
    gamma: float = 0.99
    entropy_weight: float = 0.03


class A2c(OnPolicyAlgorithm):
    SETTINGS = A2cSettings

    def learn(self) -> Metrics:
        rollout = self.collect()
        lessons, verdicts = self.study(rollout, np.arange(self.settings.rollout_size)[None])
        policy_loss = -(lessons["advantage"] * verdicts["log_prob"]).mean()
        return {"policy_gradient_loss": policy_loss, **critic_metrics(rollout, lessons, verdicts)}
