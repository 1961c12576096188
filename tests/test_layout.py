"""The shape of the source, as far as import-linter and ruff cannot hold it."""

import ast
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import spider_agents
import spider_gym
from spider_agents.cli.options import RULE_FLAGS
from spider_gym import kernels, reference

PACKAGES = [Path(package.__file__).parent for package in (spider_gym, spider_agents)]


def test_no_folder_has_over_16_files():
    folders = {file.parent for package in PACKAGES for file in package.rglob("*.py")}
    assert not [folder for folder in folders if sum(each.is_file() for each in folder.iterdir()) > 16]


def test_the_door_offers_only_what_is_used():
    nodes = [node for file in PACKAGES[1].rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    used = {
        name.name for node in nodes if getattr(node, "module", "") == kernels.__name__ for name in node.names
    }
    used |= {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "kernels"
    }
    assert {name for name in vars(kernels) if not name.startswith("_")} == used


def test_each_rule_has_a_flag_and_is_in_the_reference():
    assert list(RULE_FLAGS) == [field.name for field in fields(spider_gym.Rules)]
    assert vars(reference.Rules()) == vars(spider_gym.Rules())


def test_a_copy_of_the_reference_runs_its_example_on_the_standard_library(tmp_path):
    example = "\n".join(line[4:] for line in reference.__doc__.splitlines() if line.startswith("    "))
    copy = tmp_path / "mine.py"
    copy.write_text(f"{Path(reference.__file__).read_text()}\nimport random\n{example}\nprint(game.outcome)")
    done = subprocess.run([sys.executable, "-I", "-S", copy], capture_output=True, text=True)
    assert done.stdout.strip() in ("won", "timeout", "stuck"), done.stderr


@pytest.mark.parametrize("kind", ["features", "cards", "compact"])
def test_the_envs_help_gives_its_spaces(kind):
    env = spider_gym.SpiderEnv(observation=kind)
    assert f"Box of {env.observation_space.shape[0]} {env.observation_space.dtype}" in env.__doc__
    assert str(env.action_space) in env.__doc__


def test_jax_is_imported_on_first_use_and_its_extra_is_named():
    program = "import sys, spider_gym; assert sys.modules.setdefault('jax') is None; spider_gym.jax"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install '.[jax]'" in done.stderr
