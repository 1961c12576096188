"""Agents for spider-gym, and the means to train and compare them.

The names in `__all__`, with those that need torch, such as `Algorithm`, `SpiderPolicy` and `SpiderVecEnv`,
are the public surface; other modules may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spider_agents.support import startup as _startup  # noqa: F401

# isort: split
from spider_agents.benchmarking import Benchmark, benchmark, load_benchmark, report
from spider_agents.evaluation.ceiling import solve_deals
from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.results import Evaluation, GameResult, difference
from spider_agents.evaluation.worth import worth
from spider_agents.interactive.hints import Hint, hint
from spider_agents.interactive.replays import Replay, replay
from spider_agents.interactive.window import play
from spider_agents.models.torch_modules import load_model, save_model
from spider_agents.offline.datasets import make_dataset
from spider_agents.parallel.ray_session import connect_to_ray
from spider_agents.players.agent import Agent, from_policy
from spider_agents.players.scored import Appraisal, from_scores
from spider_agents.players.solver import Solution, solve
from spider_agents.registry import make
from spider_agents.speed import measure_speed
from spider_agents.training.runs import train
from spider_agents.training.search_fit import fit_search
from spider_gym.support.extras import require as _require
from spider_gym.support.pickles import export as _export

if TYPE_CHECKING:
    from spider_agents.algorithms.base import Algorithm as Algorithm
    from spider_agents.algorithms.games import Transition as Transition
    from spider_agents.models.masked_network import MaskedNetwork as MaskedNetwork
    from spider_agents.sb3.policy import SpiderPolicy as SpiderPolicy
    from spider_agents.sb3.vec_env import SpiderVecEnv as SpiderVecEnv

__all__ = [
    "Agent",
    "Appraisal",
    "Benchmark",
    "Evaluation",
    "GameResult",
    "Hint",
    "Replay",
    "Solution",
    "benchmark",
    "connect_to_ray",
    "difference",
    "evaluate",
    "fit_search",
    "from_policy",
    "from_scores",
    "hint",
    "load_benchmark",
    "load_model",
    "make",
    "make_dataset",
    "measure_speed",
    "play",
    "replay",
    "report",
    "save_model",
    "solve",
    "solve_deals",
    "train",
    "worth",
]

_export(__name__)

# These import torch, which is slow to load and may be missing. Each sets its own `__module__`, for pickles.
_WITH_TORCH = {
    "Algorithm": "algorithms.base",
    "MaskedNetwork": "models.masked_network",
    "Mlp": "models.networks",
    "MlpCards": "models.card_networks",
    "SpiderPolicy": "sb3.policy",
    "SpiderVecEnv": "sb3.vec_env",
    "Structured": "models.networks",
    "StructuredCards": "models.card_networks",
    "Transition": "algorithms.games",
}


def __getattr__(name: str) -> Any:
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require("train", name)
    return getattr(import_module(f"spider_agents.{_WITH_TORCH[name]}"), name)
