"""Games of the search with itself as the teacher: tables, and what came of them."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.bounds import ideal_score
from spider_agents.players.search.features import blank_unseen
from spider_agents.players.search.nnue import pile_distance
from spider_agents.players.search.tree import MAX_DEPTH, Tree, search
from spider_gym.kernels import (
    DECK,
    GAME,
    PILES,
    RANKS,
    RUNS,
    WON,
    Struct,
    below,
    conceal,
    count_bits,
    face_down,
    inlined,
    inner,
    kernel,
    play,
    struct_of,
)
from spider_gym.support import Array

# A lost game counts as up to this much of a win, by its tidiness. Wins alone are too noisy to learn from,
# so the network's win probability is higher than the true one.
_CONSOLATION = 0.5
_FACE_DOWN = 44  # at the start
_MOST_PLANS = 1000  # of one game
_PLAN = np.dtype([("win_probability", "f8"), ("score", "f8"), ("exit", "i8")])


class ReplayBuffer(NamedTuple):
    """A ring of the latest tables, with their targets."""

    tables: Array
    win_probabilities: Array
    costs: Array  # points to be spent on the way to a win
    total: Array  # of all tables so far
    plans: Array  # of the current game
    actions: Array
    known: Array  # the player's view


def new_buffer(size: int) -> ReplayBuffer:
    targets = np.zeros(size, np.float32), np.zeros(size, np.float32)
    scratch = np.zeros(_MOST_PLANS, _PLAN), np.zeros(MAX_DEPTH + 1, np.int64), np.zeros(1, GAME)
    return ReplayBuffer(np.zeros(size, GAME), *targets, np.zeros(1, np.int64), *scratch)


@inlined
def _keep(buffer: ReplayBuffer, g: Struct) -> None:
    buffer.tables[buffer.total[0] % len(buffer.tables)] = g
    buffer.total[0] += 1


@inner
def _teach(buffer: ReplayBuffer, first: int, end: int, win_probability: float, score: float) -> None:
    for i in range(first, end):
        at = i % len(buffer.tables)
        buffer.win_probabilities[at], buffer.costs[at] = (
            win_probability,
            ideal_score(buffer.tables[at]) - score,
        )


@inner
def _tidiness(g: Struct) -> float:
    """From 0 to 1, by the cards in runs, the cards turned and the free places."""
    links = RANKS * g.runs + 2 * (_FACE_DOWN - face_down(g)) + count_bits(g.empty) + (g.joker == 0)
    for pile in range(PILES):
        links += g.height[pile] - pile_distance(g, pile)
    return (links / (DECK + 2 * _FACE_DOWN + PILES + 1)) ** 2


@kernel
def play_and_learn(
    tree: Tree, network: Array, buffer: ReplayBuffer, state: Array, nodes: int, teaching: tuple[float, float]
) -> None:
    """Play the new game in `state`. Of each plan, one table on its way and its exit go into the buffer.

    `teaching` is the lambda of TD(lambda), and the share of each target that is just the table's tidiness:
    a new network never wins without that guidance.
    """
    trace, guidance = teaching
    g, view, made = struct_of(state), buffer.known[0], 0
    stream = np.uint64(g.deal)
    start = buffer.total[0]
    while not g.outcome and made < _MOST_PLANS:
        buffer.known[0] = g
        conceal(view)
        blank_unseen(view)
        length, win_probability, score = search(tree, network[0], view, nodes, buffer.actions)
        if not length:
            _keep(buffer, view)
            break
        plan = buffer.plans[made]
        plan.win_probability, plan.score = win_probability, score
        made += 1
        stream, chosen = below(stream, length)
        for i in range(length):
            if i == chosen:
                _keep(buffer, view)
            play(view, buffer.actions[i])
            play(g, buffer.actions[i])
        plan.exit = buffer.total[0]
        if view.runs < RUNS:
            _keep(buffer, view)

    win_probability, score, end = 1.0, float(g.score), buffer.total[0]
    if g.outcome != WON:
        win_probability, score = 1e-5 + _CONSOLATION * _tidiness(g), buffer.plans[max(made - 1, 0)].score
    for i in range(made - 1, -1, -1):
        plan = buffer.plans[i]
        _teach(buffer, plan.exit, end, win_probability, score)
        # The score is that of a win, so each estimate counts by its win probability.
        later, now, end = trace * win_probability, (1 - trace) * plan.win_probability, plan.exit
        win_probability, score = later + now, (later * score + now * plan.score) / (later + now)
    _teach(buffer, start, end, win_probability, score)
    for i in range(start, buffer.total[0] if guidance else start):
        at = i % len(buffer.tables)
        buffer.win_probabilities[at] += guidance * (
            _tidiness(buffer.tables[at]) - buffer.win_probabilities[at]
        )
