"""Games of the search with itself as the teacher: tables, and what came of them."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.bounds import ideal_score
from spider_agents.players.search.chance import CHANCE, face_exit, luck_of
from spider_agents.players.search.features import blank_unseen
from spider_agents.players.search.look_ahead import Planner, make_plan
from spider_agents.players.search.nnue import pile_distance
from spider_agents.players.search.tree import MAX_DEPTH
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
    wide,
)
from spider_gym.support import Array

# A lost game counts as up to this much of a win, by its tidiness. For the guide, wins alone are too noisy;
# the judge needs just enough to play on sensibly once a game is lost.
_CONSOLATION, _JUDGES_CONSOLATION = 0.5, 0.05
_FACE_DOWN = 44  # at the start
_MOST_PLANS = 1000  # of one game
_PLAN = np.dtype(
    [("win_probability", "f8"), ("score", "f8"), ("luck", "f8"), ("first", "i8"), ("exit", "i8")]
)
TARGET = np.dtype(
    [
        ("win_probability", "f4"),
        ("cost", "f4"),  # points to be spent on the way to a win
        ("forecast", "f4"),  # the win probability of the plan that starts here, or 0
        ("luck", "f4"),  # of all cards from that plan on, by the judge
    ]
)


class Episode(NamedTuple):
    """Memory for one game's tables and their targets."""

    tables: Array
    targets: Array
    plans: Array
    actions: Array
    known: Array  # the player's view
    chance: Array


def new_episode() -> Episode:
    kept = np.zeros(3 * _MOST_PLANS, GAME), np.zeros(3 * _MOST_PLANS, TARGET), np.zeros(_MOST_PLANS, _PLAN)
    return Episode(*kept, np.zeros(MAX_DEPTH + 1, np.int64), np.zeros(1, GAME), np.zeros(1, CHANCE))


@inlined
def _keep(episode: Episode, count: int, forecast: float) -> int:
    episode.tables[count], episode.targets[count].forecast = episode.known[0], forecast
    return count + 1


@inner
def _teach(episode: Episode, first: int, end: int, win_probability: float, score: float) -> None:
    for i in range(first, end):
        episode.targets[i].win_probability = win_probability
        episode.targets[i].cost = ideal_score(episode.tables[i]) - score


@inner
def _tidiness(g: Struct) -> float:
    """From 0 to 1, by the cards in runs, the cards turned and the free places."""
    links = RANKS * g.runs + 2 * (_FACE_DOWN - face_down(g)) + count_bits(g.empty) + (g.joker == 0)
    for pile in range(PILES):
        links += g.height[pile] - pile_distance(g, pile)
    return (links / (DECK + 2 * _FACE_DOWN + PILES + 1)) ** 2


@inlined
def _play(planner: Planner, values: Array, episode: Episode, g: Struct, nodes: int) -> tuple[int, int]:
    """Keep each plan's first table, one on its way, and its exit. Returns how many plans, and tables."""
    view, chance = episode.known[0], episode.chance[0]
    stream, made, count = np.uint64(g.deal), wide(0), wide(0)
    while not g.outcome and made < _MOST_PLANS:
        episode.known[0] = g
        conceal(view)
        blank_unseen(view)
        length, win_probability, score, _ = make_plan(
            planner, values, episode.known.view(np.uint8), nodes, episode.actions
        )
        episode.plans[made].first = count
        count = _keep(episode, count, win_probability if length else 0.0)
        if not length:
            break
        plan = episode.plans[made]
        plan.win_probability, plan.score = win_probability, score
        made += 1
        stream, chosen = below(stream, length)
        for i in range(length - 1):
            play(view, episode.actions[i])
            play(g, episode.actions[i])
            if i == chosen:
                count = _keep(episode, count, 0.0)
        face_exit(chance, view, episode.actions[length - 1], stream)
        plan.luck, stream = luck_of(values[0], chance, g), chance.stream
        play(view, episode.actions[length - 1])
        play(g, episode.actions[length - 1])
        plan.exit = count
        if view.runs < RUNS:
            count = _keep(episode, count, 0.0)
    return made, count


@kernel
def play_and_learn(
    planner: Planner, values: Array, episode: Episode, state: Array, nodes: int, teaching: tuple[float, float]
) -> int:
    """Play the new game in `state`. Returns how many of its tables the episode holds.

    `teaching` is the lambda of TD(lambda), and the share of each target that is just the table's tidiness:
    a new network never wins without that guidance.
    """
    trace, guidance = teaching
    g, value = struct_of(state), values[0]
    made, count = _play(planner, values, episode, g, nodes)

    win_probability, score, end = 1.0, float(g.score), count
    if g.outcome != WON:
        win_probability = 1e-5 + (_JUDGES_CONSOLATION if value.has_judge else _CONSOLATION) * _tidiness(g)
        score = episode.plans[max(made - 1, 0)].score
    luck = all_luck = 0.0  # the part of `win_probability`, and of the outcome, that the later cards brought
    for i in range(made - 1, -1, -1):
        plan = episode.plans[i]
        _teach(episode, plan.exit + 1, end, win_probability - luck, score)
        luck, all_luck = luck + plan.luck, all_luck + plan.luck
        episode.targets[plan.first].luck = all_luck * value.has_judge  # a guide's is on another scale
        _teach(episode, plan.exit, min(plan.exit + 1, end), win_probability - luck, score)
        # The score is that of a win, so each estimate counts by its win probability.
        later, now, end = trace * win_probability, (1 - trace) * plan.win_probability, plan.exit
        win_probability, score = later + now, (later * score + now * plan.score) / (later + now)
        luck *= trace
    _teach(episode, wide(0), end, win_probability - luck, score)
    for i in range(count):
        target = episode.targets[i]
        target.win_probability += guidance * (_tidiness(episode.tables[i]) - target.win_probability)
    return count
