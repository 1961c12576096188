"""Whatever stops long work, what was finished stays, and nobody sees a traceback."""

import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from processes import started, wait_for

import spider_agents
from spider_agents.players.search.weights_file import SHIPPED, read_weights

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

STOPPER = """
import os, signal, threading
from pathlib import Path

class Stopper:
    "Resigns every game, and stops the command in the fourth."
    games = 0

    def reset(self):
        self.games += 1
        if self.games == 4:
            {}

    def act(self, view):
        return None
"""


@pytest.fixture
def stopper(cli):
    yield lambda stop: Path("stopper.py").write_text(STOPPER.format(stop))
    sys.modules.pop("stopper", None)


def rows(path):
    return [(row["agent"], int(row["deal"])) for row in csv.DictReader(Path(path).read_text().splitlines())]


@pytest.mark.parametrize(
    ("stop", "code"),
    [
        ("signal.raise_signal(signal.SIGINT)", 130),
        ("signal.raise_signal(signal.SIGTERM)", 130),
        ("int('x')", 2),
    ],
)
def test_a_stopped_eval_keeps_its_finished_games(cli, stopper, stop, code):
    stopper(stop)
    line = "eval greedy stopper:Stopper --games 5 --time-limit 5 --csv games.csv"
    assert "Stopped after 8 games" in cli(line, code=code)
    assert rows("games.csv") == [
        *(("greedy", n) for n in range(5)),
        *(("stopper:Stopper", n) for n in range(3)),
    ]
    Path("games.csv").write_text("a whole result")
    assert "games-2.csv" in cli(line, "--force", code=code)
    assert Path("games.csv").read_text() == "a whole result"


def stop_at(share):
    return lambda activity, done: done >= share and signal.raise_signal(signal.SIGINT)


def test_python_gets_the_finished_games_with_the_exception():
    with pytest.raises(KeyboardInterrupt) as stop:
        spider_agents.evaluate("greedy", games=20, time_limit=9, progress=stop_at(0.5))
    assert (
        stop.value.finished.mean_score == spider_agents.evaluate("greedy", games=10, time_limit=9).mean_score
    )
    assert stop.value.finished.notes == ("stopped after 10 of 20 games",)
    with pytest.raises(KeyboardInterrupt) as stop:
        spider_agents.solve_deals(games=4, nodes=9, progress=stop_at(0.5))
    assert (stop.value.finished["games"], stop.value.finished["deals"]) == (2, "0:2")


def test_a_stopped_solve_prints_what_it_has(cli, monkeypatch):
    monkeypatch.setattr("spider_agents.cli.display._ProgressLines", lambda: stop_at(0.5))
    assert "Stopped after 2 games" in cli("solve --games 4 --nodes 9", code=130)


def ending(process):
    errors = process.communicate()[1]
    assert "Traceback" not in errors, errors
    return process.returncode, errors


PIPED = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}


@posix
@pytest.mark.slow
def test_a_killed_worker_gets_a_sentence(stopper):
    stopper("os.kill(os.getpid(), signal.SIGKILL)")
    with started("eval stopper:Stopper --games 20 --jobs 2", **PIPED) as process:
        code, errors = ending(process)
    assert (code, "worker process died" in errors) == (2, True)


# Python runs this first. The process that it is meant for waits in the middle of its imports.
SLOW_IMPORT = """
import sys, time
from pathlib import Path

def wait(event, details):
    in_worker = "-c" in sys.orig_argv
    if event == "import" and details[0] == {module!r} and in_worker == {worker}:
        Path("importing").touch()
        while not Path("go").exists():
            time.sleep(0.01)

sys.addaudithook(wait)
"""


@posix
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "module", "worker"),
    [
        ("eval greedy", "numba", False),
        ("eval pretrained", "torch", False),
        ("eval greedy --jobs 2", "numba", True),
    ],
)
def test_ctrl_c_during_start_up_is_quiet(cli, line, module, worker):
    Path("sitecustomize.py").write_text(SLOW_IMPORT.format(module=module, worker=worker))
    path = os.pathsep.join([str(Path.cwd()), *sys.path])
    with started(line, env=os.environ | {"PYTHONPATH": path}, **PIPED) as process:
        wait_for(Path("importing").exists, process)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        Path("go").touch()
        assert ending(process)[0] == 130


def test_a_ctrl_c_that_python_swallows_still_stops(cli, stopper):
    stopper(
        "type('Lost', (), {'__del__': lambda _: signal.raise_signal(2)})(); "
        "[threading.Event().wait(0.01) for _ in iter(int, 1)]"
    )
    assert "Stopped after 3 games" in cli("eval stopper:Stopper --games 5", code=130)


FIT = {"env": "SpiderLight-v0", "games": 130, "nodes": 20, "time_limit": 60}


def fitted(path):
    weights, record = read_weights(path)
    return weights, record | {"cpu_seconds": 0}


def crash(activity, share):
    if share > 0.7:
        raise MemoryError


@pytest.mark.slow
@pytest.mark.parametrize(
    "init", [None, SHIPPED / "light.npz", SHIPPED / "classic.npz"], ids=["new", "init", "large network"]
)
@pytest.mark.parametrize("stop", [stop_at(0.1), crash], ids=["ctrl-c", "crash"])
def test_a_resumed_fit_equals_one_that_never_stopped(cli, stop, init):
    spider_agents.fit_search("whole.npz", init=init, **FIT)
    with pytest.raises((KeyboardInterrupt, MemoryError)):
        spider_agents.fit_search("cut.npz", init=init, progress=stop, **FIT)
    assert read_weights("cut.npz")[1]["games"] == 50
    assert "--resume" in cli("fit-search --out cut.npz", code=2)
    assert "started with nodes=20" in cli("fit-search --out cut.npz --resume --nodes 30", code=2)
    assert "started with suits=1" in cli("fit-search --out cut.npz --resume --suits 2", code=2)
    cli("fit-search --out cut.npz --resume")
    np.testing.assert_equal(fitted("cut.npz"), fitted("whole.npz"))
    assert spider_agents.fit_search("cut.npz", resume=True, games=140)["games"] == 140
    assert "already had 140" in cli("fit-search --out cut.npz --resume --games 9", code=2)


@pytest.mark.slow
def test_a_fit_that_cannot_resume_says_so_and_keeps_the_weights(cli, caplog):
    line = "fit-search --out w.npz --games 1 --nodes 9 --resume"
    cli(line)
    assert "no fit to resume" in caplog.text
    Path("w.npz").write_bytes(before := (SHIPPED / "light.npz").read_bytes())
    assert "other weights" in cli(line, code=2)
    Path("w.npz.checkpoint").write_bytes(b"broken")
    assert "--init" in cli(line, code=2)
    Path("w.npz.checkpoint").unlink()
    assert "--init" in cli(line, code=2)
    assert Path("w.npz").read_bytes() == before


@pytest.mark.slow
def test_two_fits_do_not_share_a_file(cli):
    def meanwhile(activity, share):
        refusals.append(cli("fit-search --out w.npz --force", code=2))

    refusals = []
    spider_agents.fit_search("w.npz", games=1, nodes=9, progress=meanwhile)
    assert "in use" in refusals[0]


@pytest.mark.parametrize("stop", ["signal.raise_signal(signal.SIGTERM)", "int('x')"])
def test_a_stopped_eval_mixes_no_new_records_with_old_ones(cli, stopper, stop, caplog):
    def records(folder):
        return {file.relative_to(folder): file.read_text() for file in Path(folder).rglob("*.txt")}

    line = "eval greedy stopper:Stopper --records games --force --games"
    stopper(stop)
    cli(line, 3, "--time-limit", 5)
    old = records("games")
    assert "games-2" in cli(line, 5, "--time-limit", 6, code=2 if "int" in stop else 130)
    assert records("games") == old
    assert len(records("games-2")) == 8
    cli(line, 3, "--time-limit", 6)
    assert records("games").items() < records("games-2").items()
    assert not Path("games-3").exists()
    cli(line, 1)
    assert "still holds 4 earlier records" in caplog.text
