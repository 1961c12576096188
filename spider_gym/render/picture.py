"""The table as a picture: piles above; foundations, joker and packets below. It needs no screen."""

from collections.abc import Mapping

import numpy as np
import pygame
from pygame import Rect

from spider_gym.cards import Card
from spider_gym.engine.state import FIRST_PACKET, JOKER, PACKETS, PILES, RANKS, RUNS
from spider_gym.game import View
from spider_gym.render.canvas import Canvas
from spider_gym.render.deck import GOLD, PAPER, draw_card, draw_edge, suit_shape
from spider_gym.render.geometry import (
    HEADER,
    HEIGHT,
    MARGIN,
    PILES_BOTTOM,
    PILES_TOP,
    TRAY,
    WIDTH,
    foundation,
    slot,
    spread,
)
from spider_gym.render.last_move import read_last_move
from spider_gym.rules import Outcome
from spider_gym.support import Array

FELT, TRAY_FELT, DARK = "#1c6b4b", "#16573d", "#0e3526"
HOLLOW, LINE, FAINT, ALARM = "#185f42", "#43906f", "#a3cdb8", "#ff9c8a"

_LABELS = TRAY.bottom - 11
_STAR = "M36 24L41.5 38.4L57 39.2L45 49L49 63.8L36 55.4L23 63.8L27 49L15 39.2L30.5 38.4Z"
_ENDINGS = {Outcome.TIMEOUT: "OUT OF TIME", Outcome.STUCK: "NO MOVES"}


def draw(view: View, last_move: str | None = None, scale: float = 1.0) -> Array:
    """Return the view as uint8[height, width, 3]. `last_move` replaces the caption of the last move."""
    canvas = Canvas(WIDTH, HEIGHT, scale)
    paint(canvas, view, last_move)
    pixels = bytearray(pygame.image.tobytes(canvas.surface, "RGB"))
    return np.frombuffer(pixels, np.uint8).reshape(canvas.surface.height, canvas.surface.width, 3)


def paint(
    canvas: Canvas,
    view: View,
    caption: str | None = None,
    lifted: Mapping[int, int] | None = None,
) -> None:
    """Draw a view. `lifted` gives each place's cards in the player's hand, and hides the move's mark."""
    move = read_last_move(view)
    canvas.fill(Rect(0, 0, WIDTH, HEIGHT), FELT)
    canvas.fill(TRAY, TRAY_FELT)
    _header(canvas, view, move.words if caption is None else caption, move.points)
    _foundations(canvas, view)
    _packets(canvas, view)
    if view.rules.jokers:
        _joker_slot(canvas, view)
    for pile in range(PILES):
        canvas.text(str(pile), slot(pile).centerx, PILES_TOP - 10, 11, FAINT, 0.5)
    for place, cards in enumerate(places(view)):
        left = cards[: len(cards) - (lifted or {}).get(place, 0)]
        if place < PILES and not left:
            canvas.box(slot(place), HOLLOW, LINE)
        for card, shown in zip(left, spread(place, left), strict=True):
            draw_card(canvas, card, shown)
    if lifted is None:
        for place, count in move.arrived.items():
            outline(canvas, view, place, count, GOLD)
    if view.outcome == Outcome.WON:
        _victory(canvas, view)


def places(view: View) -> tuple[tuple[Card, ...], ...]:
    """Return the cards of each pile, and then those of the joker."""
    return (*view.piles, (view.joker,) if view.joker else ())


def outline(canvas: Canvas, view: View, place: int, count: int, colour: str) -> None:
    """Mark the top cards of a place, or the place itself if it is a packet or empty."""
    rects = spread(place, places(view)[place])[-count:] if place <= JOKER else []
    canvas.box(rects[0].unionall(rects) if rects else slot(place), line=colour, weight=3)


def _clock(seconds: int) -> str:
    return f"{seconds // 60}:{seconds % 60:02}"


def _header(canvas: Canvas, view: View, caption: str, points: int) -> None:
    canvas.fill(HEADER, DARK)
    y, left = HEADER.centery, view.rules.time_limit - view.time
    x = MARGIN + canvas.text("SCORE", MARGIN, y, 11, FAINT) + 8
    x += canvas.text(str(view.score), x, y, 20, PAPER) + 8
    if points:
        canvas.text(f"{points:+}", x, y, 13, GOLD if points > 0 else ALARM)

    x = WIDTH - MARGIN
    x -= max(canvas.text(_clock(left), x, y, 20, ALARM if left < 30 else PAPER, 1), 52) + 8
    ending = _ENDINGS.get(view.outcome)
    x -= canvas.text(ending or "TIME LEFT", x, y, 13 if ending else 11, ALARM if ending else FAINT, 1) + 20
    if view.rules.undo_depth and not view.outcome:
        canvas.text(f"UNDOS {view.undos}", x, y, 11, FAINT, 1)
    canvas.text(canvas.fitted(caption, 15, 380), WIDTH / 2 - 10, y, 15, PAPER, 0.5)
    canvas.fill(Rect(0, HEADER.bottom - 2, WIDTH * left // view.rules.time_limit, 2), LINE)


def _foundations(canvas: Canvas, view: View) -> None:
    done = view.foundations
    for index in reversed(range(len(done), RUNS)):
        canvas.box(foundation(index), TRAY_FELT, LINE)
    for index, suit in enumerate(done):
        drawing = draw_card if index == len(done) - 1 else draw_edge
        drawing(canvas, Card(RANKS, suit, True, True), foundation(index))
    middle = foundation(0).union(foundation(RUNS - 1)).centerx
    canvas.text(f"foundations {len(done)}/{RUNS}", middle, _LABELS, 11, FAINT, 0.5)


def _joker_slot(canvas: Canvas, view: View) -> None:
    rect = slot(JOKER)
    canvas.box(rect, TRAY_FELT, LINE)
    look = f'fill="none" stroke="{LINE}"' if view.joker_used else f'fill="{GOLD}" stroke="{GOLD}"'
    canvas.shape(rect.move(0, 3), f'<path d="{_STAR}" {look} stroke-width="2" stroke-linejoin="round"/>')
    canvas.text("joker, used" if view.joker_used else "joker", rect.centerx, _LABELS, 11, FAINT, 0.5)


def _packets(canvas: Canvas, view: View) -> None:
    for number, packet in zip(range(PACKETS), view.packets, strict=True):
        rect = slot(FIRST_PACKET + number)
        if packet:
            for depth in (4, 2):
                draw_card(canvas, Card(0, "", False, False), rect.move(depth, depth // 2))
            draw_card(canvas, packet[0], rect)
        else:
            canvas.box(rect, TRAY_FELT, LINE)
        canvas.text(f"packet {number}", rect.centerx, _LABELS, 11, FAINT if packet else LINE, 0.5)


def _victory(canvas: Canvas, view: View) -> None:
    panel = Rect(0, 0, 360, 190).move_to(center=(WIDTH // 2, (PILES_TOP + PILES_BOTTOM) // 2 + 30))
    canvas.box(panel, DARK, GOLD, 2)
    suits = (suit_shape(suit, 75 + 30 * i, 38, 20, GOLD) for i, suit in enumerate(view.foundations))
    canvas.shape(panel, "".join(suits))
    canvas.text("Game won", panel.centerx, panel.top + 95, 44, PAPER, 0.5)
    canvas.text(f"{view.score} points in {_clock(view.time)}", panel.centerx, panel.top + 150, 18, FAINT, 0.5)
