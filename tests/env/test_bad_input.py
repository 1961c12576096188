"""A mistake gets an error that names it, and changes nothing."""

import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from tables import endgame

import spider_gym
from spider_gym import Game, Rules


def single(**keywords):
    return gymnasium.make("SpiderLight-v0", **keywords)


def vector(**keywords):
    return gymnasium.make_vec("SpiderLight-v0", **{"num_envs": 3, **keywords})


def assert_refused(thing, call, message):
    before = pickle.dumps(thing)
    with pytest.raises(ValueError, match=message):
        call()
    assert pickle.dumps(thing) == before


either = pytest.mark.parametrize("make", [single, vector])


@either
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"suits": 3}, "suits must be 1, 2 or 4"),
        ({"suits": True}, "suits must be"),
        ({"jokers": 2}, "jokers must be an integer from 0 to 1"),
        ({"undo_depth": 6}, "undo_depth must be an integer from 0 to 5"),
        ({"open_stock": "no"}, "open_stock must be True or False"),
        ({"time_limit": 0}, "time_limit must be an integer from 1"),
        ({"reward": "shapd"}, "did you mean 'shaped'"),
        ({"observation": "pixels"}, "features, cards"),
        ({"deals": 0}, "deals, as a number, must be an integer from 1"),
        ({"deals": True}, "deals, as a number, must be an integer from 1"),
        ({"deals": 2.5}, "deals, as a number, must be an integer from 1"),
        ({"deals": np.array(5)}, "deals must be a list or range"),
        ({"deals": range(0)}, "deals is empty"),
        ({"deals": [1, -1]}, "a deal must be an integer from 0"),
        ({"deals": range(2**53 + 1)}, "a deal must be an integer from 0"),
        ({"time_limit": 1.5}, "time_limit must be an integer"),
        ({"time_limit": float("inf")}, "time_limit must be an integer"),
        ({"deals": [np.float32(123456789)]}, "a deal must be an integer"),
        ({"stall_limit": 0}, "stall_limit must be an integer from 1"),
        ({"prune": "yes"}, "prune must be True or False"),
        ({"suit": 2}, "did you mean 'suits'"),
    ],
    ids=str,
)
def test_bad_keywords(make, keywords, message):
    with pytest.raises(ValueError, match=message):
        make(**keywords)


@pytest.mark.parametrize(
    "keywords",
    [{"num_envs": 0}, {"autoreset_mode": "never"}, {"max_episode_steps": 0}, {"render_mode": "film"}],
    ids=str,
)
def test_bad_vector_keywords(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        vector(**keywords)


@pytest.mark.parametrize("action", [-1, 236, 2**70, 3.0, "3", None, True, [3], np.array([3, 4])], ids=repr)
def test_bad_actions(action):
    env, game = single(), Game(deal=0)
    env.reset(seed=0)
    assert_refused(env, lambda: env.step(action), "an action must be an integer from 0 to 235")
    assert_refused(game, lambda: game.step(action), "an action must be an integer from 0 to 235")


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([230, 230, -1], r"not -1 \(game 2\)"),
        ([230, 236, 230], r"not 236 \(game 1\)"),
        (np.array([230, 230, 2**64 - 1], np.uint64), "game 2"),
        ([230, 230, 2**32 + 230], "game 2"),
        ([230.0] * 3, "3 integers"),
        ([True] * 3, "3 integers"),
        ([230] * 2, "3 integers"),
        ([[230]] * 3, "3 integers"),
    ],
    ids=str,
)
def test_one_bad_action_stops_the_whole_batch(actions, message):
    envs = vector()
    envs.reset(seed=0)
    assert_refused(envs, lambda: envs.step(actions), message)


@either
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deal": -1}, "a deal must be"),
        ({"deal": 2**53}, "a deal must be"),
        ({"deal": 1.5}, "a deal must be"),
        ({"dael": 1}, "did you mean 'deal'"),
        ({"deal": 1, "position": ""}, "not deal and position"),
        ({"position": "pile 0: 5"}, "pile 1 is missing"),
        ({"position": "\n".join(f"pile {p}:" for p in range(10))}, r"has ended \(won\)"),
        ({"game": 7}, "must be a Game"),
    ],
    ids=["negative", "large", "float", "misspelt", "two", "short", "ended", "no game"],
)
def test_bad_reset_options_leave_the_game_and_the_seed(make, options, message):
    env = make()
    env.reset(seed=0)
    assert_refused(env, lambda: env.reset(seed=1, options=options), message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"deal": [1, 2, -3]}}, "a deal must be"),
        ({"options": {"deal": [1, 2]}}, "2 values for 3 games"),
        ({"seed": [1, 2]}, "2 values for 3 games"),
        ({"seed": -1}, "a seed must be"),
        ({"seed": [1, 2, 0.5]}, "a seed must be"),
        ({"options": {"reset_mask": [0, 1, 1]}}, "reset_mask must be 3 bools"),
    ],
    ids=str,
)
def test_bad_vector_resets(arguments, message):
    envs = vector()
    envs.reset(seed=0)
    assert_refused(envs, lambda: envs.reset(**arguments), message)


@pytest.mark.parametrize(
    "call",
    [
        lambda: single().step(0),
        lambda: single().action_masks(),
        lambda: single(render_mode="ansi").render(),
        lambda: vector().step([0, 0, 0]),
        lambda: vector().action_masks(),
        lambda: vector().game(0),
        lambda: vector().reset(options={"reset_mask": np.array([True, False, True])}),
    ],
)
def test_use_before_reset(call):
    with pytest.raises(ResetNeeded, match="reset"):
        call()


def test_a_truncated_env_must_be_reset():
    env = single(stall_limit=1)
    env.reset(seed=0)
    env.step(0)
    with pytest.raises(ResetNeeded, match="reset"):
        env.step(230)


def test_an_ended_game_takes_no_step():
    with pytest.raises(RuntimeError, match=r"has ended \(won\)"):
        endgame().step(0)


def test_a_game_outside_the_batch():
    envs = vector()
    envs.reset(seed=0)
    assert_refused(envs, lambda: envs.game(3), "index must be an integer from -3 to 2")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Game(7), "rules must be a Rules"),
        (lambda: Game(Rules(), -1), "a deal must be"),
        (lambda: Game().observation("card"), "did you mean 'cards'"),
        (lambda: spider_gym.observe([Game().view()], reveal=True), "a view holds no unseen card"),
        (lambda: spider_gym.words_to_action("pile 10 to pile 1"), "moves read like 'pile 3 to pile 7'"),
        (lambda: spider_gym.words_to_action(37), "37 is not a move"),
        (lambda: spider_gym.action_to_words(-1), "an action must be"),
        (lambda: spider_gym.layout.decode_features(Game().observation("cards")), "expected 192 features"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@either
def test_a_float_that_is_whole_is_a_whole_number(make):
    env = make(suits=2.0, time_limit=1e3, stall_limit=np.float32(9), deals=np.array([7.0]))
    assert np.all(env.reset()[1]["deal"] == 7)
    assert repr(Rules(suits=2.0, time_limit=1e3)) == repr(Rules(suits=2, time_limit=1000))


def test_endless_deals_are_refused():
    with pytest.raises(ValueError, match="at most"):
        single().configure(deals=itertools.repeat(7))


def test_more_games_than_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr("spider_gym.support.memory.memory_limit", lambda: 2e9)
    with pytest.raises(ValueError, match=r"GB of memory, and there are 2\.0 GB: lower num_envs"):
        vector(num_envs=10**6)
