"""Long jobs in processes of their own, so that one which fails or dies harms no other.

A `ProcessPoolExecutor` would not do: it breaks as a whole when one process dies, and runs the caller's
script again in each.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from spider_agents.experiments.jobs import job_count


class Place(NamedTuple):
    """Where a job runs. On another machine, its paths are copies of those that the job names."""

    inputs: Mapping[str, Path]
    folder: Path
    report: Callable[[float], None]  # the share done


class Job(NamedTuple):
    work: Callable[[Any, Place], Any]
    task: Any
    inputs: Mapping[str, Path]  # the files and folders that it reads
    folder: Path | None = None  # that it fills


class Failure(NamedTuple):
    cause: str
    details: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        return cls(cause.removesuffix(": "), "".join(traceback.format_exception(error)))


class Done(NamedTuple):
    result: Any


News = tuple[int, float | Done | Failure]  # a job's index, and its share done or how it ended


class Workers(Protocol):
    def run(self, jobs: Sequence[Job]) -> Iterator[News]: ...


def attempt(job: Job, place: Place) -> Done | Failure:
    try:
        return Done(job.work(job.task, place))
    except (Exception, SystemExit) as error:  # a user's code may call sys.exit
        return Failure.of(error)


class LocalWorkers:
    """Up to `jobs` processes, which end when this is closed, or when its own process dies."""

    def __init__(self, jobs: int) -> None:
        self._limit = job_count(jobs)
        self._idle: list[_Process] = []
        self._busy: dict[_Process, int] = {}
        self._news: queue.SimpleQueue[tuple[_Process, Any]] = queue.SimpleQueue()

    def run(self, jobs: Sequence[Job]) -> Iterator[News]:
        waiting = deque(enumerate(jobs))
        while waiting or self._busy:
            while waiting and len(self._busy) < self._limit:
                process = self._idle.pop() if self._idle else _Process(self._news)
                self._busy[process], job = waiting.popleft()
                process.send(job)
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
            yield index, news

    def close(self) -> None:
        for process in (*self._idle, *self._busy):
            process.close()


class _Process:
    def __init__(self, news: "queue.SimpleQueue[tuple[_Process, Any]]") -> None:
        # One thread each, unless asked otherwise: the jobs already fill the cores.
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        command = [sys.executable, "-P", "-c", _START.format(module=__name__)]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
        threading.Thread(target=self._listen, args=(news,), daemon=True).start()

    def send(self, job: Job) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):  # the listener reports a death
            pickle.dump(job, self._child.stdin)
            self._child.stdin.flush()

    def _listen(self, news: "queue.SimpleQueue[tuple[_Process, Any]]") -> None:
        assert self._child.stdout
        with self._child.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                news.put((self, pickle.load(pipe)))
        code = self._child.wait()
        how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        news.put((self, Failure(f"its process died ({how})")))

    def close(self) -> None:
        assert self._child.stdin
        self._child.kill()
        self._child.wait()
        with suppress(BrokenPipeError):
            self._child.stdin.close()


# Before any import: Ctrl-C is the parent's business, and what a job prints must stay out of the pipe.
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
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    answers = os.fdopen(outgoing, "wb")

    def listen() -> None:
        pipe = os.fdopen(incoming, "rb")
        try:
            while True:
                jobs.put(pickle.load(pipe))
        finally:  # the parent is gone
            os._exit(1)

    def send(news: float | Done | Failure) -> None:
        try:
            sys.stdout.flush()
            pickle.dump(news, answers)
            answers.flush()
        except BrokenPipeError:
            os._exit(1)

    if hasattr(os, "register_at_fork"):  # a job's children must not hold the pipe open, and hide a death
        os.register_at_fork(after_in_child=lambda: os.dup2(2, outgoing))
    threading.Thread(target=listen, daemon=True).start()
    while True:
        job = jobs.get()
        try:
            send(attempt(job, Place(job.inputs, job.folder or Path(), lambda share: send(float(share)))))
        except KeyboardInterrupt as stop:  # training takes SIGTERM as a request to save and stop
            send(Failure.of(stop))
