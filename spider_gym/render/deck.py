"""The look of the cards."""

from pygame import Rect

from spider_gym.cards import RANK_NAMES, Card
from spider_gym.render.canvas import Canvas
from spider_gym.render.geometry import CARD_HEIGHT, CARD_WIDTH, FULL_STRIP
from spider_gym.render.still import INK

PAPER, EDGE, GOLD = "#fdfcf7", "#8d968f", "#f2c14e"
BACK, BACK_PATTERN, REMEMBERED = "#27477d", "#6f8fc7", "#4a6cae"

# Outlines in a square of 100.
_SUITS = {
    "S": "M50 0C40 20 6 38 6 61C6 75 16 82 27 82C35 82 42 78 46 72C45 85 41 93 33 100H67"
    "C59 93 55 85 54 72C58 78 65 82 73 82C84 82 94 75 94 61C94 38 60 20 50 0Z",
    "H": "M50 98C40 76 3 56 3 29C3 13 14 4 27 4C38 4 47 11 50 23C53 11 62 4 73 4"
    "C86 4 97 13 97 29C97 56 60 76 50 98Z",
    "D": "M50 0Q67 28 90 50Q67 72 50 100Q33 72 10 50Q33 28 50 0Z",
    "C": "M40 43A22.5 22.5 0 1 1 60 43L57 49A22.5 22.5 0 1 1 54 66C55 84 59 93 67 100H33"
    "C41 93 45 84 46 66A22.5 22.5 0 1 1 43 49Z",
}
# The headgear that the suit wears on a court card, in the card's own coordinates.
_HATS = {
    11: '<path d="M20 55C26 50 31 39 40 38C44 41 46 48 51 55Z"/>'
    '<path d="M40 51C40 41 46 34 55 32C55 40 49 48 40 51Z" fill="{ink}" stroke="none"/>'
    '<path d="M18 55Q36 52 52 47L51 55Z"/>',
    12: '<path d="M24 51L19 41Q26 48 28 38Q33 47 36 36Q39 47 44 38Q46 48 53 41L48 51Z"/>'
    '<rect x="24" y="51" width="24" height="4"/>'
    + "".join(
        f'<circle cx="{x}" cy="{y}" r="1.8" fill="{{ink}}" stroke="none"/>'
        for x, y in ((19, 40), (28, 37), (36, 35), (44, 37), (53, 40))
    ),
    13: '<path d="M36 31V39M33 34H39" stroke="{ink}" stroke-width="2"/>'
    '<path d="M22 51L19 37L29 44L36 38L43 44L53 37L50 51Z"/><rect x="22" y="51" width="28" height="4"/>',
}
_LATTICE = "".join(
    f"M{x} {y - 4}l3 4l-3 4l-3 -4z"
    for row, y in enumerate(range(12, 85, 6))
    for x in range(12 + row % 2 * 6, 61, 12)
)


def suit_shape(suit: str, x: float, y: float, size: float, colour: str) -> str:
    """Return the SVG of a suit's symbol, centred on a point."""
    place = f"translate({x - size / 2} {y - size / 2}) scale({size / 100})"
    return f'<path transform="{place}" d="{_SUITS[suit]}" fill="{colour}"/>'


def draw_card(canvas: Canvas, card: Card, shown: Rect) -> None:
    """Draw a card of which `shown` will stay uncovered: its rank and suit go there."""
    ink = INK[card.suit] if card.face_up else PAPER
    if shown.width < CARD_WIDTH:
        _draw_tab(canvas, card, shown, ink)
        return
    strip = min(shown.height, FULL_STRIP)
    size, middle = min(strip, 20), (strip + 1) / 2
    # Of a covered card, only as much as shows behind the next one's round corners.
    body = Rect(shown.topleft, (CARD_WIDTH, min(shown.height + 14, CARD_HEIGHT)))
    svg = _blank(body, REMEMBERED if card.seen and not card.face_up else PAPER)
    if card.seen:
        svg += suit_shape(card.suit, CARD_WIDTH - 13, middle, min(strip - 3, 16), ink)
    if shown.height == CARD_HEIGHT and card.seen:
        svg += _middle(card, ink)
    elif not card.seen:
        svg += f'<rect x="2" y="2" width="{body.width - 4}" height="{body.height - 4}" rx="5" fill="{BACK}"/>'
        svg += f'<path d="{_LATTICE}" fill="{BACK_PATTERN}"/>' if shown.height == CARD_HEIGHT else ""
    canvas.shape(body, svg)
    if card.face_up:
        canvas.text(RANK_NAMES[card.rank], shown.left + 5, shown.top + middle, size, ink)
    elif card.seen:
        canvas.text(card.text(with_suit=False), shown.left + 5, shown.top + middle, size * 0.8, ink)


def draw_edge(canvas: Canvas, card: Card, body: Rect) -> None:
    """Draw a card of which the left edge will stay uncovered."""
    canvas.shape(body, _blank(body, PAPER) + suit_shape(card.suit, 14, 33, 16, INK[card.suit]))
    canvas.text(RANK_NAMES[card.rank], body.left + 14, body.top + 12.5, 20, INK[card.suit], 0.5)


def _blank(body: Rect, colour: str) -> str:
    width, height = body.size
    return (
        f'<rect x="-1" y="0" width="{width + 2}" height="{height + 2}" rx="7" fill="#000" opacity=".16"/>'
        f'<rect x=".5" y=".5" width="{width - 1}" height="{height - 1}" rx="6" fill="{colour}" '
        f'stroke="{EDGE if colour == PAPER else PAPER}"/>'
    )


def _middle(card: Card, ink: str) -> str:
    if card.rank not in _HATS:
        return suit_shape(card.suit, CARD_WIDTH / 2, 58, 50 if card.rank == 1 else 40, ink)
    hat = _HATS[card.rank].format(ink=ink)
    return (
        f'<g fill="{GOLD}" stroke="#9a6b12" stroke-linejoin="round">{hat}</g>'
        f"{suit_shape(card.suit, CARD_WIDTH / 2, 73, 30, ink)}"
    )


def _draw_tab(canvas: Canvas, card: Card, shown: Rect, ink: str) -> None:
    """Draw a card that shares its row with others, in a very tall pile."""
    width, height = shown.size
    colour = PAPER if card.face_up else REMEMBERED if card.seen else BACK
    svg = f'<path d="M.5 .5h{width - 1}v{height + 2}H.5z" fill="{colour}" stroke="{EDGE}"/>'
    narrow = width < CARD_WIDTH // 2
    middle = (height + 1) / 2
    if card.seen:
        svg += suit_shape(card.suit, width - (6 if narrow else 8), middle, 8 if narrow else 10, ink)
    canvas.shape(shown, svg)
    if card.seen:
        left, size = (1, 11) if narrow else (3, 13)
        canvas.text(RANK_NAMES[card.rank], shown.left + left, shown.top + middle, min(size, height), ink)
