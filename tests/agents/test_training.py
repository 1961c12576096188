import errno
import json
import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from sb3_contrib import MaskablePPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spider_agents
from spider_agents.algorithms import make_settings
from spider_agents.training.learner import Learner
from spider_agents.training.run_folder import RunFolder
from spider_agents.training.runs import train_watched
from spider_gym import VALIDATION_DEALS, Game

TINY = {"num_envs": 8, "rollout_steps": 16, "batch_size": 64, "width": 8, "eval_games": 0, "time_limit": 40}
FLAGS = " ".join(f"--set {name}={value}" for name, value in TINY.items())
ROLLOUT = 128


@pytest.fixture(autouse=True)
def _quick_curves(request, monkeypatch):
    if "whole" not in request.node.name:
        monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)


def train(out, rollouts=4, **settings):
    return spider_agents.train(out, **{**TINY, "steps": rollouts * ROLLOUT, **settings})


def model(out):
    return (out / "policy.safetensors").read_bytes()


def logged_steps(out):
    return [row["steps"] for row in RunFolder(out).read_log()]


def test_a_whole_run_leaves_its_files(cli, tmp_path):
    printed = cli(f"train --out [red]run --steps 200 {FLAGS.replace('eval_games=0', 'eval_games=2')}")
    out = tmp_path / "[red]run"
    assert all(word in printed for word in ("trained", "greedy", "random", "[red]run"))
    result = json.loads((out / "result.json").read_text())
    assert (result["steps"], result["evaluation"]["deals"]) == (256, "1000000:1000002")
    assert json.loads((out / "settings.json").read_text())["versions"]["torch"] == version("torch")
    assert (out / "learning-curve.png").read_bytes().startswith(b"\x89PNG")
    board = EventAccumulator(str(out / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("train/value_loss")] == logged_steps(out) == [128, 256]

    assert {each["deals"] for each in result["baselines"].values()} == {"1000000:1000002"}
    again = json.loads(cli("eval [red]run --deals 1000000:1000002 --json"))
    assert again["mean_score"] == result["evaluation"]["mean_score"]
    assert "[red]run" in cli("eval [red]run --games 1")
    view = Game(deal=0).view()
    chosen = MaskablePPO.load(out / "model.zip").predict(
        view.observation(), action_masks=view.action_mask(prune=True), deterministic=True
    )
    assert chosen[0] == spider_agents.make(out).act(view)
    assert "would run the code" in cli("eval [red]run/model.zip", code=2)


@pytest.mark.parametrize("policy", ["structured", "mlp"])
def test_the_seed_and_steps_decide_the_model(tmp_path, policy):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(tmp_path / name, seed=seed, policy=policy)
    assert model(tmp_path / "a") == model(tmp_path / "b") != model(tmp_path / "c")


def stop_after(rollouts, stop):
    def progress(activity, share):
        if share == rollouts / 4:
            stop()

    return progress


def crash():
    raise MemoryError


@pytest.mark.parametrize("checkpoint_seconds", [0, 1000])
@pytest.mark.parametrize("stop", [crash, lambda: signal.raise_signal(signal.SIGINT)], ids=["crash", "ctrl-c"])
def test_a_resumed_run_equals_one_that_never_stopped(tmp_path, monkeypatch, stop, checkpoint_seconds):
    monkeypatch.setattr("spider_agents.training.loop.CHECKPOINT_SECONDS", checkpoint_seconds)
    train(tmp_path / "whole")
    with pytest.raises((MemoryError, KeyboardInterrupt)):
        train(tmp_path / "cut", progress=stop_after(3, stop))
    assert not (tmp_path / "cut/result.json").exists()
    spider_agents.train(tmp_path / "cut", resume=True)
    assert model(tmp_path / "cut") == model(tmp_path / "whole")
    assert logged_steps(tmp_path / "cut") == [128, 256, 384, 512]
    board = EventAccumulator(str(tmp_path / "cut/tensorboard")).Reload()
    assert [event.step for event in board.Scalars("train/value_loss")] == [128, 256, 384, 512]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_the_command_resumes_after_a_signal(cli, tmp_path, name, code):
    line = f"train --out run --minutes 1000 {FLAGS}"
    with subprocess.Popen(
        [sys.executable, "-m", "spider_agents", *line.split()], stderr=subprocess.PIPE
    ) as child:
        try:
            while len(logged_steps(tmp_path / "run")) < 2 and child.poll() is None:
                time.sleep(0.05)
            assert "in use" in cli("train --out run --resume", code=2)
        finally:
            child.send_signal(getattr(signal, name))
        errors = child.communicate()[1].decode()
    assert child.returncode == code
    assert ("--resume" in errors) == (name == "SIGINT")
    rollouts = len(logged_steps(tmp_path / "run")) + 2
    cli(f"train --out run --resume --steps {rollouts * ROLLOUT}")
    assert logged_steps(tmp_path / "run") == [ROLLOUT * (i + 1) for i in range(rollouts)]


def test_a_run_is_never_overwritten_but_can_be_extended(tmp_path):
    result, before = train(tmp_path, 2), model(tmp_path)
    with pytest.raises(ValueError, match="already holds a run"):
        train(tmp_path, 2)
    with pytest.raises(ValueError, match="started with seed=0"):
        train(tmp_path, 2, resume=True, seed=1)
    assert spider_agents.train(tmp_path, resume=True) == result
    assert model(tmp_path) == before
    assert train(tmp_path, 3, resume=True)["steps"] == 3 * ROLLOUT
    assert model(tmp_path) != before


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(ValueError, match="not an empty folder"):
        train(tmp_path, resume=True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_minutes_are_a_budget(tmp_path):
    assert spider_agents.train(tmp_path, minutes=0.003, **TINY)["seconds"] >= 0.18


def test_the_default_rate_does_not_ruin_the_pretrained_policy(tmp_path):
    settings = {"num_envs": 16, "rollout_steps": 8, "batch_size": 64, "eval_games": 0}
    spider_agents.train(tmp_path, env="SpiderTwoSuit-v0", init="pretrained", steps=1024, **settings)
    assert spider_agents.evaluate(tmp_path, deals=VALIDATION_DEALS[:20]).win_rate >= 0.75


class Renamed(spider_agents.PPO):
    pass


class Slower(spider_agents.PPO):
    defaults = {"learning_rate": 0.001}  # noqa: RUF012


@pytest.mark.parametrize(
    ("given", "rate"),
    [
        ({"algo": "ppo"}, 0.0005),
        ({"algo": "a2c"}, 0.0004),
        ({"algo": "dqn"}, 0.0002),
        ({"algo": "bc"}, 0.0003),
        ({"algo": Renamed}, 0.0005),
        ({"algo": Slower}, 0.001),
        ({"learning_rate": 0.005}, 0.005),
        ({"init": None}, 0.005),
    ],
)
def test_init_lowers_only_a_built_in_default_rate(given, rate):
    assert make_settings({"init": "pretrained"} | given).learning_rate == rate


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algo pop", "did you mean 'ppo'"),
        ("--env Spider-v0", "unknown env"),
        ("--steps 5 --minutes 1", "not both"),
        ("--minutes nan", "minutes must be"),
        ("--minutes inf", "minutes must be"),
        ("--set minutes=NaN", "minutes must be"),
        ("--steps 0", "steps must be"),
        ("--algo a2c --set epochs=2", "a2c does not use epochs: that is a setting of ppo"),
        ("--algo dqn --set clip_range=0.2", "dqn does not use clip_range"),
        ("--algo dqn --set buffer_size=10", "must hold"),
        ("--algo dqn --set exploration=NaN", "exploration must be"),
        ("--dataset mine-v0", "ppo does not use dataset"),
        ("--algo bc", "name one with --dataset"),
        ("--set gama=1", "did you mean 'gamma'"),
        ("--set out=x", "unknown setting"),
        ("--set gamma", "NAME=VALUE"),
        ("--set gamma=high", "gamma must be"),
        ("--seed 1 --set seed=2", "given twice"),
        ("--set batch_size=1000", "must divide"),
        ("--set num_envs=65536 --set rollout_steps=65536", "GB: lower num_envs or rollout_steps"),
        ("--algo dqn --set batch_size=16e6 --set width=4096", "GB: lower batch_size"),
        ("--init nowhere", "does not exist"),
        ("--init pretrained --policy mlp", "policy=afterstate"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(cli, tmp_path, flags, message):
    assert message in cli(f"train --out run {flags}", code=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data[:-5] + b"wrong", lambda data: b""]
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    train(tmp_path, 1)
    (tmp_path / "policy.safetensors").write_bytes(damage(model(tmp_path)))
    with pytest.raises(ValueError, match="damaged"):
        spider_agents.make(tmp_path)


def files(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "settings.json", "progress.csv"])
def test_a_damaged_file_stops_an_extension_before_it_changes_anything(cli, tmp_path, name):
    train(tmp_path, 1)
    (tmp_path / name).write_bytes(b"\xff" + (tmp_path / name).read_bytes()[:-9] + b"\n")
    before = files(tmp_path)
    assert f"{name} is damaged" in cli("train --out . --resume --steps 500", code=2)
    assert files(tmp_path) == before


def test_the_checkpoint_of_another_run_is_refused(tmp_path):
    train(tmp_path / "a", 1), train(tmp_path / "b", 1, width=4)
    (tmp_path / "b/checkpoint.safetensors").replace(tmp_path / "a/checkpoint.safetensors")
    with pytest.raises(ValueError, match="does not belong"):
        train(tmp_path / "a", 2, resume=True)
    assert (tmp_path / "a/result.json").exists()


def test_a_run_without_its_checkpoint_keeps_its_model(tmp_path):
    train(tmp_path, 1)
    (tmp_path / "checkpoint.safetensors").unlink(), (tmp_path / "result.json").unlink()
    before = files(tmp_path)
    with pytest.raises(ValueError, match="--init"):
        spider_agents.train(tmp_path, resume=True)
    assert files(tmp_path) == before


def test_resuming_repairs_a_damaged_model(tmp_path):
    result, before = train(tmp_path, 1), model(tmp_path)
    (tmp_path / "policy.safetensors").write_bytes(before[:100])
    assert spider_agents.train(tmp_path, resume=True) == result
    assert model(tmp_path) == before


def fill_disk(monkeypatch, name):
    """Writing to the files with this in their names gets half of the way."""
    real_open = Path.open

    def opened(path, mode="r", *arguments, **keywords):
        file = real_open(path, mode, *arguments, **keywords)
        if name in path.name and mode in ("wb", "ab"):
            write = file.write

            def fail(content):
                write(content[: len(content) // 2])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

            file.write = fail
        return file

    monkeypatch.setattr(Path, "open", opened)


@pytest.mark.parametrize(
    "name", ["settings.json", "progress.csv", "tfevents", "checkpoint", "policy", "model.zip", "result.json"]
)
def test_a_full_disk_is_named_and_spoils_nothing(cli, tmp_path, monkeypatch, name):
    out = tmp_path / "run"
    result = train(out, 1)
    with monkeypatch.context() as patch:
        fill_disk(patch, name)
        errors = cli(f"train --out run --resume --steps {3 * ROLLOUT}", code=2)
    assert all(words in errors for words in ("No space left", name, "--resume"))
    kept = "result.json" if name == "settings.json" else "earlier-result.json"
    assert json.loads((out / kept).read_text()) == result
    assert not list(out.glob(".*.tmp"))

    train(tmp_path / "spared", 1)
    for folder in (out, tmp_path / "spared"):
        train(folder, 3, resume=True)
    assert model(out) == model(tmp_path / "spared")
    assert logged_steps(out) == [128, 256, 384]


def test_a_diverged_update_is_never_saved(tmp_path):
    def poison(training):
        next(training.learner.model.network.parameters()).data.fill_(np.nan)

    train(tmp_path, 1)
    before = model(tmp_path)
    with pytest.raises(ValueError, match="diverged"):
        train_watched(RunFolder(tmp_path), True, lambda *_: None, {"steps": 4 * ROLLOUT}, poison)
    assert model(tmp_path) == before


@pytest.mark.slow
def test_a_short_run_learns_to_win(tmp_path):
    spider_agents.train(tmp_path, steps=400_000, eval_games=0)
    scores = [row["mean_score"] for row in RunFolder(tmp_path).read_log() if row["games"]]
    assert np.mean(scores[-5:]) > 3 * np.mean(scores[:5])
    assert spider_agents.evaluate(tmp_path, deals=VALIDATION_DEALS[:40]).win_rate >= 0.7


def test_resuming_nothing_starts_a_run_and_says_so(tmp_path, caplog):
    assert train(tmp_path / "misspelt", 1, resume=True)["steps"] == ROLLOUT
    assert "misspelt holds no run to resume" in caplog.text
    caplog.clear()
    train(tmp_path / "misspelt", 2, resume=True)
    assert not caplog.text


def test_every_earlier_result_is_kept(tmp_path):
    for rollouts in (1, 2, 3, 4):
        train(tmp_path, rollouts, resume=True)
    steps = {path.stem: json.loads(path.read_text())["steps"] for path in tmp_path.glob("*result*.json")}
    assert steps == {"earlier-result-2": 128, "earlier-result-3": 256, "earlier-result": 384, "result": 512}


def test_whole_floats_are_whole_numbers(cli):
    cli(f"train --out run --algo dqn --steps 1e2 --set buffer_size=1e3 --set target_interval=1_000 {FLAGS}")
    settings = RunFolder("run").read_settings()
    assert repr((settings.steps, settings.buffer_size, settings.target_interval)) == "(100, 1000, 1000)"


@pytest.mark.parametrize("work", ["train", pytest.param("fit", marks=pytest.mark.slow)])
def test_compiling_is_not_counted_as_learning(tmp_path, monkeypatch, work):
    def compile_slowly(*unused):
        with global_compiler_lock:
            now[0] += 100
        now[0] += 2

    now, update = [0.0], Learner.update
    for clock in ("time.process_time", "time.perf_counter"):
        monkeypatch.setattr(clock, lambda: now[0])
    monkeypatch.setattr(Learner, "update", lambda *arguments: compile_slowly() or update(*arguments))
    if work == "train":
        result = train(tmp_path, 1)
        assert (result["seconds"], result["cpu_seconds"]) == pytest.approx((2, 2))
    else:
        assert (
            spider_agents.fit_search(tmp_path / "w", games=1, nodes=9, progress=compile_slowly)["cpu_seconds"]
            == 2
        )


def test_a_stopped_extension_leaves_no_archive_of_the_earlier_model(tmp_path):
    train(tmp_path, 1)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, 9, resume=True, callback=lambda row: signal.raise_signal(signal.SIGINT))
    assert not (tmp_path / "model.zip").exists()
    train(tmp_path, 9, resume=True)
    assert MaskablePPO.load(tmp_path / "model.zip").num_timesteps == 9 * ROLLOUT
