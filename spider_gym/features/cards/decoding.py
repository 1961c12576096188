"""A "cards" observation is decoded to a game's state, in which the engine can then play a move."""

from spider_gym import layout
from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.piles import measure
from spider_gym.engine.state import (
    DECK,
    MAX_BONUSES,
    MAX_TIME_LIMIT,
    PACKETS,
    PILES,
    RANKS,
    RUNS,
    UNSEEN,
    Struct,
)
from spider_gym.features.cards.analysis import BLANK, CARDS, count_unseen
from spider_gym.layout import CARDS_JOKER, REMEMBERED, UNKNOWN
from spider_gym.support import Array

_PACKETS = layout.CARDS_PACKETS.start
_JOKER_USED, _COMPLETED, _BONUSES, _SUITS, _JOKERS = (
    layout.CARDS_COUNTERS[name] for name in ("joker_used", "completed", "empty_bonuses", "suits", "jokers")
)


@inlined
def _card(code: int) -> int:
    if code == UNKNOWN:
        return UNSEEN | BLANK
    return 16 * ((code - 1) // RANKS % 4) + (code - 1) % RANKS + 1 if code else 0


@inlined
def _read_cards(observation: Array, g: Struct) -> int:
    """Lay out the piles, the packets and the joker. Return the number of cards, or -1 for a bad layout."""
    g.joker, cards = _card(observation[CARDS_JOKER]), int(observation[CARDS_JOKER] > 0)
    for pile in range(PILES):
        height = down = 0
        for code in observation[DECK * pile : DECK * (pile + 1)]:
            if not code:
                break
            if code > REMEMBERED and down < height:
                return -1
            g.cards[pile, height], height, down = _card(code), height + 1, down + (code > REMEMBERED)
        if height == down > 0:
            return -1
        g.height[pile], g.down[pile], cards = height, down, cards + height
        measure(g, pile)
    for packet in range(PACKETS):
        count = 0
        for pile in range(PILES):
            g.packets[packet, pile] = _card(observation[_PACKETS + PILES * packet + pile])
            count += g.packets[packet, pile] > 0
        if count % PILES:
            return -1
        g.stock, cards = g.stock | ((count > 0) << packet), cards + count
    return cards if observation[CARDS_JOKER] <= REMEMBERED else -1


@inlined
def _infer_foundations(g: Struct, unseen: Struct) -> bool:
    """Give each completed run to a suit, and return whether the cards allow that.

    The observation does not name their suits. A run can only be of a suit that has a card of each rank
    unaccounted for, and it is given to the one of those with the most such cards.
    """
    for _ in range(g.runs):
        count_unseen(g, unseen)
        best = most = 0
        for suit in range(g.rules.suits):
            fewest, total = RUNS, 0
            for card in range(16 * suit + 1, 16 * suit + RANKS + 1):
                fewest, total = min(fewest, unseen[card]), total + unseen[card]
            if fewest > 0 and total > most:
                best, most = suit, total
        g.foundations[best] += 1
    count_unseen(g, unseen)
    fewest = 0
    for card in range(CARDS):
        fewest = min(fewest, unseen[card])
    return fewest == 0


@inner
def decode(observation: Array, g: Struct, unseen: Struct) -> bool:
    """Write the position into `g`, which must be zeroed, and return whether it is one of a game.

    The cards' codes must lie in their range. `unseen` is scratch space, an int8[CARDS].
    """
    completed, suits = observation[_COMPLETED], observation[_SUITS]
    cards = _read_cards(observation, g)
    if cards < 0 or not 0 <= completed <= RUNS or cards + RANKS * completed != DECK or suits not in (1, 2, 4):
        return False
    g.runs, g.joker_used, g.bonuses = (
        completed,
        observation[_JOKER_USED],
        min(observation[_BONUSES], MAX_BONUSES),
    )
    g.rules.suits, g.rules.jokers = suits, observation[_JOKERS] > 0
    g.rules.open_stock, g.rules.time_limit = True, MAX_TIME_LIMIT
    return _infer_foundations(g, unseen)
