"""Ties the streams that deals are drawn from to an env's `np_random`, so that saving it saves them.

A stream is 64 bits that kernels advance. It starts from one draw of the generator, and later draws, such as a
wrapper's, change no deal.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from spider_gym.engine.state import Array

_CARRIES_A_STREAM = 0x5370696465724779  # odd, as a PCG's increment must be


def take_stream(generator: Generator) -> Array:
    """The single env's: the one that `keep_stream` left in this generator, or else a new one."""
    stream, mark = divmod(generator.bit_generator.state.get("state", {}).get("inc", 0), 2**64)
    if mark == _CARRIES_A_STREAM:
        return np.array([stream], np.uint64)
    return generator.integers(2**64, size=1, dtype=np.uint64)


def keep_stream(generator: Generator, streams: Array) -> None:
    """In a PCG's increment, which no draw changes. Other generators give a new stream at each reset."""
    state: Any = generator.bit_generator.state
    if "inc" in state.get("state", {}):
        state["state"]["inc"] = int(streams[0]) << 64 | _CARRIES_A_STREAM
        generator.bit_generator.state = state


class PCG64(np.random.PCG64):
    """A vector env's: its state includes every game's stream. NumPy writes the class's name in that state."""

    streams: Array = np.empty(0, np.uint64)

    @property  # type: ignore[override]
    def state(self) -> dict[str, Any]:
        return {**super().state, "streams": self.streams.tolist()}

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        vars(np.random.PCG64)["state"].__set__(self, state)
        streams = np.array(state.get("streams", self.streams), np.uint64)
        if len(streams) == len(self.streams):
            self.streams[:] = streams
        else:
            self.streams = streams


def streams_of(generator: Generator, count: int) -> Array:
    """Those that a vector env's generator holds, or else new ones."""
    bits = generator.bit_generator
    if isinstance(bits, PCG64) and len(bits.streams) == count:
        return bits.streams
    return generator.integers(2**64, size=count, dtype=np.uint64)


def attached(generator: Generator, streams: Array) -> Generator:
    """This generator, or one that goes on from it, with these very streams as part of its state."""
    if not isinstance(bits := generator.bit_generator, PCG64):
        plain = bits if isinstance(bits, np.random.PCG64) else np.random.PCG64(bits.random_raw())
        bits = PCG64(plain.seed_seq)  # type: ignore[arg-type]
        bits.state = dict(plain.state)
        generator = Generator(bits)
    bits.streams = streams
    return generator


def detach(generator: Generator | None) -> None:
    """From here on it keeps the streams as they are now."""
    if generator and isinstance(bits := generator.bit_generator, PCG64):
        bits.streams = bits.streams.copy()
