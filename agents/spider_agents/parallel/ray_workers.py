"""Jobs as Ray tasks. No disk is shared: what a job reads travels with it, and its folder travels back."""

import os
import signal
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import spider_gym
from spider_agents.parallel.jobs import Done, Failure, Job, News, Place, Workers, attempt
from spider_agents.parallel.ray_session import connect_to_ray, from_here
from spider_agents.support.stopping import handling
from spider_gym.support.files import write_atomically

RETRIES = 3  # of a job whose worker is lost
_IN_FLIGHT = 2000

Files = dict[str, bytes]  # by their paths from one folder


def _pack(path: Path) -> Files:
    """Read a file, or all files in a folder, keyed by their paths from its parent."""
    files = [path] if not path.is_dir() else sorted(each for each in path.rglob("*") if each.is_file())
    return {file.relative_to(path.parent).as_posix(): file.read_bytes() for file in files}


def _unpack(files: Files, parent: Path, marker: str = "") -> None:
    for name in sorted(files, key=lambda name: Path(name).name == marker):
        (parent / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(parent / name, files[name])


def _run_task(work: Any, rest: tuple[Any, ...], version: str, *inputs: Files) -> tuple[Done | Failure, Files]:
    """Run a job on a worker. On SIGTERM it exits, so that Ray retries the job and does not fail it."""
    try:
        with handling((signal.SIGTERM,), signal.default_int_handler):
            return _run_job(Job(work, *rest), version, inputs)
    except KeyboardInterrupt:
        os._exit(1)


def _run_job(job: Job, version: str, inputs: Sequence[Files]) -> tuple[Done | Failure, Files]:
    if version != spider_gym.__version__:
        return Failure(f"a worker has spider-gym {spider_gym.__version__}, and not {version}"), {}
    with tempfile.TemporaryDirectory(prefix="spider-gym-") as scratch:
        copies = {}
        for number, ((name, path), files) in enumerate(zip(job.inputs.items(), inputs, strict=True)):
            _unpack(files, Path(scratch, str(number)))
            copies[name] = Path(scratch, str(number), path.name)
        folder = Path(scratch, "out", job.folder.name if job.folder else "")
        ending = attempt(job, Place(copies, folder, lambda share: None))
        if isinstance(ending, Failure) and ending.cause.startswith(("FileNotFound", "ModuleNotFound")):
            ending = ending._replace(cause=f"{ending.cause}. If it is in the working folder, --upload it")
        return ending, _pack(folder) if job.folder and isinstance(ending, Done) else {}


class _RayWorkers:
    def run(self, jobs: Sequence[Job]) -> Iterator[News]:
        import ray

        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_run_task)
        parcels = {
            path: ray.put(_pack(path)) for path in {path for job in jobs for path in job.inputs.values()}
        }
        works = {work: ray.put(work) for work in {job.work for job in jobs}}  # each may hold a model
        waiting = enumerate(jobs)
        running: dict[Any, int] = {}
        try:
            while True:
                for index, job in islice(waiting, _IN_FLIGHT - len(running)):
                    inputs = [parcels[path] for path in job.inputs.values()]
                    start = (task.options(num_gpus=job.gpus) if job.gpus else task).remote
                    running[start(works[job.work], job[1:], spider_gym.__version__, *inputs)] = index
                if not running:
                    return
                ready, _ = ray.wait(list(running), timeout=5)
                if not ready:
                    yield next(iter(running.values())), 0.0  # a sign of life, for the progress display
                for answer in ready:
                    index = running.pop(answer)
                    yield index, _collect(answer, jobs[index])
        finally:
            for answer in running if ray.is_initialized() else ():
                ray.cancel(answer)


def _collect(answer: Any, job: Job) -> Done | Failure:
    import ray

    try:
        ending, files = ray.get(answer)
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError) as error:
        return Failure(f"its worker was lost {RETRIES + 1} times", str(error))
    except ray.exceptions.RayError as error:
        return Failure(f"Ray could not run it: {str(error).strip().splitlines()[-1]}", str(error))
    if job.folder and files:
        _unpack(files, job.folder.parent, job.marker)
    return ending


@contextmanager
def ray_workers(address: str, names: Iterable[str], files: Iterable[Path]) -> Iterator[Workers]:
    """Yield workers on Ray, with the code in `names` and the `files` that are in the working folder."""
    with connect_to_ray(address, code=names, upload=[file for file in files if from_here(file)]):
        yield _RayWorkers()
