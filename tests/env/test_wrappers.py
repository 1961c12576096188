"""The wrappers that put the mask in the observation."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from spider_gym import TRAINING_DEALS
from spider_gym.wrappers import (
    MaskInObservation,
    TianshouVectorEnv,
    VectorMaskInObservation,
    join_deal,
    split_deal,
)

STYLES = {
    "default": ("observation", "action_mask", np.int8),
    "RLlib": ("observations", "action_mask", np.float32),
    "Tianshou": ("obs", "mask", bool),
}


def make(**keywords):
    return gymnasium.make("SpiderLight-v0", **keywords)


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_the_observation_holds_the_mask_under_the_keys_asked_for(style):
    observation_key, mask_key, dtype = style
    env, plain = MaskInObservation(make(), *style), make()
    for call in (lambda env: env.reset(seed=0), lambda env: env.step(230)):
        (packed, *rest), (observation, *plain_rest) = call(env), call(plain)
        expected = {observation_key: observation, mask_key: plain_rest[-1]["action_mask"].astype(dtype)}
        assert data_equivalence((packed, rest), (expected, plain_rest), exact=True)
        assert packed in env.observation_space


def test_the_wrapped_env_passes_the_checker_and_its_spec_survives_json():
    env = MaskInObservation(make(), "obs", "mask", np.float32)
    again = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(again.reset(seed=0), env.reset(seed=0), exact=True)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(env)


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_the_vector_wrapper_equals_a_vector_of_wrapped_envs(mode, style):
    native = gymnasium.make_vec("SpiderLight-v0", 3, autoreset_mode=mode, stall_limit=2)
    ours = VectorMaskInObservation(native, *style)
    theirs = SyncVectorEnv([lambda: MaskInObservation(make(stall_limit=2), *style)] * 3, autoreset_mode=mode)
    assert ours.observation_space == theirs.observation_space
    results = [(ours.reset(seed=[0, 1, 2]), theirs.reset(seed=[0, 1, 2]))]
    for deal in range(230, 235):
        actions = np.array([deal, 0, 210])
        results.append((ours.step(actions), theirs.step(actions)))
        ended = results[-1][0][3].copy()
        if mode is AutoresetMode.DISABLED and ended.any():
            results.append(tuple(envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)))
    assert any(result[3].any() for result, _ in results if len(result) == 5)
    assert all(data_equivalence(*result, exact=True) for result in results)


def test_the_two_keys_must_differ():
    with pytest.raises(ValueError, match="both 'x'"):
        MaskInObservation(make(), "x", "x")


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_the_vector_wrapper_shows_its_autoreset_mode(mode):
    envs = gymnasium.make_vec("SpiderLight-v0", 2, autoreset_mode=mode)
    assert VectorMaskInObservation(gymnasium.vector.VectorWrapper(envs)).autoreset_mode is mode


def disabled(size, **keywords):
    return gymnasium.make_vec("SpiderLight-v0", size, autoreset_mode="Disabled", **keywords)


@pytest.mark.parametrize(
    "keywords",
    [
        {"stall_limit": 4, "time_limit": 9, "prune": True},
        {"max_episode_steps": 5, "observation": "cards", "deals": [3, 5, 8], "reward": "score"},
    ],
    ids=["stalls", "step limit"],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_any_order_of_tianshous_calls_plays_what_single_envs_would(keywords, threads):
    size, rng = 5, np.random.default_rng(0)
    ours = TianshouVectorEnv(disabled(size, threads=threads, **keywords))
    singles = [MaskInObservation(make(**keywords), *STYLES["Tianshou"]) for _ in range(size)]
    assert ours.observation_space == [env.observation_space for env in singles]
    masks = [env.reset(seed=seed)[0]["mask"] for env, (seed,) in zip(singles, ours.seed(7), strict=True)]
    ended, endings, results = np.zeros(size, bool), set(), []
    for _ in range(300):
        games = rng.permutation(size)[: rng.integers(1, size + 1)]
        # Some games are reset in mid-play, and some lie ended while others move.
        if ended[games].all() or rng.random() < 0.1:
            got, rows, ended[games] = ours.reset(games), [singles[i].reset() for i in games], False
        else:
            games = games[~ended[games]]
            actions = [rng.choice(np.flatnonzero(masks[i] | (rng.random() < 0.1))) for i in games]
            got = ours.step(np.array(actions), games)
            rows = [singles[i].step(action) for i, action in zip(games, actions, strict=True)]
            for i, (_, _, terminated, truncated, info) in zip(games.tolist(), rows, strict=True):
                info["env_id"], ended[i] = i, terminated or truncated
                endings |= {"terminated" if terminated else "truncated" if truncated else "neither"}
        for i, row in zip(games, rows, strict=True):
            masks[i] = row[0]["mask"]
        results.append((got, rows))
    assert endings >= {"truncated", "neither"} | ({"terminated"} if "time_limit" in keywords else set())
    for got, rows in results:  # only now, so that a reused array would show
        assert data_equivalence(
            list(zip(*(column.tolist() for column in got), strict=True)), rows, exact=True
        )


def test_tianshous_calls_cover_all_games_by_default_and_take_one_index():
    envs = TianshouVectorEnv(disabled(3, render_mode="ansi"))
    assert [info["deal"] for info in envs.reset(options={"deal": [4, 5, 6]})[1]] == [4, 5, 6]
    assert [info["time"] for info in envs.step([230], 1)[-1]] == [1]
    assert [info["time"] for info in envs.step([231] * 3)[-1]] == [1, 2, 1]
    assert [info["time"] for info in envs.reset(2)[1]] == [0]
    assert len(envs) == len(envs.render()) == 3
    envs.close()
    assert envs.env.closed


def test_tianshous_seed_gives_each_game_its_own_random_actions():
    def draws(seed):
        envs = TianshouVectorEnv(disabled(2))
        envs.seed(seed)
        return [[space.sample() for _ in range(9)] for space in envs.action_space]

    assert draws([3, 4]) == draws([4, 3])[::-1] != draws(None)
    assert draws(3) == draws(3)
    assert len({tuple(each) for each in draws(3) + draws(4)}) == 4


@pytest.mark.parametrize(
    "wrong",
    [
        make,
        lambda: gymnasium.make_vec("SpiderLight-v0", 2),
        lambda: gymnasium.make_vec("SpiderLight-v0", 2, autoreset_mode="SameStep"),
        lambda: VectorMaskInObservation(disabled(2)),
    ],
)
def test_tianshous_adapter_says_which_env_it_takes(wrong):
    with pytest.raises(ValueError, match="autoreset_mode='Disabled'"):
        TianshouVectorEnv(wrong())


@pytest.mark.parametrize("games", [[], [0, 0], [-1, 0], [0, 3], [0.0, 1.0], [True, False], [[0, 1]], "01"])
def test_bad_indexes_are_refused(games):
    envs = TianshouVectorEnv(disabled(3))
    envs.reset()
    for call in (lambda: envs.step([230, 230], games), lambda: envs.reset(games)):
        with pytest.raises(ValueError, match="different indexes from 0 to 2"):
            call()


def test_a_refused_step_of_some_games_moves_none():
    envs = disabled(3, max_episode_steps=2)
    with pytest.raises(ResetNeeded):
        envs.step_some([230], [0])
    envs.reset(seed=0)
    for actions in ([230], [230, 236], [-1, 230], [230.0, 230.0], None):
        with pytest.raises(ValueError, match="action"):
            envs.step_some(actions, [0, 2])
    assert [envs.step_some([deal], [2])[3].item() for deal in (230, 231)] == [False, True]
    for call in (lambda: envs.step_some([232, 232], [0, 2]), lambda: envs.step([232] * 3)):
        with pytest.raises(ResetNeeded, match="game 2 has ended"):
            call()
    assert [envs.game(i).time for i in range(3)] == [0, 0, 2]
    with pytest.raises(ValueError, match="autoreset_mode='Disabled'"):
        gymnasium.make_vec("SpiderLight-v0", 2).step_some([230], [0])


def test_a_deal_comes_back_from_its_halves():
    deals = [-1, 0, 2**31, 2**32 - 1, TRAINING_DEALS[0], 2**40 + 2**31 + 5, TRAINING_DEALS[-1]]
    halves = split_deal(np.array([deals]))
    assert (halves.dtype, halves.shape) == (np.uint32, (1, len(deals), 2))
    assert join_deal(halves).tolist() == [deals]
    assert split_deal(3 * 2**32 + 7).tolist() == [3, 7]
    assert make().reset(options={"deal": join_deal([3, 7])})[1]["deal"] == 3 * 2**32 + 7


@pytest.mark.parametrize("deal", [np.int32(7), np.uint32(7), 7.0, 2**64, None])
def test_a_deal_that_may_have_lost_bits_is_not_split(deal):
    with pytest.raises(ValueError, match="must be int64"):
        split_deal(deal)


@pytest.mark.parametrize("halves", [7, [1, 2, 3], [1.0, 2.0], [0, -1], [0, 2**32], None])
def test_only_halves_are_joined(halves):
    with pytest.raises(ValueError, match="pairs of uint32"):
        join_deal(halves)
