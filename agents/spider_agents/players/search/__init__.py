"""The strongest honest player: a search up to the next unseen card, guided by a learned value."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from spider_agents.players.search.nnue import new_network
from spider_agents.players.search.tree import MAX_DEPTH, MAX_NODES, Tree, new_tree, search
from spider_agents.players.search.weights_file import read_weights, shipped_weights
from spider_gym import Rules, View
from spider_gym.kernels import after, kernel, state_of, struct_of
from spider_gym.support import Array
from spider_gym.support.checks import whole_number
from spider_gym.support.files import PathLike

DEFAULT_NODES = {1: 4000, 2: 15_000, 4: 30_000}  # by suits


@kernel
def _plan(tree: Tree, network: Array, state: Array, nodes: int, plan: Array) -> int:
    return search(tree, network[0], struct_of(state), nodes, plan)[0]


def _weights_name(rules: Rules) -> str:
    return {1: "light", 2: "two-suit", 4: "four-suit" if rules.jokers else "classic"}[rules.suits]


class SearchAgent:
    """`nodes` is the effort: tables to appraise for each plan. `weights` is a file from `fit_search`.

    It draws no random numbers, so the same view always gets the same plan.
    """

    def __init__(self, nodes: int | None = None, weights: PathLike | None = None) -> None:
        self._nodes = None if nodes is None else whole_number("nodes", nodes, 1, MAX_NODES)
        self._own_weights = None if weights is None else read_weights(weights)[0]
        self._memory: dict[Rules, tuple[Tree, Array, int]] = {}
        self._lock = threading.RLock()
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memory": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """With memory of its own: protocol 5 may hand over arrays that are shared or read-only."""
        vars(self).update(state, _memory={}, _lock=threading.RLock())

    def reset(self) -> None:
        self._plan: list[int] = []
        self._expected = b""  # the view that the rest of the plan is for

    def act(self, view: View) -> int | None:
        if not isinstance(view, View):
            raise ValueError(f"an agent acts on a View, such as game.view(), not on {view!r}")
        if view.outcome:
            return None
        try:
            # The search releases the GIL, and there is one tree and one plan.
            if not self._lock.acquire(blocking=False):
                raise RuntimeError("another thread is using this search agent: make one for each thread")
            return self._next_action(view)
        finally:
            with suppress(RuntimeError):  # another thread holds it
                self._lock.release()

    def _next_action(self, view: View) -> int | None:
        if not self._plan or _moment(view) != self._expected:
            self._plan = self._search(view)
        if not self._plan:
            return None
        action = self._plan.pop(0)
        if self._plan:
            self._expected = _moment(after(view, action))
        return action

    def _search(self, view: View) -> list[int]:
        rules = view.rules
        if rules not in self._memory:
            nodes = self._nodes or DEFAULT_NODES[rules.suits]
            weights = self._own_weights or shipped_weights(_weights_name(rules))
            self._memory = {rules: (new_tree(nodes), new_network(weights), nodes)}
        tree, network, nodes = self._memory[rules]
        plan = np.empty(MAX_DEPTH + 1, np.int64)
        return plan[: _plan(tree, network, state_of(view), nodes, plan)].tolist()


def _moment(view: View) -> bytes:
    return view.key() + repr((view.rules, view.time, view.score, view.undos)).encode()
