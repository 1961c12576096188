"""The names that pickles and SB3's `model.zip` hold.

New ones name a class by its package, as in `spider_gym.Game`, so its file may move. Earlier releases named
the module that defined it, and the tables here lead from those names to today's.
"""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MODULES = {
    "spider_gym.crew": "spider_gym.threads",
    "spider_agents.experiments": "spider_agents.evaluation",
    "spider_agents.experiments.benchmark": "spider_agents.benchmarking",
    "spider_agents.experiments.benchmark.tables": "spider_agents.benchmarking.results",
    "spider_agents.experiments.results": "spider_agents.evaluation.results",
    "spider_agents.hints": "spider_agents.interactive.hints",
    "spider_agents.integrations": "spider_agents.sb3",
    "spider_agents.integrations.policy": "spider_agents.sb3.policy",
    "spider_agents.integrations.vec_env": "spider_agents.sb3.vec_env",
    "spider_agents.learning": "spider_agents.training",
    "spider_agents.learning.algorithms": "spider_agents.algorithms",
    "spider_agents.learning.algorithms.dqn": "spider_agents.sb3.policy",
    "spider_agents.learning.algorithms.replay": "stable_baselines3.common.buffers",
    "spider_agents.learning.model": "spider_agents.models.model",
    "spider_agents.learning.networks": "spider_agents.models.networks",
    "spider_agents.learning.policy": "spider_agents.sb3.policy",
    "spider_agents.learning.pretrained": "spider_agents.models.pretrained",
    "spider_agents.learning.vec_env": "spider_agents.sb3.vec_env",
    "spider_agents.players.trail": "spider_agents.players.cycle_guard",
    "spider_agents.replays": "spider_agents.interactive.replays",
    "spider_agents.training.algorithms": "spider_agents.algorithms",
    "spider_agents.training.algorithms.base": "spider_agents.algorithms.base",
    "spider_agents.training.algorithms.dqn": "spider_agents.sb3.policy",
    "spider_agents.training.algorithms.games": "spider_agents.algorithms.envs",
    "spider_agents.training.algorithms.replay_buffer": "stable_baselines3.common.buffers",
}
CLASSES = {
    "spider_gym.crew.Crew": "StepThreads",
    "spider_agents.learning.algorithms.replay.Replay": "ReplayBuffer",
    "spider_agents.training.algorithms.replay_buffer.MaskedReplayBuffer": "ReplayBuffer",
    "spider_agents.players.trail.Trail": "CycleGuard",
}
ATTRIBUTES = {"crew": "threads", "_trail": "_guard"}


def export(package: str) -> None:
    """Make pickles name the classes and functions in the package's `__all__` by the package."""
    names = vars(sys.modules[package])
    for name in names["__all__"]:
        if callable(names[name]):
            names[name].__module__ = package


def renamed(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled object's attributes, under their present names."""
    return {ATTRIBUTES.get(name, name): value for name, value in state.items()}


class _OldModules(Loader):
    """Each is an empty package that looks its names up in the new module, once one is asked for."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            if name.startswith("__"):  # tools ask every module for these
                raise AttributeError(name)
            return getattr(import_module(MODULES[old]), CLASSES.get(f"{old}.{name}", name))

        old = module.__name__
        vars(module)["__getattr__"] = find


# First, or an old folder's leftover `__pycache__` would pass for a package.
sys.meta_path.insert(0, _OldModules())
