"""Counts of the useful moves that the piles' tops offer. They are vectorised, as each move needs them.

`tops` is int8[4, LANES], with a column for each pile and the joker. Its rows are the top run's lowest card
(0 if none) and length, the face-up card under that run, and whether face-down cards lie below.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from spider_gym.engine.jit import inlined
from spider_gym.engine.lanes import WORD, Code, count_bits, in_range, operation
from spider_gym.engine.state import ALL_PILES, FACE, PILES, RANK, ranks_in
from spider_gym.layout import JOKER
from spider_gym.support import Array

LOW, LENGTH, UNDER, COVERS = range(4)
OPENINGS = 7

_PLACES = 12  # the piles and the joker, in whole registers
_WORDS = ir.VectorType(WORD, _PLACES)


def _masked(code: Code, row: Any, bits: Any) -> Any:
    return code.builder.and_(code.load(row, WORD(0)), code.spread(bits))


def _as_shifts(code: Code, cards: Any) -> Any:
    """Return cards as 64-bit shift counts, masked to below 64 whatever the observation held."""
    cards = code.builder.and_(cards, code.spread(WORD(FACE)))
    return code.builder.zext(code.pick(cards, range(_PLACES)), _WORDS)


@operation
def top_cards(code: Code, lows: Any) -> Any:
    """Return a bit for each card that is on top of a pile."""
    builder, ones = code.builder, _WORDS([int(place < PILES) for place in range(_PLACES)])
    bits = builder.shl(ones, _as_shifts(code, code.load(lows, WORD(0))))
    name = f"llvm.vector.reduce.or.v{_PLACES}i64"
    union = cgutils.get_or_insert_function(builder.module, ir.FunctionType(WORD, [_WORDS]), name)
    return builder.and_(builder.call(union, [bits]), WORD(~1))


@operation
def _fitting(code: Code, cards: Any, lows: Any, lengths: Any, matter: Any) -> Any:
    """Return a bit for each place whose run fits on one of `cards`, comparing only the bits `matter`."""
    builder = code.builder
    wanted = _as_shifts(code, builder.add(_masked(code, lows, matter), code.load(lengths, WORD(0))))
    cards = code.pick(builder.insert_element(_WORDS(ir.Undefined), cards, WORD(0)), [0] * _PLACES)
    return code.bits(builder.trunc(builder.lshr(cards, wanted), ir.VectorType(ir.IntType(1), _PLACES)))


@operation
def _out_of_order(code: Code, lows: Any, lengths: Any, unders: Any) -> Any:
    """Return a bit for each place whose run does not lie on the next higher rank."""
    wanted = code.builder.add(_masked(code, lows, WORD(RANK)), code.load(lengths, WORD(0)))
    return code.bits(code.builder.icmp_unsigned("!=", wanted, _masked(code, unders, WORD(RANK))))


@inlined
def count_openings(tops: Array) -> tuple[int, ...]:
    """Count the moves that join a run, mend a break, turn a card and clear a pile, using no empty pile.

    Also return whether the joker's card fits on its own suit and on any, and the number of ranks on top.
    """
    cards = top_cards(tops[LOW])
    own_suit = _fitting(cards, tops[LOW], tops[LENGTH], FACE)
    any_suit = _fitting(ranks_in(cards), tops[LOW], tops[LENGTH], RANK)
    movable, bare, covers = any_suit & ALL_PILES, in_range(tops[UNDER], 0, 1), in_range(tops[COVERS], 1, 1)
    return (
        count_bits(own_suit & ALL_PILES),
        count_bits(movable & ~bare & _out_of_order(tops[LOW], tops[LENGTH], tops[UNDER])),
        count_bits(movable & bare & covers),
        count_bits(movable & bare & ~covers),
        (own_suit >> JOKER) & 1,
        (any_suit >> JOKER) & 1,
        count_bits(ranks_in(cards)),
    )
