"""A position that someone typed, for `hint` and `solve`."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from spider_gym import RULES, Game, Rules, notation
from spider_gym.actions import Numbering


class TypedPosition(NamedTuple):
    game: Game
    numbering: Numbering
    guessed: bool  # the `[?]` could have been filled in another way


def read_position(text: str | bytes, rules: Rules, seed: int = 0) -> TypedPosition:
    """As `Game.from_text`, but a position that is meant for other rules is told how to ask for them."""
    rng = np.random.default_rng(seed)
    try:
        reading = notation.read(text, rules, rng)
    except notation.OtherRules as error:
        raise ValueError(f"{error}. {_advice(text)}") from None
    return TypedPosition(Game._owning(rules, reading.state), reading.numbering, reading.guessed)


def _advice(text: str | bytes) -> str:
    fitting = []
    for env, rules in RULES.items():
        with suppress(ValueError):
            Game.from_text(text, rules, 0)
            fitting.append(f"--env {env}")
    if fitting:
        return f"The position reads with {' or '.join(fitting)}"
    return f"If it is meant for other rules, choose them with --env: {', '.join(RULES)}"
