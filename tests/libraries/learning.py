"""Running a library's example, and reading its report."""

import io
import os
import re
import runpy
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

ROOT = Path(__file__).parents[2]
STEPS, GAMES = 32_768, 20


def need(*modules):
    """Skip the test module if a library is missing, except under `make`, which installs them all."""
    if not os.environ.get("SPIDER_GYM_LIBRARIES") and not all(map(find_spec, modules)):
        pytest.skip("`make libraries` installs what this needs", allow_module_level=True)


def command(library):
    return [str(ROOT / f"examples/{library}_ppo.py"), f"--steps={STEPS}", f"--games={GAMES}"]


def run(library):
    """Run an example and return its output. It runs in this process, since importing again is slow."""
    with patch.object(sys, "argv", command(library)), redirect_stdout(io.StringIO()) as report:
        runpy.run_path(sys.argv[0], run_name="__main__")
    return report.getvalue()


def check_that_it_learned(report):
    print(report)
    updates = re.findall(r"([\d,]+) steps: score \w+, (\d+) illegal", report)
    assert int(updates[-1][0].replace(",", "")) >= STEPS
    assert {illegal for _, illegal in updates} == {"0"}
    scores = dict(re.findall(rf"^(\w+): .* {GAMES} games, .* mean score (\d+)", report, re.MULTILINE))
    assert int(scores["trained"]) > int(scores["untrained"]) + 400
