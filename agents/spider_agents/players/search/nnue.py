"""The guide: a quick value of a table, as its win probability and the final score if that happens.

It is an NNUE, an efficiently updatable network: sparse features pick rows of weights, and each pile passes
through a layer by itself. That result is cached, so a move costs little more than the head.
"""

import math

import numpy as np

from spider_agents.players.bounds import ideal_score
from spider_agents.players.search.features import (
    AMOUNTS,
    MOST_ROWS,
    PILE_ROWS,
    SETS,
    TABLE_FEATURES,
    TABLE_ROWS,
    describe_pile,
    describe_table,
)
from spider_agents.players.search.vectors import WIDTH, dot, plus, positive, put_row, relu, row, times
from spider_agents.players.transpositions import pile_hash
from spider_gym.kernels import PILES, Struct, count_bits, inlined, inner, lowest_bit, run_count
from spider_gym.support import Array

COST_SCALE = 100.0  # points, for one unit of the network's second output
_CACHED = 2048

SHAPES = {
    "pile_rows": (PILE_ROWS, WIDTH),
    "pile_layer": (WIDTH + 1, WIDTH),  # a layer's last row is its bias
    "table_rows": (TABLE_ROWS, WIDTH),
    "amount_rows": (AMOUNTS, WIDTH),
    "head_layer": (WIDTH + 1, WIDTH),
    "outputs": (2, WIDTH),
    "output_biases": (2,),
}
NETWORK = np.dtype(
    [
        ("cached", "f4", (_CACHED, WIDTH)),
        ("inputs", "f4", (1, WIDTH)),
        *((name, "f4", shape) for name, shape in SHAPES.items()),
        ("cached_hashes", "u8", _CACHED),
        ("cached_sets", "i8", (_CACHED, SETS)),
        ("cached_distances", "i8", _CACHED),
        ("sets", "i8", SETS),
        ("rows", "i8", MOST_ROWS),
        ("amounts", "f4", AMOUNTS),
    ],
    align=True,
)


@inlined
def hash_piles(g: Struct, hashes: Array) -> None:
    for pile in range(PILES):
        hashes[pile] = pile_hash(g, pile)


@inlined
def pile_distance(g: Struct, pile: int) -> int:
    """A pile's share of the *distance* to a win: its runs, and its face-down cards."""
    return run_count(g, pile) + g.down[pile]


@inlined
def _layer(net: Struct, weights: Array, inputs: Struct) -> Struct:
    """ReLU, then a dense layer: only the positive inputs cost anything."""
    put_row(net.inputs, 0, inputs)
    total, active = row(weights, WIDTH), positive(inputs)
    while active:
        i = lowest_bit(active)
        total = plus(total, times(row(weights, i), net.inputs[0, i]))
        active &= active - 1
    return total


@inner
def _cache_pile(net: Struct, g: Struct, pile: int, slot: int) -> None:
    count = describe_pile(g, pile, net.rows, 0, net.cached_sets[slot])
    net.cached_distances[slot] = pile_distance(g, pile)
    total = row(net.pile_rows, net.rows[0])
    for i in range(1, count):
        total = plus(total, row(net.pile_rows, net.rows[i]))
    put_row(net.cached, slot, _layer(net, net.pile_layer, total))


@inlined
def appraise(net: Struct, g: Struct, hashes: Array) -> tuple[float, float, int]:
    """The win probability, the score if won, and the distance. `hashes` holds each pile's `pile_hash`."""
    total, distance = times(row(net.table_rows, 0), 0.0), (g.joker != 0) + PILES * count_bits(g.stock)
    for k in range(SETS):
        net.sets[k] = 0
    for pile in range(PILES):
        slot = int(hashes[pile] >> np.uint64(1)) % _CACHED
        if net.cached_hashes[slot] != hashes[pile]:
            net.cached_hashes[slot] = hashes[pile]
            _cache_pile(net, g, pile, slot)
        total = plus(total, row(net.cached, slot))
        distance += net.cached_distances[slot]
        for k in range(SETS):
            net.sets[k] |= net.cached_sets[slot, k]
    describe_table(g, net.sets, net.rows, net.amounts)
    for i in range(TABLE_FEATURES):
        total = plus(total, row(net.table_rows, net.rows[i]))
    for i in range(AMOUNTS):
        total = plus(total, times(row(net.amount_rows, i), net.amounts[i]))
    hidden = relu(_layer(net, net.head_layer, total))
    odds = dot(hidden, row(net.outputs, 0)) + net.output_biases[0]
    cost = dot(hidden, row(net.outputs, 1)) + net.output_biases[1]
    score = max(ideal_score(g) - COST_SCALE * max(cost, 0.0), 0.0)
    return 1 / (1 + math.exp(-max(float(odds), -30.0))), score, distance
