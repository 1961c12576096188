"""Spider solitaire for reinforcement learning. Importing this package registers its Gymnasium ids.

The names in `__all__` are the public surface; other modules may change between releases.
"""

from dataclasses import asdict
from importlib import import_module
from typing import Any

import gymnasium

from spider_gym import layout, wrappers
from spider_gym.cards import Card
from spider_gym.env import SpiderEnv
from spider_gym.features import MoveFeatures, move_features
from spider_gym.game import Game, Step, View, observe
from spider_gym.games import Games, Steps
from spider_gym.randomness import PCG64
from spider_gym.record import Record
from spider_gym.render import to_image
from spider_gym.rules import (
    EVENT_POINTS,
    RULES,
    TEST_DEALS,
    TRAINING_DEALS,
    VALIDATION_DEALS,
    Event,
    Outcome,
    Rules,
)
from spider_gym.support.pickles import export as _export
from spider_gym.text.moves import action_to_words, words_to_action
from spider_gym.vector import SpiderVectorEnv

__version__ = "0.3.0"

__all__ = [
    "EVENT_POINTS",
    "PCG64",
    "RULES",
    "TEST_DEALS",
    "TRAINING_DEALS",
    "VALIDATION_DEALS",
    "Card",
    "Event",
    "Game",
    "Games",
    "MoveFeatures",
    "Outcome",
    "Record",
    "Rules",
    "SpiderEnv",
    "SpiderVectorEnv",
    "Step",
    "Steps",
    "View",
    "action_to_words",
    "layout",
    "move_features",
    "observe",
    "to_image",
    "words_to_action",
    "wrappers",
]

_export(__name__)


def __getattr__(name: str) -> Any:
    if name != "jax":  # It is imported on first use, since it needs an extra.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("spider_gym.jax")


for _id, _rules in RULES.items():
    # The env checks the order of calls itself, so `make` adds no wrapper and `env.action_masks()` works.
    gymnasium.register(
        _id,
        entry_point="spider_gym:SpiderEnv",
        vector_entry_point="spider_gym:SpiderVectorEnv",
        kwargs=asdict(_rules),
        order_enforce=False,
        disable_env_checker=True,
    )
