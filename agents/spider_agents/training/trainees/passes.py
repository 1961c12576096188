"""The structured network's forward and backward pass, from observations to gradients, in one kernel.

It takes a few tables at a time through all the layers and back, so that their numbers never leave the cache.
`Structured.forward` says the same in torch.
"""

from typing import NamedTuple

import numpy as np

from spider_agents.models.move_features.kernels import FEATURES, describe_game
from spider_agents.models.networks import POOLING, VALUE_SCALE
from spider_agents.training.trainees.losses import Loss, blame, judge
from spider_agents.training.trainees.matrices import add_gradient, add_rows, backward, dot, forward, pass_back
from spider_gym.kernels import (
    ACTIONS,
    CACHE_LINE,
    LANES,
    PILES,
    Team,
    copy_lanes,
    first_share,
    inlined,
    kernel,
    next_share,
    prefetch,
    wide,
)
from spider_gym.support import Array

BLOCK = 16  # tables

_ONES, _POOLING = np.ones(BLOCK * ACTIONS, np.float32), np.full(BLOCK * PILES, POOLING, np.float32)


class Layers(NamedTuple):
    """Their weights, or anything of that shape."""

    pile: Array
    context: Array  # from the pooled piles, then the table's features
    heads: Array  # `value_hidden`, then `move_context`
    move: Array
    move_hidden: Array
    value: Array  # with one output, these two have their weights in row 0 and their bias in row 1
    score: Array


class Block(NamedTuple):
    """A thread's room for BLOCK tables. On the way back, each layer's outputs turn into their gradient."""

    piles: Array
    embedded: Array
    tables: Array  # pooled piles, and features
    contexts: Array
    heads: Array
    moves: Array
    joined: Array
    hidden: Array
    scores: Array
    of_scores: Array  # their gradient
    of_values: Array
    actions: Array
    starts: Array  # of each table's moves
    numbers: Array
    tops: Array


@inlined
def _forward(block: Block, weights: Layers, tables: int) -> None:
    width, moves = weights.pile.shape[1], block.starts[tables]
    forward(block.embedded, block.piles, weights.pile, PILES * tables, width, False)
    for i in range(tables):
        block.tables[i, :width] = 0
        add_rows(block.tables[i, :width], block.embedded, _POOLING, PILES * i, PILES * (i + 1))
    forward(block.contexts, block.tables, weights.context, tables, 2 * width, False)
    forward(block.heads, block.contexts, weights.heads, tables, width, False)
    for i in range(tables):
        for move in range(block.starts[i], block.starts[i + 1]):
            for at in range(0, width, LANES):
                copy_lanes(block.joined[move], at, block.heads[i], width + at)
    forward(block.joined, block.moves, weights.move, moves, width, True)
    forward(block.hidden, block.joined, weights.move_hidden, moves, width, False)
    for move in range(moves):
        block.scores[move] = dot(weights.score[0], block.hidden[move]) + weights.score[1, 0]


@inlined
def _back_from_output(outputs: Array, weights: Array, gradient: Array, count: int, out: Array) -> None:
    add_rows(out[0], outputs, gradient, 0, count)
    for i in range(count):
        out[1, 0] += gradient[i]
        pass_back(outputs[i], weights[0], gradient[i])


@inlined
def _backward(
    block: Block, weights: Layers, transposed: tuple[Array, ...], tables: int, out: Layers, shard: int
) -> None:
    width, moves = weights.pile.shape[1], block.starts[tables]
    _back_from_output(block.hidden, weights.score, block.of_scores, moves, out.score[shard])
    add_gradient(out.move_hidden[shard], block.joined, block.hidden, _ONES, moves)
    backward(block.joined, block.hidden, transposed[2], moves)
    add_gradient(out.move[shard], block.moves, block.joined, _ONES, moves)

    _back_from_output(block.heads, weights.value, block.of_values, tables, out.value[shard])
    for i in range(tables):
        block.heads[i, width:] = 0
        add_rows(block.heads[i, width:], block.joined, _ONES, block.starts[i], block.starts[i + 1])
    add_gradient(out.heads[shard], block.contexts, block.heads, _ONES, tables)
    backward(block.contexts, block.heads, transposed[1], tables)
    add_gradient(out.context[shard], block.tables, block.contexts, _ONES, tables)
    backward(block.tables, block.contexts, transposed[0], tables)  # a sum of ReLUs is 0 only if each is

    for pile in range(PILES * tables):
        pass_back(block.embedded[pile], block.tables[pile // PILES, :width], POOLING)
    add_gradient(out.pile[shard], block.piles, block.embedded, _ONES, PILES * tables)


@inlined
def _fetch(row: Array) -> None:
    for at in range(0, len(row), CACHE_LINE // row.itemsize):
        prefetch(row, at)


@inlined
def _describe(block: Block, observations: Array, masks: Array, rows: Array) -> None:
    for i in range(len(rows)):
        ahead = rows[min(i + 2, len(rows) - 1)]
        _fetch(observations[ahead])
        _fetch(masks[ahead])
        piles, table = block.piles[PILES * i :], block.tables[i, block.tables.shape[1] - FEATURES :]
        out = piles, table, block.moves[block.starts[i] :], block.actions[block.starts[i] :]
        count = describe_game(observations[rows[i]], masks[rows[i]], block.numbers, block.tops, out)
        block.starts[i + 1] = block.starts[i] + count


@inlined
def _judge(block: Block, weights: Layers, lessons: Array, verdicts: Array, loss: Loss, share: float) -> None:
    for i in range(len(lessons)):
        own = slice(block.starts[i], block.starts[i + 1])
        actions, odds = block.actions[own], block.of_scores[own]
        value = (dot(weights.value[0], block.heads[i]) + weights.value[1, 0]) * np.float32(VALUE_SCALE)
        chosen = judge(actions, block.scores[own], value, lessons[i], verdicts[i], odds)
        if share:
            block.of_values[i] = VALUE_SCALE * blame(
                actions, chosen, lessons[i], verdicts[i], loss, share, odds
            )


@kernel
def run(
    batch: tuple[Array, Array, Array, Array, Array],
    network: tuple[Layers, tuple[Array, ...], Layers],
    loss: Loss,
    learns: bool,
    size: int,
    team: Team,
    block: Block,
) -> int:
    """Judge `size` tables in each share. If it `learns`, a share adds its gradient to its own shard.

    batch: observations, masks, the rows to take of those, and a lesson and a verdict for each row.
    network: the weights; those of context, heads and move_hidden transposed; and the gradients' shards.
    """
    (observations, masks, rows, lessons, verdicts), (weights, transposed, gradients) = batch, network
    share = first_share(team)
    while share >= 0:
        end = min(size * (share + 1), len(rows))
        for first in range(size * share, end, BLOCK):
            tables = wide(min(BLOCK, end - first))
            own = slice(first, first + tables)
            _describe(block, observations, masks, rows[own])
            _forward(block, weights, tables)
            _judge(block, weights, lessons[own], verdicts[own], loss, learns / len(rows))
            if learns:
                _backward(block, weights, transposed, tables, gradients, share)
        share = next_share(team)
    return share
