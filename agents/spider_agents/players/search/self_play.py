"""Self-play turns games of the search into training data: states with their TD(lambda) targets."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.bounds import ideal_score
from spider_agents.players.search.chance import CHANCE_NODE, luck_of, set_chance_node
from spider_agents.players.search.features import blank_unseen
from spider_agents.players.search.look_ahead import Planner, make_plan
from spider_agents.players.search.small_network import pile_distance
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

# A lost game counts as up to this much of a win, scaled by its heuristic value. Wins alone are too noisy a
# signal for the small network. The large one needs just enough credit to play on sensibly in a lost game.
_LOSS_CREDIT, _LARGE_LOSS_CREDIT = 0.5, 0.05
_FACE_DOWN = 44  # A game starts with this many face-down cards.
_MAX_PLANS = 1000  # A game is cut off after this many plans.
_PLAN = np.dtype(
    [("win_probability", "f8"), ("score", "f8"), ("luck", "f8"), ("first", "i8"), ("afterstate", "i8")]
)
TARGET = np.dtype(
    [
        ("win_probability", "f4"),
        ("cost", "f4"),  # A win is expected to fall this many points short of the ideal score.
        ("forecast", "f4"),  # This is the value of the plan that starts here, or 0 if none does.
        ("luck", "f4"),  # This is the luck of all cards from that plan on, by the large network.
    ]
)


class Episode(NamedTuple):
    """An episode holds the preallocated memory for one game's states and their targets."""

    states: Array
    targets: Array
    plans: Array
    actions: Array
    known: Array  # This is the player's view of the game.
    chance: Array


def new_episode() -> Episode:
    kept = np.zeros(3 * _MAX_PLANS, GAME), np.zeros(3 * _MAX_PLANS, TARGET), np.zeros(_MAX_PLANS, _PLAN)
    return Episode(*kept, np.zeros(MAX_DEPTH + 1, np.int64), np.zeros(1, GAME), np.zeros(1, CHANCE_NODE))


@inlined
def _record(episode: Episode, count: int, forecast: float) -> int:
    """Append the player's view to the episode, and return the new number of states."""
    episode.states[count], episode.targets[count].forecast = episode.known[0], forecast
    return count + 1


@inner
def _set_targets(episode: Episode, first: int, end: int, win_probability: float, score: float) -> None:
    for i in range(first, end):
        episode.targets[i].win_probability = win_probability
        episode.targets[i].cost = ideal_score(episode.states[i]) - score


@inner
def _heuristic_value(g: Struct) -> float:
    """Return a value from 0 to 1 that grows with the cards in runs, the cards turned and the free places."""
    links = RANKS * g.runs + 2 * (_FACE_DOWN - face_down(g)) + count_bits(g.empty) + (g.joker == 0)
    for pile in range(PILES):
        links += g.height[pile] - pile_distance(g, pile)
    return (links / (DECK + 2 * _FACE_DOWN + PILES + 1)) ** 2


@inlined
def _play(planner: Planner, networks: Array, episode: Episode, g: Struct, nodes: int) -> tuple[int, int]:
    """Play the game to its end, and return the numbers of plans and of recorded states.

    Each plan records its first state, a random one along the way, and its afterstate.
    """
    view, chance = episode.known[0], episode.chance[0]
    rng, made, count = np.uint64(g.deal), wide(0), wide(0)
    while not g.outcome and made < _MAX_PLANS:
        episode.known[0] = g
        conceal(view)
        blank_unseen(view)
        length, win_probability, score, _ = make_plan(
            planner, networks, episode.known.view(np.uint8), nodes, episode.actions
        )
        episode.plans[made].first = count
        count = _record(episode, count, win_probability if length else 0.0)
        if not length:
            break
        plan = episode.plans[made]
        plan.win_probability, plan.score = win_probability, score
        made += 1
        rng, chosen = below(rng, length)
        for i in range(length - 1):
            play(view, episode.actions[i])
            play(g, episode.actions[i])
            if i == chosen:
                count = _record(episode, count, 0.0)
        set_chance_node(chance, view, episode.actions[length - 1], rng)
        plan.luck, rng = luck_of(networks[0], chance, g), chance.rng
        play(view, episode.actions[length - 1])
        play(g, episode.actions[length - 1])
        plan.afterstate = count
        if view.runs < RUNS:
            count = _record(episode, count, 0.0)
    return made, count


@kernel
def play_episode(
    planner: Planner,
    networks: Array,
    episode: Episode,
    state: Array,
    nodes: int,
    target_settings: tuple[float, float],
) -> int:
    """Play the new game in `state`, fill `episode` with states and targets, and return their number.

    `target_settings` holds the lambda of TD(lambda) and the shaping weight, which is the fraction of each
    target that is the state's heuristic value. A new network never wins without that shaping.
    """
    td_lambda, shaping = target_settings
    g, nets = struct_of(state), networks[0]
    made, count = _play(planner, networks, episode, g, nodes)

    win_probability, score, end = 1.0, float(g.score), count
    if g.outcome != WON:
        credit = _LARGE_LOSS_CREDIT if nets.has_large else _LOSS_CREDIT
        win_probability = 1e-5 + credit * _heuristic_value(g)
        score = episode.plans[max(made - 1, 0)].score
    luck = all_luck = 0.0  # These are the luck of the later cards in `win_probability`, and in the outcome.
    for i in range(made - 1, -1, -1):
        plan = episode.plans[i]
        _set_targets(episode, plan.afterstate + 1, end, win_probability - luck, score)
        luck, all_luck = luck + plan.luck, all_luck + plan.luck
        # The small network's luck is on another scale than the outcome.
        episode.targets[plan.first].luck = all_luck * nets.has_large
        _set_targets(episode, plan.afterstate, min(plan.afterstate + 1, end), win_probability - luck, score)
        # The score is conditional on a win, so each estimate is weighted by its win probability.
        later, now, end = td_lambda * win_probability, (1 - td_lambda) * plan.win_probability, plan.afterstate
        win_probability, score = later + now, (later * score + now * plan.score) / (later + now)
        luck *= td_lambda
    _set_targets(episode, wide(0), end, win_probability - luck, score)
    for i in range(count):
        target = episode.targets[i]
        target.win_probability += shaping * (_heuristic_value(episode.states[i]) - target.win_probability)
    return count
