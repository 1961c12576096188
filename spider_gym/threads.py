"""The thread pool that runs a kernel. Numba's own would kill a forked child, and interfere with torch's."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from spider_gym.engine.chunks import new_shared, wait_for_call

# Waking a thread takes as long as stepping a thousand games. So while calls follow each other within this
# many seconds, a worker stays awake between them.
_AWAKE = 2e-3
_TIMED_SPINS = 20_000
# If the caller has had its core for less than this fraction of a trial, the machine is busy and workers
# would only take turns with it, so they rest. Both times are in seconds.
_MIN_CPU_FRACTION, _TRIAL, _REST = 0.7, 0.1, 1.0


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _spins_awake() -> int:
    shared, seconds = new_shared(1), []
    for _ in range(4):
        started = time.perf_counter()
        wait_for_call(shared, _TIMED_SPINS)
        seconds.append(time.perf_counter() - started)
    return int(_TIMED_SPINS * _AWAKE / min(seconds))


class StepThreads:
    """A thread pool: the caller's thread and `size - 1` workers, which start on first use in a process."""

    def __init__(self, size: int) -> None:
        self.size, self._shared = size, new_shared(size)
        self._queues: list[SimpleQueue[Any]] = []
        self._idle: list[SimpleQueue[Any]] = []  # those whose workers have left the kernel
        self._process = self._spins = 0
        self._returned = self._rest_until = self._wall = self._cpu = 0.0
        weakref.finalize(self, _dismiss, self._queues)

    def run(self, kernel: Callable[..., bool], divisible: bool, *arguments: Any) -> bool:
        """Return `kernel(*arguments, shared, spins, thread)`, with the workers' help if it is `divisible`."""
        if self.size == 1 or not divisible or (started := time.perf_counter()) < self._rest_until:
            return kernel(*arguments, self._shared, 0, 0)
        if self._process != os.getpid():
            self._start()
        spins = self._spins * (started - self._returned < _AWAKE)
        for _ in range(len(self._idle)):
            self._idle.pop().put(partial(kernel, *arguments, self._shared, spins))
        self._cpu -= time.thread_time()
        result = kernel(*arguments, self._shared, spins, 0)
        self._returned = time.perf_counter()
        self._cpu += time.thread_time()
        self._wall += self._returned - started
        if self._wall > _TRIAL:
            self._rest_until = self._returned + _REST * (self._cpu < _MIN_CPU_FRACTION * self._wall)
            self._wall = self._cpu = 0.0
        return result

    def _start(self) -> None:
        self._queues[:], self._process = (SimpleQueue() for _ in range(1, self.size)), os.getpid()
        self._idle, self._spins = list(self._queues), _spins_awake() if self.size <= cores() else 0
        for thread, queue in enumerate(self._queues, 1):
            work = partial(_work, thread, queue, self._idle)
            threading.Thread(target=work, name="spider-gym", daemon=True).start()

    def close(self) -> None:
        _dismiss(self._queues)
        self._process = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return StepThreads, (self.size,)


def _work(thread: int, queue: SimpleQueue[Any], idle: list[SimpleQueue[Any]]) -> None:
    while call := queue.get():
        call(thread)
        del call  # it holds the outputs
        idle.append(queue)


def _dismiss(queues: list[SimpleQueue[Any]]) -> None:
    while queues:
        queues.pop().put(None)
