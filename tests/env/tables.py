"""Positions for tests, built from the few cards that matter."""

import re
from collections import Counter

from spider_gym import RULES, Game, Rules, words_to_action

LIGHT, TWO_SUIT, FOUR_SUIT, CLASSIC = (
    RULES[f"Spider{name}-v0"] for name in ("Light", "TwoSuit", "FourSuit", "Classic")
)
RANKS = ["A", "2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K"]

ODD_RULES = {
    "no joker, one undo": Rules(jokers=0, undo_depth=1),
    "closed stock with undo": Rules(suits=2, open_stock=False, undo_depth=3),
    "joker without undo": Rules(suits=4, undo_depth=0, open_stock=False),
    "short clock": Rules(undo_depth=2, time_limit=70),
}
ALL_RULES = {**RULES, **ODD_RULES}


def run(high, low, suit=""):
    """Return a run as text: `run(13, 11)` is "K Q J"."""
    return " ".join(RANKS[rank - 1] + suit for rank in range(high, low - 1, -1))


def _lines(piles, packets, lines):
    return "\n".join(
        [
            *(f"pile {number}: {cards}" for number, cards in enumerate(piles)),
            *(f"packet {number}: {cards}" for number, cards in packets.items()),
            *(f"{name.replace('_', ' ')}: {value}" for name, value in lines.items()),
        ]
    )


def table(*piles, packets=None, rules=LIGHT, **lines):
    """Return a game with these first piles, and packets that begin with these cards.

    Each other pile shows an ace or a king. The rest of the deck lies unseen under pile 9.
    """
    packets = {k: cards + " [?]" * (10 - len(cards.split())) for k, cards in (packets or {}).items()}
    given = " ".join([*piles, *packets.values(), lines.get("joker", "")])
    suits = "SHDC"[: rules.suits] if rules.suits > 1 else [""]
    spare = Counter({rank + suit: 8 // rules.suits for rank in "AK" for suit in suits})
    spare -= Counter(re.findall(r"\w+", given))
    fillers = list(spare.elements())[: 10 - len(piles)]
    piles = [*piles, *fillers]
    piles[9] = "[?] " * (104 - len(given.split()) - len(fillers)) + piles[9]
    return Game.from_text(_lines(piles, packets, lines), rules, rng=0)


def endgame(*piles, packets=None, rules=LIGHT, **lines):
    """Return a game with these cards and no others."""
    return Game.from_text(_lines([*piles, *[""] * (10 - len(piles))], packets or {}, lines), rules)


def dead_end(rules=CLASSIC, **lines):
    """Return a game where, without joker or undo, "pile 0 to pile 1" is the only move and leaves none."""
    tops = ["[KS] 4S", "5S", "KH", "KH", "KD", "KD", "KC", "9S", "9H", "9D"]
    return table(*tops, rules=rules, **lines)


def small_game(rules, rng):
    """Return a game of two to four shuffled runs, perhaps with packets: few enough to win in any suits."""
    suits = rng.permutation(list("SHDC"[: rules.suits] * (8 // rules.suits)))[: rng.integers(2, 5)]
    deck = rng.permutation([rank + suit for suit in suits for rank in RANKS]).tolist()
    packets = {}
    for k in rng.permutation(5)[: len(suits) - 2]:
        first, *rest = (deck.pop() for _ in range(10))
        packets[k] = " ".join([first if rules.open_stock else f"[{first}]", *(f"[{c}]" for c in rest)])
    piles = [" ".join([*(f"[{card}]" for card in deck[p + 10 :: 10]), deck[p]]) for p in range(10)]
    return endgame(*piles, packets=packets, rules=rules)


def play(game, *moves):
    """Play legal moves given in words; return the last one's Step."""
    for words in moves:
        step = game.step(words_to_action(words))
        assert not step.illegal, words
    return step


def allows(game, words):
    return words_to_action(words) in game.legal_actions()


def shown(game, pile):
    return " ".join(card.text(game.rules.suits > 1) for card in game.piles[pile])


def all_cards(game):
    places = (*game.piles, *game.packets, [game.joker] if game.joker else [])
    cards = Counter(card[:2] for place in places for card in place)
    return cards + Counter((rank, suit) for suit in game.foundations for rank in range(1, 14))


def deck(rules):
    return {(rank, suit): 8 // rules.suits for rank in range(1, 14) for suit in "SHDC"[: rules.suits]}
