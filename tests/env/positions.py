"""Varied positions, and their runs as a player reads them, for the tests of the move features."""

from functools import cache
from itertools import islice

import numpy as np
from driver import drive
from tables import ALL_RULES, endgame, small_game

from spider_gym import Game
from spider_gym.layout import JOKER


def positions():
    # Completing this run leaves too few cards for the packet.
    game = endgame(
        "K Q J 10 9 8 7 6 5 4 3 2", "A", "K Q J", packets={0: "10 [9] [8] [7] [6] [5] [4] [3] [2] [A]"}
    )
    yield game.copy()
    game.step(10)
    yield game
    rng = np.random.default_rng(0)
    for rules in ALL_RULES.values():
        for game in (Game(rules, 5), *(small_game(rules, rng) for _ in range(3))):
            moves = islice(drive(game, rng, whims=0.12), 120)
            yield from (game.copy() for _ in moves if not game.outcome and rng.random() < 0.1)


@cache
def runs_of(pile):
    """Return a pile's runs from the top down, each from its lowest card, and four empty ones after them."""
    runs = []
    for card in (card for card in reversed(pile) if card.face_up):
        if runs and card[:2] == (runs[-1][-1].rank + 1, runs[-1][-1].suit):
            runs[-1].append(card)
        else:
            runs.append([card])
    return [*runs, [], [], [], []]


def lies_on(run, other, in_suit=False):
    return (
        bool(run and other)
        and other[0].rank == run[-1].rank + 1
        and (not in_suit or other[0].suit == run[0].suit)
    )


def fits(run, places, in_suit=False):
    return any(lies_on(run, runs_of(pile)[0], in_suit) for pile in places[:JOKER])
