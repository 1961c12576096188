"""The search agent plans up to the next unseen card, with learned value networks.

It is the strongest player that reads no unseen card. docs/search.md describes the method.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from spider_agents.players.agent import reduced
from spider_agents.players.scored import Appraisal
from spider_agents.players.search.appraisal import score_actions
from spider_agents.players.search.calibration import calibrated
from spider_agents.players.search.look_ahead import Planner, make_plan, new_planner
from spider_agents.players.search.networks import large_weights, new_networks
from spider_agents.players.search.tree import MAX_DEPTH, MAX_NODES
from spider_agents.players.search.weights_file import read_weights, rules_in, shipped_weights
from spider_agents.variants import weights_name
from spider_gym import Outcome, Rules, View
from spider_gym.kernels import ACTIONS, after, state_of
from spider_gym.support import Array
from spider_gym.support.checks import whole_number
from spider_gym.support.files import PathLike

DEFAULT_NODES = {1: 4000, 2: 15_000, 4: 30_000}  # The key is the number of suits.
_LARGE_NETWORK_NODES = DEFAULT_NODES | {4: 100_000}  # These apply to weights with a large value network.


class _Plan(NamedTuple):
    """A plan is the result of one search: the actions from a view up to the next chance node."""

    state: bytes  # This is the view that the search started from.
    actions: list[int]
    value: float  # This is the uncalibrated win probability at the end of the plan.
    utility: float


class SearchAgent:
    """This agent searches up to the next unseen card, plays that plan, and searches again.

    `nodes` is the budget: the number of states to evaluate for each plan. `weights` is a file from
    `fit_search`. The same view always gets the same plan.
    """

    _latest: _Plan | None = None  # The tree still holds the search that found this plan.

    def __init__(self, nodes: int | None = None, weights: PathLike | None = None) -> None:
        self._nodes = None if nodes is None else whole_number("nodes", nodes, 1, MAX_NODES)
        stored = None if weights is None else read_weights(weights)
        self._own_weights = stored[0] if stored else None
        self._own_rules = rules_in(stored[1]) if stored else None
        self._memory: dict[Rules, tuple[Planner, Array, int]] = {}
        self._lock = threading.RLock()
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("search", vars(self) | {"_memory": {}, "_lock": None, "_latest": None})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the agent with new search memory, since protocol 5 may give shared or read-only arrays."""
        vars(self).update(state, _memory={}, _lock=threading.RLock())

    def reset(self) -> None:
        """Forget the plan under way."""
        self._plan: list[int] = []
        self._expected = b""  # The rest of the plan holds only for the view with this key.

    def act(self, view: View) -> int | None:
        """Return the next action of the plan, or None to resign or if the game has ended."""
        with self._exclusive(view):
            if view.outcome:
                return None
            if not self._plan or _view_key(view) != self._expected:
                self._plan = list(self._search(view).actions)
            if not self._plan:
                return None
            action = self._plan.pop(0)
            if self._plan:
                self._expected = _view_key(after(view, action))
            return action

    def appraise(self, view: View) -> Appraisal:
        """Score every legal action by the utility of the best plan found that starts with it.

        The actions come best first, and the first is the one that a new plan would begin with. A plan that
        `act` is following stays as it is.
        """
        with self._exclusive(view):
            scores, legal = np.full(ACTIONS, -1.0), view.legal_actions()
            if legal and (plan := self._search(view)).actions:
                score_actions(self._memory[view.rules][0].tree, plan.actions[0], plan.utility, scores)
                legal.insert(0, legal.pop(legal.index(plan.actions[0])))
            listed = scores.clip(0).tolist()
            legal.sort(key=listed.__getitem__, reverse=True)
            return Appraisal(legal, [listed[action] for action in legal], None, are_logits=False)

    def win_probability(self, view: View) -> float:
        """Return the calibrated probability that this agent wins the game from this view."""
        with self._exclusive(view):
            if (calibration := self._weights(view.rules).get("calibration")) is None:
                raise ValueError(
                    "these search weights are not calibrated: write a copy that is, with "
                    "spider-gym fit-search --init FILE --out COPY --env ID --learning-rate 0 --games 1000"
                )
            if view.outcome or not (plan := self._search(view)).actions:
                return float(view.outcome == Outcome.WON)
            return (
                1.0 if plan.value == 1 else calibrated(calibration, plan.value, sum(map(bool, view.packets)))
            )

    @contextmanager
    def _exclusive(self, view: View) -> Iterator[None]:
        """Check the argument, and keep other threads out for the length of a call."""
        if not isinstance(view, View):
            raise ValueError(f"an agent acts on a View, such as game.view(), not on {view!r}")
        try:
            # The search releases the GIL, and there is one tree and one plan.
            if not self._lock.acquire(blocking=False):
                raise RuntimeError("another thread is using this search agent: make one for each thread")
            yield
        finally:
            with suppress(RuntimeError):  # The release fails if another thread holds the lock.
                self._lock.release()

    def _weights(self, rules: Rules) -> dict[str, Array]:
        return self._own_weights or shipped_weights(weights_name(rules))

    def _search(self, view: View) -> _Plan:
        """Return the best plan for a view. Consecutive calls with the same view share one search."""
        rules, state = view.rules, state_of(view)
        if self._latest and self._latest.state == state.tobytes():
            return self._latest
        self._latest = None
        if rules not in self._memory:
            weights = self._weights(rules)
            defaults = _LARGE_NETWORK_NODES if large_weights(weights) else DEFAULT_NODES
            nodes = self._nodes or defaults[rules.suits]
            self._memory = {rules: (new_planner(nodes), new_networks(weights), nodes)}
        planner, networks, nodes = self._memory[rules]
        actions = np.empty(MAX_DEPTH + 1, np.int64)
        length, value, _, utility = make_plan(planner, networks, state, nodes, actions)
        self._latest = _Plan(state.tobytes(), actions[:length].tolist(), value, utility)
        return self._latest


def _view_key(view: View) -> bytes:
    """Return the view's key, extended by the rules, the clock, the score and the undos."""
    return view.key() + repr((view.rules, view.time, view.score, view.undos)).encode()
