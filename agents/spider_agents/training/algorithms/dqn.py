"""Double DQN: duelling, with returns of several steps, and masked wherever it chooses."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from spider_agents.integrations.policy import SpiderPolicy
from spider_agents.models.any_network import legal_scores
from spider_agents.models.devices import weights_of
from spider_agents.models.networks import Scores
from spider_agents.training.algorithms.built_in import BuiltInAlgorithm, Metrics
from spider_agents.training.algorithms.replay_buffer import MaskedReplayBuffer, Transitions
from spider_agents.training.optimizer_state import under
from spider_agents.training.settings import BatchSize, OnlineSettings, Share, Whole, real

_REPLAYED_STEP = {"features": 2500, "cards": 7000}  # bytes, with two copies while a checkpoint is written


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
    """With the two networks that SB3's DQN looks for."""

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        self.q_net_target = deepcopy(self.network).requires_grad_(False)

    @property
    def q_net(self) -> torch.nn.Module:
        return self.network


def _q_value(out: Scores, actions: Tensor) -> Tensor:
    """Of one legal action in each game."""
    return out.q_values()[out.actions == actions.index_select(0, out.games)]


class Dqn(BuiltInAlgorithm):
    SETTINGS = DqnSettings
    Q_VALUES = True
    settings: DqnSettings

    def make_sb3(self, **shared: Any) -> DQN:
        settings = self.settings
        return DQN(
            QPolicy,  # type: ignore[arg-type]
            replay_buffer_class=MaskedReplayBuffer,  # type: ignore[arg-type]
            buffer_size=settings.buffer_size,
            target_update_interval=max(settings.target_interval, settings.num_envs),
            **shared,
        )

    def setup(self) -> None:
        super().setup()
        self.target, self.replay = self.sb3.q_net_target.eval(), self.sb3.replay_buffer

    def learn(self) -> Metrics:
        settings = self.settings
        first, last = settings.exploration, settings.final_exploration
        exploration = first + (last - first) * min(1.0, self.share_done / settings.exploration_share)
        self.module.eval()
        for _ in range(settings.rollout_steps):
            self._play(exploration)
            if self.replay.added % max(settings.target_interval // settings.num_envs, 1) == 0:
                self.target.load_state_dict(self.module.state_dict())

        metrics = []
        for _ in range(max(1, round(settings.replay_ratio * settings.rollout_size / settings.batch_size))):
            batch = self.replay.sample(settings.batch_size, settings.return_steps, settings.gamma)
            targets = self.targets(batch)
            values = _q_value(
                legal_scores(self.module.train(), batch.observations, batch.masks), batch.actions
            )
            self.descend(loss := smooth_l1_loss(values, targets))
            metrics.append([loss.item(), values.mean().item()])
        value_loss, mean_q_value = np.mean(metrics, axis=0)
        return {"value_loss": value_loss, "mean_q_value": mean_q_value, "exploration": exploration}

    @torch.no_grad()
    def _play(self, exploration: float) -> None:
        """Each game explores by itself, among its legal actions."""
        games = self.games
        observations, masks = games.observations, games.masks
        out = legal_scores(self.module, observations, masks.numpy(force=True))
        explores = torch.rand(len(games), device=masks.device) < exploration
        actions = out._replace(
            scores=torch.where(explores[out.games], torch.rand_like(out.scores), out.scores)
        ).best()
        step = games.step(actions)
        # A game that was cut off is valued where it stood. A terminated one's mask would only cost time.
        cut_off = step.truncated[:, None]
        columns = {
            "observations": observations,
            "masks": masks,
            "actions": actions,
            "rewards": step.rewards,
            "terminated": step.terminated,
            "ended": games.starts,
            "next_observations": torch.where(cut_off, step.next_observations, games.observations),
            "next_masks": torch.where(cut_off, step.next_masks, games.masks),
        }
        self.replay.add(**{name: column.numpy(force=True) for name, column in columns.items()})

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """The learning network picks the next action, and the target network values it."""
        following = batch.next_observations, batch.next_masks
        choice = legal_scores(self.module.eval(), *following).best()
        return batch.rewards + batch.discounts * _q_value(legal_scores(self.target, *following), choice)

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
            self.replay.cut_off(self.games.starts.numpy(force=True))
