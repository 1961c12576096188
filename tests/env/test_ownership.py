"""Kernels write only to memory that their object owns, for one thread at a time."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from sharing import in_threads, out_of_band

from spider_gym import Game
from spider_gym.wrappers import VectorMaskInObservation


def started(env):
    env.reset(seed=0)
    return env


def play_env(env):
    actions = np.full(getattr(env, "num_envs", ()), 230)
    return [env.step(actions), env.reset(), env.step(actions)]


def vector(**keywords):
    return gymnasium.make_vec("SpiderLight-v0", 3, **keywords)


THINGS = {
    "game": (lambda: Game(deal=0), lambda game: (game.step(230).points, game.to_text())),
    "view": (lambda: Game(deal=0).view(), lambda view: view.observation()),
    "env": (lambda: started(gymnasium.make("SpiderLight-v0")), play_env),
    "vector": (lambda: started(vector(autoreset_mode="Disabled", deals=[1, 2, 3])), play_env),
    "wrapped": (lambda: started(VectorMaskInObservation(vector(threads=2))), play_env),
}


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
@pytest.mark.parametrize(("make", "use"), THINGS.values(), ids=THINGS)
def test_copies_from_one_pickles_buffers_share_nothing(make, use, kind):
    original, expected = make(), use(make())
    data, buffers = out_of_band(original, kind)
    before = [bytes(bytearray(buffer)) for buffer in buffers]
    copies = [pickle.loads(data, buffers=buffers) for _ in range(2)]
    for thing in copies:
        assert data_equivalence(use(thing), expected, exact=True)
    assert [bytes(buffer) for buffer in buffers] == before
    assert data_equivalence(use(original), expected, exact=True)


@pytest.mark.parametrize("size", [None, 500])
def test_threads_that_step_one_env_take_turns(size):
    make = gymnasium.make if size is None else lambda id, **rules: gymnasium.make_vec(id, size, **rules)
    env, steps = started(make("SpiderLight-v0", time_limit=100_000)), 200 if size else 20_000
    actions = np.zeros(size or (), int)
    times = in_threads(lambda _: [np.ravel(env.step(actions)[-1]["time"]) for _ in range(steps)])
    assert (np.sort(np.concatenate(times), axis=0) == np.arange(1, 2 * steps + 1)[:, None]).all()


def test_threads_that_step_one_game_lose_no_step():
    game = started(gymnasium.make("SpiderLight-v0", time_limit=100_000)).game
    in_threads(lambda _: [game.step(0) for _ in range(30_000)])
    assert game.time == 60_000


def test_threads_that_reset_one_env_get_its_deals_between_them():
    def deals(env, count):
        return [env.reset()[1]["deal"] for _ in range(count)]

    shared, alone = (started(gymnasium.make("SpiderLight-v0")) for _ in range(2))
    first, second = in_threads(lambda _: deals(shared, 200))
    assert sorted(first + second) == sorted(deals(alone, 400))
