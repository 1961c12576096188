"""Global variables and class attributes resume exactly, or are refused by name."""

import importlib
import json
import sys

import numpy as np
import pytest

import spider_agents
from spider_agents.models.tensor_file import read_tensors, write_tensors
from spider_agents.training.run_folder import CHECKPOINT_FORMAT, RunFolder


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)
    monkeypatch.setattr("spider_agents.training.loop.sb3_archive", lambda *arguments: b"")


def imported_anew():
    """Return the module as a new process would have it."""
    sys.modules.pop("state_in_globals", None)
    return importlib.import_module("state_in_globals")


def run(folder, algo, steps, stop_at=None):
    """Start or resume a run, and return the rows of its log."""
    resume = RunFolder(folder).checkpoint.exists()
    settings = {"algo": algo, "steps": steps, "eval_games": 0, "resume": resume}
    spider_agents.train(folder, callback=lambda row: row["steps"] != stop_at, **settings)
    return [{**row, "seconds": 0} for row in RunFolder(folder).read_log()]


@pytest.mark.parametrize("anew", [(True, True), (False, True), (False, False)])
def test_globals_resume_exactly_in_a_new_process_or_in_the_same(anew):
    whole = run("whole", imported_anew().Scattered, 6)
    module = imported_anew()
    run("cut", module.Scattered, 6, stop_at=2)
    for is_new, stop_at in zip(anew, (4, None), strict=True):
        module = imported_anew() if is_new else module
        cut = run("cut", module.Scattered, 6, stop_at)
    assert repr(cut) == repr(whole)


@pytest.mark.parametrize("algo", ["InLibraryObjects", "ImportingLate"])
def test_state_behind_a_library_or_a_local_import_resumes_exactly(algo):
    whole = run("whole", getattr(imported_anew(), algo), 4)
    run("cut", getattr(imported_anew(), algo), 4, stop_at=2)
    assert repr(run("cut", getattr(imported_anew(), algo), 4)) == repr(whole)


def test_a_checkpoint_never_holds_the_environment_variables(monkeypatch):
    monkeypatch.setenv("SPIDER_GYM_TEST_TOKEN", "")
    run("run", imported_anew().SettingTheEnvironment, 2)
    stored = RunFolder("run").checkpoint.read_bytes()
    assert b"a secret" not in stored
    assert b"a secret".hex().encode() not in stored


@pytest.mark.parametrize("is_new", [True, False])
def test_globals_follow_a_larger_budget(is_new):
    whole = run("whole", imported_anew().Scattered, 6)
    run("extended", (module := imported_anew()).Scattered, 3)
    extended = run("extended", (imported_anew() if is_new else module).Scattered, 6)
    assert repr(extended[3:]) == repr(whole[3:])


def test_what_training_only_reads_or_only_writes_is_left_alone():
    run("run", imported_anew().Scattered, 4, stop_at=2)
    assert RunFolder("run").checkpoint.stat().st_size < sys.modules["state_in_globals"].table.nbytes
    module = imported_anew()
    module.scale, module.appended[:], module.assigned["mine"] = 2.0, ["mine"], 1
    assert [row["scale"] for row in run("run", module.Scattered, 4)] == [1, 1, 2, 2]
    assert (module.appended[0], len(module.appended), module.assigned["mine"]) == ("mine", 3, 1)
    assert module.progress.tasks[0].completed == 2


@pytest.mark.parametrize(
    ("algo", "message"),
    [
        ("Ticking", r"global state_in_globals\.ticks holds a count.*`transient`"),
        ("Listing", r"global state_in_globals\.rows holds a Rows"),
        ("Locking", r"global state_in_globals\.Base\.latest\[0\] holds a lock"),
    ],
)
def test_a_global_that_cannot_be_stored_is_refused_by_name(algo, message):
    with pytest.raises(ValueError, match=message):
        run("run", getattr(imported_anew(), algo), 4)


def test_a_checkpoint_cannot_take_a_function_from_the_imports():
    run("run", imported_anew().Importing, 4, stop_at=2)
    arrays, description = read_tensors(file := RunFolder("run").checkpoint, CHECKPOINT_FORMAT)
    roots, nodes, *rest = json.loads(arrays["objects"].tobytes())
    nodes[label := "global state_in_globals.getpid"] = ["constant"]
    roots["global state_in_globals.Importing.numbers"] = ["same", label]
    text = json.dumps([roots, nodes, *rest]).encode()
    write_tensors(file, arrays | {"objects": np.frombuffer(text, np.uint8)}, description)
    with pytest.raises(ValueError, match=r"no longer makes global state_in_globals\.getpid"):
        run("run", imported_anew().Importing, 4)


def test_a_transient_global_starts_anew():
    run("run", imported_anew().TickingAnew, 4, stop_at=2)
    assert [row["tick"] for row in run("run", imported_anew().TickingAnew, 4)] == [0, 1, 0, 1]
