import subprocess
import sys

import pytest

import spider_agents

PROGRAM = """
import sys
from spider_agents.cli import app
for line in ("eval greedy search --games 1 --nodes 50", "solve --deal 1000000"):
    app(line.split(), standalone_mode=False)
sys.exit(" ".join({"torch", "safetensors", "matplotlib", "filelock"} & set(sys.modules)) or 0)
"""


@pytest.mark.slow
def test_the_players_and_the_solver_import_no_extra():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("line", ["train --out run", "eval pretrained", "fit-search --out w.npz"])
def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch, tmp_path, line):
    monkeypatch.setattr("spider_gym.support.extras.find_spec", lambda module: None)
    assert "pip install '.[train]'" in cli(line, code=2)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ImportError, match="pip install"):
        _ = spider_agents.SpiderVecEnv
