"""The native Stable-Baselines3 `VecEnv`: one compiled call steps every game."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from threading import get_ident
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from spider_agents.variants import DEFAULT_ENV, rules_of
from spider_gym import Game
from spider_gym.kernels import ACTIONS, Batch, Report, game_seeds
from spider_gym.render import RENDER_FPS, Renderer, checked_mode
from spider_gym.support import Array
from spider_gym.support.checks import whole_number


class _Infos(Sequence[dict[str, Any]]):
    """A step's infos, made when they are read: a dict for each game costs more than the step."""

    def __init__(self, report: Report, ended: dict[int, dict[str, Any]]) -> None:
        self._report, self._made = report, ended

    def __len__(self) -> int:
        return len(self._report.masks)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        index = range(len(self))[index]
        if index not in self._made:
            self._made[index] = _infos(self._report.select(np.array([index])))[0]
        return self._made[index]

    def __setitem__(self, index: int, info: dict[str, Any]) -> None:
        self._made[range(len(self))[index]] = info

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if len(self._made) < len(self):
            self._made = dict(enumerate(_infos(self._report))) | self._made
        return map(self._made.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return repr(list(self))


def _infos(report: Report) -> list[dict[str, Any]]:
    infos = report.infos()
    for info, cut_off in zip(infos, (report.flags[1] & ~report.flags[0]).tolist(), strict=True):
        info["TimeLimit.truncated"] = cut_off
    return infos


class SpiderVecEnv(VecEnv):
    """A `VecEnv` that plays what a `DummyVecEnv` of `gymnasium.make(env, **keywords)` would.

    The same seeds give the same games.
    """

    __module__ = "spider_agents"
    metadata: dict[str, Any]
    _waiting_thread: int | None = None  # between step_async and step_wait

    def __init__(
        self,
        env: str = DEFAULT_ENV,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = None,
        threads: int = 1,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        self._batch = Batch(num_envs, max_episode_steps, threads, **(asdict(rules_of(env, {})) | keywords))
        self.render_mode = checked_mode(render_mode)
        self._renderer = Renderer()
        super().__init__(self._batch.size, self._batch.observation_space(), Discrete(ACTIONS))
        self.metadata = {**self.metadata, "render_fps": RENDER_FPS}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_batch": self._batch.__getstate__(), "_renderer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _batch=Batch.restored(state["_batch"]), _renderer=Renderer())

    def seed(self, seed: int | Sequence[int | None] | None = None) -> Sequence[int | None]:
        """Seed the next reset, and return each game's seed. Different integers give independent deals.

        A list gives each game its own seed.
        """
        self._seeds = list(game_seeds(super().seed()[0] if seed is None else seed, self.num_envs))
        return self._seeds

    def reset(self) -> Array:
        with self._batch.lock:
            report = self._batch.reset(dict(enumerate(zip(self._seeds, self._options, strict=True))))
            self._reset_seeds()
            self._reset_options()
            self.reset_infos = report.infos()
        if self.render_mode == "human":
            self.render()
        return report.observations

    def step(self, actions: Array) -> tuple[Any, Array, Array, Any]:
        with self._batch.lock:
            return super().step(actions)

    def step_async(self, actions: Array) -> None:
        with self._batch.lock:
            if self._waiting_thread not in (None, get_ident()):
                raise RuntimeError("another thread is in the middle of a step: give each thread its own env")
            self._actions, self._waiting_thread = actions, get_ident()

    def step_wait(self) -> tuple[Array, Array, Array, Any]:
        with self._batch.lock:
            self._waiting_thread = None
            return self._step(self._actions)

    def _step(self, actions: Array) -> tuple[Array, Array, Array, Any]:
        rewards, report = self._batch.step(actions)
        dones, ended = report.ended, {}
        if dones.any():
            games = np.flatnonzero(dones)
            final = report.select(games)
            self._batch.restart(dones, report)
            for i, info, observation, first_info in zip(
                games.tolist(), _infos(final), final.observations, report.select(games).infos(), strict=True
            ):
                ended[i] = info | {"terminal_observation": observation}
                self.reset_infos[i] = first_info
        if self.render_mode == "human":
            self.render()
        return report.observations, rewards.astype(np.float32), dones, _Infos(report, ended)

    def action_masks(self) -> Array:
        """Return the action masks as bool[num_envs, 236]."""
        return self._batch.masks()

    def configure(self, **changes: Any) -> None:
        """Change rules or `deals` from each game's next reset on."""
        self.env_method("configure", **changes)

    def game(self, index: int) -> Game:
        """Return a copy of one game of the batch."""
        return self._batch.game(index)

    def _games(self, indices: VecEnvIndices) -> list[int]:
        return [
            whole_number("an index", i, -self.num_envs, self.num_envs - 1) for i in self._get_indices(indices)
        ]

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        if method_name == "action_masks":
            masks = self.action_masks()
            return masks if indices is None else masks[self._games(indices)]
        games = self._games(indices)
        if method_name == "render":
            return self._renderer.render(self, self.game, games)
        if method_name != "configure":
            raise AttributeError(f"the games offer action_masks, configure and render, not {method_name!r}")
        if args:
            raise TypeError("configure takes keywords only, as in env_method('configure', suits=2)")
        self._batch.configure(games, kwargs)
        return [None] * len(games)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        games = range(self._batch.size) if indices is None else self._games(indices)
        if attr_name == "game":
            return [self.game(i) for i in games]
        if attr_name == "_rules_and_prune":
            return [self._batch.rules_and_prune] * len(games)
        if attr_name in ("action_masks", "configure", "render"):
            return [lambda i=i, **kwargs: self.env_method(attr_name, indices=i, **kwargs)[0] for i in games]
        if attr_name in ("render_mode", "observation_space", "action_space", "metadata"):
            return [getattr(self, attr_name)] * len(games)
        raise AttributeError(f"the games have no attribute {attr_name!r}")

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(
            f"setting {attr_name} would not change the games. Change rules and deals with "
            "env_method('configure', suits=4), and pass other keywords to SpiderVecEnv"
        )

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False] * len(self._games(indices))

    def get_images(self) -> Sequence[Array | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(f"get_images needs render_mode='rgb_array', not {self.render_mode!r}", stacklevel=2)
            return [None] * self.num_envs
        return self.env_method("render")

    def close(self) -> None:
        self._renderer.close()
        self._batch.threads.close()
