"""The small value network quickly estimates a state's win probability, and the final score if it is won.

It is an NNUE, an efficiently updatable neural network: sparse features select rows of weights, and each pile
passes through a layer by itself. That result is cached, so a move costs little more than the head.
"""

import math

import numpy as np

from spider_agents.players.bounds import ideal_score
from spider_agents.players.search.features import (
    AMOUNTS,
    GLOBAL_FEATURES,
    GLOBAL_ROWS,
    MAX_PILE_ROWS,
    PILE_ROWS,
    SETS,
    encode_global,
    encode_pile,
)
from spider_agents.players.search.vectors import WIDTH, dot, plus, positive, put_row, relu, row, times
from spider_agents.players.transpositions import pile_hash
from spider_gym.kernels import PILES, Struct, count_bits, inlined, inner, lowest_bit, run_count
from spider_gym.support import Array

COST_SCALE = 100.0  # One unit of the network's second output stands for this many points.
_CACHE_SIZE = 2048

SHAPES = {
    "pile_rows": (PILE_ROWS, WIDTH),
    "pile_layer": (WIDTH + 1, WIDTH),  # A layer's last row is its bias.
    "table_rows": (GLOBAL_ROWS, WIDTH),  # Stored files have the global features' rows under this key.
    "amount_rows": (AMOUNTS, WIDTH),
    "head_layer": (WIDTH + 1, WIDTH),
    "outputs": (2, WIDTH),
    "output_biases": (2,),
}
SMALL_NETWORK = np.dtype(
    [
        ("cached", "f4", (_CACHE_SIZE, WIDTH)),
        ("inputs", "f4", (1, WIDTH)),
        *((name, "f4", shape) for name, shape in SHAPES.items()),
        ("cached_hashes", "u8", _CACHE_SIZE),
        ("cached_sets", "i8", (_CACHE_SIZE, SETS)),
        ("cached_distances", "i8", _CACHE_SIZE),
        ("sets", "i8", SETS),
        ("rows", "i8", MAX_PILE_ROWS),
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
    """Return a pile's part of the heuristic distance to a win: its runs plus its face-down cards."""
    return run_count(g, pile) + g.down[pile]


@inlined
def _layer(net: Struct, weights: Array, inputs: Struct) -> Struct:
    """Apply ReLU and then a dense layer, skipping the inputs that are not positive."""
    put_row(net.inputs, 0, inputs)
    total, active = row(weights, WIDTH), positive(inputs)
    while active:
        i = lowest_bit(active)
        total = plus(total, times(row(weights, i), net.inputs[0, i]))
        active &= active - 1
    return total


@inner
def _cache_pile(net: Struct, g: Struct, pile: int, slot: int) -> None:
    count = encode_pile(g, pile, net.rows, 0, net.cached_sets[slot])
    net.cached_distances[slot] = pile_distance(g, pile)
    total = row(net.pile_rows, net.rows[0])
    for i in range(1, count):
        total = plus(total, row(net.pile_rows, net.rows[i]))
    put_row(net.cached, slot, _layer(net, net.pile_layer, total))


@inlined
def evaluate_small(net: Struct, g: Struct, hashes: Array) -> tuple[float, float, int]:
    """Return the win probability, the final score if the game is won, and the heuristic distance to a win.

    `hashes`, a uint64[PILES], holds each pile's `pile_hash`.
    """
    total, distance = times(row(net.table_rows, 0), 0.0), (g.joker != 0) + PILES * count_bits(g.stock)
    for k in range(SETS):
        net.sets[k] = 0
    for pile in range(PILES):
        slot = int(hashes[pile] >> np.uint64(1)) % _CACHE_SIZE
        if net.cached_hashes[slot] != hashes[pile]:
            net.cached_hashes[slot] = hashes[pile]
            _cache_pile(net, g, pile, slot)
        total = plus(total, row(net.cached, slot))
        distance += net.cached_distances[slot]
        for k in range(SETS):
            net.sets[k] |= net.cached_sets[slot, k]
    encode_global(g, net.sets, net.rows, net.amounts)
    for i in range(GLOBAL_FEATURES):
        total = plus(total, row(net.table_rows, net.rows[i]))
    for i in range(AMOUNTS):
        total = plus(total, times(row(net.amount_rows, i), net.amounts[i]))
    hidden = relu(_layer(net, net.head_layer, total))
    logit = dot(hidden, row(net.outputs, 0)) + net.output_biases[0]
    cost = dot(hidden, row(net.outputs, 1)) + net.output_biases[1]
    score = max(ideal_score(g) - COST_SCALE * max(cost, 0.0), 0.0)
    return 1 / (1 + math.exp(-max(float(logit), -30.0))), score, distance
