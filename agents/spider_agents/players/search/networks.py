"""The search evaluates states with the small value network, and with the large one if its weights have it."""

import math
from functools import partial
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types

from spider_agents.players.search import small_network
from spider_agents.players.search.large_network import network
from spider_gym.kernels import GAME, Code, Struct, address_of, inlined, inner, operation
from spider_gym.support import Array

Weights = TypeVar("Weights")

LARGE_PREFIX = "judge."  # In stored files, the keys of the large network's weights start with this.
LARGE_SHAPES = {LARGE_PREFIX + name: shape for name, shape in network.SHAPES.items()}

_CACHE_LINE = 64  # Rows that straddle cache lines load at half the speed.
NETWORKS = np.dtype(
    [
        ("small", small_network.SMALL_NETWORK),
        ("padding", "u1", -small_network.SMALL_NETWORK.itemsize % _CACHE_LINE),
        ("large", "u1", network.LARGE_NETWORK.itemsize),
        ("has_large", "?"),
        ("large_address", "i8"),  # The kernel is called by address, so that it is compiled only once.
    ],
    align=True,
)


def large_weights(weights: dict[str, Weights]) -> dict[str, Weights]:
    """Return the large network's weights without their prefix, or an empty dict if there are none."""
    return {name.removeprefix(LARGE_PREFIX): weights[name] for name in LARGE_SHAPES if name in weights}


def new_networks(weights: dict[str, Array]) -> Array:
    """Return a NETWORKS[1] array with these weights and an empty cache."""
    memory = np.zeros(NETWORKS.itemsize + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    networks = memory[start : start + NETWORKS.itemsize].view(NETWORKS)
    for name in small_network.SHAPES:
        networks["small"][name][0] = weights[name]
    if large_arrays := large_weights(weights):
        networks["has_large"] = True
        networks["large_address"] = address_of(network.win_logit, network.LARGE_NETWORK, GAME)
        for name, array in large_arrays.items():
            networks["large"][0].view(network.LARGE_NETWORK)[name][0] = array
    return networks


@partial(operation, result=types.float64)
def _call(code: Code, address: Any, large: Any, g: Any) -> Any:
    function = ir.FunctionType(ir.DoubleType(), [large.data.type, g.type])
    return code.builder.call(code.builder.inttoptr(address, function.as_pointer()), [large.data, g])


@inlined
def evaluate_large(nets: Struct, g: Struct) -> float:
    """Return the large network's win probability, which is never exactly 0 or 1."""
    return 1 / (1 + math.exp(-min(max(_call(nets.large_address, nets.large, g), -20.0), 20.0)))


@inner
def win_probability_of(nets: Struct, g: Struct, hashes: Array) -> float:
    """Return the win probability by the large network if there is one, and else by the small one.

    `hashes` is scratch space, a uint64[PILES].
    """
    if nets.has_large:
        return evaluate_large(nets, g)
    small_network.hash_piles(g, hashes)
    return small_network.evaluate_small(nets.small, g, hashes)[0]
