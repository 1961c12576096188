"""What the algorithms share: one rollout and update at a time, with a state that can be stored exactly."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, Generic, TypeVar

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, set_random_seed
from torch import Tensor, nn

from spider_agents.integrations.policy import SpiderPolicy
from spider_agents.integrations.vec_env import SpiderVecEnv, games_in_progress
from spider_agents.models.model import Model
from spider_agents.training.curve import Recent
from spider_agents.training.optimizer_state import optimizer_state, restore_optimizer
from spider_agents.training.settings import OnlineSettings, OnPolicySettings, Settings
from spider_gym import Rules
from spider_gym.kernels import BATCH_LAYOUT
from spider_gym.support import Array

Infos = list[dict[str, Any]]
Row = dict[str, float]  # of the log

S = TypeVar("S", bound=Settings)
Online = TypeVar("Online", bound=OnlineSettings)

# Games in progress are stored as the engine's bytes. A release with another layout deals new ones instead.
_GAMES = f"games.{BATCH_LAYOUT}"
NETWORK, DEALS, ROLLOUT, ORDER = range(4)  # what a seed is for


def descend(sb3: Any, loss: Tensor) -> None:
    """One step of an SB3 algorithm's optimiser, with clipped gradients."""
    sb3.policy.optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(sb3.policy.network.parameters(), sb3.max_grad_norm)
    sb3.policy.optimizer.step()


def on_policy_keywords(settings: OnPolicySettings) -> dict[str, Any]:
    """Our policy and these settings, as MaskablePPO names them."""
    return {
        "policy": SpiderPolicy,
        "n_steps": settings.rollout_steps,
        "gae_lambda": settings.gae_lambda,
        "ent_coef": settings.entropy_weight,
        "vf_coef": settings.value_weight,
    }


class KeepsEndings(BaseAlgorithm):
    """Collects the games that end, for the log. SB3 would read every game's info at every step."""

    ended: Infos

    def _update_info_buffer(self, infos: Any, dones: Any = None) -> None:
        self.ended += [infos[i] for i in np.flatnonzero(dones)]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "ended"]


class Learner(ABC, Generic[S]):
    SETTINGS: type[S]
    # For one that plays no games, two metrics to plot instead, with their labels: a share, and a loss.
    CURVES: tuple[tuple[str, str], ...] = ()

    def __init__(self, settings: S, env: SpiderVecEnv, rules: Rules, prune: bool) -> None:
        self.settings, self._env, self.rollouts = settings, env, 0
        set_random_seed(self._seed(NETWORK) % 2**32)
        self.sb3 = self._algorithm(
            env=env,
            learning_rate=settings.learning_rate,
            gamma=settings.gamma,
            policy_kwargs={"network": settings.policy, "width": settings.width},
            device="cpu",
        )
        self.sb3.set_logger(Logger(None, []))
        self.model = Model(self.sb3.policy.network, settings.policy, settings.width or 0, rules, prune)

    @abstractmethod
    def _algorithm(self, **shared: Any) -> Any:
        """The SB3 algorithm, given the keywords that all take: env, learning rate, gamma, network, device."""

    @abstractmethod
    def _learn(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        """Spend `settings.rollout_size` steps. Returns what `improve` does."""

    @abstractmethod
    def describe(self, row: Row) -> str:
        """How it is going, after each new row of the log."""

    def _seed(self, *purpose: int) -> int:
        """Spread out, because a vector env seeded n + 1 would replay all but one of the games of n."""
        return int(
            np.random.SeedSequence(self.settings.seed, spawn_key=purpose).generate_state(1, np.uint64)[0]
        )

    @property
    def steps(self) -> int:
        return self.rollouts * self.settings.rollout_size

    def start_from(self, model: Model) -> None:
        self.model.network.load_state_dict(model.network.state_dict())

    def improve(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        """One rollout and update. Returns the infos of the games that ended, and the update's metrics."""
        # Seeded afresh each time, so that a checkpoint needs no generator's state.
        set_random_seed(self._seed(ROLLOUT, self.rollouts) % 2**32)
        first, last = self.settings.learning_rate, self.settings.final_learning_rate
        rate = first + (last - first) * share_done
        self.sb3.lr_schedule = ConstantSchedule(rate)
        ended, metrics = self._learn(share_done)
        self.rollouts += 1
        return ended, {"learning_rate": rate, **metrics}

    def state(self) -> dict[str, Array]:
        return {"rollouts": np.array(self.rollouts)} | optimizer_state(
            self.model.network, self.sb3.policy.optimizer
        )

    def restore(self, arrays: dict[str, Array]) -> None:
        self.rollouts = int(arrays["rollouts"])
        self.sb3.num_timesteps = self.steps
        restore_optimizer(self.model.network, self.sb3.policy.optimizer, arrays)


class OnlineLearner(Learner[Online]):
    """Learns from its own games."""

    METRICS: tuple[str, ...]  # to keep, of those that the SB3 algorithm logs under "train/"

    def __init__(self, settings: Online) -> None:
        env = SpiderVecEnv(
            settings.env,
            settings.num_envs,
            reward=settings.reward,
            prune=settings.prune,
            stall_limit=settings.stall_limit or None,
            **asdict(settings.game_rules),
        )
        super().__init__(settings, env, settings.game_rules, settings.prune)
        if not isinstance(self.sb3, KeepsEndings):
            raise ValueError(f"{type(self.sb3).__name__} must inherit KeepsEndings, or no game is logged")
        self._recent = Recent()
        env.seed(self._seed(DEALS))
        self.sb3._last_obs, self.sb3._last_episode_starts = env.reset(), np.ones(env.num_envs, np.bool_)

    def _learn(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        self.sb3.ended = []
        self.sb3.learn(self.settings.rollout_size, reset_num_timesteps=False, log_interval=None)
        logged = self.sb3.logger.name_to_value
        if missing := [name for name in self.METRICS if f"train/{name}" not in logged]:
            raise ValueError(
                f"{missing[0]} is in METRICS, but {self.settings.algo} logs no train/{missing[0]}"
            )
        return self.sb3.ended, {name: float(logged[f"train/{name}"]) for name in self.METRICS}

    def describe(self, row: Row) -> str:
        self._recent.add(row)
        won = f", {self._recent.mean('win_rate'):.0%} won" if self._recent.games else ""
        return f"{row['steps']:,} steps{won}"

    def state(self) -> dict[str, Array]:
        return super().state() | {f"{_GAMES}.{name}": array for name, array in self._games().items()}

    def restore(self, arrays: dict[str, Array]) -> None:
        super().restore(arrays)
        if f"{_GAMES}.states" in arrays:
            for name, array in self._games().items():
                array[...] = arrays[f"{_GAMES}.{name}"]
        else:
            self._deal_anew()

    def _deal_anew(self) -> None:
        self._env.seed(self._seed(DEALS, self.rollouts))
        self.sb3._last_obs = self._env.reset()

    def _games(self) -> dict[str, Any]:
        latest = {"observations": self.sb3._last_obs, "starts": self.sb3._last_episode_starts}
        return games_in_progress(self._env) | latest
