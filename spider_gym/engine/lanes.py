"""Operations on many numbers at once. Numba leaves short loops scalar, so these are written as LLVM vectors.

They are portable: LLVM picks the instructions for the machine. Arrays are contiguous, and read as flat.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
CACHE_LINE = 64
TUPLE_WORDS = 128  # the most that `store_tuple` writes

_BYTE, _INT, WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Code:
    """The LLVM builder with which an operation's body emits its vector instructions."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def address(self, array: Any, start: Any, lanes: int) -> Any:
        if self.context.enable_boundscheck:
            for index in (start, self.builder.add(start, WORD(lanes - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
        vector = ir.VectorType(array.data.type.pointee, lanes)
        return self.builder.bitcast(self.builder.gep(array.data, [start]), vector.as_pointer())

    def argument(self, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value)
        if isinstance(kind, types.Number | types.Boolean):
            wanted = types.float32 if isinstance(kind, types.Float) else types.int64
            return self.context.cast(self.builder, value, kind, wanted)
        return value

    def load(self, array: Any, start: Any, lanes: int = LANES) -> Any:
        return self.builder.load(self.address(array, start, lanes), align=1)

    def store(self, array: Any, start: Any, vector: Any) -> None:
        self.builder.store(vector, self.address(array, start, vector.type.count), align=1)

    def spread(self, number: Any, lanes: int = LANES) -> Any:
        """Return a vector that has this float, or this integer's lowest byte, in every lane."""
        number = self.builder.trunc(number, _BYTE) if number.type == WORD else number
        one = self.builder.insert_element(ir.VectorType(number.type, lanes)(ir.Undefined), number, WORD(0))
        return self.pick(one, [0] * lanes)

    def pick(self, vector: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(list(lanes)))

    def constant(self, numbers: Sequence[int]) -> Any:
        return ir.VectorType(_BYTE, len(numbers))(list(numbers))

    def store_flags(self, array: Any, start: Any, flags: Any) -> None:
        self.store(array, start, self.builder.zext(flags, ir.VectorType(_BYTE, flags.type.count)))

    def store_scaled(self, array: Any, start: Any, numbers: Any, scales: Any, uncached: Any) -> None:
        builder, factors = self.builder, self.load(scales, start)
        scaled = builder.fmul(builder.sitofp(numbers, factors.type), factors)
        self.store_past_cache(array, start, scaled, uncached, CACHE_LINE // 2)

    def store_past_cache(self, array: Any, start: Any, vector: Any, uncached: Any, align: int) -> None:
        builder = self.builder
        with builder.if_else(builder.trunc(uncached, ir.IntType(1))) as (past_the_cache, through_it):
            with past_the_cache:
                store = builder.store(vector, self.address(array, start, vector.type.count), align=align)
                store.set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))
            with through_it:
                self.store(array, start, vector)

    def bits(self, flags: Any) -> Any:
        return self.builder.zext(self.builder.bitcast(flags, ir.IntType(flags.type.count)), WORD)


def operation(body: Callable[..., Any], result: Any = types.int64) -> Callable[..., Any]:
    """Make `body(code, *arguments)` callable from kernels. It gets integers as int64, floats as float32."""

    def typer(typing_context: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            code, values = Code(context, builder), cgutils.unpack_tuple(builder, packed[0])
            return body(code, *map(code.argument, kinds, values)) or WORD(0)

        return result(types.StarArgTuple.from_types(kinds)), generate

    typer.__name__ = body.__name__
    return intrinsic(typer)


@operation
def wide(code: Code, number: Any) -> Any:
    """Cast to int64. Numba recompiles a callee for each narrower type, and indexes only uniform tuples."""
    return number


@operation
def count_bits(code: Code, bits: Any) -> Any:
    return code.builder.ctpop(bits)


@operation
def lowest_bit(code: Code, bits: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if there is none."""
    return code.builder.cttz(bits, cgutils.false_bit)


@operation
def unsigned(code: Code, index: Any) -> Any:
    """Return `index`, and tell LLVM that it is not negative, so that it drops Numba's test for that."""
    natural = code.builder.icmp_signed(">=", index, WORD(0))
    if code.context.enable_boundscheck:
        cgutils.do_boundscheck(code.context, code.builder, index, WORD(2**62))
    code.builder.assume(natural)
    return index


@operation
def in_range(code: Code, values: Any, low: Any, count: Any) -> Any:
    """Return an integer whose bit i is set if `low <= values[i] < low + count`, for LANES bytes."""
    offsets = code.builder.sub(code.load(values, WORD(0)), code.spread(low))
    return code.bits(code.builder.icmp_unsigned("<", offsets, code.spread(count)))


@operation
def copy_lanes(code: Code, out: Any, at: Any, values: Any, start: Any) -> None:
    """Set `out[at : at + LANES] = values[start : start + LANES]`."""
    code.store(out, at, code.load(values, start))


@operation
def copy_some(code: Code, out: Any, values: Any, count: Any) -> None:
    """Set `out[:count] = values[:count]`, for a constant `count`."""
    for array in (out, values):
        code.address(array, code.builder.sub(count, WORD(1)), 1)
    cgutils.raw_memcpy(
        code.builder, out.data, values.data, count, code.context.get_abi_sizeof(out.data.type.pointee)
    )


@operation
def unpack_bits(code: Code, out: Any, at: Any, bits: Any) -> None:
    """Set `out[at + i]` to bit i of `bits`, for LANES bytes."""
    bits = code.builder.trunc(bits, ir.IntType(LANES))
    code.store_flags(out, at, code.builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES)))


@operation
def scale_lanes(code: Code, out: Any, values: Any, scales: Any, at: Any, uncached: Any) -> None:
    """Set `out = values * scales`, from bytes to float32, for the LANES elements from `at`.

    An `uncached` write must start at a multiple of 32 bytes, and needs a `fence` before another thread
    reads it.
    """
    code.store_scaled(out, at, code.load(values, at), scales, uncached)


@operation
def scale_numbers(code: Code, out: Any, scales: Any, at: Any, uncached: Any, *numbers: Any) -> None:
    """Do what `scale_lanes` does, with LANES numbers as arguments in place of an array."""
    values = ir.VectorType(_INT, LANES)(ir.Undefined)
    for lane, number in enumerate(numbers):
        values = code.builder.insert_element(values, code.builder.trunc(number, _INT), WORD(lane))
    code.store_scaled(out, at, values, scales, uncached)


@operation
def store_bytes(code: Code, out: Any, at: Any, *numbers: Any) -> None:
    """Write the lowest byte of each number to `out`, starting at `at`."""
    values = ir.VectorType(_BYTE, len(numbers))(ir.Undefined)
    for lane, number in enumerate(numbers):
        values = code.builder.insert_element(values, code.builder.trunc(number, _BYTE), WORD(lane))
    code.store(out, at, values)


@operation
def store_pair(code: Code, out: Any, at: Any, uncached: Any, first: Any, second: Any) -> None:
    """Write two 64-bit words. `uncached` is as in `scale_lanes`, but needs a multiple of 16 bytes."""
    pair = code.builder.insert_element(ir.VectorType(WORD, 2)(ir.Undefined), first, WORD(0))
    code.store_past_cache(out, at, code.builder.insert_element(pair, second, WORD(1)), uncached, 16)


@operation
def prefetch(code: Code, values: Any, at: Any) -> None:
    """Start to load the cache line of `values[at]`, for writing. It never faults, whatever the index."""
    builder, number = code.builder, _INT
    address = builder.bitcast(builder.gep(values.data, [at]), _BYTE.as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, number(1), number(3), number(1)])


@operation
def fence(code: Code) -> None:
    code.builder.fence("seq_cst")


@operation
def add_atomically(code: Code, counters: Any, at: Any, amount: Any) -> Any:
    """Add `amount` to `counters[at]` atomically, and return its previous value."""
    return code.builder.atomic_rmw("add", code.builder.gep(counters.data, [at]), amount, "seq_cst")


@operation
def read_atomically(code: Code, counters: Any, at: Any) -> Any:
    return code.builder.load_atomic(code.builder.gep(counters.data, [at]), "acquire", 8)


@operation
def write_atomically(code: Code, counters: Any, at: Any, value: Any) -> None:
    code.builder.store_atomic(value, code.builder.gep(counters.data, [at]), "release", 8)


@operation
def store_tuple(code: Code, words: Any, values: Any) -> None:
    """Write a tuple to the start of `words`. Of an array in it, that is the address and the shape."""
    assert code.context.get_abi_sizeof(values.type) <= 8 * TUPLE_WORDS
    code.builder.store(values, code.builder.bitcast(words.data, values.type.as_pointer()))


@intrinsic
def load_tuple(typing_context: Any, words: Any, like: Any) -> Any:
    """Return the tuple that `store_tuple` wrote, which has the types of `like`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        data = Code(context, builder).argument(words, given[0]).data
        return builder.load(builder.bitcast(data, given[1].type.as_pointer()))

    return like(words, like), generate
