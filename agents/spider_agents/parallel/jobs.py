"""A job, and what becomes of it."""

import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from spider_gym.kernels import cores
from spider_gym.support.checks import whole_number

_MOST_ON_WINDOWS = 61  # the limit of Python's own pools there


class Place(NamedTuple):
    """Where a job runs. On another machine, its paths are copies of those that the job names."""

    inputs: Mapping[str, Path]
    folder: Path
    report: Callable[[float], None]  # takes the fraction done


class Job(NamedTuple):
    work: Callable[[Any, Place], Any]
    task: Any
    inputs: Mapping[str, Path]  # the files and folders that it reads
    folder: Path | None = None  # the folder that it writes
    marker: str = ""  # the file that marks that folder as complete, so it must arrive last
    gpus: int = 0  # how many to request from a cluster


def gpus_for(device: Any) -> int:
    return int(str(device).startswith("cuda"))


class Failure(NamedTuple):
    cause: str
    details: str = ""
    error: bytes = b""  # pickled, if there was one and it can be
    died: bool = False

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        failure = cls(cause.removesuffix(": "), "".join(traceback.format_exception(error)))
        with suppress(Exception):
            return failure._replace(error=pickle.dumps(error))
        return failure


class Done(NamedTuple):
    result: Any


News = tuple[int, float | Done | Failure]  # a job's index, and its fraction done or how it ended


class Workers(Protocol):
    def run(self, jobs: Sequence[Job]) -> Iterator[News]: ...


def attempt(job: Job, place: Place) -> Done | Failure:
    try:
        return Done(job.work(job.task, place))
    except (Exception, SystemExit) as error:  # a user's code may call sys.exit
        return Failure.of(error)


def in_order(workers: Workers, jobs: Sequence[Job]) -> Iterator[Done | Failure]:
    early, expected = {}, 0
    for index, news in workers.run(jobs):
        if isinstance(news, Done | Failure):
            early[index] = news
        while expected in early:
            yield early.pop(expected)
            expected += 1


def job_count(jobs: int) -> int:
    """Return the number of processes to use. `jobs=0` asks for one on every core."""
    count = whole_number("jobs", jobs, 0, 1024) or cores()
    return min(count, _MOST_ON_WINDOWS) if sys.platform == "win32" else count
