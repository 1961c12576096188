"""Where things lie on the table, in the pixels of a frame. Drawing and the mouse both go by it."""

from collections.abc import Sequence
from math import ceil

from pygame import Rect

from spider_gym.cards import Card
from spider_gym.engine.state import FIRST_PACKET, JOKER, PILES

WIDTH, HEIGHT = 832, 640  # multiples of 16, which video codecs want
CARD_WIDTH, CARD_HEIGHT = 72, 96
MARGIN, PITCH = 16, 81

HEADER = Rect(0, 0, WIDTH, 40)
TRAY = Rect(0, 514, WIDTH, HEIGHT - 514)
PILES_TOP, PILES_BOTTOM = 62, TRAY.top - 4

# How much of a covered card shows.
FULL_STRIP, NARROW_STRIP = 24, 13
_FULL_BACK, _NARROW_BACK = 9, 4
_ROOM = PILES_BOTTOM - PILES_TOP - CARD_HEIGHT


def slot(place: int) -> Rect:
    """Return the rectangle of the bottom card of a pile, the joker or a packet."""
    if place < PILES:
        return Rect(MARGIN + PITCH * place, PILES_TOP, CARD_WIDTH, CARD_HEIGHT)
    column = 3.7 if place == JOKER else 5 + place - FIRST_PACKET
    return Rect(MARGIN + round(PITCH * column), TRAY.top + 9, CARD_WIDTH, CARD_HEIGHT)


def foundation(index: int) -> Rect:
    return slot(JOKER).move_to(left=MARGIN + 28 * index)


def spread(place: int, cards: Sequence[Card]) -> list[Rect]:
    """Return the visible rectangle of each card of a pile. The taller the pile, the closer they lie."""
    if not cards:
        return []
    covered, card = cards[:-1], slot(place)
    known = sum(each.seen for each in covered)
    backs = len(covered) - known
    back = _FULL_BACK if known * FULL_STRIP + backs * _FULL_BACK <= _ROOM else _NARROW_BACK
    strip = min(FULL_STRIP, (_ROOM - backs * back) // max(known, 1))
    if strip >= NARROW_STRIP:
        rows = [(1, strip if each.seen else back) for each in covered]
    else:
        rows = _folded(len(covered))
    rects = []
    for count, height in rows:
        width = CARD_WIDTH // count
        rects += [Rect(card.left + width * i, card.top, width, height) for i in range(count)]
        card.top += height
    return [*rects, card]


def _folded(cards: int) -> list[tuple[int, int]]:
    """Return each row's (cards, height) in a pile so tall that its lowest cards must share rows."""
    most = _ROOM // NARROW_STRIP
    abreast = 2 if cards <= 2 * most else 3
    shared = min(max(ceil((cards - most) / (abreast - 1)), 0), cards // abreast)
    counts = [abreast] * shared + [1] * (cards - shared * abreast)
    return [(count, min(NARROW_STRIP, _ROOM // len(counts))) for count in counts]
