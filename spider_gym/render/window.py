"""The window of the `human` render mode."""

import logging
from collections.abc import Sequence
from functools import cache
from math import ceil, sqrt

import pygame

from spider_gym.game import View
from spider_gym.render.canvas import Canvas
from spider_gym.render.geometry import HEIGHT, WIDTH
from spider_gym.render.picture import DARK, paint

_GAP = 4


def has_screen() -> bool:
    """Return whether there is a screen. Without one, SDL falls back on drivers that draw into memory."""
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in ("dummy", "offscreen")


@cache
def _say_no_screen() -> None:
    # Logged, not warned: Gymnasium's checker tries every mode, often with warnings as errors.
    logging.getLogger("spider_gym").warning("render_mode='human' found no screen; 'rgb_array' needs none")


class Window:
    """A window of games side by side. Each env has its own, so closing one leaves the others open."""

    def __init__(self, games: int) -> None:
        self._columns = ceil(sqrt(games))
        self._canvas = Canvas(WIDTH, HEIGHT, min(1.0, 1.25 / self._columns))
        self._pitch = self._canvas.surface.width + _GAP, self._canvas.surface.height + _GAP
        self._clock = pygame.Clock()
        self._paced = has_screen()
        if not self._paced:
            _say_no_screen()
        size = self._pitch[0] * self._columns - _GAP, self._pitch[1] * ceil(games / self._columns) - _GAP
        self._window = pygame.Window("Spider", size) if pygame.display.get_init() else None

    def show(self, views: Sequence[View], fps: float) -> None:
        """Draw the views at `fps`. Once the user has closed the window, return at once."""
        if self._window is None or not pygame.display.get_init():
            return
        pygame.event.clear(pygame.MOUSEMOTION)  # unread, these would fill the queue
        for event in pygame.event.get(pygame.WINDOWCLOSE):
            if event.window is self._window:
                self.close()
                return
            if event.window is not None:
                pygame.event.post(event)  # it is for another env's window
        surface = self._window.get_surface()
        surface.fill(DARK)
        for i, view in enumerate(views):
            paint(self._canvas, view)
            row, column = divmod(i, self._columns)
            surface.blit(self._canvas.surface, (column * self._pitch[0], row * self._pitch[1]))
        self._window.flip()
        if self._paced:
            self._clock.tick(fps)

    def close(self) -> None:
        if self._window is not None and pygame.display.get_init():
            self._window.destroy()
        self._window = None
