import shutil
import sys
from pathlib import Path

import pytest
from processes import run_here

from spider_agents.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `spider-gym` in an empty folder. Returns its output, or its errors if it has to fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))

    def run(line, *more, code=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        out, errors = capsys.readouterr()
        assert stop.value.code == code, errors
        return errors if code else out

    return run


@pytest.fixture
def toys(cli, tmp_path, monkeypatch):
    """toy_networks.py lies in the working folder as `toys`, not yet imported. Runs draw no curve."""
    monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)
    shutil.copy(Path(__file__).with_name("toy_networks.py"), tmp_path / "toys.py")
    yield
    sys.modules.pop("toys", None)


@pytest.fixture
def jobs_in_this_process(cli, tmp_path, monkeypatch):
    """So that a test can stop a benchmark's run at an exact step, and starts no worker. Nothing is drawn."""
    monkeypatch.setattr("spider_agents.parallel.local_workers.LocalWorkers.run", run_here)
    monkeypatch.setattr("spider_agents.training.loop.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)
    monkeypatch.setattr("spider_agents.benchmarking.reports.files.draw_all", lambda *arguments: {})
    shutil.copy(Path(__file__).with_name("toy_algorithms.py"), tmp_path)
