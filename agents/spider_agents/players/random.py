"""The floor of the ladder."""

from typing import Any

import numpy as np

from spider_agents.players.agent import reduced
from spider_gym import View


class RandomAgent:
    """Plays each legal action with the same chance."""

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("random", vars(self))

    def reset(self) -> None:
        pass

    def act(self, view: View) -> int | None:
        actions = view.legal_actions()
        return actions[self._rng.integers(len(actions))] if actions else None
