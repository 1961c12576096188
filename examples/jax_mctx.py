"""Gumbel MuZero's search from mctx, with the true rules and a network that `jax_ppo` trains first.

    python examples/jax_mctx.py --steps 100000 --games 200

docs/jax.md says what to install.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mctx
from jax import Array

sys.path.insert(0, str(Path(__file__).parents[1]))  # for a run as a script

from examples import common
from examples.jax_ppo import GAMMA, PPO
from examples.jax_relational import Weights, network
from spider_gym import VALIDATION_DEALS, Outcome
from spider_gym.jax import Env, State, make


def sample(weights: Weights, states: State, key: Array) -> Array:
    return jax.random.categorical(key, network(weights, states.observation, states.action_mask)[0])


def search(env: Env, simulations: int, weights: Weights, states: State, key: Array) -> Array:
    def recurrent_fn(weights: Weights, key: Array, actions: Array, states: State) -> tuple[Any, State]:
        states = jax.vmap(env.step)(states, actions)
        logits, values = network(weights, states.observation, states.action_mask)
        return mctx.RecurrentFnOutput(
            reward=states.reward, discount=GAMMA * ~states.terminated, prior_logits=logits, value=values
        ), states

    # The search must not know the unseen cards, so it plans in a game where they are shuffled.
    for_cards, for_search = jax.random.split(key)
    guesses = jax.vmap(env.resample)(states, jax.random.split(for_cards, len(states.reward)))
    logits, values = network(weights, states.observation, states.action_mask)
    root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=guesses)
    return mctx.gumbel_muzero_policy(
        weights,
        for_search,
        root,
        recurrent_fn,
        simulations,
        ~states.action_mask,
        max_num_considered_actions=4,
    ).action


def play(env: Env, act: Callable[[State, Array], Array], states: State, key: Array) -> State:
    def step(carry: tuple[State, Array]) -> tuple[State, Array]:
        key, for_actions = jax.random.split(carry[1])
        return jax.vmap(env.step)(carry[0], act(carry[0], for_actions)), key

    return jax.lax.while_loop(lambda carry: ~carry[0].terminated.all(), step, (states, key))[0]


def main() -> None:
    parser = common.options("JAX, and then a search with its network", steps=100_000)
    parser.add_argument("--simulations", type=common.positive, default=16, help="for each move")
    args = parser.parse_args()
    for_training, for_play = jax.random.split(jax.random.key(args.seed))
    weights, _ = jax.jit(PPO(make(args.env, **common.KEYWORDS), args.steps).run)(for_training)
    env = make(args.env, prune=True)
    starts = env.from_deals(VALIDATION_DEALS[: args.games])
    for name, act in {"policy": sample, "search": partial(search, env, args.simulations)}.items():
        ends = play(env, partial(act, weights), starts, for_play)
        won = jnp.sum(ends.outcome == Outcome.WON)
        print(f"{name}: {won} of {args.games} games won, mean score {ends.score.mean():.0f}", flush=True)


if __name__ == "__main__":
    main()
