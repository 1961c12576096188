"""The judge: a win probability from the bags of `features`, at about ten times the cost of the guide's.

Each bag's rows are summed and pass an activation. A pile also takes in its runs. The results are pooled by
kind, so the order of piles and the names of suits do not matter, and two dense layers follow.
"""

import numpy as np

from spider_agents.players.search.features import AMOUNTS
from spider_agents.players.search.judge.features import BLOCKS, DESCRIPTION, PHASES, ROWS, SCRATCH, describe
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
from spider_gym.kernels import PILES, Struct, detached, inlined, kernel, unsigned
from spider_gym.support import Array

POOLS = len(BLOCKS)
_RUNS, _PILES, _RANKS, _SUITS, _TABLE = range(POOLS)
_SHARES = (0.15, 0.3, 0.3, 0.5)  # of one bag in its pool, so that the pools are of one size
HIDDEN = 2  # vectors in the first dense layer

SHAPES = {
    "rows": (ROWS, WIDTH),
    "run_gate": (1, WIDTH),  # how a run enters its pile
    "amount_rows": (AMOUNTS, WIDTH),
    "first_layer": (HIDDEN, POOLS * WIDTH + 1, WIDTH),  # a layer's last row is its bias
    "second_layer": (HIDDEN * WIDTH + 1, WIDTH),
    "shortcut": (POOLS, WIDTH),  # from the pools straight to the output
    "outputs": (PHASES, WIDTH),
    "output_biases": (PHASES,),
}
JUDGE = np.dtype(
    [
        ("pools", "f4", (POOLS * WIDTH,)),
        ("hidden", "f4", (HIDDEN * WIDTH,)),
        *((name, "f4", shape) for name, shape in SHAPES.items()),
        ("scratch", SCRATCH),
        ("description", DESCRIPTION),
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
    return times(at_most(relu(total), 1.0), 2.0)


@inlined
def _activate(total: Struct) -> Struct:
    """A square up to one, so that features multiply; then a line, so that no odd table runs away."""
    clipped = at_most(relu(total), 1.0)
    return product(clipped, plus(times(relu(total), 2.0), times(clipped, -1.0)))


@inlined
def _runs_of(rows: Array, d: Struct, pile: int) -> Struct:
    total = zeros()
    for i in range(d.first[pile], d.first[pile + 1]):
        total = plus(total, relu(_sum(rows, d.runs[unsigned(i)])))
    return total


@inlined
def _pooled(rows: Array, bags: Array) -> Struct:
    total = zeros()
    for i in range(len(bags)):
        total = plus(total, _activate(_sum(rows, bags[i])))
    return total


@inlined
def _pool(rows: Array, gate: Array, d: Struct, pools: Array) -> None:
    all_runs = piles = zeros()
    for pile in range(PILES):
        runs = _runs_of(rows, d, pile)
        piles = plus(piles, _activate(plus(_sum(rows, d.piles[pile]), product(runs, row(gate, 0)))))
        all_runs = plus(all_runs, runs)
    put_row(pools, _RUNS, times(all_runs, _SHARES[_RUNS]))
    put_row(pools, _PILES, times(piles, _SHARES[_PILES]))
    put_row(pools, _RANKS, times(_pooled(rows, d.ranks), _SHARES[_RANKS]))
    put_row(pools, _SUITS, times(_pooled(rows, d.suits), _SHARES[_SUITS]))
    put_row(pools, _TABLE, _sum(rows, d.tables[0]))


@inlined
def _dense(layer: Array, inputs: Array) -> Struct:
    total = row(layer, len(inputs))
    for i in range(len(inputs)):
        total = plus(total, times(row(layer, i), inputs[i]))
    return relu(total)


@detached
def log_odds(judge: Struct, g: Struct) -> float:
    """Of a win."""
    d, pools = judge.description, judge.pools
    describe(g, judge.scratch, d)
    _pool(judge.rows, judge.run_gate, d, pools)
    for i in range(AMOUNTS):
        put_row(pools, _TABLE, plus(row(pools, _TABLE), times(row(judge.amount_rows, i), d.amounts[i])))
    for part in range(HIDDEN):
        put_row(judge.hidden, part, _dense(judge.first_layer[part], pools))
    odds = dot(_dense(judge.second_layer, judge.hidden), row(judge.outputs, d.phase))
    for pool in range(POOLS):
        odds += dot(row(pools, pool), row(judge.shortcut, pool))
    return float(odds + judge.output_biases[d.phase])


# For fitting. Torch's own sparse layers would take most of the time.


@kernel
def pool_batch(rows: Array, gate: Array, descriptions: Array, pools: Array) -> None:
    for i in range(len(descriptions)):
        _pool(rows, gate, descriptions[i], pools[i])


@inlined
def _spread(out: Array, bag: Array, gradient: Struct) -> None:
    for i in range(len(bag)):
        put_row(out, bag[i], plus(row(out, bag[i]), gradient))


@inlined
def _spread_pool(rows: Array, bags: Array, gradient: Struct, out: Array) -> None:
    for i in range(len(bags)):
        _spread(out, bags[i], product(gradient, _slope(_sum(rows, bags[i]))))


@kernel
def pool_gradients(
    rows: Array, gate: Array, descriptions: Array, pools: Array, of_rows: Array, of_gate: Array
) -> None:
    """Add the gradients of the rows and the gate, given those of `pool_batch`'s pools."""
    for n in range(len(descriptions)):
        d, above = descriptions[n], pools[n]
        for pile in range(PILES):
            runs = _runs_of(rows, d, pile)
            slope = _slope(plus(_sum(rows, d.piles[pile]), product(runs, row(gate, 0))))
            of_pile = product(times(row(above, _PILES), _SHARES[_PILES]), slope)
            _spread(of_rows, d.piles[pile], of_pile)
            put_row(of_gate, 0, plus(row(of_gate, 0), product(of_pile, runs)))
            of_runs = plus(times(row(above, _RUNS), _SHARES[_RUNS]), product(of_pile, row(gate, 0)))
            for i in range(d.first[pile], d.first[pile + 1]):
                _spread(of_rows, d.runs[i], where_positive(_sum(rows, d.runs[i]), of_runs))
        _spread_pool(rows, d.ranks, times(row(above, _RANKS), _SHARES[_RANKS]), of_rows)
        _spread_pool(rows, d.suits, times(row(above, _SUITS), _SHARES[_SUITS]), of_rows)
        _spread(of_rows, d.tables[0], row(above, _TABLE))
