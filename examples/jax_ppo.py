"""Masked PPO in JAX, which steps the native vector env through `io_callback`.

    python examples/jax_ppo.py --steps 300000

docs/libraries.md says what to install.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.experimental import io_callback

sys.path.insert(0, str(Path(__file__).parents[1]))  # for a run as a script

import spider_agents
from examples import common
from examples.jax_relational import Weights, network, new_weights
from spider_gym import layout
from spider_gym.wrappers import join_deal, split_deal

GAMES, ROLLOUT, MINIBATCH, EPOCHS, GAMMA, LAMBDA = 128, 4096, 256, 2, 0.99, 0.9


class Step(NamedTuple):
    """The result of a step. After a game ends, only `observations` and `masks` belong to the next one."""

    observations: Any
    masks: Any
    last_observations: Any
    rewards: Any
    terminated: Any
    ended: Any
    scores: Any
    illegal: Any
    deals: Any


def step_on_host(envs: gymnasium.vector.VectorEnv, actions: Any) -> Step:
    last, rewards, terminated, truncated, info = envs.step(np.asarray(actions))
    observations, ended = last, terminated | truncated
    if ended.any():
        observations, _ = envs.reset(options={"reset_mask": ended})
    # JAX has 32 bits by default, and would silently drop the top half of a deal's number.
    about = info["score"].astype(np.int32), info["illegal"], split_deal(info["deal"])
    return Step(
        observations, envs.action_masks(), last, rewards.astype(np.float32), terminated, ended, *about
    )


def step(envs: gymnasium.vector.VectorEnv, actions: Array) -> Step:
    """Call `envs.step` from compiled code. `ordered` keeps the calls in the order of the program."""

    def rows(dtype: type, *shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((envs.num_envs, *shape), dtype)

    obs, flags = rows(np.float32, len(layout.FEATURE_NAMES)), rows(bool)
    masks, deals = rows(bool, len(layout.ACTION_SOURCE)), rows(np.uint32, 2)
    shapes = Step(obs, masks, obs, rows(np.float32), flags, flags, rows(np.int32), flags, deals)
    return io_callback(partial(step_on_host, envs), shapes, actions, ordered=True)


def loss(weights: Weights, batch: tuple[Array, ...]) -> Array:
    observations, masks, actions, old_log_probs, old_values, advantages = batch
    logits, values = network(weights, observations, masks)
    log_probs, returns = jax.nn.log_softmax(logits), advantages + old_values
    ratio = jnp.exp(log_probs[jnp.arange(len(actions)), actions] - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    objective = jnp.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    return (0.1 * (values - returns) ** 2 - objective - 0.005 * entropy).mean()


@partial(jax.jit, static_argnums=(0, 1))
def update(envs: Any, optimizer: Any, learner: Any, obs: Any, key: Array) -> tuple[Any, Any, Step]:
    """Collect one rollout and train on it. `learner` holds the weights and the optimizer's state."""

    def play(obs: tuple[Array, Array], key: Array) -> tuple[Any, Any]:
        logits, values = network(learner[0], *obs)
        actions = jax.random.categorical(key, logits)
        after = step(envs, actions)
        # Bootstrap truncated episodes from their final state.
        next_values = ~after.terminated * network(learner[0], after.last_observations, after.masks)[1]
        sample = *obs, actions, jax.nn.log_softmax(logits)[jnp.arange(GAMES), actions], values
        td_error = after.rewards + GAMMA * next_values - values
        return (after.observations, after.masks), (sample, td_error, after)

    def gae_step(next_advantage: Array, current: tuple[Array, Array]) -> tuple[Array, Array]:
        td_error, ended = current
        advantage = td_error + GAMMA * LAMBDA * ~ended * next_advantage
        return advantage, advantage

    def learn(learner: Any, batch: tuple[Array, ...]) -> tuple[Any, None]:
        updates, state = optimizer.update(jax.grad(loss)(learner[0], batch), learner[1])
        return (optax.apply_updates(learner[0], updates), state), None

    keys = jax.random.split(key, 1 + ROLLOUT // GAMES)
    obs, (samples, td_errors, rollout) = jax.lax.scan(play, obs, keys[1:])
    _, advantages = jax.lax.scan(gae_step, jnp.zeros(GAMES), (td_errors, rollout.ended), reverse=True)
    epochs = jnp.tile(jnp.arange(ROLLOUT), (EPOCHS, 1))
    rows = jax.random.permutation(keys[0], epochs, axis=1, independent=True).reshape(-1, MINIBATCH)
    batches = tuple(jax.lax.collapse(column, 0, 2)[rows] for column in (*samples, advantages))
    return jax.lax.scan(learn, learner, batches)[0], obs, rollout


def as_agent(weights: Weights) -> spider_agents.Agent:
    compiled = jax.jit(network)

    def scores(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        # Each new batch size would be compiled anew, so it is rounded up.
        padding = ((0, -len(masks) % 32), (0, 0))
        logits, _ = compiled(weights, np.pad(observations, padding), np.pad(masks, padding))
        return np.asarray(logits)[: len(masks)]

    return spider_agents.from_scores(scores, prune=True)


def main() -> None:
    args = common.options("JAX", steps=300_000).parse_args()
    envs = gymnasium.make_vec(args.env, GAMES, autoreset_mode="Disabled", **common.KEYWORDS)
    obs = envs.reset(seed=args.seed)[0], envs.action_masks()
    keys = jax.random.split(jax.random.key(args.seed), -(-args.steps // ROLLOUT))
    decay = optax.linear_schedule(3e-3, 0, len(keys) * EPOCHS * ROLLOUT // MINIBATCH)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(decay, eps=1e-5))
    weights = new_weights(np.random.default_rng(args.seed))
    common.validate("untrained", as_agent(weights), args)
    learner = weights, optimizer.init(weights)
    for number, key in enumerate(keys, 1):
        learner, obs, rollout = update(envs, optimizer, learner, obs, key)
        rollout = jax.device_get(rollout)
        common.log(number * ROLLOUT, rollout.scores[rollout.ended], rollout.illegal.sum())
    best = np.unravel_index(rollout.scores.argmax(), rollout.scores.shape)
    deal = join_deal(rollout.deals[best])
    print(f"the last rollout's best score was {rollout.scores[best]}, on deal {deal}")
    common.validate("trained", as_agent(learner[0]), args)


if __name__ == "__main__":
    main()
