"""The command as a process of its own, for tests that kill things, and jobs without one."""

import subprocess
import sys
import time
from contextlib import contextmanager

from patience import PATIENCE

from spider_agents.parallel.jobs import Place, attempt


@contextmanager
def started(line, *more, **keywords):
    command = [sys.executable, "-m", "spider_agents", *line.split(), *map(str, more)]
    process = subprocess.Popen(command, **keywords)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, process=None):
    """What `condition` returns, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.05)
    return found


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def run_here(workers, jobs):
    """Stand in for `LocalWorkers.run`, and start no process."""
    for index, job in enumerate(jobs):
        yield index, attempt(job, Place(job.inputs, job.folder, lambda share: None))
