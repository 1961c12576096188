"""The RLlib example trains on a private Ray. `make rllib` supplies the packages that it needs."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/rllib_ppo.py"
NEEDED = ("ray", "tree", "lz4", "ormsgpack", "pyarrow")


@pytest.mark.slow
@pytest.mark.skipif(not all(map(find_spec, NEEDED)), reason="RLlib is not installed")
def test_the_example_trains_on_two_runners_without_an_illegal_action(tmp_path):
    done = subprocess.run(
        [sys.executable, EXAMPLE, *("--steps", "8000", "--runners", "2", "--games", "1", "--out", "run")],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path)},  # RLlib makes a folder there
    )
    assert done.returncode == 0, done.stderr
    lines = re.findall(r"([\d,]+) steps: score (\w+), (\d+) illegal", done.stdout)
    assert [illegal for _, _, illegal in lines] == ["0", "0"]
    assert int(lines[-1][1]) > 0
    assert "1 games" in done.stdout
    assert (tmp_path / "run/rllib_checkpoint.json").is_file()
