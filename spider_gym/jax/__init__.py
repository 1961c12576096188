"""The whole game as pure JAX functions, to compile, map over seeds and run on an accelerator."""

from spider_gym.support.extras import require

require("jax", "spider_gym.jax")

from spider_gym.jax.env import Env, State, make  # noqa: E402
from spider_gym.jax.gymnax import GymnaxEnv  # noqa: E402

__all__ = ["Env", "GymnaxEnv", "State", "make"]
