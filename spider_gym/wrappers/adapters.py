"""Adapters for other libraries: the mask in the observation, Tianshou's vector API, and 32-bit deals."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from spider_gym.engine.state import ACTIONS
from spider_gym.randomness import game_seeds
from spider_gym.support import Array
from spider_gym.vector import SpiderVectorEnv, game_indexes


class _Packing:
    def __init__(self, observation_key: str, mask_key: str, mask_dtype: Any) -> None:
        if observation_key == mask_key:
            raise ValueError(f"observation_key and mask_key are both {mask_key!r}")
        self.observation_key, self.mask_key, self.mask_dtype = observation_key, mask_key, np.dtype(mask_dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return MaskInObservation._packing, tuple(vars(self).values())  # noqa: SLF001

    def space(self, observations: gymnasium.Space) -> Dict:
        masks = Box(0, 1, (ACTIONS,), self.mask_dtype.type)
        return Dict({self.observation_key: observations, self.mask_key: masks})

    def __call__(self, observation: Any, mask: Array) -> dict[str, Any]:
        return {self.observation_key: observation, self.mask_key: mask.astype(self.mask_dtype)}


class MaskInObservation(gymnasium.Wrapper, RecordConstructorArgs):
    """A wrapper whose observations are `{observation_key: ..., mask_key: ...}`."""

    def __init__(
        self,
        env: gymnasium.Env,
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: Any = "int8",
    ) -> None:
        RecordConstructorArgs.__init__(
            self, observation_key=observation_key, mask_key=mask_key, mask_dtype=np.dtype(mask_dtype).name
        )
        gymnasium.Wrapper.__init__(self, env)
        self._pack = _Packing(observation_key, mask_key, mask_dtype)
        self.observation_space = self._pack.space(env.observation_space)

    @classmethod
    def _packing(cls, *arguments: Any) -> _Packing:
        """Return a `_Packing`. Pickles name this method, since that class is private."""
        return _Packing(*arguments)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._pack(observation, info["action_mask"]), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._pack(observation, info["action_mask"]), reward, terminated, truncated, info


class VectorMaskInObservation(VectorWrapper):
    """`MaskInObservation` for a vector env, in any autoreset mode."""

    def __init__(
        self,
        env: VectorEnv,
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: Any = "int8",
    ) -> None:
        super().__init__(env)
        self._pack = _Packing(observation_key, mask_key, mask_dtype)
        self.single_observation_space = self._pack.space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._masks = np.ones((env.num_envs, ACTIONS), np.int8)
        # TorchRL reads it here, and Gymnasium's wrappers pass on no attributes.
        self.autoreset_mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        # A partial reset's info has no mask for the games that go on.
        self._masks = masks = np.where(info["_action_mask"][:, None], info["action_mask"], self._masks)
        return self._pack(observations, masks), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._masks = info["action_mask"].copy()
        for i in np.flatnonzero(info.get("_final_obs", False)):
            info["final_obs"][i] = self._pack(info["final_obs"][i], info["final_info"]["action_mask"][i])
        return self._pack(observations, info["action_mask"]), rewards, terminated, truncated, info


class TianshouVectorEnv:
    """The native vector env, for Tianshou's `Collector`. Observations are `{"obs": ..., "mask": ...}`.

    Tianshou has a vector API of its own: it steps and resets games by index, and wants a dict for each.
    """

    is_async = False

    def __init__(self, env: VectorEnv) -> None:
        # A wrapper in between would miss the steps of only some games.
        if not isinstance(env, SpiderVectorEnv) or env.autoreset_mode is not AutoresetMode.DISABLED:
            raise ValueError(
                "TianshouVectorEnv takes gymnasium.make_vec(id, num_envs, autoreset_mode='Disabled'), "
                "with no wrapper round it"
            )
        self.env, self.env_num = env, env.num_envs
        self._pack = _Packing("obs", "mask", np.bool_)
        self.observation_space = [self._pack.space(env.single_observation_space)] * self.env_num
        self.action_space = [deepcopy(env.single_action_space) for _ in range(self.env_num)]

    def __len__(self) -> int:
        return self.env_num

    def seed(self, seed: int | Sequence[int | None] | None = None) -> list[list[int | None]]:
        """Reset every game, and seed it and its action space as the vector env's `reset` does."""
        seeds = game_seeds(seed, self.env_num)
        self.env.reset(seed=seed)
        for space, each in zip(self.action_space, seeds, strict=True):
            space.seed(each)
        return [[each] for each in seeds]

    def reset(self, env_id: Any = None, *, seed: Any = None, options: Any = None) -> tuple[Array, Array]:
        games = self._games(env_id)
        chosen = np.isin(np.arange(self.env_num), games)
        observations, info = self.env.reset(seed=seed, options={**(options or {}), "reset_mask": chosen})
        return self._rows(observations[games], {key: values[games] for key, values in info.items()})

    def step(self, action: Any, id: Any = None) -> tuple[Array, Array, Array, Array, Array]:
        games = self._games(id)
        observations, rewards, terminated, truncated, info = self.env.step_some(action, games)
        observations, infos = self._rows(observations, info | {"env_id": games})
        return observations, rewards, terminated, truncated, infos

    def render(self) -> list[Any]:
        return list(self.env.render())

    def close(self) -> None:
        self.env.close()

    def _games(self, ids: Any) -> Array:
        return np.arange(self.env_num) if ids is None else game_indexes(ids, self.env_num)

    def _rows(self, observations: Array, info: dict[str, Array]) -> tuple[Array, Array]:
        keys = [key for key in info if not key.startswith("_")]
        columns = (info[key] if info[key].ndim > 1 else info[key].tolist() for key in keys)
        infos = [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
        return np.array(list(map(self._pack, observations, info["action_mask"]))), np.array(infos)


def split_deal(deal: Any) -> Array:
    """Split deal numbers into uint32[..., 2], high half first. JAX would drop an int64's high half."""
    numbers = np.asarray(deal)
    if numbers.dtype != np.int64:  # a narrower number may have lost its top already
        raise ValueError(f"deals must be int64, as info['deal'] gives them, not {numbers.dtype}")
    return np.stack([numbers >> 32, numbers], axis=-1).astype(np.uint32)


def join_deal(halves: Any) -> Any:
    """Join the halves from `split_deal` into int64 deal numbers, for `reset(options={"deal": ...})`."""
    given = np.asarray(halves)
    if given.dtype.kind not in "iu" or given.shape[-1:] != (2,) or (given.astype(np.uint32) != given).any():
        raise ValueError(f"halves must be pairs of uint32, as split_deal gives them, not {halves!r}")
    given = given.astype(np.int64)
    return given[..., 0] << 32 | given[..., 1]
