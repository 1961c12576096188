"""A player for tests: good enough to win, and erratic enough to try everything on the way."""

import numpy as np
from hypothesis import strategies as st
from tables import ALL_RULES, small_game

from spider_gym import Event, Game
from spider_gym.layout import ACTION_SOURCE, ACTION_TARGET, EMPTY_PILE, JOKER

DEAL, UNDO = 230, 235
FILL = 2


def _run_length(pile):
    length = 1
    while length < len(pile) and pile[-length - 1][:3] == (pile[-length].rank + 1, pile[-1].suit, True):
        length += 1
    return length


def _worth(action, piles, stock):
    if action >= DEAL:
        return 1 if action < UNDO else -1
    source, target = ACTION_SOURCE[action], ACTION_TARGET[action]
    pile = piles[source]
    length = _run_length(pile)
    under = pile[-length - 1] if length < len(pile) else None
    in_order = under and under.face_up and under.rank == pile[-length].rank + 1
    if target == JOKER:
        return 3 if length == 1 and not in_order else 0
    if target == EMPTY_PILE:
        return FILL if stock else 0
    if not piles[target]:
        return 4 if under or source == JOKER else -1
    onto = piles[target][-1]
    count = onto.rank - pile[-1].rank
    if onto.suit == pile[-1].suit and count + _run_length(piles[target]) > length:
        return 7 if count == length else 5
    return 6 if count == length and not in_order else 0


def drive(game, rng, whims=0.06):
    """Play `game` to its end, yielding each action and its Step."""
    visited, filling, regret = set(), False, 0.0
    while not game.outcome:
        legal = game.legal_actions()
        visited.add(game.key())
        if UNDO in legal and rng.random() < regret:
            action = UNDO
        elif rng.random() < whims:
            action = int(rng.choice(legal) if rng.random() < 0.7 else rng.integers(236))
        else:
            piles, stock = [*game.piles, (game.joker,)], any(game.packets)
            worth = {action: _worth(action, piles, stock) for action in rng.permutation(legal).tolist()}
            ranked = sorted(worth, key=lambda a: (filling and worth[a] in (1, FILL), worth[a]), reverse=True)
            action = next((a for a in ranked if _after(game, a) not in visited), ranked[0])
            filling = worth[action] == FILL
        step = game.step(action)
        if action == UNDO:
            visited.clear()
        big_move = step.events[Event.COMPLETED] > 0 or action >= DEAL
        regret = whims * (7 if big_move else 0.3)
        yield action, step


def _after(game, action):
    game = game.copy()
    game.step(action)
    return game.key()


def script(game, seed, length=None):
    """Return the driver's actions from this game, without changing it."""
    moves = drive(game.copy(), np.random.default_rng(seed))
    return [action for _, (action, _) in zip(range(length or 10**6), moves, strict=False)]


@st.composite
def games(draw):
    """Draw a game in progress, under any rules, with an undo history and often remembered cards."""
    rules = draw(st.sampled_from(list(ALL_RULES.values())))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    game = small_game(rules, rng) if rng.random() < 0.5 else Game(rules, int(rng.integers(2**53)))
    for action in script(game, rng, int(rng.integers(2, 70)))[:-1]:
        game.step(action)
    return game
