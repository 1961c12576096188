"""Double DQN (van Hasselt et al., 2016), with a duelling head and n-step returns."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from spider_agents import Algorithm, Batch, Between, MaskedCategorical, ReplayBuffer, RunSettings


class DQN(Algorithm):
    """Masked DQN. To change it, subclass it and replace `loss`, `step` or any other method."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(RunSettings):
        # These set up the training envs.
        num_envs: int = 128
        reward: str = "shaped"
        prune: bool = True
        stall_limit: int = 40
        stall_is_loss: bool = False  # DQN seldom gives up without it, and plays worse with it.
        deals: int | str | list[int] | None = None
        curriculum: dict[str, Any] | None = None

        rollout_steps: Annotated[int, Between(2, 65_536)] = 16
        batch_size: Annotated[int, Between(2, 2**24)] = 256
        learning_rate: Annotated[float, Between(1e-9, 1.0)] = 2e-3
        final_learning_rate: Annotated[float, Between(0.0, 1.0)] = 5e-5
        gamma: Annotated[float, Between(0.0, 1.0)] = 0.97
        buffer_size: Annotated[int, Between(1, 2**22)] = 32_768
        replay_ratio: Annotated[float, Between(1e-3, 1000.0)] = 1.0
        return_steps: Annotated[int, Between(1, 1000)] = 5
        target_interval: Annotated[int, Between(1, 10**13)] = 4096
        exploration: Annotated[float, Between(0.0, 1.0)] = 0.5
        final_exploration: Annotated[float, Between(0.0, 1.0)] = 0.02
        exploration_share: Annotated[float, Between(1e-6, 1.0)] = 0.1
        max_grad_norm: Annotated[float, Between(1e-6, 1e9)] = 10.0

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.buffer_size < (steps := self.num_envs * self.rollout_steps):
                raise ValueError(
                    f"buffer_size ({self.buffer_size}) must hold num_envs * rollout_steps ({steps})"
                )

    learns_q_values = True
    supports_recurrent = False

    def setup(self) -> None:
        self.generator = torch.Generator().manual_seed(self.settings.seed)
        self.replay = ReplayBuffer(self.settings.buffer_size, self.network, self.generator)
        self.target = deepcopy(self.network).eval().requires_grad_(False)
        self.optimizer = self.make_optimizer()

    def update(self) -> None:
        """Play some steps into the replay buffer, and take gradient steps on samples of it."""
        settings = self.settings
        self.network.eval()
        for _ in range(settings.rollout_steps):
            self.replay.add(self.step())
            if self.replay.steps_added % max(settings.target_interval // settings.num_envs, 1) == 0:
                self.target.load_state_dict(self.network.state_dict())

        self.anneal(self.optimizer, settings.final_learning_rate)
        samples = settings.replay_ratio * settings.num_envs * settings.rollout_steps
        count = max(1, round(samples / settings.batch_size))
        for batch in self.replay.sample(count, settings.batch_size, settings.return_steps, settings.gamma):
            self.network.eval()
            batch.targets = self.targets(batch)
            self.network.train()
            self.minimize(self.loss(batch), self.optimizer, settings.max_grad_norm)

    @torch.no_grad()
    def step(self) -> Batch:
        """Play one epsilon-greedy step of every game. All that the result holds is replayed."""
        settings, games = self.settings, self.games
        progress = min(1.0, self.share_done / settings.exploration_share)
        epsilon = settings.exploration + (settings.final_exploration - settings.exploration) * progress
        self.log(exploration=epsilon)

        step = Batch(observations=games.observations, masks=games.masks, starts=games.starts)
        scores, _ = self.network(step.observations, step.masks)
        random_actions = MaskedCategorical(torch.zeros_like(scores), step.masks).sample(self.generator)
        explores = torch.rand(len(games), generator=self.generator).to(scores.device) < epsilon
        step.actions = random_actions.where(explores, scores.argmax(1))
        return Batch(**vars(step), **games.step(step.actions)._asdict())

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        """Return the n-step targets: the network picks the next action, and the target network values it."""
        actions = self.network(batch.next_observations, batch.next_masks)[0].argmax(1, keepdim=True)
        q_values = self.target.q_values(batch.next_observations, batch.next_masks)
        return batch.rewards + batch.discounts * q_values.gather(1, actions).flatten()

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar to minimise.

        The batch has `observations`, `masks`, `actions` and `targets`, and the n-step `rewards`, `discounts`,
        `next_observations` and `next_masks`. `self.target` is the target network.
        """
        q_values = self.network.q_values(batch.observations, batch.masks)
        chosen = q_values.gather(1, batch.actions[:, None]).flatten()
        value_loss = smooth_l1_loss(chosen, batch.targets)
        self.log(value_loss=value_loss, mean_q_value=chosen)
        return value_loss
