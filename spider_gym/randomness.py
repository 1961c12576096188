"""The streams that deals are drawn from are part of an env's `np_random`, so saving it saves them.

A stream is 64 bits that kernels advance. It starts from one draw of the generator. Later draws, such as a
wrapper's, change no deal, and with a seeded env's own generator no deal changes them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from spider_gym.support import Array

# No draw changes a plain PCG's increment, so it can store a stream. This odd number marks such an increment.
_MARK = 0x5370696465724779


def game_seeds(seed: Any, count: int) -> Sequence[int | None]:
    """Return a seed for each game of a batch: those of a list, or else those that an integer stands for.

    They are hashed, because with `seed + i` the seeds 0 and 1 would share all games but one.
    """
    listed = isinstance(seed, list | tuple | range) or np.ndim(seed) > 0
    for each in seed if listed else [seed]:
        if each is not None and not (isinstance(each, int | np.integer) and each >= 0):
            raise ValueError(f"a seed must be an integer from 0 up, or None, not {each!r}")
    if listed:
        if len(seed) != count:
            raise ValueError(f"seed lists {len(seed)} values for {count} games")
        return [None if each is None else int(each) for each in seed]
    if seed is None:
        return [None] * count
    return np.random.SeedSequence(int(seed)).generate_state(count, np.uint64).tolist()


def _increment(stream: np.uint64) -> int:
    return (int(stream) << 64) | _MARK


class PCG64(np.random.PCG64):
    """The bit generator of an env's `np_random`: NumPy's, with the deals to come as part of its state.

    It has the same name as NumPy's, so that either takes that state. Pickles name it; there is no need
    to make one.
    """

    streams: Array = np.empty(0, np.uint64)

    @property  # type: ignore[override]
    def state(self) -> dict[str, Any]:
        state: Any = super().state
        state |= {"streams": self.streams.tolist(), "own": dict(state["state"])}
        if len(self.streams) == 1:  # for a plain PCG, which reads neither of those keys
            state["state"]["inc"] = _increment(self.streams[0])
        return state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        vars(np.random.PCG64)["state"].__set__(self, state | {"state": state.get("own", state["state"])})
        streams = (
            state["streams"]
            if "streams" in state
            else _new_streams(Generator(self), state, len(self.streams))
        )
        if len(streams) == len(self.streams):
            self.streams[:] = streams
        else:
            self.streams = np.array(streams, np.uint64)

    def jumped(self, jumps: int = 1) -> Any:
        """Return a jumped plain PCG64. It must be independent, so it does not carry the streams."""
        plain = np.random.PCG64()
        plain.state = super().state
        return plain.jumped(jumps)


def own(generator: Generator, streams: Array) -> Generator:
    """Return a generator that continues this one, and holds `streams` (not a copy) in its state."""
    bits = PCG64(generator.bit_generator.seed_seq)  # type: ignore[arg-type]
    bits.state = dict(generator.bit_generator.state)
    bits.streams = streams
    return Generator(bits)


def holder(generator: Any, count: int) -> PCG64 | None:
    """Return the generator's bit generator if it holds the streams of `count` games, or else None."""
    bits = getattr(generator, "bit_generator", None)
    return bits if isinstance(bits, PCG64) and len(bits.streams) == count else None


def take_streams(generator: Generator, count: int) -> Array:
    """Return the streams that the generator holds, or else draw new ones from it."""
    if bits := holder(generator, count):
        return bits.streams
    return _new_streams(generator, generator.bit_generator.state, count)


def _new_streams(generator: Generator, state: Any, count: int) -> Array:
    stream, mark = divmod(state.get("state", {}).get("inc", 0), 2**64)
    if count == 1 and mark == _MARK:
        return np.array([stream], np.uint64)
    return generator.integers(2**64, size=count, dtype=np.uint64)


def keep_stream(generator: Generator, streams: Array) -> None:
    """Store the single env's stream in the generator. One with no room gives a new one at each reset."""
    if bits := holder(generator, 1):
        bits.streams = streams.copy()
    elif "inc" in (state := dict(generator.bit_generator.state)).get("state", {}):
        state["state"]["inc"] = _increment(streams[0])
        generator.bit_generator.state = state
