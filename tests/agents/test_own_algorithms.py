"""Users' algorithms on `Algorithm`, in `train` and in benchmarks."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import spider_agents
from spider_agents import train
from spider_agents.algorithms import make_settings
from spider_agents.benchmarking.plan import make_plan
from spider_agents.support.own_code import imported
from spider_agents.training.learner import Learner
from spider_agents.training.memory import peak_memory
from spider_agents.training.run_folder import RunFolder
from spider_gym import VALIDATION_DEALS, layout

pytestmark = pytest.mark.usefixtures("toys")

ROOT = Path(__file__).parents[2]
SMALL = {"algo": "toys:Reinforce", "steps": 200, "eval_games": 0, "time_limit": 10}
RECURRENT = "examples.recurrent_ppo:RecurrentPpo"
PROTOCOL = {
    "envs": "SpiderLight-v0",
    "seeds": 1,
    "steps": 128,
    "games": 2,
    "curve_games": 1,
    "curve_points": 2,
}


def model(run):
    return Path(run, "policy.safetensors").read_bytes()


@pytest.mark.slow
def test_an_algorithm_needs_no_stable_baselines():
    code = "import sys, spider_agents; spider_agents.PPO; print('stable_baselines3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"algo": "toys:Habits"},
        {"observation": "cards", "critic": "privileged", "deals": 2, "curriculum": {0.4: {"suits": 2}}},
        {"algo": RECURRENT, "num_envs": 4, "batch_size": 16},
        {"algo": RECURRENT, "num_envs": 4, "batch_size": 32, "critic": "privileged"},
    ],
    ids=str,
)
def test_all_that_an_algorithm_keeps_resumes_exactly(changes, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    train("whole", **SMALL | changes)
    train("cut", callback="toys:at_once", **SMALL | changes)
    while "stopped_early" in train("cut", resume=True, trust_code=True, callback="toys:at_once"):
        assert model("cut") != model("whole")
    assert model("cut") == model("whole")


def test_steps_are_counted_and_the_log_takes_columns_as_they_come(cli):
    cli("train --out run --algo toys:Reinforce --steps 60 --eval-games 1 --time-limit 9 --set lengths=[5,3]")
    log = RunFolder("run").read_log()
    assert [row["steps"] for row in log] == [20, 32, 52, 64]
    assert [row["late, and odd"] == 1 for row in log] == [False, True, False, False]
    assert sum(row["games"] for row in log) == 4
    assert json.loads(Path("run/settings.json").read_text())["settings"]["temperature"] == 1.0


def test_a_model_with_a_built_in_network_needs_no_trust_but_its_run_does(cli):
    train("run", **SMALL | {"algo": imported("toys:Reinforce"), "policy": "mlp", "width": 4})
    del sys.modules["toys"]
    cli("eval run --games 1 --time-limit 5")
    assert "--trust-code" in cli("train --out run --resume", code=2)
    assert "toys" not in sys.modules
    cli("train --out run --resume --trust-code --steps 300 --set temperature=1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("toys:Net", "is no algorithm"),
        ("toys:track", "is no algorithm"),
        ("spider_agents:Algorithm", "needs a method update"),
        ("toys:Reinforce --set temperatur=2", "did you mean 'temperature'"),
        ("toys:Reinforce --set temperature=hot", "temperature must be a number"),
        ("toys:Reinforce --set gamma=0.9", "does not use gamma"),
        ("toys:Slip --set slip=lock", "self.lock holds a lock, which a checkpoint cannot store"),
        ("toys:Slip --set slip=idle", "took no step"),
        ("toys:Slip --set slip=network", "replaced self.network"),
        ("toys:Slip --set slip=steps", "cannot log 'steps'"),
        ("toys:Slip --set slip=vector", "must be one number"),
        ("toys:Slip --set slip=number", "must return a dict"),
        ("toys:Slip --set slip=3", "slip must be a string"),
        ("toys:Reinforce --policy toys:Counter", "is recurrent, so call it with a state"),
        ("ppo --policy toys:Counter", "is recurrent, and ppo carries no state"),
    ],
)
def test_a_slip_is_named(cli, flags, message):
    assert message in cli(f"train --out run --steps 9 --eval-games 0 --algo {flags}", code=2)


def test_a_network_without_parameters_gets_its_result():
    assert train("run", **SMALL | {"algo": "toys:Slip", "policy": "toys:Table", "eval_games": 1})[
        "evaluation"
    ]


def test_an_algorithms_defaults_can_be_changed_in_part_or_switched_off():
    defaults = {
        "policy": "toys:Net",
        "policy_kwargs": {"width": 4, "dropout": 0},
        "deals": 5,
        "batch_size": 2,
    }
    imported("toys:Slip").defaults = defaults
    changed = make_settings(
        {"algo": "toys:Slip", "policy_kwargs": {"width": 6}, "deals": None, "batch_size": None}
    )
    assert (changed.policy_kwargs, changed.deals, changed.batch_size) == (
        {"width": 6, "dropout": 0},
        None,
        None,
    )
    assert peak_memory(changed)
    assert make_settings({"algo": "toys:Slip", "policy": "mlp"}).policy_kwargs is None


@pytest.mark.parametrize("name", ["suits", "steps", "callback", "stage", "two words"])
def test_a_setting_cannot_take_a_name_that_is_in_use(name):
    imported("toys:Slip").defaults = {name: 1}
    with pytest.raises(ValueError, match=f"defaults cannot set '{name}'"):
        make_settings({"algo": "toys:Slip"})


def test_a_step_tells_where_a_game_ended_and_the_games_go_on_with_new_ones():
    games = Learner(make_settings({"algo": "toys:Slip", "stall_limit": 2, "time_limit": 3})).algorithm.games
    clock = layout.FEATURE_NAMES.index("time")
    steps = [
        (games.step([0, 230 + n]), games.starts.tolist(), games.observations[:, clock]) for n in range(3)
    ]
    assert [step.truncated.tolist() for step, *_ in steps] == [[False, False], [True, False], [False, False]]
    assert [step.terminated.tolist() for step, *_ in steps] == [[False, False], [False, False], [False, True]]
    assert [starts for _, starts, _ in steps] == [[False, False], [True, False], [False, True]]
    ended, now = (
        torch.round(600 * each).tolist() for each in (steps[1][0].next_observations[:, clock], steps[1][2])
    )
    assert (ended, now) == ([2, 2], [0, 2])
    assert torch.equal(torch.tensor(games.view(0).observation()), games.observations[0])


@pytest.mark.slow
@pytest.mark.parametrize("ray", [None, "local"])
def test_every_setting_works_in_a_sweep(ray):
    tiny = {"num_envs": 4, "policy": "toys:Net", "policy_kwargs": {"width": 4}, "observation": "cards"}
    train("start", **SMALL)
    sweep = [
        {
            "algo": "a2c",
            "name": "own",
            "critic": ["ordinary", "privileged"],
            "deals": 2,
            "device": "cpu",
            **tiny,
        },
        {"algo": "toys:Reinforce", "curriculum": {"0": {"suits": 2}, "0.5": {}}, "callback": "toys:at_once"},
        {"algo": "bc", "observation": "cards", "batch_size": 8, "width": 4},
        {"algo": "a2c", "init": "start", "num_envs": 4},
    ]
    keys = {"sweep": sweep, "references": "start", "trust_code": True, "ray": ray, **PROTOCOL}
    results = spider_agents.benchmark("out", **keys)
    assert not results.failures
    assert [run["steps"] for run in results.runs] == [128, 128, 32, 128, 128]
    assert len(results.references) == 1
    with Path("out/runs.csv").open() as file:
        assert [bool(row["pool_mean_score"]) for row in csv.DictReader(file)] == [True] * 2 + [False] * 3
    report = results.report.read_text()
    assert report.count("has a privileged critic") == 1
    assert report.partition("## Generalisation")[2].partition("##")[0].count("| SpiderLight-v0 |") == 2
    if ray:
        here, there = (
            spider_agents.evaluate("start", games=2, trust_code=True, ray=each) for each in (None, ray)
        )
        assert here.mean_score == there.mean_score


@pytest.mark.slow
def test_a_users_run_goes_on_in_a_benchmark_and_a_tracker_changes_no_result():
    keys = {"references": [], "jobs": 1, **PROTOCOL}
    crashing = {"algo": "toys:Reinforce", "callback": "toys:down"}
    assert spider_agents.benchmark("cut", sweep=crashing, **keys).failures
    Path("mended").touch()
    assert not spider_agents.benchmark("cut", sweep=crashing, **keys).failures
    assert not Path("cut/set-aside").exists()
    (run,) = spider_agents.benchmark("whole", sweep=crashing | {"callback": "toys:track"}, **keys).runs
    cut, whole = (model(next(Path(name).glob("runs/*/*/seed-0"))) for name in ("cut", "whole"))
    assert cut == whole
    assert json.loads(Path(f"rows-{run['seed']}.jsonl").read_text().splitlines()[-1])["steps"] == run["steps"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "toys:Broken", "policy_kwargs": {"fault": "narrow"}}, "toys:Broken must return"),
        ({"callback": "toys:nothing"}, "no function or class"),
        ({"device": "cuda:99"}, "cannot use device=cuda:99"),
        ({"policy": "__main__:Net"}, "move it to a module"),
        ({"algo": "dqn", "critic": "privileged"}, "dqn does not use critic"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused_at_once(settings, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.benchmark("out", sweep={"algo": "ppo", **settings}, references=[])
    assert not Path("out").exists()


def test_a_class_that_is_no_algorithm_is_still_taken_for_a_generator():
    entries = make_plan({"algos": "toys:Updates,toys:Reinforce", "references": []}).entries
    assert [entry.uses_train for entry in entries] == [False, True]


@pytest.mark.slow
def test_the_recurrent_example_replays_its_rollouts_from_the_stored_state_and_learns(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    rows = []
    train(
        "still",
        **SMALL | {"algo": RECURRENT, "num_envs": 8, "batch_size": 64, "steps": 640},
        callback=rows.append,
    )
    assert [row["approx_kl"] for row in rows] == pytest.approx([0] * 10, abs=1e-7)
    train("run", algo=RECURRENT, steps=300_000, threads=1, eval_games=0)
    learned = spider_agents.evaluate("run", deals=VALIDATION_DEALS[:40], trust_code=True)
    assert learned.mean_score > 1200
