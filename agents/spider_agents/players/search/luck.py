"""How much better than the average the cards were that an exit showed.

Luck is zero in the mean, however wrong the value is. A target less its luck is as true, and less noisy.
"""

import numpy as np

from spider_agents.players.search.features import BLANK
from spider_agents.players.search.judge.survey import CARDS, count_unseen
from spider_agents.players.search.value import win_probability_of
from spider_gym.kernels import (
    DECK,
    FACE,
    GAME,
    PACKETS,
    PILES,
    RANKS,
    Struct,
    below,
    inlined,
    inner,
    measure,
    wide,
)
from spider_gym.layout import FIRST_PACKET
from spider_gym.support import Array

_TURN_SAMPLES, _DEAL_SAMPLES = 13, 32

LUCK = np.dtype(
    [
        ("table", GAME, (1,)),
        ("hashes", "u8", PILES),
        ("blanks", "i8", PILES),  # the piles that show one
        ("unseen", "i1", CARDS),
        ("sorted", "i1", DECK),
        ("pool", "i1", DECK),
    ],
    align=True,
)


@inlined
def _show(g: Struct, pile: int, card: int) -> None:
    g.cards[pile, g.height[pile] - 1] = card
    measure(g, pile)


@inner
def luck_of(
    value: Struct, exit: Struct, real: Struct, memory: Array, stream: np.uint64
) -> tuple[np.uint64, float]:
    """`real` is the game before the move that led to `exit`. Returns the random stream too."""
    m = memory[0]
    m.table[0] = exit
    g, blanks, size = m.table[0], 0, 0
    packet = g.history[g.latest].source - FIRST_PACKET
    count_unseen(g, m.unseen)
    for pile in range(PILES):
        top = g.height[pile] - 1
        if top >= 0 and g.cards[pile, top] == BLANK:
            m.blanks[blanks] = pile
            blanks += 1
            card = real.packets[packet, pile] if 0 <= packet < PACKETS else real.cards[pile, top]
            _show(g, pile, card & FACE)
    if not blanks:
        return stream, 0.0
    luck = win_probability_of(value, g, m.hashes)

    for rank in range(1, RANKS + 1):
        for card in range(rank, CARDS, 16):
            for _ in range(m.unseen[card]):
                m.sorted[size] = card
                size += 1
    samples = min(size, _TURN_SAMPLES) if blanks == 1 else _DEAL_SAMPLES
    stream, offset = below(stream, size)
    for sample in range(samples):
        for i in range(size):
            m.pool[i] = m.sorted[i]
        drawn = (sample * size + offset) // samples  # the first card goes evenly through the ranks
        for i in range(blanks):
            if i:
                stream, drawn = below(stream, size - i)
            _show(g, m.blanks[i], wide(m.pool[drawn]))
            m.pool[drawn] = m.pool[size - i - 1]
        luck -= win_probability_of(value, g, m.hashes) / samples
    return stream, luck
