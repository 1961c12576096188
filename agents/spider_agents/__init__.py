"""Agents for spider-gym, and the means to train and compare them.

The names in `__all__`, with `SpiderPolicy` and `SpiderVecEnv`, are the public surface; other modules may
change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spider_agents import startup as _startup  # noqa: F401
from spider_agents.catalog import make
from spider_agents.experiments.benchmark import Benchmark, benchmark
from spider_agents.experiments.ceiling import solve_deals
from spider_agents.experiments.datasets import make_dataset
from spider_agents.experiments.evaluation import evaluate
from spider_agents.experiments.results import Evaluation, GameResult, difference
from spider_agents.experiments.runs import train
from spider_agents.experiments.search_fit import fit_search
from spider_agents.experiments.speed import measure_speed
from spider_agents.experiments.worth import worth
from spider_agents.hints import Hint, hint
from spider_agents.players.agent import Agent, from_policy
from spider_agents.players.scored import from_scores
from spider_agents.players.solver import Solution, solve
from spider_agents.replays import Replay, replay
from spider_agents.window import play
from spider_gym.extras import require as _require

if TYPE_CHECKING:
    from spider_agents.learning.policy import SpiderPolicy as SpiderPolicy
    from spider_agents.learning.vec_env import SpiderVecEnv as SpiderVecEnv

__all__ = [
    "Agent",
    "Benchmark",
    "Evaluation",
    "GameResult",
    "Hint",
    "Replay",
    "Solution",
    "benchmark",
    "difference",
    "evaluate",
    "fit_search",
    "from_policy",
    "from_scores",
    "hint",
    "make",
    "make_dataset",
    "measure_speed",
    "play",
    "replay",
    "solve",
    "solve_deals",
    "train",
    "worth",
]

# These import torch, which is slow to load and may be missing.
_WITH_TORCH = {"SpiderPolicy": "policy", "SpiderVecEnv": "vec_env"}


def __getattr__(name: str) -> Any:
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require("train", name)
    return getattr(import_module(f"spider_agents.learning.{_WITH_TORCH[name]}"), name)
