"""PPO: the update of sb3-contrib's MaskablePPO, as it is."""

from dataclasses import dataclass
from typing import Annotated, Any

from spider_agents.training.algorithms.built_in import Metrics, OnPolicyAlgorithm
from spider_agents.training.settings import BatchSize, OnPolicySettings, Whole, real

_METRICS = (
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "clip_fraction",
    "explained_variance",
)


@dataclass(frozen=True, kw_only=True)
class PpoSettings(OnPolicySettings):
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


class Ppo(OnPolicyAlgorithm):
    SETTINGS = PpoSettings
    settings: PpoSettings

    def make_sb3(self, **shared: Any) -> Any:
        settings = self.settings
        return super().make_sb3(
            batch_size=settings.batch_size, n_epochs=settings.epochs, clip_range=settings.clip_range, **shared
        )

    def learn(self) -> Metrics:
        self.collect()
        self.sb3.train()
        return {name: self.sb3.logger.name_to_value[f"train/{name}"] for name in _METRICS}
