"""Translating the mouse's presses and drags into actions."""

from typing import NamedTuple

from spider_gym import View, words_to_action
from spider_gym.kernels import DEAL, PACKETS, PILES, run_length, why_illegal
from spider_gym.layout import FIRST_PACKET, JOKER
from spider_gym.render.geometry import CARD_WIDTH, HEADER, PITCH, TRAY, slot, spread
from spider_gym.render.picture import places

Point = tuple[float, float]


class Refused(Exception):
    """The rules do not allow what the player tried. Its text says why."""


class Grip(NamedTuple):
    """The top cards of a pile, or the joker's card, taken up by a press of the mouse."""

    place: int
    cards: int
    pressed_at: Point
    corner: Point  # of the lowest card, before it moved


def place_at(view: View, point: Point) -> int | None:
    """Return the pile, joker or packet at a point, or None. A pile takes up its whole column."""
    x, y = point
    if HEADER.bottom <= y < TRAY.top:
        pile = int((x - slot(0).left + (PITCH - CARD_WIDTH) / 2) // PITCH)
        return pile if 0 <= pile < PILES else None
    tray = range(JOKER if view.rules.jokers else FIRST_PACKET, FIRST_PACKET + PACKETS)
    return next((place for place in tray if slot(place).inflate(8, 8).collidepoint(point)), None)


def grip_at(view: View, place: int, point: Point) -> Grip | None:
    """Return the card under the mouse with those on it, or the top run if that card cannot move."""
    rects = spread(place, places(view)[place])
    count = next((n for n, rect in enumerate(reversed(rects), 1) if rect.collidepoint(point)), len(rects))
    count = min(count, run_length(places(view)[place]))
    return Grip(place, count, point, rects[-count].topleft) if count else None


def checked(view: View, action: int) -> int:
    if action not in view.legal_actions():
        raise Refused(why_illegal(view, action))
    return action


def deal(view: View, place: int) -> int:
    return checked(view, DEAL + place - FIRST_PACKET)


def carry(view: View, grip: Grip, target: int, exactly: bool) -> list[int]:
    """Return the actions that take a grip to `target`. Unless `exactly`, the part that fits goes."""
    source = grip.place
    if source == JOKER:
        return [checked(view, words_to_action(f"joker to pile {target}"))]
    if target == JOKER:
        if exactly and grip.cards > 1:
            raise Refused("the joker takes one card")
        return [checked(view, words_to_action(f"pile {source} to joker"))]
    piles = view.piles
    if not piles[target] and grip.cards < run_length(piles[source]):
        # The actions take part of a run to the leftmost empty pile only.
        leftmost = piles.index(())
        onwards = [PILES * leftmost + target] * (target != leftmost)
        return [words_to_action(f"top {grip.cards} of pile {source} to empty pile"), *onwards]
    lowest = piles[source][-grip.cards]
    if exactly and piles[target] and lowest.rank + 1 != piles[target][-1].rank:
        names = (card.text(view.rules.suits > 1) for card in (lowest, piles[target][-1]))
        raise Refused(" does not fit on ".join(names))
    return [checked(view, PILES * source + target)]
