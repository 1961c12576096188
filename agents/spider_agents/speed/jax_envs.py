"""The JAX env beside Pgx's backgammon, in random legal play on JAX's default device."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp

from spider_agents.speed.stopwatch import Calls, Runner, Stopwatch
from spider_gym.jax import make


def _steps(watch: Stopwatch, init: Any, step: Callable[..., Any], mask: str, games: int) -> Calls:
    @jax.jit
    def choose(key: jax.Array, masks: jax.Array) -> tuple[jax.Array, ...]:
        key, for_actions, for_games = jax.random.split(key, 3)
        actions = jax.random.categorical(for_actions, jnp.where(masks, 0, -jnp.inf))
        return key, actions, jax.random.split(for_games, games)

    # The state is donated, so that it is updated in place, as it is in `lax.scan`.
    mapped, key = jax.jit(jax.vmap(step), donate_argnums=0), jax.random.key(0)
    states = jax.jit(jax.vmap(init))(jax.random.split(key, games))
    while True:
        key, *inputs = jax.block_until_ready(choose(key, getattr(states, mask)))
        seconds, states = watch.time(lambda *given: jax.block_until_ready(mapped(*given)), states, *inputs)
        yield seconds


def jax_runners(watch: Stopwatch, env_name: str, games: int, notes: list[str]) -> list[Runner]:
    env, device, peer = make(env_name), jax.devices()[0].device_kind, None
    if find_spec("pgx"):
        import pgx

        backgammon = pgx.make("backgammon")
        calls = _steps(watch, backgammon.init, backgammon.step, "legal_action_mask", games)
        peer = Runner("Pgx backgammon", games, calls)
    else:
        notes.append("To compare with Pgx, run: pip install pgx")

    def step(state: Any, action: jax.Array, key: jax.Array) -> Any:
        return env.autoreset(env.step(state, action), key)

    calls = _steps(watch, env.init, step, "action_mask", games)
    notes.append(f"The first call of JAX's mapped step and autoreset took {next(calls):.1f} s")
    ours = Runner(f"JAX on {device}, {games:,} games", games, calls, peer)
    return [ours, peer] if peer else [ours]
