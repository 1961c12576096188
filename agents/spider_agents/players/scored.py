"""An agent made of a function that scores actions."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from spider_agents.players.agent import Agent
from spider_agents.players.cycle_guard import CycleGuard
from spider_gym import View, observe
from spider_gym.kernels import OBSERVATIONS
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of
from spider_gym.support.pickles import renamed

Scorer = Callable[..., Any]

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


class Appraisal(NamedTuple):
    """What an agent makes of a table."""

    actions: list[int]  # the best first
    scores: list[float]  # of those actions
    value: float | None  # the return that a model expects
    are_logits: bool = True  # or else Q-values or, without a value, scores of any kind


class ScoredAgent:
    _remembers = False
    _state: Any = None  # of the function, after the latest table
    _latest: tuple[Any, Array] | None = None  # that table, and its scores

    def __init__(self, scores: Scorer, observation: str, prune: bool, memory: bool = False) -> None:
        self._scores, self._observation, self._prune, self._remembers = scores, observation, prune, memory
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_scores, (self._scores,), vars(self) | {"_guard": vars(self._guard)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = renamed(state)
        vars(self).update(state, _guard=CycleGuard.restored(state["_guard"]))

    def reset(self) -> None:
        self._guard, self._state, self._latest = CycleGuard(), None, None

    def for_another_game(self) -> Self:
        """With the same function, and a memory of its own."""
        other = object.__new__(type(self))  # `copy` would copy a model's weights too
        vars(other).update(vars(self))
        other.reset()
        return other

    def act(self, view: View) -> int | None:
        return None if view.outcome else self.act_on_all([view], [self])[0]

    def act_on_all(self, views: Sequence[View], players: Sequence[Self]) -> list[int | None]:
        """One call of the function serves all these games, which is several times cheaper."""
        masks, scores = self._rate(views, players)
        actions, legal, ends = masks.nonzero()[1], scores[masks], masks.sum(1).cumsum().tolist()
        return [
            player._guard.choose(view, actions[start:end][best_first(legal[start:end])].tolist())
            for view, player, start, end in zip(views, players, [0, *ends], ends, strict=False)
        ]

    def appraise(self, view: View) -> Appraisal:
        (mask,), (scores,) = self._rate([view], [self])
        actions = np.flatnonzero(mask & (scores > -np.inf))
        actions = actions[best_first(scores[actions])]
        return Appraisal(actions.tolist(), scores[actions].tolist(), None, are_logits=False)

    def _rate(self, views: Sequence[View], players: Sequence[Self]) -> tuple[Array, Array]:
        masks = np.array([view.action_mask(self._prune) for view in views]).view(np.bool_)
        if not self._remembers:
            return masks, _checked(self._scores(observe(views, self._observation), masks.copy()), masks)
        tables = [(view.time, view.key()) for view in views]
        if players == [self] and self._latest and [self._latest[0]] == tables:
            return masks, self._latest[1][None]  # to appraise a table and then act is one step of the memory
        states = [player._state for player in players]
        answer = self._scores(observe(views, self._observation), masks.copy(), states)
        if not (isinstance(answer, tuple) and len(answer) == 2 and _length(answer[1]) == len(views)):
            raise ValueError("with memory, the function must return the scores, and a state for each game")
        scores = _checked(answer[0], masks)
        for player, state, table, row in zip(players, answer[1], tables, scores, strict=True):
            player._state, player._latest = state, (table, row)
        return masks, scores


def _length(states: Any) -> int | None:
    return len(states) if hasattr(states, "__len__") else None


def _checked(scores: Any, masks: Array) -> Array:
    scores = np.asarray(scores, np.float64)
    if scores.shape != masks.shape:
        raise ValueError(f"the scores must have the masks' shape, {masks.shape}, not {scores.shape}")
    if np.isnan(scores[masks]).any():
        raise ValueError("a legal action's score is NaN: has training diverged?")
    return scores


def from_scores(
    scores: Scorer, *, observation: str = "features", prune: bool = False, memory: bool = False
) -> Agent:
    """An agent that plays its best-scored action, passing over those that lead back to an earlier table.

    `scores(observations, masks)` gets a batch, as a vector env with these keywords gives it, and returns
    `[games, 236]` numbers, such as logits or Q-values. Those of masked actions are ignored.

    With `memory` it is `scores(observations, masks, states)`, and returns the scores and the new states.
    `states` is a list of anything you like, with an entry for each game: None at its start.
    """
    if not callable(scores):
        raise ValueError(f"scores must be a function of observations and masks, not {scores!r}")
    observation = one_of("observation", observation, OBSERVATIONS)
    return ScoredAgent(scores, observation, flag("prune", prune), flag("memory", memory))
