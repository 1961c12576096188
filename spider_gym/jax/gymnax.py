"""The env behind the interface of gymnax 1."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spider_gym.engine.observe import FEATURES, HIGH
from spider_gym.engine.state import ACTIONS
from spider_gym.jax.env import Env, State
from spider_gym.support.checks import flag


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EnvParams:
    max_steps_in_episode: int  # Below the clock's limit, it truncates.

    replace = replace


class GymnaxEnv:
    """An env with gymnax's `reset` and `step`, which starts a new game as soon as one ends.

    With `append_mask`, the action mask follows the features in each observation, for libraries that hand a
    network nothing else. With `legacy_step`, `step` returns one `done` in place of `terminated` and
    `truncated`, as it did before gymnax 1. Only the two spaces need gymnax itself.
    """

    name, num_actions = "Spider", ACTIONS

    def __init__(self, env: Env, *, append_mask: bool = False, legacy_step: bool = False) -> None:
        if not isinstance(env, Env):
            raise ValueError(f"GymnaxEnv takes the result of spider_gym.jax.make, not {env!r}")
        self.env, self.append_mask = env, flag("append_mask", append_mask)
        self.legacy_step = flag("legacy_step", legacy_step)
        self.default_params = EnvParams(env.rules.time_limit)

    @partial(jax.jit, static_argnums=0)
    def reset(self, key: Array, params: EnvParams | None = None) -> tuple[Array, State]:
        state = self.env.init(key)
        return self.get_obs(state), state

    @partial(jax.jit, static_argnums=0)
    def step(
        self, key: Array, state: State, action: ArrayLike, params: EnvParams | None = None
    ) -> tuple[Any, ...]:
        """Play an action. Once a game ends, the observation, state and mask are already the next one's."""
        last = self.env.step(state, action)
        out_of_steps = last.time >= (params or self.default_params).max_steps_in_episode
        last = last._replace(truncated=last.truncated | out_of_steps & ~last.terminated)
        state = self.env.autoreset(last, key)
        info = {
            name: getattr(last, name) for name in ("terminated", "truncated", "score", "outcome", "illegal")
        }
        info |= {"final_observation": self.get_obs(last), "action_mask": state.action_mask}
        ends = [last.terminated | last.truncated] if self.legacy_step else [last.terminated, last.truncated]
        return self.get_obs(state), state, last.reward, *ends, info

    def get_obs(self, state: State) -> Array:
        if self.append_mask:
            return jnp.concat([state.observation, state.action_mask], axis=-1)
        return state.observation

    def action_space(self, params: EnvParams | None = None) -> Any:
        from gymnax.environments.spaces import Discrete

        return Discrete(ACTIONS)

    def observation_space(self, params: EnvParams | None = None) -> Any:
        from gymnax.environments.spaces import Box

        high = np.append(HIGH[FEATURES], np.ones(ACTIONS * self.append_mask, np.float32))
        return Box(0, high, high.shape, jnp.float32)
