"""How threads divide one kernel's work into chunks. Each makes the same call, with its own `ThreadPool`:

    chunk = first_chunk(pool)
    while chunk >= 0:
        ...
        chunk = next_chunk(pool)
    return chunk

A thread begins with its own part of the chunks and then steals from the others, so a late one delays nobody.
"""

from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import CACHE_LINE, add_atomically, fence, read_atomically
from spider_gym.support import Array

# One thread's handle on the pool, for one call:
# counters: zeros at first. Each thread has a cache line, with the chunks taken from its part and those that
#     it has done. A last line counts the chunks done by all.
# generation, call: the counter that holds the latest call that thread 0 has begun, and this call's number.
# spins: how long to wait when no chunk is left. Thread 0 waits for the workers, and they for the next call.
# chunks, thread: the number of chunks, and this thread's index.
ThreadPool = tuple[Array, Array, int, int, int, int]

LINE = CACHE_LINE // 8
FINISHED, UNFINISHED = -1, -2  # in place of a chunk; after UNFINISHED, thread 0 calls again


@inlined
def _wait(counters: Array, at: int, wanted: int, spins: int) -> bool:
    for _ in range(spins):
        if read_atomically(counters, at) >= wanted:
            break
        fence()  # as a pause
    return read_atomically(counters, at) >= wanted


@inner
def _take(pool: ThreadPool) -> int:
    counters, generation, call, spins, chunks, thread = pool
    threads = len(counters) // LINE - 1
    for turn in range(threads):
        part = (thread + turn) % threads
        chunk = chunks * part // threads + add_atomically(counters, LINE * part, 1)
        if chunk < chunks * (part + 1) // threads:
            return chunk
    fence()
    add_atomically(counters, LINE * threads, counters[LINE * thread + 1])
    counters[LINE * thread + 1] = 0
    # A worker waits here, and not in Python, so that it asks for the GIL just when thread 0 has let it go.
    done = _wait(generation, 0, call + 1, spins) if thread else _wait(counters, LINE * threads, chunks, spins)
    return FINISHED if done else UNFINISHED


@inlined
def first_chunk(pool: ThreadPool) -> int:
    if pool[5] == 0:
        pool[1][0] = pool[2]
    return _take(pool)


@inlined
def next_chunk(pool: ThreadPool) -> int:
    pool[0][LINE * pool[5] + 1] += 1
    return _take(pool)


@kernel
def spin(generation: Array, spins: int) -> None:
    """Wait in vain for the next generation, so that the caller can time `spins` spins."""
    _wait(generation, 0, generation[0] + 1, spins)
