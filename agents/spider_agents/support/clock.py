"""Clocks that leave out the time that Numba spends compiling or loading kernels."""

import threading
import time
from typing import Any

from numba.core import event


class _Compiler(event.Listener):
    cpu_seconds = wall_seconds = 0.0

    def __init__(self) -> None:
        self._depth, self._lock = 0, threading.Lock()

    def on_start(self, _: Any) -> None:
        with self._lock:
            if not self._depth:
                self._started = time.process_time(), time.perf_counter()
            self._depth += 1

    def on_end(self, _: Any) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self.cpu_seconds += time.process_time() - self._started[0]
                self.wall_seconds += time.perf_counter() - self._started[1]


_compiler = _Compiler()
event.register("numba:compiler_lock", _compiler)


def cpu_time() -> float:
    return time.process_time() - _compiler.cpu_seconds


def wall_time() -> float:
    return time.perf_counter() - _compiler.wall_seconds
