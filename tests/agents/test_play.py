"""The play window, driven by pygame's own event queue."""

import errno
import itertools
import sys
import threading
from pathlib import Path

import numpy as np
import pygame
import pytest
from patience import PATIENCE

import spider_agents
from spider_agents.interactive.window import window as window_module
from spider_agents.players.search import SearchAgent
from spider_gym import Record, View, action_to_words
from spider_gym.engine.state import DEAL, FIRST_PACKET, JOKER, UNDO
from spider_gym.kernels import resolve
from spider_gym.render.geometry import slot, spread
from spider_gym.render.picture import places

pytestmark = pytest.mark.slow  # every game starts a search

ENDGAME = """
pile 0: [3] K Q J 10 9 8 7 6 5 4
pile 1: [A] 3 2
pile 2: [2] A
pile 3: K Q J 10 9 8 7 6 5
pile 4: 4
pile 5:
pile 6:
pile 7:
pile 8:
pile 9:
score: 1500
"""


class User:
    """Sends events to the window, and lets it handle each."""

    def __init__(self, desk, tick):
        self.desk, self.controls, self.session = desk, desk._controls, desk._controls.session
        self.tick = lambda: tick(desk)

    @property
    def moves(self):
        return [action_to_words(action) for action in self.session.actions]

    @property
    def message(self):
        return self.controls.message()

    def send(self, kind, **details):
        pygame.event.post(pygame.Event(kind, **details))
        return self.tick()

    def pixel(self, point):
        width, height = self.desk.window.size
        scale = min(width / 832, height / 712)
        return round(width / 2 + (point[0] - 416) * scale), round(height / 2 + (point[1] - 356) * scale)

    def at(self, place, cards=1):
        rects = spread(place, places(self.session.view)[place]) if place <= JOKER else []
        return rects[-cards].center if rects else slot(place).center

    def drag(self, start, end):
        self.send(pygame.MOUSEBUTTONDOWN, button=1, pos=self.pixel(start))
        if start != end:
            self.send(pygame.MOUSEMOTION, pos=self.pixel(end))
        self.send(pygame.MOUSEBUTTONUP, button=1, pos=self.pixel(end))

    def click(self, *points):
        for point in points:
            self.drag(point, point)

    def keys(self, *keys):
        for key in keys:
            self.send(pygame.KEYDOWN, key=key)

    def button(self, label):
        labels = [button.label for button in self.controls.buttons()]
        self.click(window_module.button_rect(labels.index(label)).center)

    def wait_for(self, condition):
        for _ in range(60 * PATIENCE):  # frames
            if condition():
                return
            self.tick()
        pytest.fail(f"the window still says {self.message!r}")

    def screen(self):
        return pygame.surfarray.array3d(self.desk.window.get_surface())


@pytest.fixture
def as_user(monkeypatch):
    """Makes a function the user of the next window, who closes it afterwards."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("spider_gym.render.window.has_screen", lambda: pygame.display.init() or True)
    tick = window_module.Window.tick

    def seat(script):
        def run(desk):
            user = User(desk, tick)
            assert user.tick()
            script(user)
            return user.send(pygame.WINDOWCLOSE, window=desk.window)

        monkeypatch.setattr(window_module.Window, "tick", run)

    yield seat
    pygame.display.quit()


def test_a_whole_game_is_won_with_the_mouse_and_the_hint_key(as_user, cli):
    expected = spider_agents.evaluate("search", deals=[1_000_000]).rows[0]
    search = SearchAgent()

    @as_user
    def script(user):
        while not (view := user.session.view).outcome:
            action = search.act(view)
            user.keys(pygame.K_h)
            user.wait_for(lambda: user.message.startswith("Hint"))
            assert user.message == f"Hint: {view.describe(action)}."
            if action == UNDO:
                user.button("Undo")
            elif action >= DEAL:
                user.click(user.at(FIRST_PACKET + action - DEAL))
            else:
                source, target, cards = resolve(view, action)
                assert user.controls.marks == {source: cards, target: 1}
                (user.drag if view.time % 2 else user.click)(user.at(source, cards), user.at(target))
            assert user.session.actions[view.time :] == [action]
        user.wait_for(lambda: "Search won" in user.message)

    result = f"won with {expected.score:,} points in {expected.moves} moves."
    out = cli("play --deal 1000000 --record game.txt")
    assert out == f"Saved game.txt\ndeal 1000000: You {result}  Search {result}\n"
    record = Record.from_text(Path("game.txt").read_text())
    assert (record.ending, record.score, record.player) == ("won", expected.score, "human")


def test_joker_undo_and_refusals(as_user):
    @as_user
    def script(user):
        user.keys(pygame.K_u)
        assert user.message == "Not allowed: there is no move to take back."
        user.drag(user.at(1, 2), user.at(JOKER))
        assert user.message == "Not allowed: the joker takes one card."
        user.drag(user.at(1), user.at(0))
        assert user.message == "Not allowed: 2 does not fit on 4."
        user.click(user.at(FIRST_PACKET))
        user.drag(user.at(2), (400, 10))
        user.click(user.at(2), user.at(2), user.at(5))
        user.click(user.at(2))
        user.keys(pygame.K_ESCAPE)
        user.click(user.at(5))
        assert (user.moves, user.session.game.time) == ([], 0)

        user.click(user.at(2), user.at(JOKER))
        user.drag(user.at(JOKER), user.at(1))
        user.button("Undo")
        user.click(user.at(3), user.at(1), user.at(0))  # the refused target is taken up instead
        assert user.moves == ["pile 2 to joker", "joker to pile 1", "undo", "pile 1 to pile 0"]
        assert user.session.game.time == 4

    assert spider_agents.play(position=ENDGAME)[0].ending == "unfinished"


@pytest.mark.parametrize(
    ("pile", "clock", "moves"),
    [(5, 600, []), (8, 600, ["pile 5 to pile 8"]), (8, 1, [])],
)
def test_part_of_a_run_reaches_any_empty_pile(as_user, pile, clock, moves):
    @as_user
    def script(user):
        user.drag(user.at(0, 3), user.at(pile))
        assert user.moves == ["top 3 of pile 0 to empty pile", *moves]
        assert ("two moves" in user.message) == bool(moves)

    spider_agents.play(position=ENDGAME, time_limit=clock)


def test_a_resized_window_follows_the_mouse(as_user):
    @as_user
    def script(user):
        user.desk.window.size = 900, 400
        user.tick()
        before = user.screen()
        user.send(pygame.MOUSEBUTTONDOWN, button=1, pos=user.pixel(user.at(4)))
        user.send(pygame.MOUSEMOTION, pos=(pixel := user.pixel((700, 300))))
        assert not np.array_equal(user.screen()[pixel], before[pixel])
        user.send(pygame.MOUSEBUTTONUP, button=1, pos=pixel)
        assert user.moves == ["pile 4 to pile 8"]

    spider_agents.play(position=ENDGAME)


def test_the_window_lives_while_search_thinks_and_drops_a_stale_hint(as_user, monkeypatch):
    done, seen = threading.Event(), []
    monkeypatch.setattr(
        SearchAgent, "act", lambda _, view: seen.append(view) or (done.wait(PATIENCE) and None)
    )

    @as_user
    def script(user):
        user.keys(pygame.K_h)
        assert user.message.startswith("Search is thinking")
        user.click(user.at(4), user.at(3))
        assert user.moves == ["pile 4 to pile 3"]
        done.set()
        user.wait_for(lambda: len(seen) == 2 and user.session.compared)
        user.tick()
        assert user.message == ""
        user.keys(pygame.K_g, pygame.K_g)
        assert (
            user.message
            == "You gave up with 1,600 points in 1 move.  Search gave up with 1,500 points in 0 moves."
        )

    spider_agents.play(position=ENDGAME)
    assert {type(view) for view in seen} == {View}


def test_each_game_gets_a_file_of_its_own(as_user, cli):
    @as_user
    def script(user):
        user.click(user.at(FIRST_PACKET + 2))
        user.keys(pygame.K_r)
        assert user.moves == ["deal packet 2"]
        user.keys(pygame.K_r)
        assert (user.moves, user.session.start) == ([], 7)
        user.button("New game")
        user.click(user.at(FIRST_PACKET))

    Path("game-2.txt").write_text("mine")
    cli("play --deal 7 --env SpiderTwoSuit-v0 --jokers 0 --time-limit 9 --record game.txt")
    first, second = (Record.from_text(Path(name).read_text()) for name in ("game.txt", "game-3.txt"))
    assert (first.start, first.actions, second.actions) == (7, (232,), (230,))
    assert second.start != 7
    assert (second.rules.suits, second.rules.jokers, second.rules.time_limit) == (2, 0, 9)
    assert Path("game-2.txt").read_text() == "mine"
    assert "already exists" in cli("play --record game.txt", code=2)


def test_a_position_with_unknown_cards_is_recorded_with_them_filled_in(as_user, cli):
    as_user(lambda user: user.click(user.at(1), user.at(0)))
    Path("table.txt").write_text(ENDGAME.replace("[A]", "[?]").replace("[2]", "[?]"))
    cli("play --position table.txt --record game.txt")
    assert Record.from_text(Path("game.txt").read_text()).score == 1520


def test_a_game_that_cannot_be_saved_is_printed(as_user, cli, monkeypatch, caplog):
    def full(path, text, force):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr("spider_agents.interactive.window.session.write_output", full)

    @as_user
    def script(user):
        user.click(user.at(FIRST_PACKET))
        assert "No space left" in user.message

    assert "No space left" in cli("play --deal 7 --time-limit 1 --record game.txt", code=2)
    assert Record.from_text(caplog.messages[0]).actions == (230,)


def test_watching_pauses_steps_and_speeds_up(as_user, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("spider_agents.interactive.window.controls.monotonic", lambda: clock[0])

    @as_user
    def script(user):
        def after(seconds):
            user.wait_for(lambda: user.controls._choice and user.controls._choice.done())
            clock[0] += seconds
            user.tick()
            return len(user.moves)

        user.click(user.at(4), user.at(3))
        assert [after(0.3), after(0.3)] == [0, 1]
        user.keys(pygame.K_PLUS)
        assert user.message == "greedy plays 4 moves a second."
        assert after(0.3) == 2
        user.keys(pygame.K_SPACE)
        assert after(100) == 2
        user.button("Step")
        assert after(100) == 3
        user.button("Play")
        monkeypatch.setattr(
            "spider_agents.interactive.window.controls.monotonic", itertools.count(1000).__next__
        )
        user.wait_for(lambda: "Search won" in user.message)
        assert user.message.startswith("greedy won")

    assert [record.player for record in spider_agents.play(position=ENDGAME, agent="greedy")] == ["greedy"]


def test_an_agents_mistake_is_named_and_its_game_is_saved(as_user, tmp_path):
    as_user(lambda user: user.wait_for(lambda: False))
    choices = iter([230, 999])
    agent = spider_agents.from_policy(lambda observation, mask: next(choices))
    with pytest.raises(ValueError, match="the agent chose no action"):
        spider_agents.play(deal=7, agent=agent, speed=32, record=tmp_path / "game.txt")
    assert Record.from_text((tmp_path / "game.txt").read_text()).actions == (230,)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "there is no screen"),
        ("--deal -1", "a deal must be"),
        ("--speed nan", "speed must be"),
        ("--agent gredy", "did you mean 'greedy'"),
        ("--position table.txt --deal 3", "not both"),
        ("--position table.txt --suits 4", "table.txt"),
        ("--position missing.txt", "missing.txt"),
    ],
)
def test_play_refuses(cli, monkeypatch, arguments, cause):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Path("table.txt").write_text(ENDGAME)
    assert cause in cli(f"play {arguments}", code=2)


def test_play_names_its_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert "pip install '.[render]'" in cli("play", code=2)
