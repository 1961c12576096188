"""RLlib, on a private Ray. `make rllib` supplies the packages."""

import os
import subprocess
import sys

import pytest
from learning import check_that_it_learned, command, need

need("ray", "tree", "lz4", "ormsgpack", "pyarrow")
pytestmark = pytest.mark.slow


def test_the_example_learns_on_two_runners_without_an_illegal_action(tmp_path):
    done = subprocess.run(
        [sys.executable, *command("rllib"), "--runners=2", "--out=run"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path)},  # RLlib makes a folder there
    )
    assert done.returncode == 0, done.stderr
    check_that_it_learned(done.stdout)
    assert (tmp_path / "run/rllib_checkpoint.json").is_file()


def test_no_two_runners_of_neighbouring_seeds_share_a_deal():
    from examples import rllib_ppo

    deals = []
    for config in (rllib_ppo.configure("SpiderLight-v0", 2, 4096, seed) for seed in (0, 1)):
        for index in (1, 2):  # RLlib adds this to the seed
            envs = rllib_ppo.make_env(config.env_config | {"num_envs": 8})
            deals += envs.reset(seed=config.seed + index)[1]["deal"].tolist()
    assert len(set(deals)) == 32
