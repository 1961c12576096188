"""The large value network estimates a state's win probability, at about ten times the small one's cost.

Each bag's rows are summed and pass through an activation, and a pile also takes in its runs. The results are
pooled by kind, so the order of piles and the names of suits do not matter. Two dense layers follow.
"""

import numpy as np

from spider_agents.players.search.features import AMOUNTS
from spider_agents.players.search.large_network.features import BLOCKS, ENCODING, PHASES, ROWS, encode
from spider_agents.players.search.vectors import (
    WIDTH,
    at_most,
    dot,
    plus,
    product,
    put_row,
    relu,
    row,
    times,
    where_positive,
    zeros,
)
from spider_gym.kernels import ANALYSIS, PILES, Struct, detached, inlined, kernel, unsigned
from spider_gym.support import Array

POOLS = len(BLOCKS)
_RUNS, _PILES, _RANKS, _SUITS, _GLOBAL = range(POOLS)
_POOL_SCALES = (0.15, 0.3, 0.3, 0.5)  # These scale the pools to about the same magnitude.
HIDDEN = 2  # The first dense layer has HIDDEN * WIDTH units.

SHAPES = {
    "rows": (ROWS, WIDTH),
    "run_gate": (1, WIDTH),  # This scales a run's embedding as it is added to its pile's.
    "amount_rows": (AMOUNTS, WIDTH),
    "first_layer": (HIDDEN, POOLS * WIDTH + 1, WIDTH),  # A layer's last row is its bias.
    "second_layer": (HIDDEN * WIDTH + 1, WIDTH),
    "shortcut": (POOLS, WIDTH),  # This skip connection leads from the pools to the output.
    "outputs": (PHASES, WIDTH),
    "output_biases": (PHASES,),
}
LARGE_NETWORK = np.dtype(
    [
        ("pools", "f4", (POOLS * WIDTH,)),
        ("hidden", "f4", (HIDDEN * WIDTH,)),
        *((name, "f4", shape) for name, shape in SHAPES.items()),
        ("analysis", ANALYSIS),
        ("encoding", ENCODING),
    ],
    align=True,
)


@inlined
def _sum(rows: Array, bag: Array) -> Struct:
    total = row(rows, bag[0])
    for i in range(1, len(bag)):
        total = plus(total, row(rows, bag[i]))
    return total


@inlined
def _slope(total: Struct) -> Struct:
    """Return the derivative of `_activate`."""
    return times(at_most(relu(total), 1.0), 2.0)


@inlined
def _activate(total: Struct) -> Struct:
    """Apply an activation that is zero below 0, quadratic up to 1, and linear beyond.

    The square lets features interact, and the linear part keeps unusual states from blowing up.
    """
    clipped = at_most(relu(total), 1.0)
    return product(clipped, plus(times(relu(total), 2.0), times(clipped, -1.0)))


@inlined
def _runs_of(rows: Array, encoded: Struct, pile: int) -> Struct:
    total = zeros()
    for i in range(encoded.first[pile], encoded.first[pile + 1]):
        total = plus(total, relu(_sum(rows, encoded.runs[unsigned(i)])))
    return total


@inlined
def _pooled(rows: Array, bags: Array) -> Struct:
    total = zeros()
    for i in range(len(bags)):
        total = plus(total, _activate(_sum(rows, bags[i])))
    return total


@inlined
def _pool(rows: Array, gate: Array, encoded: Struct, pools: Array) -> None:
    all_runs = piles = zeros()
    for pile in range(PILES):
        runs = _runs_of(rows, encoded, pile)
        piles = plus(piles, _activate(plus(_sum(rows, encoded.piles[pile]), product(runs, row(gate, 0)))))
        all_runs = plus(all_runs, runs)
    put_row(pools, _RUNS, times(all_runs, _POOL_SCALES[_RUNS]))
    put_row(pools, _PILES, times(piles, _POOL_SCALES[_PILES]))
    put_row(pools, _RANKS, times(_pooled(rows, encoded.ranks), _POOL_SCALES[_RANKS]))
    put_row(pools, _SUITS, times(_pooled(rows, encoded.suits), _POOL_SCALES[_SUITS]))
    put_row(pools, _GLOBAL, _sum(rows, encoded.globals[0]))


@inlined
def _dense(layer: Array, inputs: Array) -> Struct:
    total = row(layer, len(inputs))
    for i in range(len(inputs)):
        total = plus(total, times(row(layer, i), inputs[i]))
    return relu(total)


@detached
def win_logit(net: Struct, g: Struct) -> float:
    """Return the logit of the probability of a win."""
    encoded, pools = net.encoding, net.pools
    encode(g, net.analysis, encoded)
    _pool(net.rows, net.run_gate, encoded, pools)
    for i in range(AMOUNTS):
        put_row(pools, _GLOBAL, plus(row(pools, _GLOBAL), times(row(net.amount_rows, i), encoded.amounts[i])))
    for part in range(HIDDEN):
        put_row(net.hidden, part, _dense(net.first_layer[part], pools))
    logit = dot(_dense(net.second_layer, net.hidden), row(net.outputs, encoded.phase))
    for pool in range(POOLS):
        logit += dot(row(pools, pool), row(net.shortcut, pool))
    return float(logit + net.output_biases[encoded.phase])


# The kernels below serve training, where torch's own sparse layers would take most of the time.


@kernel
def pool_batch(rows: Array, gate: Array, encodings: Array, pools: Array) -> None:
    """Write each encoded state's pooled embeddings into `pools`, a float32[batch, POOLS * WIDTH]."""
    for i in range(len(encodings)):
        _pool(rows, gate, encodings[i], pools[i])


@inlined
def _scatter(out: Array, bag: Array, gradient: Struct) -> None:
    for i in range(len(bag)):
        put_row(out, bag[i], plus(row(out, bag[i]), gradient))


@inlined
def _scatter_pool(rows: Array, bags: Array, gradient: Struct, out: Array) -> None:
    for i in range(len(bags)):
        _scatter(out, bags[i], product(gradient, _slope(_sum(rows, bags[i]))))


@kernel
def pool_gradients(
    rows: Array, gate: Array, encodings: Array, pools: Array, rows_grad: Array, gate_grad: Array
) -> None:
    """Add to `rows_grad` and `gate_grad`, given in `pools` the gradient of `pool_batch`'s output."""
    for n in range(len(encodings)):
        encoded, pools_grad = encodings[n], pools[n]
        for pile in range(PILES):
            runs = _runs_of(rows, encoded, pile)
            slope = _slope(plus(_sum(rows, encoded.piles[pile]), product(runs, row(gate, 0))))
            pile_grad = product(times(row(pools_grad, _PILES), _POOL_SCALES[_PILES]), slope)
            _scatter(rows_grad, encoded.piles[pile], pile_grad)
            put_row(gate_grad, 0, plus(row(gate_grad, 0), product(pile_grad, runs)))
            runs_grad = plus(
                times(row(pools_grad, _RUNS), _POOL_SCALES[_RUNS]), product(pile_grad, row(gate, 0))
            )
            for i in range(encoded.first[pile], encoded.first[pile + 1]):
                _scatter(rows_grad, encoded.runs[i], where_positive(_sum(rows, encoded.runs[i]), runs_grad))
        _scatter_pool(rows, encoded.ranks, times(row(pools_grad, _RANKS), _POOL_SCALES[_RANKS]), rows_grad)
        _scatter_pool(rows, encoded.suits, times(row(pools_grad, _SUITS), _POOL_SCALES[_SUITS]), rows_grad)
        _scatter(rows_grad, encoded.globals[0], row(pools_grad, _GLOBAL))
