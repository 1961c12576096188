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
from spider_gym import layout
from spider_gym.wrappers import join_deal, split_deal

GAMES, ROLLOUT, MINIBATCH, EPOCHS, WIDTH, GAMMA, LAMBDA = 128, 4096, 256, 2, 32, 0.99, 0.9
PILES, PILE_FEATURES = 10, len(layout.PILE_FEATURE_NAMES)
TABLE_FEATURES = len(layout.FEATURE_NAMES) - PILES * PILE_FEATURES
OTHER_PLACES = 8  # the joker, five packets, "an empty pile", and nowhere (-1)
MASKED = -1e8  # not -inf, whose entropy term would be NaN

Weights = dict[str, Any]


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

    seen, flags = rows(np.float32, len(layout.FEATURE_NAMES)), rows(bool)
    masks, deals = rows(bool, len(layout.ACTION_SOURCE)), rows(np.uint32, 2)
    shapes = Step(seen, masks, seen, rows(np.float32), flags, flags, rows(np.int32), flags, deals)
    return io_callback(partial(step_on_host, envs), shapes, actions, ordered=True)


def new_weights(rng: np.random.Generator) -> Weights:
    inputs = {"pile": PILE_FEATURES, "table": WIDTH + TABLE_FEATURES, "count": 1}
    shapes = {name: (inputs.get(name, WIDTH), WIDTH) for name in (*inputs, "from", "to", "context", "critic")}
    shapes |= {"score": (WIDTH, 1), "value": (WIDTH, 1)}
    layers = {name: (rng.uniform(-1, 1, (m, n)) / m**0.5, np.zeros(n)) for name, (m, n) in shapes.items()}
    return jax.device_put(layers | {"others": rng.normal(0, 0.5, (OTHER_PLACES, WIDTH))})


@partial(jax.vmap, in_axes=(None, 0, 0))
def network(weights: Weights, observation: Array, mask: Array) -> tuple[Array, Array]:
    """Return the logits and the value, as in masked_ppo.py. Shapes must be fixed, so it scores all moves."""

    def layer(name: str, inputs: Any) -> Array:
        return inputs @ weights[name][0] + weights[name][1]

    piles, rest = jnp.split(observation, [PILES * PILE_FEATURES])
    piles = jax.nn.relu(layer("pile", 3 * piles.reshape(PILES, PILE_FEATURES)))
    table = jax.nn.relu(layer("table", jnp.concatenate([piles.sum(0) / 4, rest])))
    places = jnp.concatenate([piles, weights["others"]])
    moves = layer("from", places)[layout.ACTION_SOURCE] + layer("to", places)[layout.ACTION_TARGET]
    moves += layer("context", table) + layer("count", layout.ACTION_COUNT[:, None] / 5)
    logits = jnp.where(mask, layer("score", jax.nn.relu(moves))[:, 0], MASKED)
    return logits, 4 * layer("value", jax.nn.relu(layer("critic", table)))[0]


def loss(weights: Weights, batch: tuple[Array, ...]) -> Array:
    observations, masks, actions, old_log_chances, old_values, advantages = batch
    logits, values = network(weights, observations, masks)
    log_chances, returns = jax.nn.log_softmax(logits), advantages + old_values
    ratio = jnp.exp(log_chances[jnp.arange(len(actions)), actions] - old_log_chances)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = jnp.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages)
    entropy = -(jnp.exp(log_chances) * log_chances).sum(1)
    return (0.1 * (values - returns) ** 2 - gain - 0.005 * entropy).mean()


@partial(jax.jit, static_argnums=(0, 1))
def update(envs: Any, optimizer: Any, learner: Any, seen: Any, key: Array) -> tuple[Any, Any, Step]:
    """Collect one rollout and train on it. `learner` holds the weights and the optimizer's state."""

    def play(seen: tuple[Array, Array], key: Array) -> tuple[Any, Any]:
        logits, values = network(learner[0], *seen)
        actions = jax.random.categorical(key, logits)
        after = step(envs, actions)
        # Bootstrap truncated episodes from their final state.
        ahead = ~after.terminated * network(learner[0], after.last_observations, after.masks)[1]
        choice = *seen, actions, jax.nn.log_softmax(logits)[jnp.arange(GAMES), actions], values
        return (after.observations, after.masks), (choice, after.rewards + GAMMA * ahead - values, after)

    def look_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        surprise, ended = now
        advantage = surprise + GAMMA * LAMBDA * ~ended * later
        return advantage, advantage

    def learn(learner: Any, batch: tuple[Array, ...]) -> tuple[Any, None]:
        changes, state = optimizer.update(jax.grad(loss)(learner[0], batch), learner[1])
        return (optax.apply_updates(learner[0], changes), state), None

    keys = jax.random.split(key, 1 + ROLLOUT // GAMES)
    seen, (choices, surprises, played) = jax.lax.scan(play, seen, keys[1:])
    _, advantages = jax.lax.scan(look_back, jnp.zeros(GAMES), (surprises, played.ended), reverse=True)
    epochs = jnp.tile(jnp.arange(ROLLOUT), (EPOCHS, 1))
    rows = jax.random.permutation(keys[0], epochs, axis=1, independent=True).reshape(-1, MINIBATCH)
    batches = tuple(jax.lax.collapse(column, 0, 2)[rows] for column in (*choices, advantages))
    return jax.lax.scan(learn, learner, batches)[0], seen, played


def as_agent(weights: Weights) -> spider_agents.Agent:
    compiled = jax.jit(network)

    def scores(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        # Each new batch size would be compiled anew, so it is rounded up.
        padding = ((0, -len(masks) % 32), (0, 0))
        logits, _ = compiled(weights, np.pad(observations, padding), np.pad(masks, padding))
        return np.asarray(logits)[: len(masks)]

    return spider_agents.from_scores(scores, prune=True)


def main() -> None:
    asked = common.options("JAX", steps=300_000).parse_args()
    envs = gymnasium.make_vec(asked.env, GAMES, autoreset_mode="Disabled", **common.KEYWORDS)
    seen = envs.reset(seed=asked.seed)[0], envs.action_masks()
    keys = jax.random.split(jax.random.key(asked.seed), -(-asked.steps // ROLLOUT))
    decay = optax.linear_schedule(3e-3, 0, len(keys) * EPOCHS * ROLLOUT // MINIBATCH)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(decay, eps=1e-5))
    weights = new_weights(np.random.default_rng(asked.seed))
    common.validate("untrained", as_agent(weights), asked)
    learner = weights, optimizer.init(weights)
    for number, key in enumerate(keys, 1):
        learner, seen, played = update(envs, optimizer, learner, seen, key)
        played = jax.device_get(played)
        common.log(number * ROLLOUT, played.scores[played.ended], played.illegal.sum())
    best = np.unravel_index(played.scores.argmax(), played.scores.shape)
    print(f"the last rollout's best score was {played.scores[best]}, on deal {join_deal(played.deals[best])}")
    common.validate("trained", as_agent(learner[0]), asked)


if __name__ == "__main__":
    main()
