"""PPO: the update of sb3-contrib's MaskablePPO."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from spider_agents.algorithms.built_in import Metrics
from spider_agents.algorithms.rollout import OnPolicyAlgorithm, critic_metrics
from spider_agents.algorithms.settings import BatchSize, OnPolicySettings, Whole, real


@dataclass(frozen=True, kw_only=True)
class PpoSettings(OnPolicySettings):
    stall_limit: int = 100
    learning_rate: float = 5e-3
    gamma: float = 0.998  # with a shorter horizon, it risks games to save seconds
    entropy_weight: float = 0.02
    value_weight: float = 0.02
    num_envs: int = 256
    rollout_steps: int = 32
    epochs: Annotated[int, Whole(1, 1000)] = 1
    batch_size: BatchSize = 512
    clip_range: Annotated[float, real(1e-3, 10)] = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rollout_size % self.batch_size:
            raise ValueError(
                f"batch_size ({self.batch_size}) must divide num_envs * rollout_steps ({self.rollout_size})"
            )

    @property
    def usual_width(self) -> int | None:
        """It learns as much from a step as with twice that, which A2C and DQN do not."""
        return 32 if self.policy == "structured" and self.observation != "cards" else super().usual_width


class Ppo(OnPolicyAlgorithm):
    SETTINGS = PpoSettings
    settings: PpoSettings

    def make_sb3(self, **shared: Any) -> Any:
        settings = self.settings
        return super().make_sb3(
            batch_size=settings.batch_size, n_epochs=settings.epochs, clip_range=settings.clip_range, **shared
        )

    def learn(self) -> Metrics:
        settings, rollout, epochs = self.settings, self.collect(), []
        for _ in range(settings.epochs):
            rows = self.rng.permutation(settings.rollout_size).reshape(-1, settings.batch_size)
            lessons, verdicts = self.study(rollout, rows, settings.clip_range)
            log_ratios = verdicts["log_prob"] - lessons["log_prob"]
            ratios, advantages = np.exp(log_ratios), lessons["advantage"]
            clipped = ratios.clip(1 - settings.clip_range, 1 + settings.clip_range)
            epochs.append(
                {
                    "policy_gradient_loss": -np.minimum(advantages * ratios, advantages * clipped).mean(),
                    **critic_metrics(rollout, lessons, verdicts),
                    "approx_kl": (ratios - 1 - log_ratios).mean(),
                    "clip_fraction": (ratios != clipped).mean(),
                }
            )
        return {name: sum(epoch[name] for epoch in epochs) / len(epochs) for name in epochs[0]}
