"""The tables that an exit may lead to, by the cards that it shows."""

import numpy as np

from spider_agents.players.search.features import BLANK
from spider_agents.players.search.judge.survey import CARDS, count_unseen
from spider_agents.players.search.value import win_probability_of
from spider_gym.kernels import (
    DEAL,
    DECK,
    FACE,
    GAME,
    PILES,
    RANKS,
    UNDO,
    UNSEEN,
    Struct,
    below,
    inlined,
    inner,
    play,
    wide,
)

_IN_PACKET = -1
_LUCK_SAMPLES, _LUCK_DEALS = 13, 40
CHANCE = np.dtype(
    [
        ("before", GAME, (1,)),  # the exit is played from here
        ("after", GAME, (1,)),
        ("action", "i8"),
        ("blanks", "i8"),  # how many cards it shows
        ("piles", "i8", PILES),  # where each one comes to lie
        ("places", "i8", PILES),  # of each one in its pile, or _IN_PACKET
        ("size", "i8"),  # of the pool
        ("stream", "u8"),
        ("hashes", "u8", PILES),
        ("unseen", "i1", CARDS),
        ("pool", "i1", DECK),  # the unseen cards: by rank, until several are to be shown
    ],
    align=True,
)


@inner
def play_exit(chance: Struct) -> None:
    chance.after[0] = chance.before[0]
    play(chance.after[0], chance.action)


@inner
def face_exit(chance: Struct, before: Struct, action: int, stream: np.uint64) -> None:
    """Turn to this exit, and leave its afterstate in `after`. `before` is a view with blanks."""
    chance.before[0], chance.action, chance.stream = before, action, stream
    chance.blanks = chance.size = 0
    play_exit(chance)
    g = chance.after[0]
    for pile in range(PILES):
        top = g.height[pile] - 1
        if top >= 0 and g.cards[pile, top] == BLANK:
            dealt = DEAL <= action < UNDO and before.packets[action - DEAL, pile] & UNSEEN
            chance.piles[chance.blanks], chance.places[chance.blanks] = pile, _IN_PACKET if dealt else top
            chance.blanks += 1
    count_unseen(g, chance.unseen)
    for rank in range(1, RANKS + 1):
        for card in range(rank, CARDS, 16):
            for _ in range(chance.unseen[card]):
                chance.pool[chance.size] = card
                chance.size += 1


@inlined
def _slot(chance: Struct, g: Struct, blank: int) -> tuple[Struct, int]:
    """The row of `g` that holds a blank's card before the exit, and its place there."""
    pile, place = chance.piles[blank], chance.places[blank]
    return (g.packets[chance.action - DEAL], pile) if place == _IN_PACKET else (g.cards[pile], place)


@inner
def show(chance: Struct, first: int) -> None:
    """Play the exit with the pool's cards from `first` on."""
    for blank in range(chance.blanks):
        row, place = _slot(chance, chance.before[0], blank)
        row[place] = UNSEEN | chance.pool[(first + blank) % chance.size]
    play_exit(chance)


@inlined
def draw(chance: Struct, bound: int) -> int:
    chance.stream, number = below(chance.stream, bound)
    return number


@inlined
def value_after(value: Struct, chance: Struct) -> float:
    return win_probability_of(value, chance.after[0], chance.hashes)


@inner
def mean_value(value: Struct, chance: Struct, samples: int) -> float:
    """An unbiased estimate of the win probability once the cards show. The exit must show some.

    A single card goes evenly through the ranks. Several go round a shuffled pool, in whole rounds, so that
    each card comes to lie on each pile equally often.
    """
    size, pool, total = chance.size, chance.pool, 0.0
    samples = min(samples, size) if chance.blanks == 1 else -(-samples // size) * size
    offset = draw(chance, size)
    for sample in range(samples):
        if chance.blanks > 1 and not sample % size:
            for i in range(1, size):
                other = draw(chance, i + 1)
                pool[i], pool[other] = pool[other], pool[i]
        show(chance, (sample * size + offset) // samples if chance.blanks == 1 else sample)
        total += value_after(value, chance)
    return total / samples


@inner
def luck_of(value: Struct, chance: Struct, real: Struct) -> float:
    """How much better than the average the cards are that the exit shows in the game `real`.

    Luck is zero in the mean, however wrong the value is. A target less its luck is as true, and less noisy.
    """
    if not chance.blanks:
        return 0.0
    for blank in range(chance.blanks):
        (row, place), (real_row, _) = _slot(chance, chance.before[0], blank), _slot(chance, real, blank)
        row[place] = UNSEEN | (real_row[place] & FACE)
    play_exit(chance)
    luck = value_after(value, chance)
    return luck - mean_value(value, chance, wide(_LUCK_SAMPLES if chance.blanks == 1 else _LUCK_DEALS))
