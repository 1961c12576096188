"""Agents for spider-gym, and the means to train and compare them.

The names in `__all__`, with those that need torch, such as `PPO`, `Algorithm` and `SpiderVecEnv`, are the
public surface. Other modules may change between releases.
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
from spider_agents.offline.chat_dataset import make_chat_dataset
from spider_agents.offline.datasets import make_dataset
from spider_agents.parallel.ray_session import connect_to_ray
from spider_agents.players.agent import Agent, from_policy
from spider_agents.players.chat import from_chat
from spider_agents.players.scored import Appraisal, from_scores
from spider_agents.players.solver import Solution, solve
from spider_agents.registry import make
from spider_agents.speed import measure_speed
from spider_agents.training.runs import train
from spider_agents.training.search_fit import fit_search
from spider_gym.support.extras import require as _require
from spider_gym.support.pickles import export as _export

if TYPE_CHECKING:
    from spider_agents.algorithms.a2c import A2C as A2C
    from spider_agents.algorithms.base import Algorithm as Algorithm
    from spider_agents.algorithms.batch import Batch as Batch
    from spider_agents.algorithms.bc import BC as BC
    from spider_agents.algorithms.dqn import DQN as DQN
    from spider_agents.algorithms.envs import Transition as Transition
    from spider_agents.algorithms.offline_data import OfflineData as OfflineData
    from spider_agents.algorithms.ppo import PPO as PPO
    from spider_agents.algorithms.replay_buffer import ReplayBuffer as ReplayBuffer
    from spider_agents.algorithms.rollout import Rollout as Rollout
    from spider_agents.algorithms.rollout import gae as gae
    from spider_agents.algorithms.settings import Between as Between
    from spider_agents.algorithms.settings import RunSettings as RunSettings
    from spider_agents.models.card_networks import Afterstate as Afterstate
    from spider_agents.models.categorical import MaskedCategorical as MaskedCategorical
    from spider_agents.models.feature_extractor import FeatureExtractor as FeatureExtractor
    from spider_agents.models.masked_network import MaskedNetwork as MaskedNetwork
    from spider_agents.models.networks import Structured as Structured
    from spider_agents.models.relational import Relational as Relational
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
    "from_chat",
    "from_policy",
    "from_scores",
    "hint",
    "load_benchmark",
    "load_model",
    "make",
    "make_chat_dataset",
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

# These are imported on first use, because torch is slow to load and may be missing.
_WITH_TORCH = {
    "A2C": "algorithms.a2c",
    "Algorithm": "algorithms.base",
    "Afterstate": "models.card_networks",
    "BC": "algorithms.bc",
    "Batch": "algorithms.batch",
    "Between": "algorithms.settings",
    "DQN": "algorithms.dqn",
    "FeatureExtractor": "models.feature_extractor",
    "MaskedCategorical": "models.categorical",
    "MaskedNetwork": "models.masked_network",
    "Mlp": "models.networks",
    "MlpCards": "models.card_networks",
    "OfflineData": "algorithms.offline_data",
    "PPO": "algorithms.ppo",
    "Relational": "models.relational",
    "ReplayBuffer": "algorithms.replay_buffer",
    "Rollout": "algorithms.rollout",
    "RunSettings": "algorithms.settings",
    "SpiderPolicy": "sb3.policy",
    "SpiderVecEnv": "sb3.vec_env",
    "Structured": "models.networks",
    "StructuredCards": "models.card_networks",
    "Transition": "algorithms.envs",
    "gae": "algorithms.rollout",
}


def __getattr__(name: str) -> Any:
    if name not in _WITH_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require("train", name)
    return getattr(import_module(f"spider_agents.{_WITH_TORCH[name]}"), name)
