"""Double DQN: duelling, with returns of several steps, and masked wherever it chooses."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from stable_baselines3 import DQN

from spider_agents.algorithms.built_in import BuiltInAlgorithm, Metrics
from spider_agents.algorithms.games import dealer_of
from spider_agents.algorithms.replay_buffer import MaskedReplayBuffer, Transitions
from spider_agents.algorithms.settings import BatchSize, OnlineSettings, Share, Whole, real
from spider_agents.models.devices import weights_of
from spider_agents.sb3.policy import SpiderPolicy
from spider_agents.training.optimizer_state import under
from spider_agents.training.trainees import trainee_of
from spider_agents.training.trainees.losses import Loss, lessons_of
from spider_gym.support import Array

# Bytes, with two copies while a checkpoint is written.
_REPLAYED_STEP = {"features": 2500, "cards": 7000, "compact": 1400}


@dataclass(frozen=True, kw_only=True)
class DqnSettings(OnlineSettings):
    gamma: float = 0.97
    batch_size: BatchSize = 256
    buffer_size: Annotated[int, Whole(1, 2**22)] = 32_768
    replay_ratio: Annotated[float, real(1e-3, 1000)] = 1.0
    return_steps: Annotated[int, Whole(1, 1000)] = 5
    target_interval: Annotated[int, Whole(1, 10**13)] = 4096
    exploration: Share = 0.5
    final_exploration: Share = 0.02
    exploration_share: Annotated[float, real(1e-6, 1)] = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < self.rollout_size:
            raise ValueError(
                f"buffer_size ({self.buffer_size}) must hold num_envs * rollout_steps ({self.rollout_size})"
            )

    def memory(self) -> dict[str, int]:
        return super().memory() | {"buffer_size": self.buffer_size * _REPLAYED_STEP[self.observation]}


class QPolicy(SpiderPolicy):
    """The `model.zip` of a DQN of version 0.2.0 or before names this class."""

    _q_values = True


class Dqn(BuiltInAlgorithm):
    SETTINGS = DqnSettings
    Q_VALUES = True
    settings: DqnSettings

    def make_sb3(self, **shared: Any) -> DQN:
        settings = self.settings
        return DQN(
            SpiderPolicy,  # type: ignore[arg-type]
            replay_buffer_class=MaskedReplayBuffer,  # type: ignore[arg-type]
            buffer_size=settings.buffer_size,
            target_update_interval=max(settings.target_interval, settings.num_envs),
            **shared,
        )

    def setup(self) -> None:
        super().setup()
        self.target, self.replay = self.sb3.q_net_target.eval(), self.sb3.replay_buffer
        self.target_trainee = trainee_of(self.target, None, self.threads)

    def learn(self) -> Metrics:
        settings = self.settings
        first, last = settings.exploration, settings.final_exploration
        exploration = first + (last - first) * min(1.0, self.share_done / settings.exploration_share)
        for _ in range(settings.rollout_steps):
            self._play(exploration)
            if self.replay.added % max(settings.target_interval // settings.num_envs, 1) == 0:
                self.target.load_state_dict(self.module.state_dict())

        loss = Loss(q_value=1.0, max_gradient_norm=float(self.sb3.max_grad_norm))
        rows, values, targets = np.arange(settings.batch_size), [], []
        with self.target_trainee.at_work():
            for _ in range(max(1, round(settings.replay_ratio * settings.rollout_size / len(rows)))):
                batch = self.replay.sample(len(rows), settings.return_steps, settings.gamma, self.rng)
                targets.append(self.targets(batch))
                lessons = lessons_of(len(rows), batch.actions, target=targets[-1])
                values.append(
                    self.trainee.descend(batch.observations, batch.masks, rows, lessons, loss)["q_value"]
                )
        errors = np.abs(np.subtract(values, targets))
        value_loss = np.where(errors < 1, errors**2 / 2, errors - 0.5).mean()
        return {"value_loss": value_loss, "mean_q_value": np.mean(values).item(), "exploration": exploration}

    def _play(self, exploration: float) -> None:
        """Each game explores by itself, among its legal actions."""
        dealer = dealer_of(self.games)
        observations, masks = dealer.observations, dealer.masks
        dice, explores = self.rng.random((2, len(masks)), np.float32)
        verdicts = self.trainee.assess(observations, masks, lessons_of(len(masks), dice=dice))
        actions = np.where(explores < exploration, verdicts["random"], verdicts["best"])
        step = dealer.step(actions)
        # A game that was cut off is valued where it stood. A terminated one's mask would only cost time.
        cut_off = step.truncated[:, None]
        self.replay.add(
            observations=observations,
            masks=masks,
            actions=actions,
            rewards=step.rewards,
            terminated=step.terminated,
            ended=dealer.starts,
            next_observations=np.where(cut_off, step.next_observations, dealer.observations),
            next_masks=np.where(cut_off, step.next_masks, dealer.masks),
        )

    def targets(self, batch: Transitions) -> Array:
        """The learning network picks the next action, and the target network values it."""
        following, size = (batch.next_observations, batch.next_masks), len(batch.masks)
        choice = self.trainee.assess(*following, lessons_of(size))["best"]
        worth = self.target_trainee.assess(*following, lessons_of(size, choice))["q_value"]
        return batch.rewards + batch.discounts * worth

    def state_dict(self) -> dict[str, Any]:
        target = {f"target.{name}": weights for name, weights in weights_of(self.target).items()}
        replay = {f"replay.{name}": column.numpy() for name, column in self.replay.columns.items()}
        return super().state_dict() | target | replay

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.target.load_state_dict(under("target.", state))
        for name, column in self.replay.columns.items():
            column.numpy()[...] = state[f"replay.{name}"]
        self.replay.added = self.steps // len(self.games)
        if self.steps:  # all of them, if the stored games could not be read
            self.replay.cut_off(dealer_of(self.games).starts)
