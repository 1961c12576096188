"""One game as arrays of fixed shapes. A card is 16 * suit + rank, and 0 is no card.

The face-up cards of a pile are kept as a stack of runs, so no step has to look at single cards.
"""

from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym.engine.state import DECK, MAX_UNDOS, PACKETS, PILES

Tree = TypeVar("Tree")
PILE = np.arange(PILES, dtype=np.int32)


class Run(NamedTuple):
    """A run in each pile. All its numbers are 0 where there is none."""

    card: Array  # the lowest one
    length: Array
    chain: Array  # the cards from `card` down that rise by one rank each, in any suits


class Table(NamedTuple):
    """The part of a game that an undo restores. The first five fields have a number for each pile."""

    top: Run
    runs: Array
    chains: Array
    face_up: Array
    face_down: Array
    stock: Array  # bool[PACKETS]: those not yet dealt
    joker: Array  # its card
    joker_used: Array
    completed: Array
    empty_bonuses: Array


class Move(NamedTuple):
    """A move that was made. A `count` of 0 stands for none."""

    source: Array
    target: Array
    count: Array  # type: ignore[assignment, unused-ignore]
    points: Array
    revealed: Array  # It showed a card for the first time.


class Position(NamedTuple):
    """A whole game, unseen cards included."""

    table: Table
    stacks: Array  # int8[PILES, DECK + 1, 3]: zeros, and then each pile's runs up to `table.runs`
    deck: Array  # int8[DECK]: the face-down cards of each pile, bottom first, and then the packets
    seen: Array  # bool[DECK]
    starts: Array  # where each pile and each packet begins in `deck`
    moves: Move  # the last five, latest first
    history: Table  # the table before each of those
    undos: Array
    score: Array
    time: Array


def blank() -> Position:
    """Return a position with no cards, in NumPy arrays."""

    def zeros(*shape: int, dtype: type = np.int32) -> Any:
        return np.zeros(shape, dtype)

    def table(*n: int) -> Table:
        stock, joker_used = zeros(*n, PACKETS, dtype=bool), zeros(*n, dtype=bool)
        piles = Run(*zeros(3, *n, PILES)), *zeros(4, *n, PILES)
        return Table._make([*piles, stock, zeros(*n), joker_used, zeros(*n), zeros(*n)])

    moves = Move._make([*zeros(4, MAX_UNDOS), zeros(MAX_UNDOS, dtype=bool)])
    cards = zeros(PILES, DECK + 1, 3, dtype=np.int8), zeros(DECK, dtype=np.int8), zeros(DECK, dtype=bool)
    return Position(table(), *cards, zeros(PILES + PACKETS), moves, table(MAX_UNDOS), *zeros(3))


def choose(condition: Array, first: Tree, second: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)


def row(tree: Tree, index: int) -> Tree:
    return jax.tree.map(lambda rows: rows[index], tree)


def run_below(position: Position, depth: int) -> Run:
    """Return each pile's run that lies under `depth` others."""
    return Run(*position.stacks[PILE, (position.table.runs - depth).clip(0)].astype(jnp.int32).T)


def next_face_down(position: Position) -> Array:
    """Return where in the deck each pile's uppermost face-down card is, if it has one."""
    return position.starts[:PILES] + position.table.face_down - 1
