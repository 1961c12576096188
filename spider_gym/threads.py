"""The threads that step a batch together. Numba's own would kill a forked child, and upset torch's."""

import os
import threading
import time
import weakref
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from spider_gym.engine import batches
from spider_gym.support import Array


class StepThreads:
    """The caller's thread and `size - 1` more, which start with the first step in each process."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._queues: list[SimpleQueue[Any]] = []
        self._process = 0
        weakref.finalize(self, _dismiss, self._queues)

    def step(self, games: batches.Games, actions: Array, rewards: Array, out: batches.Outputs) -> bool:
        """Returns False, with nothing played, if an action is no id."""
        counters = np.zeros(batches.COUNTER * (self._size + 1), np.int64)
        if self._size > 1:
            if self._process != os.getpid():
                self._start()
            actions = actions.copy()  # a late thread still checks them, after the caller has them back
            for queue in self._queues:
                queue.put(partial(batches.step, games, actions, rewards, out, counters))
        done = batches.step(games, actions, rewards, out, counters, 0)
        while 0 <= done < len(actions):  # a thread lost its core in the middle of its share
            time.sleep(0)
            done = batches.games_done(counters)
        return done >= 0

    def _start(self) -> None:
        self._queues[:], self._process = (SimpleQueue() for _ in range(1, self._size)), os.getpid()
        for number, queue in enumerate(self._queues, 1):
            threading.Thread(target=_work, args=(queue, number), name="spider-gym", daemon=True).start()

    def close(self) -> None:
        _dismiss(self._queues)
        self._process = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return StepThreads, (self._size,)


def _work(queue: SimpleQueue[Any], number: int) -> None:
    while call := queue.get():
        call(number)
        del call  # it holds the step's outputs


def _dismiss(queues: list[SimpleQueue[Any]]) -> None:
    while queues:
        queues.pop().put(None)
