"""The matrix products of a layer, forward and back. On matrices this small, a BLAS spends its time packing.

Matrices are float32 and contiguous. Their columns come in whole LANES, and they have room for their rows
rounded up to TALLEST_TILE. A layer's weights are [inputs + 1, outputs], with the biases as the last row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from spider_gym.kernels import LANES, WORD, Code, inner, operation
from spider_gym.support import Array

TALLEST_TILE = 8
# A tile of sums, LANES wide, stays in eight registers. Its height changes no result.
_ROWS = TALLEST_TILE if binding.get_host_cpu_features().get("avx512f") else TALLEST_TILE // 2
_STRETCH = 48  # rows that stay in the fastest cache while their part of a gradient is added

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = _VECTOR([0.0] * LANES)


def _at(code: Code, matrix: Any, row: Any, column: Any) -> Any:
    builder = code.builder
    return builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)


def _number(code: Code, array: Any, at: Any) -> Any:
    """In every lane."""
    return code.pick(code.load(array, at, 1), [0] * LANES)


def _sums(code: Code, starts: list[Any], first: Any, last: Any, factors: Callable[[Any], Any]) -> list[Any]:
    """Each start, plus a product for each i from `first` to `last`: `factors(i)` gives the pairs."""
    builder = code.builder
    sums = [cgutils.alloca_once_value(builder, start) for start in starts]
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    multiply_add = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")
    with cgutils.for_range(builder, last, first) as loop:
        for total, pair in zip(sums, factors(loop.index), strict=True):
            builder.store(builder.call(multiply_add, [*pair, builder.load(total)]), total)
    return [builder.load(total) for total in sums]


def _tile(code: Code, out: Any, row: Any, column: Any) -> tuple[list[Any], list[Any]]:
    """Its rows, and where each begins in `out`."""
    rows = [code.builder.add(row, WORD(i)) for i in range(_ROWS)]
    return rows, [_at(code, out, each, column) for each in rows]


def _times(code: Code, left: Any, rows: list[Any], right: Any, column: Any, turned: bool = False) -> Any:
    """The factors of a tile of `left @ right`, or with `turned` of `left.T @ right`."""

    def factors(i: Any) -> list[tuple[Any, Any]]:
        lanes = code.load(right, _at(code, right, i, column))
        places = (_at(code, left, i, row) if turned else _at(code, left, row, i) for row in rows)
        return [(_number(code, left, at), lanes) for at in places]

    return factors


def _gated(code: Code, outputs: Any, gradients: Any) -> Any:
    """Back through a ReLU. A NaN passes, so that a run that diverges is found out."""
    return code.builder.select(code.builder.fcmp_unordered(">", outputs, _ZEROS), gradients, _ZEROS)


@operation
def _forward_tile(
    code: Code, out: Any, inputs: Any, weights: Any, row: Any, column: Any, floor: Any, onto: Any
) -> None:
    builder, (rows, places) = code.builder, _tile(code, out, row, column)
    depth = builder.extract_value(inputs.shape, 1)
    biases, floors = code.load(weights, _at(code, weights, depth, column)), code.spread(floor)
    onto = builder.trunc(onto, ir.IntType(1))
    starts = [builder.select(onto, builder.fadd(biases, code.load(out, at)), biases) for at in places]
    sums = _sums(code, starts, WORD(0), depth, _times(code, inputs, rows, weights, column))
    for at, total in zip(places, sums, strict=True):
        code.store(out, at, builder.select(builder.fcmp_ordered("<", total, floors), floors, total))


@operation
def _backward_tile(code: Code, inputs: Any, gradients: Any, transposed: Any, row: Any, column: Any) -> None:
    (rows, places), depth = _tile(code, inputs, row, column), code.builder.extract_value(gradients.shape, 1)
    sums = _sums(code, [_ZEROS] * _ROWS, WORD(0), depth, _times(code, gradients, rows, transposed, column))
    for at, total in zip(places, sums, strict=True):
        code.store(inputs, at, _gated(code, code.load(inputs, at), total))


@operation
def _gradient_tile(
    code: Code, out: Any, inputs: Any, gradients: Any, row: Any, column: Any, first: Any, last: Any
) -> None:
    rows, places = _tile(code, out, row, column)
    starts = [code.load(out, at) for at in places]
    sums = _sums(code, starts, first, last, _times(code, inputs, rows, gradients, column, turned=True))
    for at, total in zip(places, sums, strict=True):
        code.store(out, at, total)


@operation
def add_rows(code: Code, out: Any, matrix: Any, factors: Any, first: Any, last: Any) -> None:
    """`out += factors[first:last] @ matrix[first:last, : len(out)]`"""
    with cgutils.for_range_slice(code.builder, WORD(0), out.nitems, WORD(LANES)) as (column, _):

        def pair(i: Any) -> list[tuple[Any, Any]]:
            return [(_number(code, factors, i), code.load(matrix, _at(code, matrix, i, column)))]

        code.store(out, column, *_sums(code, [code.load(out, column)], first, last, pair))


@operation
def pass_back(code: Code, outputs: Any, gradient: Any, factor: Any) -> None:
    """The first outputs of a ReLU become the gradient of its inputs, given `factor * gradient` as theirs."""
    with cgutils.for_range_slice(code.builder, WORD(0), gradient.nitems, WORD(LANES)) as (at, _):
        scaled = code.builder.fmul(code.load(gradient, at), code.spread(factor))
        code.store(outputs, at, _gated(code, code.load(outputs, at), scaled))


def _dot(code: Code, weights: Any, inputs: Any) -> Any:
    """Over the length of `weights`."""
    builder = code.builder

    def pair(i: Any) -> list[list[Any]]:
        return [[code.load(each, builder.mul(i, WORD(LANES))) for each in (weights, inputs)]]

    (total,) = _sums(code, [_ZEROS], WORD(0), builder.udiv(weights.nitems, WORD(LANES)), pair)
    while half := total.type.count // 2:
        total = builder.fadd(code.pick(total, range(half)), code.pick(total, range(half, 2 * half)))
    return builder.extract_element(total, WORD(0))


dot = operation(_dot, types.float32)


@inner
def forward(out: Array, inputs: Array, weights: Array, count: int, rectified: int, onto: bool) -> None:
    """The layer's outputs for `count` rows, or `onto` what `out` holds. The first columns get a ReLU."""
    for row in range(0, count, _ROWS):
        for column in range(0, weights.shape[1], LANES):
            _forward_tile(out, inputs, weights, row, column, 0.0 if column < rectified else -np.inf, onto)


@inner
def backward(inputs: Array, gradients: Array, transposed: Array, count: int) -> None:
    """The layer's inputs came out of a ReLU, and become the gradient of what went into it."""
    for row in range(0, count, _ROWS):
        for column in range(0, transposed.shape[1], LANES):
            _backward_tile(inputs, gradients, transposed, row, column)


@inner
def add_gradient(out: Array, inputs: Array, gradients: Array, ones: Array, count: int) -> None:
    """Of the layer's weights, given that of its outputs."""
    for first in range(0, count, _STRETCH):
        last = min(first + _STRETCH, count)
        for row in range(0, inputs.shape[1], _ROWS):
            for column in range(0, out.shape[1], LANES):
                _gradient_tile(out, inputs, gradients, row, column, first, last)
        add_rows(out[inputs.shape[1]], gradients, ones, first, last)
