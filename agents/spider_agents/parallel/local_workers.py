"""Jobs in processes of their own, so that one which fails or dies harms no other.

No library's pool does all that this needs. Python's breaks as a whole when a process dies. It and Pebble run
the caller's script again, which a benchmark must not. Under loky a job cannot start processes in the usual
way, and one that it forks hides its death.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing import current_process, get_start_method, set_start_method, spawn
from pathlib import Path
from typing import Any, TypeVar

from spider_agents.parallel.jobs import Done, Failure, Job, News, Place, attempt, in_order, job_count
from spider_gym.support.memory import check_memory

Task = TypeVar("Task")
Result = TypeVar("Result")

_WORKER_BYTES = 150_000_000  # at the least


class WorkerDied(RuntimeError):
    pass


def run_all(work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int) -> Iterator[Result]:
    """Yield the results of `map(work, tasks)` in order, computed in `jobs` processes."""
    jobs = min(job_count(jobs), len(tasks))
    if jobs <= 1:
        yield from map(work, tasks)
        return
    check_memory(f"{jobs} jobs", jobs * _WORKER_BYTES, "lower jobs")
    placeless = partial(_call, work)
    with closing(LocalWorkers(jobs, with_script=True)) as workers:
        for ending in in_order(workers, [Job(placeless, task, {}) for task in tasks]):
            if isinstance(ending, Failure):
                raise _error(ending)
            yield ending.result


def _call(work: Callable[[Any], Any], task: Any, place: Place) -> Any:
    return work(task)


def _error(failure: Failure) -> BaseException:
    if failure.died:
        return WorkerDied(
            "a worker process died: it was killed, perhaps for lack of memory, or it could not start. "
            "A script that uses several jobs needs `if __name__ == '__main__':`"
        )
    error: BaseException = RuntimeError(failure.cause)
    with suppress(Exception):  # not every exception survives a pickle
        error = pickle.loads(failure.error)
    error.__cause__ = RuntimeError(f"in a worker process\n{failure.details}")
    return error


class LocalWorkers:
    """Up to `jobs` processes, which end when this is closed, or when its own process dies.

    With `with_script`, each imports the caller's script, so that jobs may name what is defined there.
    """

    def __init__(self, jobs: int, with_script: bool = False) -> None:
        self._limit = job_count(jobs)
        start_method = get_start_method(allow_none=True)
        about = spawn.get_preparation_data("worker") if with_script else {}
        set_start_method(start_method, force=True)  # undo that call's choice: it is the caller's to make
        self._script = {key: about[key] for key in about if key.startswith(("init_main", "sys_argv"))}
        self._idle: list[_Process] = []
        self._busy: dict[_Process, int] = {}
        self._news: queue.SimpleQueue[tuple[_Process, Any]] = queue.SimpleQueue()

    def run(self, jobs: Sequence[Job]) -> Iterator[News]:
        waiting = deque(enumerate(jobs))
        self._hand_out(waiting)
        while self._busy:
            process, news = self._news.get()
            if process in self._idle:  # it died between jobs
                self._idle.remove(process)
                process.close()
            if process not in self._busy:
                continue
            index = self._busy[process] if isinstance(news, float) else self._busy.pop(process)
            if isinstance(news, Done):
                self._idle.append(process)
            elif isinstance(news, Failure):
                process.close()  # the next job should not inherit what went wrong
            self._hand_out(waiting)
            yield index, news

    def _hand_out(self, waiting: deque[tuple[int, Job]]) -> None:
        count = min(len(waiting), self._limit - len(self._busy))
        while len(self._idle) < count:  # start all first: sending a large job waits for its process
            self._idle.append(_Process(self._news, self._script))
        for _ in range(count):
            process = self._idle.pop()
            self._busy[process], job = waiting.popleft()
            process.send(job)

    def close(self) -> None:
        for process in (*self._idle, *self._busy):
            process.close()


class _Process:
    """A worker process. Writing to a dead one raises EPIPE or EINVAL, and the listener reports the death."""

    def __init__(self, news: "queue.SimpleQueue[tuple[_Process, Any]]", script: dict[str, Any]) -> None:
        # One thread each, unless asked otherwise: the jobs already fill the cores.
        path = os.pathsep.join(map(str, [*sys.path, Path.cwd()]))
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path}
        command = [sys.executable, "-P", "-c", _START.format(module=__name__)]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
        threading.Thread(target=self._listen, args=(news,), daemon=True).start()
        self.send(script)

    def send(self, message: Job | dict[str, Any]) -> None:
        assert self._child.stdin
        parcel = pickle.dumps(message)
        with suppress(OSError):
            pickle.dump(parcel, self._child.stdin)
            self._child.stdin.flush()

    def _listen(self, news: "queue.SimpleQueue[tuple[_Process, Any]]") -> None:
        assert self._child.stdout
        with self._child.stdout as pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                news.put((self, pickle.load(pipe)))
        code = self._child.wait()
        how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        news.put((self, Failure(f"its process died ({how})", died=True)))

    def close(self) -> None:
        assert self._child.stdin
        self._child.kill()
        self._child.wait()  # until then, Windows would not let its files be moved
        with suppress(OSError):
            self._child.stdin.close()


# This runs before any import: the parent handles Ctrl-C, and what a job prints must stay out of the pipe.
_START = """
import os, signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
pipes = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
from {module} import serve
serve(*pipes)
"""


def serve(incoming: int, outgoing: int) -> None:
    parcels: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers = os.fdopen(outgoing, "wb")

    def listen() -> None:
        pipe = os.fdopen(incoming, "rb")
        try:
            while True:
                parcels.put(pickle.load(pipe))
        finally:  # the parent is gone
            os._exit(1)

    def send(news: float | Done | Failure) -> None:
        try:
            sys.stdout.flush()
            pickle.dump(news, answers)
            answers.flush()
        except OSError:
            os._exit(1)

    if hasattr(os, "register_at_fork"):  # a job's children must not hold the pipe open, and hide a death
        os.register_at_fork(after_in_child=lambda: os.dup2(2, outgoing))
    threading.Thread(target=listen, daemon=True).start()
    vars(current_process())["_inheriting"] = True  # a script with no guard then fails, and starts no workers
    spawn.prepare(pickle.loads(parcels.get()))
    del vars(current_process())["_inheriting"]
    while True:
        job = pickle.loads(parcels.get())
        try:
            send(attempt(job, Place(job.inputs, job.folder or Path(), lambda share: send(float(share)))))
        except KeyboardInterrupt as stop:  # training takes SIGTERM as a request to save and stop
            send(Failure.of(stop))
