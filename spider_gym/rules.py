"""The settings of a game, and the names of its outcomes and scoring events."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, fields
from enum import IntEnum
from functools import cache
from types import MappingProxyType

import numpy as np

from spider_gym.engine import deal, state
from spider_gym.engine.state import ACTIONS
from spider_gym.support import Array
from spider_gym.support.checks import flag, integer, whole_number


@dataclass(frozen=True)
class Rules:
    """The rules of a game. The defaults are those of Spider Light."""

    suits: int = 1
    jokers: int = 1
    undo_depth: int = 5
    open_stock: bool = True
    time_limit: int = 600

    def __post_init__(self) -> None:
        if self.suits not in (1, 2, 4):
            raise ValueError(f"suits must be 1, 2 or 4, not {self.suits!r}")
        # Stored as plain Python values, so that rules hash alike and survive JSON.
        vars(self).update(
            suits=whole_number("suits", self.suits, 1, 4),
            jokers=whole_number("jokers", self.jokers, 0, 1),
            undo_depth=whole_number("undo_depth", self.undo_depth, 0, state.MAX_UNDOS),
            open_stock=flag("open_stock", self.open_stock),
            time_limit=whole_number("time_limit", self.time_limit, 1, state.MAX_TIME_LIMIT),
        )


RULE_NAMES = tuple(field.name for field in fields(Rules))
RULES: Mapping[str, Rules] = MappingProxyType(
    {
        "SpiderLight-v0": Rules(),
        "SpiderTwoSuit-v0": Rules(suits=2),
        "SpiderFourSuit-v0": Rules(suits=4, time_limit=1200),
        "SpiderClassic-v0": Rules(suits=4, jokers=0, undo_depth=0, open_stock=False, time_limit=1200),
    }
)
"""This maps each id to its rules."""

TEST_DEALS = range(deal.FIRST_VALIDATION_DEAL)
"""The deals below 1,000,000 are for published results."""
VALIDATION_DEALS = range(deal.FIRST_VALIDATION_DEAL, deal.FIRST_TRAINING_DEAL)
"""The deals from 1,000,000 up to `2**32` are for tuning."""
TRAINING_DEALS = range(deal.FIRST_TRAINING_DEAL, deal.DEAL_LIMIT)
"""The deals from `2**32` up to `2**53` are for training."""


class Outcome(IntEnum):
    """How a game has ended, or `PLAYING`."""

    PLAYING = state.PLAYING
    WON = state.WON
    TIMEOUT = state.TIMEOUT
    STUCK = state.STUCK


class Event(IntEnum):
    """Indexes into a step's `events`. An undo counts the events that it takes back as negative."""

    TURNED = state.TURNED
    COMPLETED = state.COMPLETED
    EMPTIED = state.EMPTIED
    WON = state.WIN
    NO_JOKER = state.NO_JOKER
    SECONDS_LEFT = state.SECONDS_LEFT
    UNDO = state.UNDONE


EVENT_POINTS: tuple[int, ...] = tuple(state.POINTS.tolist())
"""Indexed by an `Event`, this gives its points."""


def action_id(action: object) -> int:
    if type(action) is int and 0 <= action < ACTIONS:
        return action
    return integer("an action", action, 0, ACTIONS - 1)


def deal_number(value: object) -> int:
    return whole_number("a deal", value, 0, deal.DEAL_LIMIT - 1)


def checked(rules: object) -> Rules:
    """Validate a `rules` argument and return it. None stands for Spider Light."""
    if rules is None:
        return RULES["SpiderLight-v0"]
    if not isinstance(rules, Rules):
        raise ValueError(f"rules must be a Rules, such as spider_gym.RULES['SpiderLight-v0'], not {rules!r}")
    return rules


def nearest_id(rules: Rules) -> tuple[str, dict[str, int | bool]]:
    """Return the env id with these suits that is closest to these rules, and how they differ from it."""
    changes = {
        env: {name: value for name, value in asdict(rules).items() if value != getattr(known, name)}
        for env, known in RULES.items()
        if known.suits == rules.suits
    }
    return min(changes.items(), key=lambda item: len(item[1]))


@cache
def packed(rules: Rules) -> Array:
    """Return the rules as the struct that the engine takes."""
    return np.array([astuple(rules)], state.PACKED_RULES)
