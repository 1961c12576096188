"""Laying out the cards and playing an action. Each function works on all ten piles at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym.engine.state import (
    DECK,
    FIRST_PACKET,
    JOKER,
    MAX_BONUSES,
    PACKETS,
    PILES,
    POINTS,
    RANK,
    RANKS,
    RUNS,
    UNDO,
    WIN,
)
from spider_gym.jax.legal import resolve
from spider_gym.jax.position import (
    PILE,
    Move,
    Position,
    Run,
    Table,
    blank,
    choose,
    next_face_down,
    row,
    run_below,
)
from spider_gym.rules import Rules

_SIZES = np.array([6] * 4 + [5] * 6 + [PILES] * PACKETS, np.int32)  # of the piles and the packets
_STARTS = _SIZES.cumsum(dtype=np.int32) - _SIZES
_ON_TABLE = _STARTS[PILES]
_BY_PILE = np.array([*sorted(range(_ON_TABLE), key=lambda i: i % PILES), *range(_ON_TABLE, DECK)], np.int32)


def lay_out(rules: Rules, deck: Array) -> Position:
    """Start a game from a shuffled deck, whose cards go round the piles and then make the packets."""
    position = jax.tree.map(jnp.asarray, blank())
    table = position.table._replace(face_down=jnp.asarray(_SIZES[:PILES]), stock=~position.table.stock)
    seen = position.seen.at[_STARTS[PILES:]].set(rules.open_stock)
    position = position._replace(table=table, deck=deck[_BY_PILE], seen=seen, starts=jnp.asarray(_STARTS))
    return _stacked(_turn(position))


def play(rules: Rules, position: Position, action: Array, legal: Array) -> tuple[Position, Array]:
    """Return the position after an action, and its events. The caller has advanced the clock."""
    moving, undoing = legal & (action != UNDO), legal & (action == UNDO)
    source, target, count = resolve(position.table, action)
    moved = _move(position, source, target, count)
    revealed = (moved.seen != position.seen).any()
    move = Move(source, target, count, (_gains(position.table, moved.table) * POINTS[:WIN]).sum(), revealed)
    table = choose(moving, moved.table, choose(undoing, row(position.history, 0), position.table))

    def shift(latest: Array, kept: Array) -> Array:
        pushed = jnp.concat([latest[None], kept[:-1]])
        popped = jnp.concat([kept[1:], jnp.zeros_like(kept[:1])])
        return jnp.where(moving, pushed, jnp.where(undoing, popped, kept))

    won = legal & (table.completed == RUNS)
    at_the_win = won * jnp.array([1, ~table.joker_used, rules.time_limit - position.time], jnp.int32)
    events = jnp.hstack([_gains(position.table, table), at_the_win, undoing])
    position = position._replace(
        table=table,
        seen=jnp.where(moving, moved.seen, position.seen),
        moves=jax.tree.map(shift, move, position.moves),
        history=jax.tree.map(shift, position.table, position.history),
        undos=(position.undos + moving - undoing).clip(max=rules.undo_depth),
        score=position.score + (events * POINTS).sum(),
    )
    return _stacked(position), events


def _gains(before: Table, after: Table) -> Array:
    """Count the cards turned, the runs completed and the bonuses paid. After an undo they are negative."""
    turned = (before.face_down - after.face_down).sum()
    return jnp.stack([turned, after.completed - before.completed, after.empty_bonuses - before.empty_bonuses])


def _move(position: Position, source: Array, target: Array, count: Array) -> Position:
    table, dealing = position.table, source >= FIRST_PACKET
    packet = position.starts[PILES + source - FIRST_PACKET]
    card = jnp.where(source == JOKER, table.joker, table.top.card[source])
    arriving = jnp.where(dealing, position.deck[packet + PILE], card)
    table = _put(table, arriving, jnp.where(dealing, 1, count * (target == PILE)))
    completed = table.top.length == RANKS
    leaving = count * (source == PILE) + RANKS * completed
    table = _take(table, leaving, run_below(position, 1))
    emptied = (leaving > 0) & (table.face_up + table.face_down == 0)
    table = table._replace(
        stock=table.stock & (FIRST_PACKET + jnp.arange(PACKETS) != source),
        joker=jnp.where(target == JOKER, card, table.joker * (source != JOKER)),
        joker_used=table.joker_used | (target == JOKER),
        completed=table.completed + completed.sum(),
        empty_bonuses=(table.empty_bonuses + emptied.sum()).clip(max=MAX_BONUSES),
    )
    dealt = dealing & (packet <= jnp.arange(DECK)) & (jnp.arange(DECK) < packet + PILES)
    return _turn(position._replace(table=table, seen=position.seen | dealt))


def _put(table: Table, card: Array, count: Array) -> Table:
    """Put a run of `count` cards, of which `card` is the lowest, on each pile."""
    top, lands = table.top, count > 0
    joins, fits = top.card == card + count, top.card & RANK == (card & RANK) + count
    return table._replace(
        top=choose(lands, Run(card, count + joins * top.length, count + fits * top.chain), top),
        runs=table.runs + (lands & ~joins),
        chains=table.chains + (lands & ~fits),
        face_up=table.face_up + count,
    )


def _take(table: Table, count: Array, below: Run) -> Table:
    """Take `count` cards off each pile's top run, under which lies the run `below`."""
    top = table.top
    whole = (count > 0) & (count == top.length)
    return table._replace(
        top=choose(whole, below, Run(top.card + count, top.length - count, top.chain - count)),
        runs=table.runs - whole,
        chains=table.chains - (whole & (count == top.chain)),
        face_up=table.face_up - count,
    )


def _turn(position: Position) -> Position:
    table, at = position.table, next_face_down(position)
    turns = (table.face_up == 0) & (table.face_down > 0)
    table = table._replace(face_down=table.face_down - turns)
    table = _put(table, position.deck[at], turns.astype(jnp.int32))
    return position._replace(table=table, seen=position.seen.at[at].max(turns))


def _stacked(position: Position) -> Position:
    """Write the top runs to the stacks. No move changes a run below them, so this also serves an undo."""
    top = jnp.stack(position.table.top, 1).astype(jnp.int8)
    return position._replace(stacks=position.stacks.at[PILE, position.table.runs].set(top))


def resample(position: Position, key: Array) -> Position:
    # Sorting forgets where the unseen cards were, and the stable sort lists their places in random order.
    cards = jnp.where(position.seen, jnp.iinfo(jnp.int8).max, position.deck).sort()
    places = jax.random.permutation(key, DECK)
    places = places[position.seen[places].argsort(stable=True)]
    return position._replace(deck=jnp.where(position.seen, position.deck, cards.at[places].set(cards)))
