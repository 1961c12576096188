"""What `speed` times and reports. No test depends on how long anything takes."""

import json

import numpy as np
import pytest

import spider_agents
from spider_agents.speed import envs, stopwatch


@pytest.mark.slow
def test_each_row_stands_beside_its_peer(cli):
    rows = {row["name"]: row for row in json.loads(cli("speed --seconds 0.1 --num-envs 8 --json"))["rows"]}
    assert all(row["per_second"] > 0 and row["peer"] in (None, *rows) for row in rows.values())
    peers = {
        "make_vec, 8 games": "CartPole-v1",
        "make_vec, 8 games, observation=compact, copy=False": "CartPole-v1",
        "make_vec, 32 games, threads=2": "make_vec, 32 games",
        "train": None,
        "train, threads=2": "train",
    }
    assert {name: rows[name]["peer"] for name in peers} == peers


def test_without_the_extra_it_times_the_envs_and_says_what_is_missing(cli, monkeypatch):
    monkeypatch.setattr("spider_gym.support.extras.find_spec", lambda module: None)
    report = spider_agents.measure_speed(seconds=0.1, num_envs=8, threads=1)
    assert not [row for row in report["rows"] if "train" in row["name"] or "threads" in row["name"]]
    printed = cli("speed --seconds 0.1 --num-envs 8")
    assert "x CartPole" in printed
    assert "pip install '.[train]'" in printed
    assert "pip install '.[jax]'" in printed


@pytest.mark.parametrize("env", ["SpiderLight-v0", "CartPole-v1"])
def test_the_same_other_work_comes_before_each_step(env):
    watch = stopwatch.Stopwatch()
    calls = envs.vector(watch, env, 4, np.random.default_rng(0))
    assert all(next(calls) > 0 for _ in range(3))
    assert watch._other.nbytes == 4 * 2**20
    assert (watch._other == 3).all()
