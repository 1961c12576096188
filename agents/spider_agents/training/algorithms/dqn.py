"""Double DQN on SB3's DQN: duelling, with returns of several steps, and masked wherever it chooses."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import ConstantSchedule
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from spider_agents.integrations.policy import SpiderPolicy
from spider_agents.models.model import Model
from spider_agents.models.networks import Scores
from spider_agents.training.algorithms.learner import Infos, KeepsEndings, OnlineLearner, descend
from spider_agents.training.algorithms.replay_buffer import MaskedReplayBuffer, Transitions
from spider_agents.training.optimizer_state import under
from spider_agents.training.settings import BatchSize, OnlineSettings, Share, Whole, real
from spider_gym.support import Array

_REPLAYED_STEP = 2500  # bytes: 840, and two copies while a checkpoint is written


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
        return super().memory() | {"buffer_size": self.buffer_size * _REPLAYED_STEP}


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


class Dqn(KeepsEndings, DQN):
    env: Any
    replay_buffer: Any
    return_steps = 1

    def _sample_action(self, *unused: Any) -> tuple[Array, Array]:
        """Each game explores by itself, among its legal actions."""
        self._masks = self.env.action_masks()
        with torch.no_grad():
            out = self.q_net(torch.as_tensor(self._last_obs), self._masks)
        explores = torch.rand(self.n_envs) < self.exploration_rate
        scores = torch.where(explores[out.games], torch.rand_like(out.scores), out.scores)
        actions = out._replace(scores=scores).best().numpy()
        return actions, actions

    def _store_transition(  # type: ignore[override]
        self,
        replay: MaskedReplayBuffer,
        actions: Array,
        observations: Array,
        rewards: Array,
        ended: Array,
        infos: Any,
    ) -> None:
        following, masks, terminated = observations.copy(), self.env.action_masks(), ended.copy()
        for i in np.flatnonzero(ended):
            # The env has dealt again, but a game that was cut off is valued where it stood.
            if infos[i]["TimeLimit.truncated"]:
                following[i], masks[i] = infos[i]["terminal_observation"], infos[i]["action_mask"]
                terminated[i] = False
        replay.add(
            observations=np.asarray(self._last_obs),
            masks=self._masks,
            actions=actions,
            rewards=rewards,
            terminated=terminated,
            ended=ended,
            next_observations=following,
            next_masks=masks,
        )
        self._last_obs = observations

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """The learning network picks the next action, and the target network values it."""
        following = batch.next_observations, batch.next_masks
        values = _q_value(self.q_net_target(*following), self.q_net(*following).best())
        return batch.rewards + batch.discounts * values

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._update_learning_rate(self.policy.optimizer)
        for _ in range(gradient_steps):
            batch = self.replay_buffer.sample(batch_size, self.return_steps, self.gamma)
            values = _q_value(self.q_net(batch.observations, batch.masks), batch.actions)
            loss = smooth_l1_loss(values, self.targets(batch))
            descend(self, loss)
            self.logger.record_mean("train/value_loss", loss.item())
            self.logger.record_mean("train/mean_q_value", values.mean().item())

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_masks"]


class DqnLearner(OnlineLearner[DqnSettings]):
    SETTINGS = DqnSettings
    METRICS = ("value_loss", "mean_q_value")

    def __init__(self, settings: DqnSettings) -> None:
        super().__init__(settings)
        self.model = self.model._replace(q_values=True)

    def _algorithm(self, **shared: Any) -> Dqn:
        settings = self.settings
        dqn = Dqn(
            QPolicy,  # type: ignore[arg-type]
            replay_buffer_class=MaskedReplayBuffer,  # type: ignore[arg-type]
            buffer_size=settings.buffer_size,
            learning_starts=0,
            train_freq=settings.rollout_steps,
            gradient_steps=max(1, round(settings.replay_ratio * settings.rollout_size / settings.batch_size)),
            batch_size=settings.batch_size,
            target_update_interval=max(settings.target_interval, settings.num_envs),
            **shared,
        )
        dqn.return_steps = settings.return_steps
        return dqn

    def start_from(self, model: Model) -> None:
        super().start_from(model)
        self.sb3.q_net_target.load_state_dict(model.network.state_dict())

    def _learn(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        first, last = self.settings.exploration, self.settings.final_exploration
        rate = first + (last - first) * min(1.0, share_done / self.settings.exploration_share)
        self.sb3.exploration_rate, self.sb3.exploration_schedule = rate, ConstantSchedule(rate)
        self.sb3.logger.dump()  # starts the means anew
        ended, metrics = super()._learn(share_done)
        return ended, {**metrics, "exploration": rate}

    def state(self) -> dict[str, Array]:
        tensors = {"target": self.sb3.q_net_target.state_dict(), "replay": self.sb3.replay_buffer.columns}
        return super().state() | {
            f"{part}.{name}": tensor.numpy() for part in tensors for name, tensor in tensors[part].items()
        }

    def restore(self, arrays: dict[str, Array]) -> None:
        replay = self.sb3.replay_buffer
        self.sb3.q_net_target.load_state_dict(under("target.", arrays))
        for name, column in replay.columns.items():
            column.numpy()[...] = arrays[f"replay.{name}"]
        self.sb3._n_calls = replay.added = int(arrays["rollouts"]) * self.settings.rollout_steps
        super().restore(arrays)

    def _deal_anew(self) -> None:
        super()._deal_anew()
        self.sb3.replay_buffer.cut_off()
