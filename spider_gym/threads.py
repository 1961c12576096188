"""The thread pool that runs a kernel. Numba's own would kill a forked child, and interfere with torch's."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any

import numpy as np

from spider_gym.engine.chunks import LINE, UNFINISHED, spin

# Waking a thread takes as long as stepping a thousand games. So while calls follow each other within this
# many seconds, a worker stays awake between them.
_AWAKE = 2e-3
_BRIEFLY = 20_000  # spins
# If the caller has had its core for less than this fraction of a trial, the machine is busy and workers
# would only take turns with it, so they rest. Both times are in seconds.
_MIN_CPU_FRACTION, _TRIAL, _REST = 0.7, 0.1, 1.0


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _spins_awake() -> int:
    generation, seconds = np.zeros(LINE, np.int64), []
    for _ in range(4):
        started = time.perf_counter()
        spin(generation, _BRIEFLY)
        seconds.append(time.perf_counter() - started)
    return int(_BRIEFLY * _AWAKE / min(seconds))


class StepThreads:
    """A thread pool: the caller's thread and `size - 1` workers, which start on first use in a process."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._queues: list[SimpleQueue[Any]] = []
        self._generation = np.zeros(LINE, np.int64)
        self._process = self._calls = self._spins = 0
        self._returned = self._rest_until = self._wall = self._cpu = 0.0
        weakref.finalize(self, _dismiss, self._queues)

    def run(self, kernel: Callable[..., int], chunks: int, *arguments: Any) -> None:
        """Call `kernel(*arguments, pool)` on each thread until `chunks` are done: see `engine/chunks.py`."""
        self._calls += 1
        call = np.zeros(LINE * (self.size + 1), np.int64), self._generation, self._calls
        started = time.perf_counter()
        if parallel := self.size > 1 and chunks > 1 and started >= self._rest_until:
            if self._process != os.getpid():
                self._start()
            spins = self._spins * (started - self._returned < _AWAKE)
            for thread, queue in enumerate(self._queues, 1):
                queue.put((kernel, *arguments, (*call, spins, chunks, thread)))
            self._cpu -= time.thread_time()
        while kernel(*arguments, (*call, _BRIEFLY, chunks, 0)) == UNFINISHED:
            time.sleep(0)  # a worker is late with its last chunk
        self._returned = time.perf_counter()
        if parallel:
            self._cpu += time.thread_time()
            self._wall += self._returned - started
            if self._wall > _TRIAL:
                self._rest_until = self._returned + _REST * (self._cpu < _MIN_CPU_FRACTION * self._wall)
                self._wall = self._cpu = 0.0

    def _start(self) -> None:
        self._queues[:], self._process = (SimpleQueue() for _ in range(1, self.size)), os.getpid()
        self._spins = _spins_awake() if self.size <= cores() else 0
        for queue in self._queues:
            threading.Thread(target=_work, args=(queue,), name="spider-gym", daemon=True).start()

    def close(self) -> None:
        _dismiss(self._queues)
        self._process = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return StepThreads, (self.size,)


def _work(queue: SimpleQueue[Any]) -> None:
    while call := queue.get():
        if queue.empty():  # otherwise thread 0 has finished this call alone
            call[0](*call[1:])
        del call  # it holds the outputs


def _dismiss(queues: list[SimpleQueue[Any]]) -> None:
    while queues:
        queues.pop().put(None)
