"""The "features" observation, in the order of `layout.FEATURE_NAMES`."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from spider_gym import layout
from spider_gym.engine.state import PILES, RANK
from spider_gym.jax.position import Position, next_face_down, row, run_below
from spider_gym.rules import Rules


def _rank_and_suit(card: Array) -> list[Array]:
    return [card & RANK, (card >> 4) + (card > 0)]


def observe(rules: Rules, position: Position) -> Array:
    table, last = position.table, row(position.moves, 0)
    known = position.deck * position.seen
    piles = [table.face_down, table.face_up, table.runs, (table.chains - 1).clip(0), table.top.chain]
    for run in (table.top, run_below(position, 1), run_below(position, 2)):
        piles += [*_rank_and_suit(run.card), run.length]
    piles += _rank_and_suit(known[next_face_down(position)] * (table.face_down > 0))
    packets = [table.stock, *_rank_and_suit(known[position.starts[PILES:]] * table.stock)]
    others: list[ArrayLike] = [
        (table.joker == 0) * rules.jokers,
        *_rank_and_suit(table.joker),
        table.joker_used,
    ]
    others += [table.completed, table.empty_bonuses, position.undos, position.score]
    others += [position.time, rules.time_limit - position.time, rules.suits, rules.jokers]
    others += [last.source + (last.count > 0), last.target + (last.count > 0), *last[2:]]
    numbers = jnp.hstack([jnp.stack(piles, 1).ravel(), jnp.stack(packets, 1).ravel(), *others])
    return numbers.astype(jnp.float32) * layout.FEATURE_SCALES
