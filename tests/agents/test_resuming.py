"""Whatever an algorithm keeps either resumes exactly, or is refused by name."""

import json
import random
import shutil
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
import ways_to_keep_state as ways
from stand_in_device import DEVICE, StandIn

import spider_agents
from spider_agents.algorithms import make_settings
from spider_agents.models.model import Model
from spider_agents.models.tensor_file import read_tensors, write_tensors
from spider_agents.training.loop import Training
from spider_agents.training.run_folder import CHECKPOINT_FORMAT, RunFolder

SAMPLES = Path(__file__).parents[1] / "samples"
KEEPER = "ways_to_keep_state:Keeper"


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)
    monkeypatch.setattr("spider_agents.training.loop.sb3_archive", lambda *arguments: b"")
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def run(name, way, updates=None, **changes):
    """Start or resume a run, and stop it after so many updates in all."""
    settings = make_settings({"algo": KEEPER, "way": way, "steps": 4, "threads": 1} | changes)
    Path(name).mkdir(exist_ok=True)
    training = Training(RunFolder(name), settings, None)
    training.run(lambda *_: None, lambda _: None, lambda row: training.learner.updates == updates)
    return training


def model(name):
    return Path(name, "policy.safetensors").read_bytes()


def results(name):
    return [row["result"] for row in RunFolder(name).read_log()]


@pytest.mark.parametrize("way", ways.EXACT)
def test_state_resumes_exactly(way):
    run("whole", way, 4, steps=9)
    for updates in (2, 3, 4):  # the second resumption stores again what the first has restored
        run("cut", way, updates, steps=9)
    assert model("cut") == model("whole")


@pytest.mark.parametrize("way", ways.REFUSED)
def test_state_that_cannot_be_stored_is_refused_by_name_at_once(way):
    with pytest.raises(ValueError, match=ways.REFUSED[way]):
        run("run", way)
    assert len(RunFolder("run").read_log()) <= 1


@pytest.mark.parametrize("way", ways.BUDGETED)
def test_a_larger_budget_goes_on_with_the_new_schedule(way):
    run("whole", way, steps=8)
    run("extended", way, steps=4)
    run("extended", way, 6, steps=8)
    run("extended", way, steps=8)
    assert results("extended")[4:] == results("whole")[4:]
    assert results("extended")[:4] != results("whole")[:4]


def test_a_larger_budget_is_refused_if_it_resizes_what_updates_have_filled():
    run("run", "record_as_long_as_the_budget")
    with pytest.raises(ValueError, match=r"updates changed self\.kept, and `setup` now resizes it"):
        run("run", "record_as_long_as_the_budget", steps=8)


def test_a_larger_budget_keeps_a_copy_of_the_model_that_the_run_started_from():
    run("start", "normaliser_in_the_policy", seed=1)
    keys = {"algo": KEEPER, "way": "reference_policy", "eval_games": 0, "trust_code": True}
    spider_agents.train("whole", init="start", steps=4, **keys)
    spider_agents.train("extended", init="start", steps=2, **keys)
    shutil.rmtree("start")
    spider_agents.train("extended", resume=True, steps=4, **keys)
    assert model("extended") == model("whole")
    assert spider_agents.load_model("whole", trust_code=True).network.normaliser.count == 4


def test_a_larger_budget_gives_load_state_dict_what_state_dict_added():
    run("run", "heap", algo="ways_to_keep_state:Checking")
    assert run("run", "heap", algo="ways_to_keep_state:Checking", steps=5).learner.algorithm.earlier == 4


def test_a_saved_model_plays_as_the_trained_network_does():
    learner = run("run", "annealed_attributes_of_the_policy").learner
    loaded, games = spider_agents.load_model("run", trust_code=True), learner.algorithm.games
    assert (loaded.network.normaliser.count, loaded.network.dropout.p) == (4, 0.5**5)
    for ours, theirs in zip(
        *(each(games.observations, games.masks) for each in (learner.network, loaded)), strict=True
    ):
        assert torch.equal(ours, theirs)
    assert Model.load(Path("run/policy.safetensors"), True).to_bytes() == model("run")


@pytest.mark.parametrize(("way", "version"), [("heap", 3), ("normaliser_in_the_policy", 4)])
def test_only_a_model_with_changed_attributes_needs_format_4(way, version):
    result = spider_agents.train("run", algo=KEEPER, way=way, steps=2, eval_games=0)
    assert read_tensors(Path("run/policy.safetensors"), 4)[1]["format"] == version
    assert spider_agents.train("run", algo=KEEPER, policy=ways.Net, resume=True) == result


def test_a_run_resumes_on_another_device_and_back():
    keys = {"algo": "ways_to_keep_state:OnDevice", "policy": "mlp", "width": 2}
    run("whole", "", **keys)
    run("moved", "", 1, **keys)
    with StandIn():
        assert run("moved", "", 3, device=str(DEVICE), **keys).learner.algorithm.device == str(DEVICE)
    run("moved", "", **keys)
    assert model("moved") == model("whole")


@pytest.mark.parametrize("name", ["os:system", "builtins:eval", "torch:load", "ways_to_keep_state:os.system"])
def test_a_checkpoint_cannot_name_a_function_that_runs_code(name):
    run("run", "partial_made_later", 2)
    arrays, description = read_tensors(file := Path("run/checkpoint.safetensors"), CHECKPOINT_FORMAT)
    text = arrays["objects"].tobytes().replace(b'"torch:mul"', json.dumps(name).encode())
    write_tensors(file, arrays | {"objects": np.frombuffer(text, np.uint8)}, description)
    with pytest.raises(ValueError, match=f"it names {name}.*may not name"):
        run("run", "partial_made_later")


@pytest.mark.slow
def test_a_deque_of_300_000_transitions_is_stored_and_restored():
    training = run("run", "heap", 1)
    observations = torch.rand(300_001, 8).unbind()
    training.learner.algorithm.replay = deque(
        (observations[i], i, random.random(), observations[i + 1], False) for i in range(300_000)
    )
    training._save()
    replay = run("run", "heap", 2).learner.algorithm.replay
    assert [each[1:3] for each in replay] == [each[1:3] for each in training.learner.algorithm.replay]
    assert torch.equal(replay[-1][3], observations[-1])
    assert replay[0][3].data_ptr() == replay[1][0].data_ptr()


def test_a_stored_run_of_format_4_plays_and_goes_on():
    shutil.copytree(SAMPLES / "run-format-4", "run")
    assert spider_agents.load_model("run", trust_code=True).network.normaliser.count == 2
    resumed, whole = (run(name, "stored_sample").learner.algorithm for name in ("run", "whole"))
    assert repr(resumed.kept[1]) == repr(whole.kept[1])
    torch.testing.assert_close(resumed.kept[3][0].weight, whole.kept[3][0].weight)
    torch.testing.assert_close(resumed.net.normaliser.mean, whole.net.normaliser.mean)
