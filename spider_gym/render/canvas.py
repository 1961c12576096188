"""Smooth shapes and text at any scale. Shapes are SVG and the font is pygame's own, on every machine."""

from functools import lru_cache
from io import BytesIO
from math import ceil

import pygame
from pygame import Rect, Surface

from spider_gym.support.extras import MissingExtra

if not getattr(pygame, "IS_CE", False):  # both install as `pygame`
    raise MissingExtra(
        "pictures need pygame-ce in place of pygame. "
        "Run: pip uninstall pygame pygame-ce, and then: pip install pygame-ce"
    )

_FONT_SHRINK = 0.6875  # pygame makes its own font this much smaller than it is asked to
_FINER = 4  # text is drawn larger and shrunk, since small letters are spaced unevenly
_BLEED = 3  # around a shape, for its outline and shadow


@lru_cache(maxsize=1024)
def _shape(svg: str, width: int, height: int, scale: float) -> Surface:
    bleed = ceil(_BLEED * scale)
    page = (
        f'<svg width="{ceil(width * scale) + 2 * bleed}" height="{ceil(height * scale) + 2 * bleed}">'
        f'<g transform="translate({bleed} {bleed}) scale({scale})">{svg}</g></svg>'
    )
    return pygame.image.load(BytesIO(page.encode()), "shape.svg")


@lru_cache(maxsize=1024)
def _lettering(text: str, points: int, colour: str) -> tuple[Surface, float]:
    """Return rendered text and the height of a capital's middle.

    The font is not cached, since any call of `pygame.quit` would free it.
    """
    pygame.font.init()
    font = pygame.font.Font(None, ceil(_FINER * points / _FONT_SHRINK))
    capital, letters = font.render("H", True, colour).get_bounding_rect(), font.render(text, True, colour)
    # Capitals begin on a whole pixel, which keeps them sharp.
    drop = -capital.top % _FINER
    size = ceil(letters.width / _FINER), ceil((letters.height + drop) / _FINER)
    large = Surface((_FINER * size[0], _FINER * size[1]), pygame.SRCALPHA)
    large.fill((*pygame.Color(colour)[:3], 0))
    large.blit(letters, (0, drop), special_flags=pygame.BLEND_RGBA_MAX)
    return pygame.transform.smoothscale(large, size), (drop + capital.top + capital.height / 2) / _FINER


class Canvas:
    """A surface, addressed in the pixels of a frame whatever its own scale."""

    def __init__(self, width: int, height: int, scale: float = 1.0) -> None:
        self.scale = scale
        self.surface = Surface((round(width * scale), round(height * scale)), depth=32)

    def fill(self, rect: Rect, colour: str) -> None:
        left, top, right, bottom = (round(x * self.scale) for x in (*rect.topleft, *rect.bottomright))
        self.surface.fill(colour, (left, top, right - left, bottom - top))

    def shape(self, rect: Rect, svg: str) -> None:
        """Draw SVG elements, with their origin at the top left of `rect`."""
        bleed = ceil(_BLEED * self.scale)
        corner = [round(x * self.scale) - bleed for x in rect.topleft]
        self.surface.blit(_shape(svg, rect.width, rect.height, self.scale), corner)

    def box(self, rect: Rect, fill: str = "none", line: str = "none", weight: float = 1) -> None:
        self.shape(
            rect,
            f'<rect x=".5" y=".5" width="{rect.width - 1}" height="{rect.height - 1}" rx="6" '
            f'fill="{fill}" stroke="{line}" stroke-width="{weight}"/>',
        )

    def text(self, text: str, x: float, y: float, size: float, colour: str, align: float = 0) -> float:
        """Draw text centred on `y` and return its width. `align` is 0 (left), 0.5 or 1 (right)."""
        image, middle = _lettering(text or " ", self._points(size), colour)
        corner = round(x * self.scale - align * image.width), round(y * self.scale - middle)
        self.surface.blit(image, corner)
        return image.width / self.scale

    def fitted(self, text: str, size: float, width: float) -> str:
        """Return `text` as one line, cut short if it is wider than `width`."""
        text = "".join(letter if letter.isprintable() else " " for letter in text[:200])
        while len(text) > 3:
            room = width * self.scale / max(_lettering(text, self._points(size), "white")[0].width, 1)
            if room >= 1:
                break
            text = text[: max(int(len(text) * room) - 3, 0)] + "..."
        return text

    def _points(self, size: float) -> int:
        return max(round(size * self.scale), 1)
