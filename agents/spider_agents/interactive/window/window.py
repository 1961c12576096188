"""The window itself: the table, and under it a line of text and the buttons."""

import pygame
from pygame import Rect

from spider_agents.interactive.window.controls import Button, Controls
from spider_agents.interactive.window.hand import Point
from spider_agents.variants import name_of
from spider_gym.render.canvas import Canvas
from spider_gym.render.deck import GOLD, PAPER, draw_card
from spider_gym.render.geometry import HEIGHT, MARGIN, WIDTH, spread
from spider_gym.render.picture import DARK, FAINT, FELT, LINE, outline, paint, places

BAR = Rect(0, HEIGHT, WIDTH, 72)
_HINT = "#4fd2ff"
_WAIT = 15  # milliseconds between looks at the agents, when no event comes


def button_rect(index: int) -> Rect:
    return Rect(MARGIN + 110 * index, BAR.top + 34, 104, 28)


class Window:
    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        room = pygame.display.get_desktop_sizes()[0]
        scale = min(1.25, 0.95 * room[0] / WIDTH, 0.88 * room[1] / BAR.bottom)
        size = round(WIDTH * scale), round(BAR.bottom * scale)
        self.window = pygame.Window(f"Spider: {name_of(controls.session.rules)}", size, resizable=True)
        self.window.minimum_size = WIDTH // 2, BAR.bottom // 2
        self._shown: object = None
        self._fit()

    def _fit(self) -> None:
        width, height = self.window.size
        self._canvas = Canvas(WIDTH, BAR.bottom, min(width / WIDTH, height / BAR.bottom))
        self._area = self._canvas.surface.get_rect(center=(width // 2, height // 2))

    def _on_table(self, pixel: Point) -> Point:
        scale = self._canvas.scale
        return (pixel[0] - self._area.left) / scale, (pixel[1] - self._area.top) / scale

    def tick(self) -> bool:
        """Handle events, and draw if anything changed. Return False once the window is closed."""
        for event in (pygame.event.wait(_WAIT), *pygame.event.get()):
            if event.type == pygame.QUIT or (
                event.type == pygame.WINDOWCLOSE and event.window is self.window
            ):
                return False
            self._handle(event)
        controls = self._controls
        controls.update()
        message, buttons = controls.message(), controls.buttons()
        labels = [(button.label, button.enabled) for button in buttons]
        shown = controls.session.view, controls.grip, controls.dragged_to, controls.marks, message, labels
        if shown != self._shown:
            self._shown = shown
            self._draw(message, buttons)
        return True

    def _handle(self, event: pygame.Event) -> None:
        controls = self._controls
        if event.type == pygame.MOUSEMOTION:
            controls.move(self._on_table(event.pos))
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            controls.release(self._on_table(event.pos))
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            point = self._on_table(event.pos)
            for index, button in enumerate(controls.buttons()):
                if button_rect(index).collidepoint(point):
                    button.press()
                    return
            controls.press(point)
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_RIGHT:
            controls.cancel()
        elif event.type == pygame.KEYDOWN:
            if event.key == pygame.K_ESCAPE:
                controls.cancel()
            for button in controls.buttons():
                if event.key in button.keys:
                    button.press()
        elif event.type in (pygame.WINDOWSIZECHANGED, pygame.WINDOWEXPOSED):
            self._fit()
            self._shown = None

    def _draw(self, message: str, buttons: list[Button]) -> None:
        canvas, controls = self._canvas, self._controls
        view, grip, corner = controls.session.view, controls.grip, controls.dragged_to
        lifted = {grip.place: grip.cards} if grip and corner else {} if grip or controls.marks else None
        paint(canvas, view, lifted=lifted)
        for place, count in controls.marks.items():
            if place not in (lifted or ()):
                outline(canvas, view, place, count, _HINT)
        self._draw_bar(message, buttons)
        if grip and corner:
            cards = places(view)[grip.place][-grip.cards :]
            rects = spread(grip.place, cards)
            shift = corner[0] - rects[0].left, corner[1] - rects[0].top
            for card, rect in zip(cards, rects, strict=True):
                draw_card(canvas, card, rect.move(shift))
        elif grip:
            outline(canvas, view, grip.place, grip.cards, _HINT)
        surface = self.window.get_surface()
        surface.fill(DARK)
        surface.blit(canvas.surface, self._area)
        self.window.flip()

    def _draw_bar(self, message: str, buttons: list[Button]) -> None:
        canvas, session = self._canvas, self._controls.session
        canvas.fill(BAR, DARK)
        line = canvas.fitted(message, 14, WIDTH - 2 * MARGIN)
        canvas.text(line, MARGIN, BAR.top + 18, 14, GOLD if session.result else PAPER)
        for index, button in enumerate(buttons):
            rect = button_rect(index)
            canvas.box(rect, FELT if button.enabled else DARK, LINE)
            canvas.text(button.label, rect.left + 9, rect.centery, 13, PAPER if button.enabled else LINE)
            canvas.text(
                button.key_name, rect.right - 8, rect.centery, 11, FAINT if button.enabled else LINE, 1
            )
        canvas.text(session.title, WIDTH - MARGIN, button_rect(0).centery, 12, FAINT, 1)

    def close(self) -> None:
        self._controls.close()
        self.window.destroy()
