"""How threads divide one kernel's work into chunks, without going back to Python between its calls.

Thread 0 writes each call's arguments to a shared array, and then offers the chunks. A thread reads the
arguments only while it holds a chunk, and thread 0 returns only when all are done, so the arrays outlive
every use of them.
A thread begins with its own part of the chunks and then steals from the others, so a late one delays nobody.
"""

import numpy as np

from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import (
    CACHE_LINE,
    TUPLE_WORDS,
    add_atomically,
    fence,
    read_atomically,
    write_atomically,
)
from spider_gym.support import Array

_LINE = CACHE_LINE // 8
_UNFINISHED = TUPLE_WORDS  # The words before it hold the arguments.
_PARTS = _UNFINISHED + _LINE  # Each thread has a cache line, with the chunks left in its part.


def new_shared(threads: int) -> Array:
    return np.zeros(_PARTS + _LINE * threads, np.int64)


@inlined
def _threads(shared: Array) -> int:
    return (len(shared) - _PARTS) // _LINE


@inlined
def offer_chunks(shared: Array, chunks: int) -> None:
    threads = _threads(shared)
    write_atomically(shared, _UNFINISHED, chunks)
    for part in range(threads):
        size = chunks * (part + 1) // threads - chunks * part // threads
        write_atomically(shared, _PARTS + _LINE * part, size)


@inner
def take_chunk(shared: Array, chunks: int, thread: int, done: int, spins: int) -> tuple[int, int]:
    """Return a chunk, or -1 to leave the kernel, and the chunks that this thread has yet to report as done.

    When none is left, thread 0 waits for the others to finish, and they wait `spins` for the next call.
    """
    threads = _threads(shared)
    while True:
        for turn in range(threads):
            part = (thread + turn) % threads
            left = add_atomically(shared, _PARTS + _LINE * part, -1)
            if left > 0:
                return chunks * (part + 1) // threads - left, done + 1
        fence()
        add_atomically(shared, _UNFINISHED, -done)
        done = 0
        while thread == 0 and read_atomically(shared, _UNFINISHED) > 0:
            fence()  # as a pause
        if thread == 0 or not wait_for_call(shared, spins):
            return -1, 0


@kernel
def wait_for_call(shared: Array, spins: int) -> bool:
    """Spin until the last part, which no call leaves empty, has a chunk. Return whether it has."""
    for _ in range(spins):
        if read_atomically(shared, len(shared) - _LINE) > 0:
            return True
        fence()
    return False
