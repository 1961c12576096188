"""Timing one call as a learner meets it: after other work has pushed its data out of the fast caches."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

OTHER_BYTES = 4 * 2**20

Calls = Iterator[float]  # goes on for ever, and yields the seconds that each call took


class Runner(NamedTuple):
    """One thing to time, which becomes a row of the speed table."""

    name: str
    games: int
    calls: Calls
    peer: "Runner | None" = None
    steps: int = 0  # of a call, if not one for each game


class Stopwatch:
    def __init__(self) -> None:
        self._other = np.zeros(OTHER_BYTES // 4, np.float32)

    def time(self, call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
        """Push the fast caches out, make the call, and return its seconds and its result."""
        self._other += 1
        started = perf_counter()
        result = call(*arguments)
        return perf_counter() - started, result

    def repeat(self, call: Callable[[], Any], times: int = 1) -> Calls:
        """Yield a call's seconds for ever, averaged over `times` calls if one is too quick to time."""

        def burst() -> None:
            for _ in range(times):
                call()

        while True:
            yield self.time(burst)[0] / times
