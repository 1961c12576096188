"""The pool of local processes, which evaluations, datasets and benchmarks share."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from patience import PATIENCE

from spider_agents.parallel import local_workers
from spider_agents.parallel.jobs import Done, Failure, Job, in_order, job_count
from spider_agents.parallel.local_workers import LocalWorkers, run_all
from spider_gym.support.files import write_atomically

SCRIPT = """
import spider_agents

def factory():
    return spider_agents.make("random")

if {}:
    print(spider_agents.evaluate("__main__:factory", games=20, jobs=2, time_limit=9).games)
"""


def echo(task, place):
    return task


def wait_until(file):
    deadline = time.monotonic() + PATIENCE
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    file.with_name("left").touch()


def fork_and_die(file, place):
    multiprocessing.get_context("fork").Process(target=wait_until, args=(file,)).start()
    os.kill(os.getpid(), signal.SIGKILL)


class TwoArguments(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def fail(kind):
    raise KeyError("lost") if kind == "plain" else TwoArguments(1, 2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_jobs_child_does_not_hide_its_death(tmp_path):
    with closing(LocalWorkers(1)) as workers:
        died, next_one = in_order(workers, [Job(fork_and_die, tmp_path / "go", {}), Job(echo, 7, {})])
    assert not (tmp_path / "left").exists()
    (tmp_path / "go").touch()
    assert (died.died, next_one) == (True, Done(7))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "error", "words"), [("plain", KeyError, "lost"), ("odd", RuntimeError, "1 and 2")]
)
def test_a_workers_error_arrives_with_its_traceback(kind, error, words):
    with pytest.raises(error, match=words) as raised:
        list(run_all(fail, [kind, kind], 2))
    assert "in fail" in str(raised.value.__cause__)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "words"), [("__name__ == '__main__'", "20"), ("True", "needs `if __name__")]
)
def test_a_script_can_name_its_own_factory_behind_a_guard(tmp_path, guard, words):
    (tmp_path / "script.py").write_text(SCRIPT.format(guard))
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=PATIENCE
    )
    assert words in (done.stdout or done.stderr)
    assert bool(done.returncode) == (guard == "True")


def test_windows_gets_at_most_61_workers(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert (job_count(200), job_count(3)) == (61, 3)


def test_a_dead_childs_pipe_may_raise_einval_as_on_windows(monkeypatch):
    class DeadPipe:
        def write(self, *unused):
            raise OSError(errno.EINVAL, "Invalid argument")

        close = flush = write

    def dead_child(*arguments, start=subprocess.Popen, **keywords):
        child = start([sys.executable, "-c", "raise SystemExit(3)"], stdout=subprocess.PIPE)
        child.stdin = DeadPipe()
        return child

    monkeypatch.setattr(local_workers.subprocess, "Popen", dead_child)
    with closing(LocalWorkers(1)) as workers:
        assert list(in_order(workers, [Job(echo, 1, {})])) == [
            Failure("its process died (exit code 3)", died=True)
        ]


def test_on_windows_a_write_waits_for_a_reader_to_close_the_file(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "Access is denied")] * 2, Path.replace

    def replace_once_closed(draft, target):
        if refusals:
            raise refusals.pop()
        return replace(draft, target)

    monkeypatch.setattr("sys.platform", "win32")
    monkeypatch.setattr(Path, "replace", replace_once_closed)
    write_atomically(tmp_path / "result.json", "whole")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result.json", "whole")]
