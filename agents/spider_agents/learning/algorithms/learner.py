"""What the algorithms share: one rollout and update at a time, with a state that can be stored exactly."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, set_random_seed
from torch import Tensor, nn

from spider_agents.learning.model import Model
from spider_agents.learning.optimizer_state import optimizer_state, restore_optimizer
from spider_agents.learning.settings import Settings
from spider_agents.learning.vec_env import SpiderVecEnv
from spider_gym.engine.episode import EPISODE
from spider_gym.engine.state import GAME, Array

Infos = list[dict[str, Any]]

# Games in progress are stored as the engine's bytes. A release with another layout deals new ones instead.
_GAMES = "games." + hashlib.sha256(repr((GAME.descr, EPISODE.descr)).encode()).hexdigest()[:12]
NETWORK, DEALS, ROLLOUT, ORDER = range(4)  # what a seed is for


def descend(sb3: Any, loss: Tensor) -> None:
    """One step of an SB3 algorithm's optimiser."""
    sb3.policy.optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(sb3.policy.network.parameters(), sb3.max_grad_norm)
    sb3.policy.optimizer.step()


class KeepsEndings(BaseAlgorithm):
    """Collects the infos of the games that end. SB3 would read every game's info at every step."""

    ended: Infos

    def _update_info_buffer(self, infos: Any, dones: Any = None) -> None:
        self.ended += [infos[i] for i in np.flatnonzero(dones)]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "ended"]


class Learner(ABC):
    def __init__(self, settings: Settings, env: SpiderVecEnv) -> None:
        self._settings, self._env, self.rollouts = settings, env, 0
        set_random_seed(self._seed(NETWORK) % 2**32)
        self.sb3 = self._algorithm(
            env=env,
            learning_rate=settings.learning_rate,
            gamma=settings.gamma,
            policy_kwargs={"network": settings.policy, "width": settings.width},
            device="cpu",
        )
        self.sb3.set_logger(Logger(None, []))
        policy = self.sb3.policy
        self.model = Model(
            policy.network, settings.policy, policy._width, settings.game_rules, env._batch.prune
        )

    @abstractmethod
    def _algorithm(self, **shared: Any) -> Any:
        """The SB3 algorithm, given the keywords that all of them take."""

    @abstractmethod
    def _learn(self, share_done: float) -> tuple[Infos, dict[str, float]]: ...

    def _seed(self, *purpose: int) -> int:
        """Spread out, because a vector env seeded n + 1 would replay all but one of the games of n."""
        return int(
            np.random.SeedSequence(self._settings.seed, spawn_key=purpose).generate_state(1, np.uint64)[0]
        )

    @property
    def steps(self) -> int:
        return self.rollouts * self._settings.rollout_size

    def start_from(self, model: Model) -> None:
        self.model.network.load_state_dict(model.network.state_dict())

    def improve(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        """One rollout and update. Returns the infos of the games that ended, and the update's figures."""
        # Seeded afresh each time, so that a checkpoint needs no generator's state.
        set_random_seed(self._seed(ROLLOUT, self.rollouts) % 2**32)
        first, last = self._settings.learning_rate, self._settings.final_learning_rate
        rate = first + (last - first) * share_done
        self.sb3.lr_schedule = ConstantSchedule(rate)
        ended, figures = self._learn(share_done)
        self.rollouts += 1
        return ended, {"learning_rate": rate, **figures}

    def state(self) -> dict[str, Array]:
        return {"rollouts": np.array(self.rollouts)} | optimizer_state(
            self.model.network, self.sb3.policy.optimizer
        )

    def restore(self, arrays: dict[str, Array]) -> None:
        self.rollouts = int(arrays["rollouts"])
        self.sb3.num_timesteps = self.steps
        restore_optimizer(self.model.network, self.sb3.policy.optimizer, arrays)


class OnlineLearner(Learner):
    """Learns from its own games."""

    FIGURES: tuple[str, ...]  # of those that the SB3 algorithm logs

    def __init__(self, settings: Settings) -> None:
        env = SpiderVecEnv(
            settings.env,
            settings.num_envs,
            reward=settings.reward,
            prune=settings.prune,
            stall_limit=settings.stall_limit or None,
            **asdict(settings.game_rules),
        )
        super().__init__(settings, env)
        env.seed(self._seed(DEALS))
        self.sb3._last_obs, self.sb3._last_episode_starts = env.reset(), np.ones(env.num_envs, np.bool_)

    def _learn(self, share_done: float) -> tuple[Infos, dict[str, float]]:
        self.sb3.ended = []
        self.sb3.learn(self._settings.rollout_size, reset_num_timesteps=False, log_interval=None)
        logged = self.sb3.logger.name_to_value
        return self.sb3.ended, {name: float(logged[f"train/{name}"]) for name in self.FIGURES}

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
        batch = self._env._batch
        return {
            "states": batch.states,
            "episodes": batch.episode_bytes,
            "observations": self.sb3._last_obs,
            "starts": self.sb3._last_episode_starts,
        }
