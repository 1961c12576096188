"""These operations treat a layer's activations as one vector, which LLVM keeps in SIMD registers.

Nothing is fused or reordered, so every machine computes the same bits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from spider_gym.kernels import Code, kernel, operation
from spider_gym.support import Array

WIDTH = 64

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("spider_agents.Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _to_vector(body: Callable[..., Any]) -> Callable[..., Any]:
    return operation(body, _Vector())


@_to_vector
def row(code: Code, matrix: Any, index: Any) -> Any:
    """Load a row of `matrix`, a float32[n, WIDTH]."""
    return code.load(matrix, code.builder.mul(index, index.type(WIDTH)), WIDTH)


@operation
def put_row(code: Code, matrix: Any, index: Any, vector: Any) -> None:
    code.store(matrix, code.builder.mul(index, index.type(WIDTH)), vector)


@_to_vector
def plus(code: Code, first: Any, second: Any) -> Any:
    return code.builder.fadd(first, second)


@_to_vector
def product(code: Code, first: Any, second: Any) -> Any:
    return code.builder.fmul(first, second)


@_to_vector
def zeros(code: Code) -> Any:
    return _FLOATS(None)


@_to_vector
def times(code: Code, vector: Any, factor: Any) -> Any:
    return code.builder.fmul(vector, code.spread(factor, WIDTH))


@_to_vector
def relu(code: Code, vector: Any) -> Any:
    return code.builder.select(code.builder.fcmp_ordered(">", vector, _FLOATS(None)), vector, _FLOATS(None))


@_to_vector
def at_most(code: Code, vector: Any, limit: Any) -> Any:
    limits = code.spread(limit, WIDTH)
    return code.builder.select(code.builder.fcmp_ordered("<", vector, limits), vector, limits)


@_to_vector
def where_positive(code: Code, signs: Any, vector: Any) -> Any:
    """Return `vector` with zeros wherever `signs` is not positive."""
    return code.builder.select(code.builder.fcmp_ordered(">", signs, _FLOATS(None)), vector, _FLOATS(None))


@operation
def positive(code: Code, vector: Any) -> Any:
    """Return a mask with a bit for each positive element."""
    return code.bits(code.builder.fcmp_ordered(">", vector, _FLOATS(None)))


@partial(operation, result=types.float32)
def dot(code: Code, first: Any, second: Any) -> Any:
    terms = code.builder.fmul(first, second)
    while half := terms.type.count // 2:
        terms = code.builder.fadd(*(code.pick(terms, range(at, at + half)) for at in (0, half)))
    return code.builder.extract_element(terms, ir.IntType(32)(0))


@kernel
def sum_bags(matrix: Array, rows: Array, starts: Array, sums: Array) -> None:
    """Set `sums[bag]` to the sum of the rows `rows[starts[bag] : starts[bag + 1]]`. No bag may be empty."""
    for bag in range(len(sums)):
        total = row(matrix, rows[starts[bag]])
        for i in range(starts[bag] + 1, starts[bag + 1]):
            total = plus(total, row(matrix, rows[i]))
        put_row(sums, bag, total)


@kernel
def scatter_bags(matrix: Array, rows: Array, starts: Array, sums: Array) -> None:
    """Add `sums[bag]` to each of the bag's rows. This is the backward pass of `sum_bags`."""
    for bag in range(len(sums)):
        for i in range(starts[bag], starts[bag + 1]):
            put_row(matrix, rows[i], plus(row(matrix, rows[i]), row(sums, bag)))
