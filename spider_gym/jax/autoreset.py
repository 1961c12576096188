"""Starting new games in place of ended ones, at no cost to the others.

Under `vmap`, `lax.cond` runs both branches for every game. So this has its own rule for `vmap`, which
gathers the ended games of the whole batch and deals those alone.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from spider_gym.jax.position import Tree, row

_SHARE = 64  # One pass deals up to one game in so many.


def restart_if(ended: Array, init: Callable[[Array], Tree], key: Array, state: Tree) -> Tree:
    """Return `init(key)` if the game has ended, and otherwise `state`."""

    @jax.custom_batching.custom_vmap
    def restart(ended: Array, keys: Array, states: Any) -> Any:
        def deal_some(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            waiting = carry[0]
            _, games = jax.lax.top_k(waiting.astype(jnp.float32), -(-len(waiting) // _SHARE))
            new = jax.vmap(init)(keys[games])
            games = jnp.where(waiting[games], games, len(waiting))  # JAX drops a write beyond the end.
            return jax.tree.map(lambda old, rows: old.at[games].set(rows), carry, (False, new))

        return jax.lax.while_loop(lambda carry: carry[0].any(), deal_some, (ended, states))[1]

    @restart.def_vmap
    def merge_batches(size: int, mapped: Any, *arguments: Any) -> tuple[Any, Any]:
        def flat(is_mapped: bool, array: Array) -> Array:
            return jax.lax.collapse(array if is_mapped else jax.lax.broadcast(array, [size]), 0, 2)

        states = restart(*jax.tree.map(flat, tuple(mapped), arguments))
        states = jax.tree.map(lambda array: array.reshape(size, -1, *array.shape[1:]), states)
        return states, jax.tree.map(lambda _: True, states)

    return row(restart(*jax.tree.map(lambda array: array[None], (ended, key, state))), 0)
