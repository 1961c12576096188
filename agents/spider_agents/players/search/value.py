"""What a search rates tables with: the guide, and the judge if its weights have one."""

import math
from functools import partial
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types

from spider_agents.players.search import nnue
from spider_agents.players.search.judge import network
from spider_gym.kernels import GAME, Code, Struct, address_of, inlined, inner, operation
from spider_gym.support import Array

Weights = TypeVar("Weights")

OF_JUDGE = "judge."  # before the names of its weights
JUDGE_SHAPES = {OF_JUDGE + name: shape for name, shape in network.SHAPES.items()}

_LINE = 64  # rows that straddle cache lines load at half the speed
VALUE = np.dtype(
    [
        ("guide", nnue.NETWORK),
        ("padding", "u1", -nnue.NETWORK.itemsize % _LINE),
        ("judge", "u1", network.JUDGE.itemsize),
        ("has_judge", "?"),
        ("log_odds", "i8"),  # the address of the judge's kernel
    ],
    align=True,
)


def judge_in(weights: dict[str, Weights]) -> dict[str, Weights]:
    """Its weights under their own names; empty if there is none."""
    return {name.removeprefix(OF_JUDGE): weights[name] for name in JUDGE_SHAPES if name in weights}


def new_value(weights: dict[str, Array]) -> Array:
    """One VALUE, with these weights and an empty cache."""
    memory = np.zeros(VALUE.itemsize + _LINE, np.uint8)
    start = -memory.ctypes.data % _LINE
    value = memory[start : start + VALUE.itemsize].view(VALUE)
    for name in nnue.SHAPES:
        value["guide"][name][0] = weights[name]
    if of_judge := judge_in(weights):
        value["has_judge"], value["log_odds"] = True, address_of(network.log_odds, network.JUDGE, GAME)
        for name, array in of_judge.items():
            value["judge"][0].view(network.JUDGE)[name][0] = array
    return value


@partial(operation, result=types.float64)
def _call(code: Code, address: Any, judge: Any, g: Any) -> Any:
    function = ir.FunctionType(ir.DoubleType(), [judge.data.type, g.type])
    return code.builder.call(code.builder.inttoptr(address, function.as_pointer()), [judge.data, g])


@inlined
def judged(value: Struct, g: Struct) -> float:
    """The judge's win probability, never quite 0 or 1."""
    return 1 / (1 + math.exp(-min(max(_call(value.log_odds, value.judge, g), -20.0), 20.0)))


@inner
def win_probability_of(value: Struct, g: Struct, hashes: Array) -> float:
    """By the better network. hashes: uint64[PILES], scratch space"""
    if value.has_judge:
        return judged(value, g)
    nnue.hash_piles(g, hashes)
    return nnue.appraise(value.guide, g, hashes)[0]
