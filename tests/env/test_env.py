"""The single env as Gymnasium and its learners use it."""

import copy
import json
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from tables import CLASSIC, TWO_SUIT, dead_end, endgame, run, table

from spider_gym import RULES, Game, Outcome, Rules

KINDS = ["features", "cards", "compact"]
INFO_KEYS = {"action_mask", "score", "time", "deal", "events", "illegal", "is_success", "outcome"}


def make(**keywords):
    return gymnasium.make("SpiderLight-v0", **keywords)


def deals_from(env, seed, count=5):
    return [env.reset(seed=None if i else seed)[1]["deal"] for i in range(count)]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("kind", KINDS)
def test_gymnasiums_checker_has_no_complaint(name, kind):
    with warnings.catch_warnings(action="error"):
        check_env(gymnasium.make(name, observation=kind).unwrapped)


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("kind", KINDS)
def test_stable_baselines_checker_has_no_complaint(name, kind):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    with warnings.catch_warnings(action="error"):
        checker.check_env(gymnasium.make(name, observation=kind), skip_render_check=False)


@pytest.mark.parametrize("name", RULES)
def test_an_id_has_its_rules_and_the_same_spaces_as_the_others(name):
    env = gymnasium.make(f"spider_gym:{name}")
    env.reset(seed=0)
    assert env.unwrapped.game.rules == RULES[name]
    assert env.observation_space == make().observation_space
    assert env.action_space == gymnasium.spaces.Discrete(236)


def test_the_spec_survives_json():
    env = make(suits=2, deals=[4, 5], reward="win", stall_limit=9, prune=True)
    text = env.spec.to_json()
    assert json.loads(text)["entry_point"] == "spider_gym:SpiderEnv"
    again = gymnasium.make(EnvSpec.from_json(text))
    assert data_equivalence(again.reset(seed=0), env.reset(seed=0), exact=True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_reports_its_game_in_plain_types(kind):
    env, game = make(observation=kind), Game(deal=7)
    _, first = env.reset(options={"deal": 7})
    for action in (230, 230):
        observation, reward, terminated, truncated, info = env.step(action)
        step = game.step(action)
        assert data_equivalence(observation, game.observation(kind), exact=True)
        assert (type(reward), type(terminated), type(truncated)) == (float, bool, bool)
        expected = {"action_mask": game.action_mask(), "events": step.events, "illegal": step.illegal}
        expected |= {"score": game.score, "time": game.time, "deal": 7, "is_success": False, "outcome": 0}
        assert data_equivalence(info, expected, exact=True)
    assert info["illegal"]
    assert first.keys() == INFO_KEYS
    assert [type(first[key]) for key in INFO_KEYS] == [type(info[key]) for key in INFO_KEYS]


def test_the_two_masks_agree_and_reach_through_wrappers():
    env = gymnasium.wrappers.RecordEpisodeStatistics(make(prune=True))
    _, info = env.reset(seed=0)
    for _ in range(30):
        flags = env.get_wrapper_attr("action_masks")()
        assert (info["action_mask"].dtype, flags.dtype) == (np.int8, np.bool_)
        np.testing.assert_array_equal(flags, info["action_mask"])
        info = env.step(np.flatnonzero(flags)[0])[-1]


@pytest.mark.parametrize(
    ("game", "action", "outcome"),
    [
        (lambda: endgame(run(13, 2), "A"), 10, Outcome.WON),
        (lambda: table(time=599), 0, Outcome.TIMEOUT),
        (dead_end, 1, Outcome.STUCK),
    ],
    ids=["won", "timeout", "stuck"],
)
def test_every_ending_terminates_with_a_mask_of_ones(game, action, outcome):
    env = make()
    env.reset(options={"game": game()})
    _, _, terminated, truncated, info = env.step(action)
    assert (terminated, truncated, info["outcome"]) == (True, False, outcome)
    assert info["is_success"] == (outcome == Outcome.WON)
    assert info["action_mask"].all()
    assert env.action_masks().all()
    with pytest.raises(gymnasium.error.ResetNeeded, match="reset"):
        env.step(0)


@pytest.mark.parametrize("action", [np.array(230), np.int64(230), np.uint8(230)], ids=repr)
def test_actions_as_learners_give_them(action):
    env = make()
    env.reset(seed=0)
    env.step(action)
    assert not env.unwrapped.game.packets[0]


@pytest.mark.parametrize("kind", KINDS)
def test_results_belong_to_the_caller(kind):
    def results(scribble):
        env, kept = make(observation=kind), []
        for action in (None, 230, 210, 231):
            observation, *_, info = env.reset(seed=0) if action is None else env.step(action)
            arrays = [observation, info["action_mask"], info["events"], env.action_masks()]
            kept.append(copy.deepcopy(arrays) if scribble else arrays)
            for array in arrays if scribble else ():
                array.fill(1)
        return kept

    assert data_equivalence(results(False), results(True), exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_the_game_and_the_deals_to_come(clone):
    env = make(deals=[1, 2, 3, 4, 5, 6], stall_limit=2)
    env.reset(seed=0)
    env.step(230)
    env.step(0)
    twin = clone(env)
    assert data_equivalence(twin.step(0), env.step(0), exact=True)
    assert twin.unwrapped.game.to_text() == env.unwrapped.game.to_text()
    assert deals_from(twin, None) == deals_from(env, None)


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_a_seed_fixes_a_sequence_of_training_deals(seed):
    env = make()
    deals = deals_from(env, seed)
    assert deals == deals_from(env, seed) == deals_from(make(), seed) != deals_from(env, 1)
    assert len(set(deals)) == 5
    assert all(2**32 <= deal < 2**53 for deal in deals)


def test_unseeded_envs_differ():
    assert make().reset()[1]["deal"] != make().reset()[1]["deal"]


def test_the_deal_in_info_replays_the_game():
    env = make()
    observation, info = env.reset(seed=3)
    np.testing.assert_array_equal(make().reset(options={"deal": info["deal"]})[0], observation)


def test_a_position_is_read_under_the_envs_rules_and_filled_from_its_seed():
    env, text = make(suits=2), Game(TWO_SUIT, 0).view().to_text()

    def start(seed):
        assert env.reset(seed=seed, options={"position": text})[1]["deal"] == -1
        assert env.unwrapped.game.view().to_text() == text
        return env.unwrapped.game.key()

    assert start(0) == start(0) != start(None)


def test_a_game_is_copied_with_its_rules_and_history():
    env, game = make(), table("4 9", "10", rules=Rules(time_limit=50), score=50)
    game.step(1)
    assert not env.reset(options={"game": game})[1]["events"].any()
    assert not env.step(235)[-1]["illegal"]
    assert (game.time, env.unwrapped.game.time, env.unwrapped.game.rules.time_limit) == (1, 2, 50)


def test_the_picture_shows_what_the_player_knows():
    env = make(render_mode="ansi")
    packets = {3: "5 [4] [3] [2] [A] [K] [Q] [J] [10] [9]"}
    piles = [f"[K] (Q) {run(11, 9)}", "", "8 7 6", run(8, 2)]
    env.reset(options={"game": endgame(*piles, packets=packets, joker="A", score=120, time=7)})
    assert env.render().splitlines() == [
        "     0     1     2     3     4     5     6     7     8     9",
        "   ---   ---   ---   ---   ---   ---   ---   ---   ---   ---",
        "    ##           8     8",
        "   (Q)           7     7",
        "     J           6     6",
        "    10                 5",
        "     9                 4",
        "                       3",
        "                       2",
        "",
        "runs 6/8 | joker A (used) | packets 3:5",
        "score 120 | time 7/600 | undos 0 | playing",
    ]
    env.reset(options={"game": Game(CLASSIC, 0)})
    assert "packets 0:##  1:##" in env.render()
