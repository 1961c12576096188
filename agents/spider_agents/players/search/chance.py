"""At a chance node, an action reveals unseen cards. These kernels sample its outcomes.

Its afterstate is the state after the action, with a blank in place of each revealed card.
"""

import numpy as np

from spider_agents.players.search.networks import win_probability_of
from spider_gym.kernels import (
    BLANK,
    CARDS,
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
    count_unseen,
    inlined,
    inner,
    play,
    wide,
)

_IN_PACKET = -1
_LUCK_SAMPLES, _LUCK_DEALS = 13, 40
CHANCE_NODE = np.dtype(
    [
        ("before", GAME, (1,)),  # The action is played from this state.
        ("after", GAME, (1,)),
        ("action", "i8"),
        ("blanks", "i8"),  # The action reveals this many cards.
        ("piles", "i8", PILES),  # Each revealed card ends on top of this pile.
        ("places", "i8", PILES),  # Each starts at this index of its pile, or is _IN_PACKET.
        ("size", "i8"),  # The pool holds this many cards.
        ("rng", "u8"),
        ("hashes", "u8", PILES),
        ("unseen", "i1", CARDS),
        ("pool", "i1", DECK),  # The unseen cards are sorted by rank, until `mean_value` shuffles them.
    ],
    align=True,
)


@inner
def play_action(chance: Struct) -> None:
    """Play the action from `before`, and leave the result in `after`."""
    chance.after[0] = chance.before[0]
    play(chance.after[0], chance.action)


@inner
def set_chance_node(chance: Struct, before: Struct, action: int, rng: np.uint64) -> None:
    """Set up the chance node of this action, and leave its afterstate in `chance.after`.

    `before` is a view whose unseen cards are blanks. `rng` is the state of the random generator.
    """
    chance.before[0], chance.action, chance.rng = before, action, rng
    chance.blanks = chance.size = 0
    play_action(chance)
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
    """Return the pile or packet of `g` that holds a revealed card before the action, and its index there."""
    pile, place = chance.piles[blank], chance.places[blank]
    return (g.packets[chance.action - DEAL], pile) if place == _IN_PACKET else (g.cards[pile], place)


@inner
def reveal(chance: Struct, first: int) -> None:
    """Play the action so that it reveals the pool's cards from index `first` on."""
    for blank in range(chance.blanks):
        row, place = _slot(chance, chance.before[0], blank)
        row[place] = UNSEEN | chance.pool[(first + blank) % chance.size]
    play_action(chance)


@inlined
def draw(chance: Struct, bound: int) -> int:
    """Return a random integer below `bound`."""
    chance.rng, number = below(chance.rng, bound)
    return number


@inlined
def value_after(nets: Struct, chance: Struct) -> float:
    """Return the win probability of the state in `chance.after`."""
    return win_probability_of(nets, chance.after[0], chance.hashes)


@inner
def mean_value(nets: Struct, chance: Struct, samples: int) -> float:
    """Return an unbiased estimate of the expected win probability after the cards are revealed.

    The action must reveal at least one card. A single card is sampled evenly across the ranks. Several are
    taken from a shuffled pool in whole cycles, so that each card lands on each pile equally often.
    """
    size, pool, total = chance.size, chance.pool, 0.0
    samples = min(samples, size) if chance.blanks == 1 else -(-samples // size) * size
    offset = draw(chance, size)
    for sample in range(samples):
        if chance.blanks > 1 and not sample % size:
            for i in range(1, size):
                other = draw(chance, i + 1)
                pool[i], pool[other] = pool[other], pool[i]
        reveal(chance, (sample * size + offset) // samples if chance.blanks == 1 else sample)
        total += value_after(nets, chance)
    return total / samples


@inner
def luck_of(nets: Struct, chance: Struct, real: Struct) -> float:
    """Return the luck of the cards revealed in the game `real`: their value less the expected value.

    Luck has a mean of zero, however wrong the networks are. So it is a control variate: subtracting it from a
    target lowers the variance and adds no bias.
    """
    if not chance.blanks:
        return 0.0
    for blank in range(chance.blanks):
        (row, place), (real_row, _) = _slot(chance, chance.before[0], blank), _slot(chance, real, blank)
        row[place] = UNSEEN | (real_row[place] & FACE)
    play_action(chance)
    luck = value_after(nets, chance)
    return luck - mean_value(nets, chance, wide(_LUCK_SAMPLES if chance.blanks == 1 else _LUCK_DEALS))
