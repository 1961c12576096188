"""What the buttons, the keys and the mouse do, for a player and for someone who watches an agent."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import dist
from time import monotonic
from typing import NamedTuple

import pygame

from spider_agents.interactive.window import hand
from spider_agents.interactive.window.hand import Grip, Point, Refused
from spider_agents.interactive.window.session import FASTEST, SLOWEST, Session
from spider_agents.players.agent import Agent
from spider_agents.players.search import SearchAgent
from spider_gym import View
from spider_gym.kernels import DEAL, UNDO, action_id, resolve
from spider_gym.layout import FIRST_PACKET
from spider_gym.render.geometry import CARD_HEIGHT, CARD_WIDTH

_THINKING = "Search is thinking. Its first run on a machine also compiles it, and you can play on meanwhile."
_DRAG = 6  # pixels that a press must travel to be more than a click


class Button(NamedTuple):
    label: str
    key_name: str
    keys: tuple[int, ...]
    press: Callable[[], None]
    enabled: bool = True


class Controls:
    """The base of both kinds of controls. The agent runs in its own thread, so the window stays alive."""

    def __init__(self, session: Session, agent: Agent) -> None:
        self.session, self._agent = session, agent
        self.grip: Grip | None = None
        self.dragged_to: Point | None = None  # the corner of the grip's lowest card
        self.marks: dict[int, int] = {}  # a hint's places, and their top cards
        self._note = ""
        self._thread = ThreadPoolExecutor(1)
        self._choice: Future[int | None] | None = None  # for the present view
        self._new_game = True

    def buttons(self) -> list[Button]:
        return [
            Button("Restart", "R", (pygame.K_r,), lambda: self._again(same=True)),
            Button("New game", "N", (pygame.K_n,), lambda: self._again(same=False)),
        ]

    def message(self) -> str:
        if self._note or not self.session.result:
            return self._note
        return self.session.trouble or self.session.verdict()

    def press(self, point: Point) -> None:
        pass

    def move(self, point: Point) -> None:
        pass

    def release(self, point: Point) -> None:
        pass

    def update(self) -> None:
        pass

    def cancel(self) -> None:
        self.grip, self.dragged_to, self._note = None, None, ""

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _ask(self) -> Future[int | None]:
        def think(view: View, new_game: bool) -> int | None:
            if new_game:
                self._agent.reset()
            return self._agent.act(view)

        if self._choice is None:
            self._choice = self._thread.submit(think, self.session.view, self._new_game)
            self._new_game = False
        return self._choice

    def _forget(self) -> None:
        self.cancel()
        self.marks, self._choice = {}, None

    def _again(self, same: bool) -> None:
        self._forget()
        self._new_game = True
        self.session.again(same)


class Playing(Controls):
    def __init__(self, session: Session) -> None:
        super().__init__(session, SearchAgent())
        self._note = "Drag cards, or click them and then their new place. Click a packet to deal it."
        self._held = False  # the button is down on the grip
        self._clicked_twice = False
        self._awaited: Future[int | None] | None = None

    def buttons(self) -> list[Button]:
        playing = not self.session.result
        can_undo = playing and UNDO in self.session.view.legal_actions()
        return [
            Button("Undo", "U", (pygame.K_u, pygame.K_z, pygame.K_BACKSPACE), self._undo, can_undo),
            Button("Hint", "H", (pygame.K_h,), self._hint, playing),
            Button("Give up", "G", (pygame.K_g,), self._give_up, playing),
            *super().buttons(),
        ]

    def press(self, point: Point) -> None:
        view, grip = self.session.view, self.grip
        self.cancel()
        if self.session.result or (place := hand.place_at(view, point)) is None:
            return
        if place >= FIRST_PACKET:
            self._try(lambda: [hand.deal(view, place)])
        elif not grip or grip.place == place or not self._try(lambda: hand.carry(view, grip, place, False)):
            self.grip, self._held = hand.grip_at(view, place, point), True
            self._clicked_twice = bool(grip and self.grip and grip[:2] == self.grip[:2])

    def move(self, point: Point) -> None:
        if self.grip and self._held and (self.dragged_to or dist(point, self.grip.pressed_at) > _DRAG):
            (x, y), (from_x, from_y) = self.grip.corner, self.grip.pressed_at
            self.dragged_to = x + point[0] - from_x, y + point[1] - from_y

    def release(self, point: Point) -> None:
        self.move(point)
        view, grip, corner = self.session.view, self.grip, self.dragged_to
        held, self._held = self._held, False
        if grip and corner:
            self.cancel()
            # Where the card is counts first: it may have been taken by its edge.
            middle = corner[0] + CARD_WIDTH / 2, corner[1] + CARD_HEIGHT / 2
            under = (hand.place_at(view, middle), hand.place_at(view, point))
            place = next((each for each in under if each is not None and each < FIRST_PACKET), grip.place)
            if place != grip.place:
                self._try(lambda: hand.carry(view, grip, place, exactly=True))
        elif grip and held and self._clicked_twice:
            self.cancel()

    def _try(self, plan: Callable[[], list[int]]) -> bool:
        """Play the planned actions, and return whether they were allowed. A refusal costs no time."""
        try:
            actions = plan()
        except Refused as refusal:
            self._note = f"Not allowed: {refusal}."
            return False
        self._forget()
        for action in actions:
            if not self.session.result:
                self.session.step(action)
        if len(actions) > 1 and not self.session.result:
            self._note = "That took two moves: part of a run goes by way of the leftmost empty pile."
        return True

    def _undo(self) -> None:
        if not self.session.result:
            self._try(lambda: [hand.checked(self.session.view, UNDO)])

    def _hint(self) -> None:
        if not self.session.result:
            self.cancel()
            self._awaited, self._note = self._ask(), _THINKING

    def update(self) -> None:
        if not (self._awaited and self._awaited is self._choice and self._awaited.done()):
            return
        view, action, self._awaited = self.session.view, self._awaited.result(), None
        if action is None:
            self._note = "Hint: search finds no way forward, and would give up."
            return
        self._note = f"Hint: {view.describe(action)}."
        if action < DEAL:
            source, target, count = resolve(view, action)
            self.marks = {source: count, target: 1}
        elif action < UNDO:
            self.marks = {FIRST_PACKET + action - DEAL: 1}

    def _confirmed(self, question: str) -> bool:
        """Return whether this is the second press in a row, so that one slip cannot end a game."""
        asked, self._note = self._note, f"{question} Press it again if so."
        return asked == self._note

    def _give_up(self) -> None:
        if not self.session.result and self._confirmed("Give up?"):
            self._forget()
            self.session.finish(resigned=True)

    def _again(self, same: bool) -> None:
        under_way = self.session.actions and not self.session.result
        if not under_way or self._confirmed("Start this game again?" if same else "Leave this game?"):
            super()._again(same)


class Watching(Controls):
    def __init__(self, session: Session, agent: Agent, speed: float) -> None:
        super().__init__(session, agent)
        self._speed, self._paused, self._steps = speed, False, 0
        self._moved_at = monotonic()

    def buttons(self) -> list[Button]:
        playing = not self.session.result
        faster = (pygame.K_UP, pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
        slower = (pygame.K_DOWN, pygame.K_MINUS, pygame.K_KP_MINUS)
        return [
            Button("Play" if self._paused else "Pause", "Space", (pygame.K_SPACE,), self._pause, playing),
            Button("Step", "S", (pygame.K_s, pygame.K_RIGHT), self._step, playing),
            Button("Slower", "-", slower, lambda: self._pace(0.5), self._speed > SLOWEST),
            Button("Faster", "+", faster, lambda: self._pace(2), self._speed < FASTEST),
            *super().buttons(),
        ]

    def message(self) -> str:
        pace = f"{self._speed:g} move{'s' * (self._speed != 1)} a second"
        doing = "is paused" if self._paused else f"plays {pace}"
        late = self._choice and not self._choice.done() and monotonic() > self._due() + 0.5
        return super().message() or f"{self.session.player} {'is thinking..' if late else doing}."

    def _pause(self) -> None:
        self._paused, self._steps = not self._paused, 0

    def _step(self) -> None:
        self._paused, self._steps = True, self._steps + 1

    def _pace(self, factor: float) -> None:
        self._speed = min(max(self._speed * factor, SLOWEST), FASTEST)

    def _due(self) -> float:
        return self._moved_at + 1 / self._speed

    def _again(self, same: bool) -> None:
        super()._again(same)
        self._steps, self._moved_at = 0, monotonic()

    def update(self) -> None:
        if self.session.result or not (choice := self._ask()).done():
            return
        if not (self._steps if self._paused else monotonic() >= self._due()):
            return
        self._forget()
        self._steps, self._moved_at = max(self._steps - 1, 0), monotonic()
        if (action := choice.result()) is None:
            self.session.finish(resigned=True)
            return
        try:
            action = action_id(action)
        except ValueError as error:
            raise ValueError(f"the agent chose no action: {error}") from None
        self.session.step(action)
