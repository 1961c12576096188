"""The native vector env, against Gymnasium's own."""

import copy
import gc
import pickle
import tracemalloc
from collections import Counter
from functools import partial

import gymnasium
import numpy as np
import pytest
from driver import script
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from tables import CLASSIC, LIGHT, dead_end, small_game

from spider_gym import TRAINING_DEALS, Game, Outcome, SpiderVectorEnv

SIZE = 4
modes = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)


def native(size=SIZE, name="SpiderLight-v0", **keywords):
    return gymnasium.make_vec(name, size, **keywords)


def pair(mode, name="SpiderLight-v0", **keywords):
    sync = SyncVectorEnv([partial(gymnasium.make, name, **keywords)] * SIZE, autoreset_mode=mode)
    return native(SIZE, name, autoreset_mode=mode, **keywords), sync


def both(envs, method, *arguments, **keywords):
    """Call both envs, check that they agree, and return the result. An int seed becomes a list."""
    if isinstance(seed := keywords.get("seed"), int):
        keywords["seed"] = [seed + i for i in range(SIZE)]
    ours, theirs = (getattr(env, method)(*arguments, **copy.deepcopy(keywords)) for env in envs)
    assert data_equivalence(ours, theirs, exact=True)
    return ours


def step_both(envs, actions):
    """Step both envs, and return counts of the outcomes of the games that ended."""
    _, _, terminated, truncated, info = both(envs, "step", np.array(actions))
    ended = terminated | truncated
    if envs[0].autoreset_mode is AutoresetMode.DISABLED and ended.any():
        both(envs, "reset", options={"reset_mask": ended})
    np.testing.assert_array_equal(envs[0].action_masks(), envs[1].call("action_masks"))
    return Counter(info.get("final_info", info)["outcome"][ended].tolist())


def play_at_random(envs, steps):
    rng, endings = np.random.default_rng(0), Counter()
    for _ in range(steps):
        weights = rng.random((SIZE, 236)) * (envs[0].action_masks() | (rng.random((SIZE, 1)) < 0.1))
        endings += step_both(envs, weights.argmax(axis=1))
    return endings


@modes
@pytest.mark.parametrize(
    ("name", "keywords", "endings"),
    [
        ("SpiderLight-v0", {"time_limit": 25}, {Outcome.TIMEOUT}),
        (
            "SpiderTwoSuit-v0",
            {"observation": "cards", "stall_limit": 4, "reward": "score"},
            {Outcome.PLAYING},
        ),
        (
            "SpiderFourSuit-v0",
            {"max_episode_steps": 9, "deals": [5, 8, 13], "prune": True, "observation": "compact"},
            {Outcome.PLAYING},
        ),
        ("SpiderClassic-v0", {"time_limit": 45, "deals": range(99)}, {Outcome.STUCK, Outcome.TIMEOUT}),
    ],
    ids=["light", "two suits", "four suits", "classic"],
)
def test_it_plays_what_sync_vector_env_plays(mode, name, keywords, endings):
    envs = pair(mode, name, **keywords)
    both(envs, "reset", seed=11)
    assert play_at_random(envs, 100).keys() >= endings
    both(envs, "reset")


@modes
def test_without_copies_it_plays_the_same_into_the_same_arrays(mode):
    envs = [native(autoreset_mode=mode, time_limit=5, copy=each) for each in (False, True)]
    envs[1].call = lambda name: envs[1].action_masks()
    both(envs, "reset", seed=3)
    first = both(envs, "step", np.full(SIZE, 230))
    for array in (*first[:4], *first[4].values()):  # as a wrapper might
        array[...] = 0
    first[4]["episode"] = 1
    second = both(envs, "step", np.full(SIZE, 231))
    assert all(map(np.shares_memory, first[:4], second[:4]))
    assert np.array_equal(first[4]["action_mask"], second[4]["action_mask"])
    assert play_at_random(envs, 12)
    envs[0] = pickle.loads(pickle.dumps(envs[0]))
    assert play_at_random(envs, 12)
    with pytest.raises(ValueError, match="copy must be True or False"):
        native(copy="no")


@modes
def test_wins_too(mode):
    envs, game = pair(mode), small_game(LIGHT, np.random.default_rng(0))
    both(envs, "reset", seed=0, options={"game": game})
    endings = sum((step_both(envs, [a, 0, a, 230]) for a in [*script(game, 0), 230, 231]), Counter())
    assert endings == {Outcome.WON: 2}


@modes
def test_seeds_options_and_partial_resets_too(mode):
    envs, some = pair(mode, time_limit=4, render_mode="ansi"), np.array([True, False, False, True])
    for arguments in (
        {"seed": 2**64 - SIZE},
        {"seed": [5, None, 5, 0]},
        {"options": {"deal": 3}},
        {"options": {"position": Game(deal=1).view().to_text()}},
        {"options": {"reset_mask": some}},
        {"seed": 9, "options": {"reset_mask": some, "deal": 3}},
    ):
        both(envs, "reset", **arguments)
        both(envs, "render")
        play_at_random(envs, 4)


@modes
def test_configure_reaches_each_game_at_its_own_next_reset(mode):
    envs = pair(mode)
    both(envs, "reset", seed=0, options={"game": dead_end()})
    envs[0].configure(suits=2, deals=[6])
    envs[1].call("configure", suits=2, deals=[6])
    step_both(envs, [1, 0, 0, 0])
    step_both(envs, [0, 0, 0, 0])
    games = [envs[0].game(i) for i in range(2)]
    assert [(game.rules.suits, game.deal) for game in games] == [(2, 6), (4, -1)]


def test_make_vec_gives_the_native_env_with_gymnasiums_spaces():
    ours, theirs = pair(AutoresetMode.NEXT_STEP)
    assert type(ours) is SpiderVectorEnv
    for name in ("observation_space", "action_space", "single_observation_space", "single_action_space"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.reset(seed=0)[0] in ours.observation_space
    assert ours.observation_space.sample() in theirs.observation_space


def test_each_env_states_its_own_autoreset_mode():
    envs = [native(), native(autoreset_mode="SameStep"), native(autoreset_mode=AutoresetMode.DISABLED)]
    expected = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED]
    assert (
        [env.autoreset_mode for env in envs] == [env.metadata["autoreset_mode"] for env in envs] == expected
    )


def test_a_games_seed_follows_from_the_integer_and_its_index():
    def deals(size, seed):
        return native(size).reset(seed=seed)[1]["deal"].tolist()

    seeds = np.random.SeedSequence(7).generate_state(5, np.uint64)
    assert deals(5, 7) == deals(5, np.int64(7)) == deals(9, 7)[:5] == deals(5, seeds)


@pytest.mark.parametrize("option", ["deal", "position", "game"])
def test_an_option_may_list_a_value_for_each_game(option):
    games, envs = [Game(deal=deal) for deal in range(SIZE)], native()
    values = {"deal": np.arange(SIZE), "position": [game.to_text() for game in games], "game": games}
    envs.reset(options={option: values[option]})
    assert [envs.game(i).key() for i in range(SIZE)] == [game.key() for game in games]


def test_a_game_taken_from_the_batch_is_a_copy():
    envs = native(name="SpiderClassic-v0")
    envs.reset(seed=0)
    envs.game(2).step(230)
    assert (envs.game(2).time, envs.game(2).rules) == (0, CLASSIC)


def test_with_autoreset_disabled_an_ended_game_must_be_reset():
    envs = native(autoreset_mode="Disabled", time_limit=1)
    envs.reset(seed=0)
    envs.step([0] * SIZE)
    envs.reset(options={"reset_mask": np.array([True, True, False, True])})
    with pytest.raises(gymnasium.error.ResetNeeded, match="game 2 has ended"):
        envs.step([0] * SIZE)


def arrays_in(value):
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield value
    elif value is not None:
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)


@modes
def test_results_belong_to_the_caller(mode):
    def results(scribble):
        envs, kept = native(autoreset_mode=mode, time_limit=2), []
        for action in (None, 230, 231, None, 210):
            result = envs.reset(seed=0) if action is None else envs.step([action] * SIZE)
            arrays = list(arrays_in([result, envs.action_masks()]))
            kept.append([array.copy() for array in arrays] if scribble else arrays)
            for array in arrays if scribble else ():
                array.fill(1)
        return kept

    assert data_equivalence(results(False), results(True), exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_carries_the_games_and_the_deals_to_come(clone):
    envs = native(time_limit=3)
    envs.reset(seed=0)
    envs.step([230] * SIZE)
    twins = envs, clone(envs)
    for action in range(231, 236):
        both(twins, "step", [action] * SIZE)


def test_gymnasiums_episode_statistics_wrapper_counts_right():
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(native(time_limit=3))
    envs.reset(seed=0)
    infos = [envs.step(np.zeros(SIZE, int))[-1] for _ in range(7)]
    assert infos[6]["episode"]["l"].tolist() == [3] * SIZE
    np.testing.assert_allclose(infos[6]["episode"]["r"], -0.03)


@pytest.mark.parametrize("kind", ["features", "cards", "compact"])
def test_a_game_takes_under_4_kb(kind):
    def running(size):
        envs = native(size, observation=kind)
        envs.reset(seed=0)
        envs.step(np.full(size, 230))
        return envs

    running(1)  # loads the kernels
    tracemalloc.start()
    try:
        envs = running(500)
        gc.collect(0)
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 104 < used / envs.num_envs < 4000


def test_different_seeds_share_no_deal():
    def deals(seed):
        envs = native(256)
        return {deal for n in range(10) for deal in envs.reset(seed=None if n else seed)[1]["deal"].tolist()}

    assert len(deals(0) | deals(1) | deals(42) | deals(2**64 - 1)) == 4 * 2560


def test_a_number_of_deals_stands_for_the_first_training_deals():
    envs = native(100, deals=3)
    assert set(envs.reset(seed=0)[1]["deal"].tolist()) == set(TRAINING_DEALS[:3])
    envs.configure(deals=np.int64(1))
    assert set(envs.reset()[1]["deal"].tolist()) == {TRAINING_DEALS[0]}
    assert gymnasium.make("SpiderLight-v0", deals=1).reset()[1]["deal"] == TRAINING_DEALS[0]


@pytest.mark.parametrize("wrapped", [{}, {"max_episode_steps": 9}])
@pytest.mark.parametrize(("name", "value"), [("suits", 4), ("deals", 3), ("reward", "win")])
def test_set_attr_of_a_keyword_is_refused(name, value, wrapped):
    envs = SyncVectorEnv([partial(gymnasium.make, "SpiderLight-v0", **wrapped)])
    with pytest.raises(AttributeError, match="configure"):
        envs.set_attr(name, value)
    envs.call("configure", suits=4)
    envs.reset()
    assert envs.get_attr("game")[0].rules.suits == 4
