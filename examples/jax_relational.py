"""`spider_agents.Relational` in JAX. Shapes must be fixed there, so it scores all 236 actions."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym import layout

PILES, JOKER, OTHER, WIDTH, PLACE_INPUTS = 10, 10, 11, 32, 37
COLUMN = {name: index for index, name in enumerate(layout.FEATURE_NAMES)}
COUNTERS = "joker_free", "joker_used", "completed", "empty_bonuses", "undos", "time_left", "last_revealed"
TABLE = np.array([COLUMN[name] for name in (*(f"packet{k}_left" for k in range(5)), *COUNTERS)])
SOURCE, TARGET, COUNT = layout.ACTION_SOURCE, layout.ACTION_TARGET, layout.ACTION_COUNT
FROM, TO = (np.where((end >= 0) & (end <= JOKER), end, OTHER) for end in (SOURCE, TARGET))
LAYERS = {  # inputs, outputs, and the gain of the first weights
    "pile": (PLACE_INPUTS, WIDTH, 2**0.5),
    "context": (WIDTH + PLACE_INPUTS + len(TABLE) + 2, 2 * WIDTH, 2**0.5),
    "value_hidden": (2 * WIDTH, WIDTH, 2**0.5),
    "value": (WIDTH, 1, 0.1),
    "move": (2 * PLACE_INPUTS + 17, WIDTH, 2**0.5),
    "move_context": (2 * WIDTH, WIDTH, 0.5),
    "move_hidden": (WIDTH, WIDTH // 2, 2**0.5),
    "score": (WIDTH // 2, 1, 0.01),
}

Weights = dict[str, Any]


def new_weights(key: Array) -> Weights:
    return {
        name: (jax.random.normal(key, (m, n)) * gain / m**0.5, jnp.zeros(n))
        for (name, (m, n, gain)), key in zip(LAYERS.items(), jax.random.split(key, len(LAYERS)), strict=True)
    }


def compare_places(numbers: Array) -> tuple[Array, Array]:
    """Return each place's inputs, and the numbers of its top run that moves depend on."""

    def count_equal(cards: Array, among: Array) -> Array:
        return ((cards[..., None] == among) & (among > 0)).sum(2)

    joker = numbers[COLUMN["joker_rank"] : COLUMN["joker_suit"] + 1]
    joker = jnp.pad(jnp.append(joker, joker[0] > 0)[None], ((0, 1), (5, 8)))  # as a run of one card
    places = jnp.vstack([numbers[: COLUMN["packet0_left"]].reshape(PILES, -1), joker])
    rank, suit, length = (places[:, first:14:3] for first in (5, 6, 7))
    card, face_down, runs, above = 16 * suit + rank, places[:, :1], places[:, 2:3], (rank + length)[:, :2]
    inputs = [places[:, :5] / 5, rank / 13, length / 6]
    for lowest in (rank, card):  # in any suit, and then in the run's own
        wanted = lowest + length
        inputs += [count_equal(wanted, lowest[:PILES, 0]) > 0, count_equal(lowest, wanted[:, 0]) > 0]
    in_order = (above == rank[:, 1:]) & (above > 0)
    inputs += [count_equal(rank, above[:, 0] * ~in_order[:, 0]) > 0, count_equal(rank, above[JOKER, :1]) > 0]
    inputs += [in_order, above > 13, count_equal(rank[:, :1], rank[:PILES, 0]) > 1]
    inputs += [face_down == 0, runs == 1, rank[:, :1] == 0]
    return jnp.hstack(inputs), jnp.hstack([rank[:, :1], card[:, :1], length[:, :1], face_down, runs])


def describe_moves(numbers: Array, tops: Array) -> Array:
    """Return what each action would do."""
    (rank, card, length, face_down, runs), (onto_rank, onto_card, onto_length, *_) = tops[FROM].T, tops[TO].T
    last_source, last_target = numbers[COLUMN["last_source"]] - 1, numbers[COLUMN["last_target"]] - 1
    onto = onto_rank > 0
    count = jnp.where(COUNT > 0, COUNT, jnp.where(onto, onto_rank - rank, length))
    whole, joins = count == length, onto & (onto_card == card + count)
    joined, bares = count + joins * onto_length, whole & (runs == 1)
    inputs = [onto, whole, joins, bares & (face_down > 0), bares & (face_down == 0), joined == 13]
    inputs += [count / 6, joined / 6, (joined - length) / 6, rank + count > 13]
    inputs += [SOURCE == JOKER, TARGET == JOKER, SOURCE > JOKER, SOURCE == layout.NOWHERE]
    inputs += [last_source == SOURCE, last_source == TARGET]
    return jnp.stack([*inputs, (last_target == SOURCE) & (count == numbers[COLUMN["last_count"]])], 1)


@partial(jax.vmap, in_axes=(None, 0, 0))
def network(weights: Weights, observation: Array, mask: Array) -> tuple[Array, Array]:
    """Return the logits and the value."""

    def layer(name: str, inputs: Array) -> Array:
        return inputs @ weights[name][0] + weights[name][1]

    numbers = jnp.rint(observation * layout.FEATURE_DIVISORS).astype(int)
    places, tops = compare_places(numbers)
    pooled = jax.nn.relu(layer("pile", places[:PILES])).sum(0) / 4
    empty_piles, cards = (tops[:PILES, 0] == 0).sum().clip(max=3), places[:PILES, :2].sum()
    table = jnp.hstack([pooled, places[JOKER], observation[TABLE], empty_piles / 2, cards / 10])
    context = jax.nn.relu(layer("context", table))
    # Each place is projected once, and not once for each of its actions.
    source, target, own = jnp.split(weights["move"][0], [PLACE_INPUTS, 2 * PLACE_INPUTS])
    moves = (places @ source)[FROM] + (places @ target)[TO] + describe_moves(numbers, tops) @ own
    moves = jax.nn.relu(moves + weights["move"][1] + layer("move_context", context))
    logits = layer("score", jax.nn.relu(layer("move_hidden", moves)))[:, 0]
    value = 4 * layer("value", jax.nn.relu(layer("value_hidden", context)))[0]
    return jnp.where(mask, logits, -1e8), value  # not -inf, whose entropy term would be NaN
