"""Which actions the rules allow, and which of those `prune` hides."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym import layout
from spider_gym.engine.state import (
    DEAL,
    EMPTY_PILE,
    JOKER,
    MAX_BONUSES,
    MAX_UNDOS,
    PACKETS,
    PILES,
    POINTS,
    RANK,
    SPLITS,
    UNDONE,
)
from spider_gym.jax.position import Position, Table, row
from spider_gym.rules import Rules

_PLACES = np.array([layout.ACTION_SOURCE, layout.ACTION_TARGET, layout.ACTION_COUNT], np.int32)


def legal_actions(rules: Rules, position: Position) -> Array:
    table = position.table
    rank, length, empty = table.top.card & RANK, table.top.length[:, None], table.runs == 0
    count = rank - rank[:, None]  # of the cards that would fit, by source and target
    pairs = (length > 0) & (empty | (count > 0) & (count <= length))
    splits = empty.any() & (jnp.arange(1, SPLITS + 1) < length)
    to_joker = (table.joker == 0) & (rules.jokers > 0) & ~empty
    from_joker = (table.joker > 0) & (empty | (rank == (table.joker & RANK) + 1))
    deals = table.stock & ~empty.any() & (rules.open_stock | (table.stock.cumsum() == 1))
    undo = (position.undos > 0) & (position.score - position.moves.points[0] + POINTS[UNDONE] >= 0)
    return jnp.hstack([pairs.ravel(), splits.ravel(), to_joker, from_joker, deals, undo])


def resolve(table: Table, action: Array) -> tuple[Array, Array, Array]:
    """Return the source, target and number of cards of a legal action, or of several."""
    source, target, count = jnp.asarray(_PLACES)[:, action]
    target = jnp.where(target == EMPTY_PILE, table.runs.argmin().astype(jnp.int32), target)
    rank = table.top.card & RANK
    fitting = jnp.where(rank[target] > 0, rank[target] - rank[source], table.top.length[source])
    return source, target, jnp.where(count > 0, count, fitting)


def pruned(position: Position, legal: Array) -> Array:
    """Hide the pointless actions, unless no other is legal."""
    table, before, last = position.table, row(position.history, 0), row(position.moves, 0)
    source, target, count = resolve(table, jnp.arange(DEAL))
    whole_pile = (source != JOKER) & (count == (table.face_up + table.face_down)[source])
    unpaid = whole_pile & (table.empty_bonuses == MAX_BONUSES)
    to_empty = (target < PILES) & (table.runs[target] == 0)
    reversible = (table.face_down == before.face_down).all() & (table.completed == before.completed)
    reverses = reversible & (source == last.target) & (target == last.source) & (count == last.count)
    pointless = reverses | to_empty & (unpaid | (target != table.runs.argmin()))
    worth_undoing = (position.moves.revealed & (jnp.arange(MAX_UNDOS) < position.undos)).any()
    useful = legal & jnp.hstack([~pointless, jnp.ones(PACKETS, bool), worth_undoing])
    return jnp.where(useful.any(), useful, legal)
