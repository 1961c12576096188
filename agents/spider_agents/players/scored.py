"""An agent made of a function that scores actions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from spider_agents.players.agent import Agent, BatchedAgent, BatchPolicy, act_alone
from spider_agents.players.cycle_guard import CycleGuard
from spider_agents.players.ranking import rank_actions
from spider_gym import Rules, View
from spider_gym.kernels import OBSERVATIONS, masks_of, observations_of, state_of
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of
from spider_gym.support.pickles import renamed

Scorer = Callable[..., Any]


def best_first(scores: Array) -> Array:
    """Return the indices of these scores from the best to the worst, with ties as in `rank_actions`."""
    return rank_actions(scores[None], np.ones((1, len(scores)), np.bool_))[0, :-1].astype(np.intp)


class Appraisal(NamedTuple):
    """An agent's scores for the actions of one position.

    Attributes:
        actions: The actions, the best first.
        scores: Their scores.
        value: The return that a model expects.
        are_logits: If not, the scores are Q-values or, without a value, scores of any kind.
    """

    actions: list[int]
    scores: list[float]
    value: float | None
    are_logits: bool = True


class ScoredAgent(BatchedAgent):
    """Plays the best-scored action that the cycle guard allows."""

    # Pickles hold these names. Those of the first release lack them, hence the defaults.
    _remembers = False  # whether the function is recurrent
    _state: Any = None  # its recurrent state after the latest position
    _latest: tuple[Any, Array] | None = None  # that position and its scores

    def __init__(self, scores: Scorer, observation: str, prune: bool, memory: bool = False) -> None:
        self._scores, self._observation, self._prune, self._remembers = scores, observation, prune, memory
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_scores, (self._scores,), vars(self) | {"_guard": vars(self._guard)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = renamed(state)
        vars(self).update(state, _guard=CycleGuard.restored(state["_guard"]))

    @property
    def observation(self) -> str:
        return self._observation

    @property
    def prune(self) -> bool:
        return self._prune

    def reset(self) -> None:
        self._guard, self._state, self._latest = CycleGuard(), None, None

    def act(self, view: View) -> int | None:
        def policy(views: Array, games: Array) -> Array:
            return self._guard.choose(views, games, rank_actions(*self._score_one(view)))

        return act_alone(policy, view)

    def batch_policy(self, rules: Rules, count: int) -> BatchPolicy:
        guard, states = CycleGuard(count), dict.fromkeys(range(count))

        def policy(views: Array, games: Array) -> Array:
            nonlocal states
            masks = masks_of(views, self._prune).view(np.bool_)
            numbers = games.tolist() if self._remembers else []
            scores, new_states = self._score(views, masks, [states[game] for game in numbers])
            states = dict(zip(numbers, new_states, strict=True))  # This frees those of ended games.
            return guard.choose(views, games, rank_actions(scores, masks))

        return policy

    def appraise(self, view: View) -> Appraisal:
        scores, masks = self._score_one(view)
        ranking = rank_actions(scores, playable := masks & (scores != -np.inf))
        actions = ranking[0, : playable.sum()]
        return Appraisal(actions.tolist(), scores[0, actions].tolist(), None, are_logits=False)

    def _score_one(self, view: View) -> tuple[Array, Array]:
        """Return the scores and the mask of the agent's own game, each as a batch of one."""
        views = state_of(view)[None]
        masks = masks_of(views, self._prune).view(np.bool_)
        if not self._remembers:
            return self._score(views, masks, [])[0], masks
        position = view.time, view.key()
        # Appraising a position and then acting in it advances the recurrent state only once.
        if not self._latest or self._latest[0] != position:
            scores, (self._state,) = self._score(views, masks, [self._state])
            self._latest = position, scores[0]
        return self._latest[1][None], masks

    def _score(self, views: Array, masks: Array, states: list[Any]) -> tuple[Array, Any]:
        """Call the function. Return its scores and, if it is recurrent, each game's new state."""
        inputs = observations_of(views, self._observation), masks.copy()
        if self._remembers:
            answer = self._scores(*inputs, states)
            if not (isinstance(answer, tuple) and len(answer) == 2 and _length(answer[1]) == len(views)):
                raise ValueError(
                    "with memory=True, the function must return the scores, and a state for each game"
                )
        else:
            answer = self._scores(*inputs), []
        scores = np.asarray(answer[0], np.float64)
        if scores.shape != masks.shape:
            raise ValueError(f"the scores must have the masks' shape, {masks.shape}, not {scores.shape}")
        return scores, answer[1]


def _length(states: Any) -> int | None:
    return len(states) if hasattr(states, "__len__") else None


def from_scores(
    scores: Scorer, *, observation: str = "features", prune: bool = False, memory: bool = False
) -> Agent:
    """Return an agent that plays its best-scored action, skipping those that lead to an earlier position.

    `scores(observations, masks)` gets a batch, as a vector env with these keywords gives it, and returns
    `[games, 236]` numbers, such as logits or Q-values. Those of masked actions are ignored.

    With `memory=True` the function is recurrent: `scores(observations, masks, states)` returns the scores and
    the new states. `states` is a list with an entry of any type for each game, which is None at its start.
    """
    if not callable(scores):
        raise ValueError(f"scores must be a function of observations and masks, not {scores!r}")
    observation = one_of("observation", observation, OBSERVATIONS)
    return ScoredAgent(scores, observation, flag("prune", prune), flag("memory", memory))
