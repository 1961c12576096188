"""The strongest honest player: a search up to the next unseen card, guided by a learned value."""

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
from spider_agents.players.search.tree import MAX_DEPTH, MAX_NODES
from spider_agents.players.search.value import judge_in, new_value
from spider_agents.players.search.weights_file import read_weights, rules_in, shipped_weights
from spider_agents.variants import weights_name
from spider_gym import Outcome, Rules, View
from spider_gym.kernels import ACTIONS, after, state_of
from spider_gym.support import Array
from spider_gym.support.checks import whole_number
from spider_gym.support.files import PathLike

DEFAULT_NODES = {1: 4000, 2: 15_000, 4: 30_000}  # by suits
_JUDGES_NODES = DEFAULT_NODES | {4: 100_000}  # for weights with a judge


class _Plan(NamedTuple):
    state: bytes  # of the view that it is for
    actions: list[int]
    value: float  # the network's win probability at its end
    utility: float


class SearchAgent:
    """`nodes` is the effort: tables to rate for each plan. `weights` is a file from `fit_search`.

    The same view always gets the same plan.
    """

    _latest: _Plan | None = None  # whose search the tree still holds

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
        """With memory of its own: protocol 5 may hand over arrays that are shared or read-only."""
        vars(self).update(state, _memory={}, _lock=threading.RLock())

    def reset(self) -> None:
        self._plan: list[int] = []
        self._expected = b""  # the view that the rest of the plan is for

    def act(self, view: View) -> int | None:
        with self._turn(view):
            if view.outcome:
                return None
            if not self._plan or _moment(view) != self._expected:
                self._plan = list(self._search(view).actions)
            if not self._plan:
                return None
            action = self._plan.pop(0)
            if self._plan:
                self._expected = _moment(after(view, action))
            return action

    def appraise(self, view: View) -> Appraisal:
        """Every legal action, the best first, with the utility of the best plan found that starts with it.

        The first is the one that a new plan would begin with. A plan that `act` is following stays as it is.
        """
        with self._turn(view):
            scores, legal = np.full(ACTIONS, -1.0), view.legal_actions()
            if legal and (plan := self._search(view)).actions:
                score_actions(self._memory[view.rules][0].tree, plan.actions[0], plan.utility, scores)
                legal.insert(0, legal.pop(legal.index(plan.actions[0])))
            listed = scores.clip(0).tolist()
            legal.sort(key=listed.__getitem__, reverse=True)
            return Appraisal(legal, [listed[action] for action in legal], None, are_logits=False)

    def win_probability(self, view: View) -> float:
        """The share of such games that this agent goes on to win."""
        with self._turn(view):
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
    def _turn(self, view: View) -> Iterator[None]:
        if not isinstance(view, View):
            raise ValueError(f"an agent acts on a View, such as game.view(), not on {view!r}")
        try:
            # The search releases the GIL, and there is one tree and one plan.
            if not self._lock.acquire(blocking=False):
                raise RuntimeError("another thread is using this search agent: make one for each thread")
            yield
        finally:
            with suppress(RuntimeError):  # another thread holds it
                self._lock.release()

    def _weights(self, rules: Rules) -> dict[str, Array]:
        return self._own_weights or shipped_weights(weights_name(rules))

    def _search(self, view: View) -> _Plan:
        """Several questions about one view share a search."""
        rules, state = view.rules, state_of(view)
        if self._latest and self._latest.state == state.tobytes():
            return self._latest
        self._latest = None
        if rules not in self._memory:
            weights = self._weights(rules)
            nodes = self._nodes or (_JUDGES_NODES if judge_in(weights) else DEFAULT_NODES)[rules.suits]
            self._memory = {rules: (new_planner(nodes), new_value(weights), nodes)}
        planner, values, nodes = self._memory[rules]
        actions = np.empty(MAX_DEPTH + 1, np.int64)
        length, value, _, utility = make_plan(planner, values, state, nodes, actions)
        self._latest = _Plan(state.tobytes(), actions[:length].tolist(), value, utility)
        return self._latest


def _moment(view: View) -> bytes:
    return view.key() + repr((view.rules, view.time, view.score, view.undos)).encode()
