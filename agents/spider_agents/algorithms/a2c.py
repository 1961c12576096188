"""Advantage actor-critic (Mnih et al., 2016): one gradient step on each whole rollout."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from spider_agents import Algorithm, Batch, Between, Rollout, RunSettings


class A2C(Algorithm):
    """Masked A2C. To change it, subclass it and replace `loss`, `step` or any other method."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(RunSettings):
        # These set up the training envs and the critic.
        num_envs: int = 128
        reward: str = "shaped"
        prune: bool = True
        stall_limit: int = 40
        stall_is_loss: bool = True
        deals: int | str | list[int] | None = None
        curriculum: dict[str, Any] | None = None
        critic: str = "ordinary"

        rollout_steps: Annotated[int, Between(2, 65_536)] = 16
        learning_rate: Annotated[float, Between(1e-9, 1.0)] = 4e-3
        final_learning_rate: Annotated[float, Between(0.0, 1.0)] = 5e-5
        gamma: Annotated[float, Between(0.0, 1.0)] = 0.99
        gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.9
        entropy_weight: Annotated[float, Between(0.0, 10.0)] = 0.03
        value_weight: Annotated[float, Between(0.0, 100.0)] = 0.1
        max_grad_norm: Annotated[float, Between(1e-6, 1e9)] = 0.5

    supports_recurrent = False

    def setup(self) -> None:
        self.generator = torch.Generator().manual_seed(self.settings.seed)
        self.rollout = Rollout(self.network, self.games, self.generator)
        self.optimizer = self.make_optimizer()

    def update(self) -> None:
        """Play a rollout, and take one gradient step on it."""
        settings = self.settings
        steps = [self.step() for _ in range(settings.rollout_steps)]
        batch = self.rollout.finish(steps, settings.gamma, settings.gae_lambda)
        self.log(explained_variance=1 - batch.advantages.var() / batch.returns.var())

        batch.advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
        self.anneal(self.optimizer, settings.final_learning_rate)
        self.minimize(self.loss(batch), self.optimizer, settings.max_grad_norm)

    def step(self) -> Batch:
        """Play one step of every game. All that the result holds reaches `loss`."""
        return self.rollout.step()

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar to minimise. The batch has what PPO's has."""
        policy, values = self.network.policy(batch.observations, batch.masks)

        policy_loss = -(batch.advantages * policy.log_prob(batch.actions)).mean()
        value_loss = mse_loss(values, batch.returns)
        entropy_loss = -policy.entropy().mean()

        self.log(policy_gradient_loss=policy_loss, value_loss=value_loss, entropy_loss=entropy_loss)
        settings = self.settings
        return policy_loss + settings.value_weight * value_loss + settings.entropy_weight * entropy_loss
