"""An agent made of a function that scores actions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spider_agents.players.agent import Agent
from spider_agents.players.cycle_guard import CycleGuard
from spider_gym import View, observe
from spider_gym.kernels import OBSERVATIONS
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of
from spider_gym.support.old_paths import renamed

Scorer = Callable[[Array, Array], Any]

# Scores tie within this share of the largest. The cap keeps one huge penalty from levelling all the others.
_TIE, _WIDEST_TIE = 1e-5, 1e-3


def best_first(scores: Array) -> Array:
    """Orders a table's actions. Ties go to the lowest id: twin moves differ only by a CPU's rounding."""
    values = scores.tolist()
    tie = min(_TIE * max(map(abs, values), default=0), _WIDEST_TIE)
    levels, level = [0.0] * len(values), math.inf
    for i in sorted(range(len(values)), key=values.__getitem__, reverse=True):
        levels[i] = level = values[i] if values[i] < level - tie else level
    return np.argsort(np.negative(levels), kind="stable")


class ScoredAgent:
    def __init__(self, scores: Scorer, observation: str, prune: bool) -> None:
        self._scores, self._observation, self._prune = scores, observation, prune
        self.reset()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(renamed(state))

    def reset(self) -> None:
        self._guard = CycleGuard()

    def act(self, view: View) -> int | None:
        return None if view.outcome else self.act_on_all([view], [self._guard])[0]

    def act_on_all(self, views: Sequence[View], guards: Sequence[CycleGuard]) -> list[int | None]:
        """One call of the function serves all these games, which is several times cheaper."""
        masks = np.array([view.action_mask(self._prune) for view in views]).view(np.bool_)
        scores = np.asarray(self._scores(observe(views, self._observation), masks.copy()), np.float64)
        if scores.shape != masks.shape:
            raise ValueError(f"the scores must have the masks' shape, {masks.shape}, not {scores.shape}")
        actions, legal = masks.nonzero()[1], scores[masks]
        if np.isnan(legal).any():
            raise ValueError("a legal action's score is NaN: has training diverged?")
        ends = masks.sum(1).cumsum().tolist()
        return [
            guard.choose(view, actions[start:end][best_first(legal[start:end])].tolist())
            for view, guard, start, end in zip(views, guards, [0, *ends], ends, strict=False)
        ]


def from_scores(scores: Scorer, *, observation: str = "features", prune: bool = False) -> Agent:
    """An agent that plays its best-scored action, passing over those that lead back to an earlier table.

    `scores(observations, masks)` gets a batch, as a vector env with these keywords gives it, and returns
    `[games, 236]` numbers, such as logits or Q-values. Those of masked actions are ignored.
    """
    if not callable(scores):
        raise ValueError(f"scores must be a function of observations and masks, not {scores!r}")
    return ScoredAgent(scores, one_of("observation", observation, OBSERVATIONS), flag("prune", prune))
