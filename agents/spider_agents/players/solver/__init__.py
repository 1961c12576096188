"""The solver is a beam search that reads the unseen cards, so its results are a ceiling for any agent."""

from typing import Literal, NamedTuple

import numpy as np

from spider_agents.players.solver.beam import GROUPS, STEP, expand, select
from spider_gym import Game, Outcome
from spider_gym.kernels import ACTIONS, GAME, PILES, UNDO, state_of
from spider_gym.support import Array
from spider_gym.support.checks import flag, whole_number

DEFAULT_NODES = 2_000_000
MAX_NODES = 50_000_000

_WIDTHS = (16, 64, 256, 1024, 4096, 16_384)  # A beam keeps this many states of each group.
_PATIENCE = 40  # After this many layers that come no nearer to a win, a wider beam is tried.


class Solution(NamedTuple):
    """A solution says whether a game can be won, and how.

    Attributes:
        verdict: "lost" is proved, while "unknown" means that the search gave up.
        actions: The actions that win the game.
        score: The final score after those actions.
        nodes: The number of states expanded.
    """

    verdict: Literal["won", "lost", "unknown"]
    actions: tuple[int, ...]
    score: int | None
    nodes: int


class _BeamResult(NamedTuple):
    actions: list[int]
    score: int
    nodes: int
    complete: bool  # The beam never had to leave a state out.


def solve(game: Game, *, nodes: int = DEFAULT_NODES, best: bool = False) -> Solution:
    """Look for a win with ever wider beams. With `best`, continue after a win, for a higher score."""
    if not isinstance(game, Game):
        raise ValueError(f"the solver reads every card, so it needs a Game, not {game!r}")
    budget, best = whole_number("nodes", nodes, 1, MAX_NODES), flag("best", best)
    if game.outcome:
        return (
            Solution("won", (), game.score, 0)
            if game.outcome == Outcome.WON
            else Solution("lost", (), None, 0)
        )
    actions: list[int] = []
    score, spent, widths = -1, 0, list(_WIDTHS)
    # The order of the piles matters only for where the packets' cards land. Ignoring it finds wins sooner,
    # but a proof has to respect it.
    exact = not any(game.packets)
    while widths and spent < budget and (best or not actions):
        found = _beam(game, widths[0], budget - spent, exact, score)
        spent += found.nodes
        if found.actions:
            actions, score = found.actions, found.score
        if not found.complete:
            widths.pop(0)
        elif actions:
            break
        elif exact:
            return Solution("lost", (), None, spent)
        else:
            exact = True
    if not actions:
        return Solution("unknown", (), None, spent)
    return Solution("won", tuple(actions), _replayed_score(game, actions), spent)


def _replayed_score(game: Game, actions: list[int]) -> int:
    """Check that the actions win by playing them in the engine, and return the final score."""
    replay = game.copy()
    if any(replay.step(action).illegal for action in actions) or replay.outcome != Outcome.WON:
        raise RuntimeError(f"the solver's moves do not win this game:\n{game.to_text()}")
    return replay.score


def _beam(game: Game, width: int, budget: int, exact: bool, score: int) -> _BeamResult:
    """Run one beam search for a win with more points than `score`.

    It is breadth first, so each state is reached at its earliest second, and a proof respects the clock.
    """
    states = state_of(game).copy().view(GAME)
    budget = min(budget, GROUPS * width * game.rules.time_limit)
    seen = np.zeros(1 << (3 * (budget + GROUPS * width) // 2).bit_length(), np.uint64)
    scratch = (
        np.empty(1, GAME),
        np.empty(ACTIONS, np.int8),
        np.empty(PILES, np.uint64),
        np.empty(PILES, np.int64),
    )
    layers: list[tuple[Array, Array]] = []
    actions: list[int] = []
    nearest = np.full(GROUPS, np.iinfo(np.uint16).max, np.uint16)
    spent, idle, complete = 0, 0, True
    may_undo = 0  # With every card known, an undo helps only to reach the states before the first one.
    while len(states):
        if spent + len(states) > budget or (idle > _PATIENCE and not complete):
            return _BeamResult(actions, score, spent, False)
        spent += len(states)
        steps, distances = np.empty(len(states) * ACTIONS, STEP), np.empty(len(states) * ACTIONS, np.uint16)
        count, win, score = expand(states, seen, (exact, may_undo, score), scratch, (steps, distances))
        if win >= 0:
            actions = _path(layers, steps[win])
        size = min(count, GROUPS * width)
        chosen, taken = np.empty(size, GAME), np.empty(size, np.int64)
        order = np.argsort(distances[:count], kind="stable")
        count, left_out = select(states, seen, steps, order, np.full(GROUPS, width), (chosen, taken))
        states, kept = chosen[:count], steps[taken[:count]]
        layers.append((kept["parent"].copy(), kept["action"].copy()))
        complete &= not left_out
        may_undo = 0 if count and kept["action"][0] == UNDO else -1
        before = nearest.copy()
        np.minimum.at(nearest, kept["group"][may_undo + 1 :], distances[taken[may_undo + 1 : count]])
        idle = 0 if (nearest < before).any() else idle + 1
    return _BeamResult(actions, score, spent, complete)


def _path(layers: list[tuple[Array, Array]], last: np.void) -> list[int]:
    """Return the actions that lead through the layers to the step `last`."""
    path, at = [int(last["action"])], last["parent"]
    for parents, actions in reversed(layers):
        path.append(int(actions[at]))
        at = parents[at]
    return path[::-1]
