"""Proximal policy optimisation (Schulman et al., 2017), with the update of sb3-contrib's MaskablePPO."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from spider_agents import Algorithm, Batch, Between, MaskedCategorical, Rollout, RunSettings


class PPO(Algorithm):
    """Masked PPO. To change it, subclass it and replace `loss`, `step` or any other method."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(RunSettings):
        # These set up the training envs and the critic.
        num_envs: int = 256
        reward: str = "shaped"
        prune: bool = True
        stall_limit: int = 40
        stall_is_loss: bool = True
        deals: int | str | list[int] | None = None
        curriculum: dict[str, Any] | None = None
        critic: str = "ordinary"

        rollout_steps: Annotated[int, Between(2, 65_536)] = 32
        epochs: Annotated[int, Between(1, 1000)] = 1
        batch_size: Annotated[int, Between(2, 2**24)] = 512
        learning_rate: Annotated[float, Between(1e-9, 1.0)] = 5e-3
        final_learning_rate: Annotated[float, Between(0.0, 1.0)] = 5e-5
        gamma: Annotated[float, Between(0.0, 1.0)] = 0.998  # With less, it risks games to save seconds.
        gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.9
        clip_range: Annotated[float, Between(1e-3, 10.0)] = 0.2
        entropy_weight: Annotated[float, Between(0.0, 10.0)] = 0.02
        value_weight: Annotated[float, Between(0.0, 100.0)] = 0.02
        max_grad_norm: Annotated[float, Between(1e-6, 1e9)] = 0.5

        def __post_init__(self) -> None:
            if self.width is None and self.policy == "structured" and self.observation != "cards":
                object.__setattr__(self, "width", 32)  # PPO learns as much from a step as with twice that.
            super().__post_init__()
            if (steps := self.num_envs * self.rollout_steps) % self.batch_size:
                raise ValueError(
                    f"batch_size ({self.batch_size}) must divide num_envs * rollout_steps ({steps})"
                )

    supports_recurrent = False

    def setup(self) -> None:
        self.generator = torch.Generator().manual_seed(self.settings.seed)
        self.rollout = Rollout(self.network, self.games, self.generator)
        self.optimizer = self.make_optimizer()

    def update(self) -> None:
        """Play a rollout, and take a gradient step on each of its minibatches."""
        settings = self.settings
        steps = [self.step() for _ in range(settings.rollout_steps)]
        rollout = self.rollout.finish(steps, settings.gamma, settings.gae_lambda)
        self.log(explained_variance=1 - rollout.advantages.var() / rollout.returns.var())

        self.anneal(self.optimizer, settings.final_learning_rate)
        for _ in range(settings.epochs):
            for batch in self.minibatches(rollout):
                advantages = batch.advantages
                batch.advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
                self.minimize(self.loss(batch), self.optimizer, settings.max_grad_norm)

    def step(self) -> Batch:
        """Play one step of every game. All that the result holds reaches `loss`."""
        return self.rollout.step()

    def minibatches(self, rollout: Batch) -> Iterator[Batch]:
        """Yield the minibatches of one epoch."""
        return rollout.minibatches(self.settings.batch_size, self.generator)

    def forward(self, batch: Batch) -> tuple[MaskedCategorical, Tensor]:
        """Return the current policy and values in the batch's positions."""
        return self.network.policy(batch.observations, batch.masks)

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar to minimise.

        The batch has `observations`, `masks` and `actions`, the `log_probs` and `values` from when they were
        played, `advantages` that are normalised within the batch, and `returns`.
        """
        settings = self.settings
        policy, values = self.forward(batch)
        log_ratio = policy.log_prob(batch.actions) - batch.log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)

        policy_loss = -torch.min(ratio * batch.advantages, clipped * batch.advantages).mean()
        value_loss = mse_loss(values, batch.returns)
        entropy_loss = -policy.entropy().mean()

        self.log(policy_gradient_loss=policy_loss, value_loss=value_loss, entropy_loss=entropy_loss)
        self.log(approx_kl=ratio - 1 - log_ratio, clip_fraction=ratio != clipped)
        return policy_loss + settings.value_weight * value_loss + settings.entropy_weight * entropy_loss
