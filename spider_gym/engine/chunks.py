"""How threads divide one kernel's work into chunks, without going back to Python between its calls.

Thread 0 posts each call's arguments on a board and opens the chunks. A thread reads the arguments only while
it holds a chunk, and thread 0 returns only when all are done, so the arrays outlive every use of them.
A thread begins with its own part of the chunks and then steals from the others, so a late one delays nobody.
"""

import numpy as np

from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import (
    CACHE_LINE,
    POSTED_WORDS,
    add_atomically,
    fence,
    read_atomically,
    write_atomically,
)
from spider_gym.support import Array

_LINE = CACHE_LINE // 8
_UNFINISHED = POSTED_WORDS  # The words before it hold the arguments.
_PARTS = _UNFINISHED + _LINE  # Each thread has a cache line, with the chunks left in its part.


def new_board(threads: int) -> Array:
    return np.zeros(_PARTS + _LINE * threads, np.int64)


@inlined
def _threads(board: Array) -> int:
    return (len(board) - _PARTS) // _LINE


@inlined
def open_chunks(board: Array, chunks: int) -> None:
    threads = _threads(board)
    write_atomically(board, _UNFINISHED, chunks)
    for part in range(threads):
        size = chunks * (part + 1) // threads - chunks * part // threads
        write_atomically(board, _PARTS + _LINE * part, size)


@inner
def take_chunk(board: Array, chunks: int, thread: int, done: int, spins: int) -> tuple[int, int]:
    """Return a chunk, or -1 to leave the kernel, and the chunks that this thread has yet to report as done.

    When none is left, thread 0 waits for the others to finish, and they wait `spins` for the next call.
    """
    threads = _threads(board)
    while True:
        for turn in range(threads):
            part = (thread + turn) % threads
            left = add_atomically(board, _PARTS + _LINE * part, -1)
            if left > 0:
                return chunks * (part + 1) // threads - left, done + 1
        fence()
        add_atomically(board, _UNFINISHED, -done)
        done = 0
        while thread == 0 and read_atomically(board, _UNFINISHED) > 0:
            fence()  # as a pause
        if thread == 0 or not wait_for_call(board, spins):
            return -1, 0


@kernel
def wait_for_call(board: Array, spins: int) -> bool:
    """Spin until the last part, which is never empty, has been opened. Return whether it was."""
    for _ in range(spins):
        if read_atomically(board, len(board) - _LINE) > 0:
            return True
        fence()
    return False
