"""Work on numbered deals, here or in several processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from spider_agents.stopping import uninterrupted
from spider_gym import TEST_DEALS
from spider_gym.checks import at_most, whole_number
from spider_gym.memory import check_memory
from spider_gym.rules import deal_number

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[str, float], None]  # what is going on, and the share of it that is done

DEFAULT_GAMES = 1000
_AHEAD = 1000  # tasks that wait in the pool
_WORKER_BYTES = 150_000_000  # at the least


class WorkerDied(RuntimeError):
    pass


def no_progress(activity: str, share: float) -> None:
    pass


def chosen_deals(games: int | None, deals: Iterable[int] | None) -> Sequence[int]:
    """The first `games` test deals, or `deals`."""
    if deals is None:
        return range(whole_number("games", DEFAULT_GAMES if games is None else games, 1, len(TEST_DEALS)))
    if games is not None:
        raise ValueError("give games or deals, not both")
    if isinstance(deals, str) or not isinstance(deals, Iterable):
        raise ValueError(f"deals must be deal numbers, such as range(1000), not {deals!r}")
    numbers = [deal_number(deal) for deal in at_most("deals", deals, len(TEST_DEALS))]
    if not numbers:
        raise ValueError("deals is empty")
    return numbers


def job_count(jobs: int) -> int:
    """0 asks for every core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return whole_number("jobs", jobs, 0, 1024) or cores


def run_all(work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int) -> Iterator[Result]:
    """`map(work, tasks)` in `jobs` processes."""
    jobs = min(job_count(jobs), len(tasks))
    if jobs <= 1:
        yield from map(work, tasks)
        return
    check_memory(f"{jobs} jobs", jobs * _WORKER_BYTES, "lower jobs")
    # Spawned, because a forked copy of torch's thread pool can hang.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, held, ProcessPoolExecutor(jobs, context, _start_worker, (lifeline,)) as pool:
        try:
            waiting = iter(tasks)
            with uninterrupted(), _deaf_children():
                futures = deque(pool.submit(work, task) for task in islice(waiting, jobs + _AHEAD))
            while futures:
                yield futures.popleft().result()
                futures.extend(pool.submit(work, task) for task in islice(waiting, 1))
        except BrokenProcessPool:
            raise WorkerDied(
                "a worker process died: it was killed, perhaps for lack of memory, or it could not start. "
                "A script that uses several jobs needs `if __name__ == '__main__':`"
            ) from None
        except BaseException:
            held.close()
            raise


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started in this block inherit its mask, so Ctrl-C cannot reach them while they import."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start_worker(lifeline: Connection) -> None:
    """Workers leave Ctrl-C to their parent, and end when it lets go of them or dies."""

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
