"""Masked PPO on `spider_gym.jax`. A whole run is one compiled function, which is mapped over seeds.

    python examples/jax_ppo.py --steps 300000 --seeds 2
    spider-gym benchmark --track standard --algos examples.jax_ppo:train --out runs/jax

docs/jax.md says what to install.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

sys.path.insert(0, str(Path(__file__).parents[1]))  # for a run as a script

import spider_agents
from examples import common
from examples.jax_relational import Weights, network, new_weights
from spider_gym.jax import Env, State, make

ROLLOUT_STEPS, MINIBATCHES, EPOCHS, GAMMA, LAMBDA = 32, 16, 2, 0.99, 0.9


class Learner(NamedTuple):
    weights: Weights
    optimizer_state: Any
    states: State
    key: Array


def loss(weights: Weights, batch: tuple[Array, ...]) -> Array:
    observations, masks, actions, old_log_probs, old_values, advantages = batch
    logits, values = network(weights, observations, masks)
    log_probs, returns = jax.nn.log_softmax(logits), advantages + old_values
    ratio = jnp.exp(log_probs[jnp.arange(len(actions)), actions] - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    objective = jnp.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    return (0.1 * (values - returns) ** 2 - objective - 0.005 * entropy).mean()


def gae_step(next_advantage: Array, current: tuple[Array, Array]) -> tuple[Array, Array]:
    td_error, ended = current
    advantage = td_error + GAMMA * LAMBDA * ~ended * next_advantage
    return advantage, advantage


@dataclass(frozen=True)
class PPO:
    env: Env
    steps: int
    num_envs: int = 128
    learning_rate: float = 0.003

    @property
    def rollout(self) -> int:
        return self.num_envs * ROLLOUT_STEPS

    @property
    def updates(self) -> int:
        return -(-self.steps // self.rollout)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        decay = optax.linear_schedule(self.learning_rate, 0, self.updates * EPOCHS * MINIBATCHES)
        return optax.chain(optax.clip_by_global_norm(0.5), optax.adam(decay, eps=1e-5))

    def run(self, key: Array) -> tuple[Weights, dict[str, Array]]:
        """Train from nothing. Return the weights, and each update's statistics."""
        learner, log = jax.lax.scan(lambda each, _: self.update(each), self.init(key), length=self.updates)
        return learner.weights, log

    def init(self, key: Array) -> Learner:
        key, for_weights, for_games = jax.random.split(key, 3)
        states = jax.vmap(self.env.init)(jax.random.split(for_games, self.num_envs))
        weights = new_weights(for_weights)
        return Learner(weights, self.optimizer.init(weights), states, key)

    def update(self, learner: Learner) -> tuple[Learner, dict[str, Array]]:
        """Collect one rollout and train on it."""
        key, for_play, for_order = jax.random.split(learner.key, 3)
        states, (samples, td_errors, ended, scores, illegal) = jax.lax.scan(
            partial(self.play, learner.weights), learner.states, jax.random.split(for_play, ROLLOUT_STEPS)
        )
        _, advantages = jax.lax.scan(gae_step, jnp.zeros(self.num_envs), (td_errors, ended), reverse=True)
        columns = [jax.lax.collapse(column, 0, 2) for column in (*samples, advantages)]

        def learn(learner: Learner, rows: Array) -> tuple[Learner, None]:
            gradients = jax.grad(loss)(learner.weights, tuple(column[rows] for column in columns))
            updates, optimizer_state = self.optimizer.update(gradients, learner.optimizer_state)
            return Learner(optax.apply_updates(learner.weights, updates), optimizer_state, states, key), None

        epochs = jnp.tile(jnp.arange(self.rollout), (EPOCHS, 1))
        rows = jax.random.permutation(for_order, epochs, axis=1, independent=True)
        learner, _ = jax.lax.scan(learn, learner, rows.reshape(EPOCHS * MINIBATCHES, -1))
        return learner, {"score": scores.mean(where=ended), "illegal": illegal.sum()}

    def play(self, weights: Weights, states: State, key: Array) -> tuple[State, Any]:
        for_actions, for_games = jax.random.split(key)
        logits, values = network(weights, states.observation, states.action_mask)
        actions = jax.random.categorical(for_actions, logits)
        log_probs = jax.nn.log_softmax(logits)[jnp.arange(self.num_envs), actions]
        sample = states.observation, states.action_mask, actions, log_probs, values
        after = jax.vmap(self.env.step)(states, actions)
        # Bootstrap truncated episodes from their final state.
        next_values = ~after.terminated * network(weights, after.observation, after.action_mask)[1]
        td_error, ended = after.reward + GAMMA * next_values - values, after.terminated | after.truncated
        states = jax.vmap(self.env.autoreset)(after, jax.random.split(for_games, self.num_envs))
        return states, (sample, td_error, ended, after.score, after.illegal)


def as_agent(weights: Weights) -> spider_agents.Agent:
    compiled = jax.jit(network)

    def scores(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        # Each new batch size would be compiled anew, so it is rounded up to a power of four.
        padding = ((0, 4 ** -(-len(masks).bit_length() // 2) - len(masks)), (0, 0))
        logits, _ = compiled(weights, np.pad(observations, padding), np.pad(masks, padding))
        return np.asarray(logits)[: len(masks)]

    return spider_agents.from_scores(scores, prune=True)


def train(
    env: str, steps: int, seed: int, num_envs: int = 128, learning_rate: float = 0.003, **keywords: Any
) -> Iterator[tuple[int, spider_agents.Agent]]:
    """Train one seed for `spider-gym benchmark`, which takes snapshots between updates."""
    ppo = PPO(make(env, **common.KEYWORDS | keywords), steps, num_envs, learning_rate)
    learner, update = jax.jit(ppo.init)(jax.random.key(seed)), jax.jit(ppo.update)
    for done in range(1, ppo.updates + 1):
        learner, _ = jax.block_until_ready(update(learner))
        yield done * ppo.rollout, as_agent(learner.weights)


def main() -> None:
    parser = common.options("JAX", steps=300_000)
    parser.add_argument("--seeds", type=common.positive, default=1, help="runs side by side, from --seed on")
    parser.add_argument("--num-envs", type=common.positive, default=128, help="games of each run")
    args = parser.parse_args()
    ppo = PPO(make(args.env, **common.KEYWORDS), args.steps, args.num_envs)
    keys = jax.vmap(jax.random.key)(args.seed + jnp.arange(args.seeds))
    common.validate("untrained", as_agent(new_weights(keys[0])), args)
    print("compiling, and then training in one call", flush=True)
    run = jax.jit(jax.vmap(ppo.run)).lower(keys).compile()
    started = time.perf_counter()
    weights, log = jax.device_get(run(keys))
    print(f"{args.seeds * ppo.updates * ppo.rollout / (time.perf_counter() - started):,.0f} steps a second")
    for done, (scores, illegal) in enumerate(zip(log["score"].T, log["illegal"].T, strict=True), 1):
        common.log(done * ppo.rollout, scores[~np.isnan(scores)], illegal.sum())
    for run in range(args.seeds):
        common.validate("trained", as_agent(jax.tree.map(lambda rows, run=run: rows[run], weights)), args)


if __name__ == "__main__":
    main()
