"""Frames, the render modes and GIFs."""

import copy
import io
import itertools
import pickle
import runpy
import subprocess
import sys
import warnings
import weakref

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image, ImageSequence

from spider_gym import RULES, Card, Game, to_image, words_to_action
from spider_gym.cards import RANK_NAMES
from spider_gym.render import canvas, geometry
from spider_gym.render.animation import gif
from spider_gym.render.last_move import read_last_move
from spider_gym.render.picture import draw
from spider_gym.support.extras import MissingExtra

SHAPE = (640, 832, 3)
FOUR_SUITS = RULES["SpiderFourSuit-v0"]
DECK = [rank + suit for rank in RANK_NAMES[1:] for suit in "SHDC" * 2]
RUN = "K Q J 10 9 8 7 6 5 4 3 2 A"


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def windows(monkeypatch):
    """Return a list that always holds the open windows."""
    opened = []

    class Window(pygame.Window):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            opened.append(self)

        def destroy(self):
            opened.remove(self)
            super().destroy()

    monkeypatch.setattr(pygame, "Window", Window)
    return opened


def table(*piles, rules=None, more=""):
    lines = [f"pile {n}: {cards}" for n, cards in itertools.zip_longest(range(10), piles, fillvalue="")]
    return Game.from_text("\n".join([*lines, more]), rules)


def part(frame, rect):
    return frame[rect.top : rect.bottom, rect.left : rect.right]


def shown(window):
    return pygame.surfarray.array3d(window.get_surface()).swapaxes(0, 1)


@pytest.mark.parametrize("name", RULES)
def test_frames_keep_one_size_and_belong_to_the_caller(name):
    env = gymnasium.make(name, render_mode="rgb_array", time_limit=6)
    _, info = env.reset(seed=0)
    env.action_space.seed(0)
    frames = [env.render()]
    while not info["outcome"]:
        *_, info = env.step(env.action_space.sample(info["action_mask"]))
        frames.append(env.render())
    assert {(frame.shape, frame.dtype.name, frame.flags.writeable) for frame in frames} == {
        (SHAPE, "uint8", True)
    }
    assert len({frame.tobytes() for frame in frames}) == 7


@pytest.mark.parametrize("unseen", [0, 5, 60])
def test_a_pile_of_any_height_fits_and_covers_no_known_rank(unseen):
    for height in range(unseen + 1, 105):
        cards = [Card(1, "S", i >= unseen, i >= unseen) for i in range(height)]
        rects = geometry.spread(9, cards)
        assert len(rects) == height
        assert rects[0].top >= geometry.HEADER.bottom
        assert rects[-1].bottom <= geometry.TRAY.top
        assert all(rect.width >= 24 and rect.height >= 10 for rect in rects[unseen:])
        assert all(rect.collidelistall(rects) == [i] for i, rect in enumerate(rects))


@pytest.mark.parametrize("height", [28, 50, 83, 104])
def test_each_card_of_a_tall_pile_can_be_told_from_the_others(height):
    view = table(" ".join(DECK[:height]), " ".join(DECK[height:]), rules=FOUR_SUITS).view()
    frame, looks = draw(view), {}
    for card, rect in zip(view.piles[0], geometry.spread(0, view.piles[0]), strict=True):
        ink = part(frame, rect.inflate(-2, -2)).min(axis=2) < 130
        assert ink.sum() > 15
        assert looks.setdefault(ink.tobytes(), card) == card


@pytest.mark.parametrize("name", RULES)
def test_unseen_cards_change_no_pixel(name):
    game, rng = Game(RULES[name], 7), np.random.default_rng(0)
    for _ in range(30):
        game.step(rng.choice(game.legal_actions()))
    twin = game.view().sample(rng)
    assert twin.key() != game.key()
    frames = []
    for each in (game, twin):
        env = gymnasium.make(name, render_mode="rgb_array")
        env.reset(options={"game": each})
        frames += [env.render(), np.asarray(to_image(each))]
    assert np.array_equal(frames[:2], frames[2:])


def test_a_remembered_card_shows_its_rank_on_a_dark_back():
    def strip(card, rest):
        view = table(f"{card} {rest}").view()
        return part(draw(view), geometry.spread(0, view.piles[0])[0])

    others = "J 10 9 8 7 6 5 4 3 2 A"
    king, queen = strip("(K)", f"{others} Q"), strip("(Q)", f"{others} K")
    assert not np.array_equal(king, queen)
    assert np.array_equal(strip("[K]", f"{others} Q"), strip("[Q]", f"{others} K"))
    assert np.median(king) < 130 < 230 < np.median(strip("K", f"{others} Q"))


def test_suits_differ_in_shape_as_well_as_colour():
    aces = DECK[:4]
    frame = draw(table(*aces, " ".join(DECK[4:]), rules=FOUR_SUITS).view())
    for mark in (pygame.Rect(50, 3, 19, 19), pygame.Rect(8, 30, 56, 56)):  # in the corner, and the middle
        pictures = [part(frame, mark.move(geometry.slot(pile).topleft)) for pile in range(4)]
        for one, other in itertools.combinations(pictures, 2):
            a, b = one.min(axis=2) < 130, other.min(axis=2) < 130
            assert (a ^ b).sum() > 0.15 * (a | b).sum()
            assert np.abs(np.median(one[a], axis=0) - np.median(other[b], axis=0)).max() > 40


@pytest.mark.parametrize("name", RULES)
def test_the_caption_is_the_move_that_was_played(name):
    game, rng = Game(RULES[name], 3), np.random.default_rng(0)
    assert read_last_move(game.view()).words == ""
    while not game.outcome and game.time < 150:
        action = rng.choice(game.legal_actions())
        words, points = game.describe(action), game.step(action).points
        if len(cards := words.partition(" from ")[0].split()) > 3:
            words = words.replace(" ".join(cards), f"{cards[0]}...{cards[-1]}")
        assert read_last_move(game.view())[:2] == (words, points)


def test_the_caption_names_an_illegal_move_and_cards_that_have_left():
    game = table(RUN[:-4], "2 A")
    game.step(words_to_action("pile 0 to pile 1"))
    assert read_last_move(game.view()).words == "illegal move"
    game.step(words_to_action("pile 1 to pile 0"))
    assert read_last_move(game.view()).words == "2 A from pile 1 to pile 0"
    assert draw(game.view()).shape == SHAPE


@pytest.mark.parametrize("words", ["pile 3 to pile 1", "W" * 10_000, "a\0b\n\U0001f0a1"], ids=len)
def test_any_caption_stays_in_the_middle_of_the_header(words):
    view = Game(deal=7).view()
    rows, columns = (draw(view, words) != draw(view)).any(axis=2).nonzero()
    assert rows.max() < geometry.HEADER.bottom
    assert 200 < columns.min() < columns.max() < 610


def test_to_image():
    game = Game(deal=7)
    assert np.array_equal(to_image(game), draw(game.view()))
    assert to_image(game.view(), scale=0.5).size == (416, 320)
    with pytest.raises(ValueError, match="a Game or a View, not str"):
        to_image("pile 0: K")
    with pytest.raises(ValueError, match="scale must be a number"):
        to_image(game, float("nan"))


def test_drawing_outlives_pygame_quit():
    game = Game(deal=7)
    before = draw(game.view(), "before")
    pygame.quit()
    assert not np.array_equal(draw(game.view(), "and after"), before)


@pytest.mark.parametrize("mode", ["ansi", "rgb_array", "human"])
def test_the_checker_has_no_complaint(mode):
    env = gymnasium.make("SpiderLight-v0", render_mode=mode)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
    env.close()


def test_human_shows_each_step_in_a_window_that_copies_leave_alone(windows):
    env = gymnasium.make("SpiderLight-v0", render_mode="human")
    env.reset(options={"deal": 7})
    assert np.array_equal(shown(windows[0]), to_image(env.game))
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        twin.step(31)
        assert np.array_equal(shown(windows[1]), to_image(twin.game))
        twin.close()
    env.step(43)
    assert env.render() is None
    assert np.array_equal(shown(windows[0]), to_image(env.game))
    env.close()
    env.close()
    assert not windows


def test_an_env_plays_on_when_its_window_is_closed(windows):
    one, other = (gymnasium.make("SpiderLight-v0", render_mode="human") for _ in range(2))
    one.reset(), other.reset()
    first, second = windows
    pygame.event.post(pygame.Event(pygame.WINDOWCLOSE, window=second))
    one.step(210), other.step(210), other.step(0)
    assert windows == [first]
    one.close(), other.close()


def test_the_vector_env_draws_each_game(windows):
    envs = gymnasium.make_vec("SpiderLight-v0", 3, render_mode="rgb_array")
    envs.reset(seed=0)
    assert np.array_equal(envs.render(), [to_image(envs.game(i)) for i in range(3)])
    assert not windows

    envs = gymnasium.make_vec("SpiderLight-v0", 100, render_mode="human")
    envs.reset(seed=0)
    envs.step(np.full(100, 230))
    ninth = np.asarray(to_image(copy.deepcopy(envs).game(8), 1.25 / 3))
    assert np.array_equal(shown(*windows)[-ninth.shape[0] :, -ninth.shape[1] :], ninth)
    envs.close()
    assert not windows


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["single", "vector", "sb3"])
def test_videos_are_recorded(kind, tmp_path):
    from moviepy import VideoFileClip

    keywords = {"render_mode": "rgb_array", "deals": [7]}
    folder, action = str(tmp_path / "videos"), 230 if kind == "single" else np.array([230, 231])
    if kind == "single":
        env = gymnasium.wrappers.RecordVideo(gymnasium.make("SpiderLight-v0", **keywords), folder)
    elif kind == "vector":
        env = gymnasium.wrappers.vector.RecordVideo(
            gymnasium.make_vec("SpiderLight-v0", 2, **keywords), folder
        )
    else:
        from stable_baselines3.common.vec_env import VecVideoRecorder

        from spider_agents import SpiderVecEnv

        env = VecVideoRecorder(SpiderVecEnv(num_envs=2, **keywords), folder, lambda step: step == 0)
    env.reset()
    env.step(action)
    env.close()
    with VideoFileClip(*(tmp_path / "videos").glob("*.mp4")) as video:
        assert (video.fps, video.duration) == (4, 0.5)
        assert video.w * video.h == 640 * 832 * np.size(action)
        assert np.abs(video.get_frame(0)[:640, :832] - np.asarray(to_image(Game(deal=7)), int)).mean() < 5


@pytest.mark.slow
def test_sb3s_env_shows_its_games_in_a_window(windows):
    from spider_agents import SpiderVecEnv

    envs = SpiderVecEnv(render_mode="human")
    envs.reset()
    envs.step(np.array([230]))
    assert np.array_equal(shown(*windows), to_image(envs.game(0)))
    assert envs.render() is None
    envs.close()
    assert not windows


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    env = gymnasium.make("SpiderLight-v0", render_mode="rgb_array")
    env.reset()
    human = lambda: gymnasium.make("SpiderLight-v0", render_mode="human")  # noqa: E731
    for needs_it in (env.render, lambda: to_image(env.game), human):
        with pytest.raises(MissingExtra, match=r"pip install '\.\[render\]'"):
            needs_it()


def test_the_other_pygame_is_named(monkeypatch):
    monkeypatch.delattr(pygame, "IS_CE")
    with pytest.raises(MissingExtra, match="pygame-ce in place of pygame"):
        runpy.run_path(canvas.__file__)


@pytest.mark.slow
def test_frames_open_no_display_and_steps_import_no_pygame():
    code = """
import sys, gymnasium
env = gymnasium.make("spider_gym:SpiderLight-v0", render_mode="rgb_array")
env.reset(); env.step(0)
assert "pygame" not in sys.modules
env.render()
assert not sys.modules["pygame"].display.get_init()
"""
    assert subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout == b""


def test_a_gif_holds_every_frame_faithfully():
    game = Game(FOUR_SUITS, 7)
    frames = [draw(game.view())] * 2
    for action in (230, 210, 231):
        game.step(action)
        frames.append(draw(game.view()))
    image = Image.open(io.BytesIO(gif(frames, 0.25)))
    assert image.info["loop"] == 0
    seconds = []
    for stored, frame in zip(ImageSequence.Iterator(image), frames, strict=True):
        error = np.abs(np.asarray(stored.convert("RGB"), int) - frame)
        assert error.mean() < 0.5
        assert np.median(error) == 0
        seconds.append(stored.info["duration"] / 1000)
    assert seconds == [0.25] * 4 + [3]


def test_a_gif_lets_go_of_its_frames():
    made = []

    def frames():
        for shade in range(10):
            assert sum(each() is not None for each in made) <= 2
            frame = np.full((8, 8, 3), shade, np.uint8)
            made.append(weakref.ref(frame))
            yield frame

    assert Image.open(io.BytesIO(gif(frames()))).n_frames == 10


@pytest.mark.parametrize(
    ("frames", "seconds", "cause"),
    [
        ([], 1, "at least one frame"),
        ([np.zeros((4, 4, 3))], 1, "uint8"),
        ([np.zeros((4, 4, 3), np.uint8), np.zeros((5, 4, 3), np.uint8)], 1, "of one size"),
        ([np.zeros((4, 4, 3), np.uint8)], 0, "seconds_per_frame"),
    ],
)
def test_a_gif_refuses(frames, seconds, cause):
    with pytest.raises(ValueError, match=cause):
        gif(frames, seconds)
