"""A card as Python sees it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from spider_gym.engine.state import FACE, RANK, UNSEEN

RANK_NAMES = ("?", "A", "2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K")
SUIT_LETTERS = "SHDC"


class Card(NamedTuple):
    """A card has a `rank` from 1 (ace) to 13, and the `suit` "S", "H", "D" or "C".

    An unseen card in a view has the rank 0 and the suit "".
    """

    rank: int
    suit: str
    face_up: bool
    seen: bool

    def text(self, with_suit: bool = True) -> str:
        """Return `7H` for a face-up card, `(7H)` for a remembered one and `[7H]` for an unseen one."""
        name = RANK_NAMES[self.rank] + (self.suit if with_suit else "")
        return name if self.face_up else f"({name})" if self.seen else f"[{name}]"

    def __str__(self) -> str:
        return self.text()


@cache
def decode(code: int, face_up: bool) -> Card:
    rank = code & RANK
    return Card(rank, SUIT_LETTERS[(code & FACE) >> 4] if rank else "", face_up, not code & UNSEEN)


def encode(card: Card) -> int:
    face = 16 * SUIT_LETTERS.index(card.suit) + card.rank if card.rank else 0
    return face if card.seen else face | UNSEEN


def run_length(pile: Sequence[Card]) -> int:
    """Return the length of the run on top of a pile."""
    for length in range(1, len(pile)):
        under, top = pile[-length - 1], pile[-1]
        if not under.face_up or under.rank != top.rank + length or under.suit != top.suit:
            return length
    return len(pile)
