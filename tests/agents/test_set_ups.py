"""Ordinary set-ups work: file systems without locks, Windows' names, and torch's wrappers and precisions."""

import errno
import os
import subprocess
import sys
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from trained_policy import ON_FEATURES

import spider_agents
from spider_agents.models.any_network import build_network
from spider_agents.models.model import Model
from spider_agents.registry import file_name
from spider_agents.support.folders import holding
from spider_agents.support.own_code import imported
from spider_gym import Game, Rules, observe

pytestmark = pytest.mark.usefixtures("toys")

KILLED = """
import fcntl, os, pathlib
from spider_agents.support.folders import holding

def flock(*unused):
    raise OSError({}, "no locks")

fcntl.flock = flock
with holding(pathlib.Path("run/.lock"), ""):
    os._exit(0)
"""


@pytest.fixture(params=[errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*unused):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    return request.param


def test_without_flock_a_run_trains_resumes_and_keeps_others_out(no_flock):
    def another(row):
        with pytest.raises(ValueError, match=r"in use.* delete run/\.lock\.holder"):
            spider_agents.train("run", resume=True)

    tiny = {"num_envs": 8, "batch_size": 64, "eval_games": 0}
    assert spider_agents.train("run", steps=1, callback=another, **tiny)["steps"] == 256
    assert spider_agents.train("run", steps=257, resume=True)["steps"] == 512


@pytest.mark.slow
def test_without_flock_a_killed_process_leaves_no_lock_in_the_way(no_flock):
    subprocess.run([sys.executable, "-c", KILLED.format(no_flock)], check=True)
    assert Path("run/.lock.holder").exists()
    with holding(Path("run/.lock"), ""):
        pass
    assert not Path("run/.lock.holder").exists()


@pytest.mark.parametrize("name", ["aux", "CON", "nul", "prn", "com1", "lpt9", "aux.v2", "con. 2"])
def test_no_name_gives_a_file_that_windows_reserves(name):
    assert Path(file_name(name)).name.split(".")[0] not in ("aux", "con", "nul", "prn", "com1", "lpt9")
    assert file_name(name) != file_name(f"_{name}")
    assert file_name("auxiliary") == "auxiliary"


def batch(observation="features"):
    games = [Game(deal=deal) for deal in range(1_000_000, 1_000_008)]
    return observe(games, observation), np.array([game.action_mask() for game in games])


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [torch.compile, torch.nn.DataParallel])
def test_a_wrapped_module_is_saved_as_the_module(wrap):
    own = imported("toys:Indexing")(Box(0, 1, (192,)))
    for name, module in {"own": own, "loaded": spider_agents.load_model(ON_FEATURES)}.items():
        files = (
            spider_agents.save_model(each, f"{name}-{i}") for i, each in enumerate((module, wrap(module)))
        )
        assert len({file.read_bytes() for file in files}) == 1


@pytest.mark.slow
def test_a_model_with_a_compiled_layer_is_saved():
    model = spider_agents.load_model(ON_FEATURES)
    expected = model(*batch())
    model.network = torch.compile(model.network)
    torch.testing.assert_close(
        spider_agents.load_model(spider_agents.save_model(model, "a"))(*batch()), expected
    )


@pytest.mark.parametrize(
    ("policy", "observation"),
    [
        *product(["structured", "mlp"], ["features", "compact", "cards"]),
        ("relational", "compact"),
        ("afterstate", "features"),
        ("afterstate", "cards"),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "autocast"),
    [
        (torch.half, False),
        (torch.bfloat16, False),
        (torch.double, False),
        (torch.half, True),
        (torch.bfloat16, True),
    ],
)
def test_a_built_in_model_computes_in_any_precision(policy, observation, dtype, autocast):
    network = build_network(policy, 8, observation, None)
    Model(network, policy, 8, Rules(), False, observation=observation).save(Path("model"))
    model = spider_agents.load_model("model")
    expected = model(*batch(observation))
    with torch.autocast("cpu", dtype) if autocast else nullcontext(model.to(dtype)):
        found = model(*batch(observation))
        assert spider_agents.evaluate(model.agent(), games=1, time_limit=5).rows[0].illegal_actions == 0
    torch.testing.assert_close(found, expected, atol=0.05, rtol=0.05, check_dtype=False)
    found[1].sum().backward()
    saved = spider_agents.load_model(spider_agents.save_model(model, "saved"))
    torch.testing.assert_close(saved(*batch(observation)), expected, atol=0.05, rtol=0.05)


def test_a_trained_model_takes_observations_in_its_own_precision():
    observations, masks = batch()
    model = spider_agents.load_model(ON_FEATURES)
    expected = model(observations, masks)
    found = model.half()(torch.tensor(observations).half(), masks)
    torch.testing.assert_close(found, expected, atol=0.1, rtol=0.02)


def test_a_dataset_that_hdf5_cannot_lock_names_the_way_out(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(errno.ENOLCK, "unable to lock file")

    folder = spider_agents.make_dataset("random", root=".", episodes=1, time_limit=3)
    monkeypatch.setattr("h5py.File", refuse)
    with pytest.raises(OSError, match="HDF5_USE_FILE_LOCKING=FALSE"):
        spider_agents.train("run", algo="bc", dataset=folder)
    with pytest.raises(OSError, match="HDF5_USE_FILE_LOCKING=FALSE"):
        spider_agents.make_dataset("random", "other-v0", root=".", episodes=1, time_limit=3)
