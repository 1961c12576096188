"""Wrappers that put the action mask inside a Dict observation, where many libraries look for it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from spider_gym.engine.state import ACTIONS
from spider_gym.support import Array

__all__ = ["MaskInObservation", "VectorMaskInObservation"]


class _Packing:
    def __init__(self, observation_key: str, mask_key: str, mask_dtype: Any) -> None:
        if observation_key == mask_key:
            raise ValueError(f"observation_key and mask_key are both {mask_key!r}")
        self.observation_key, self.mask_key, self.mask_dtype = observation_key, mask_key, np.dtype(mask_dtype)

    def space(self, observations: gymnasium.Space) -> Dict:
        masks = Box(0, 1, (ACTIONS,), self.mask_dtype.type)
        return Dict({self.observation_key: observations, self.mask_key: masks})

    def __call__(self, observation: Any, mask: Array) -> dict[str, Any]:
        return {self.observation_key: observation, self.mask_key: mask.astype(self.mask_dtype)}


class MaskInObservation(gymnasium.Wrapper, RecordConstructorArgs):
    """Observations become `{observation_key: ..., mask_key: ...}`."""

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
