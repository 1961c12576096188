import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from spider_agents import SpiderPolicy, SpiderVecEnv
from spider_gym import TRAINING_DEALS, Game

KEYWORDS = [
    {"time_limit": 25},
    {"stall_limit": 4, "prune": True, "reward": "score", "suits": 2},
    {"max_episode_steps": 7, "observation": "cards", "deals": [3, 5, 8]},
    {"time_limit": 9, "reveal": True},
    {"stall_limit": 3, "observation": "cards", "reveal": True},
]


@pytest.mark.parametrize("keywords", KEYWORDS)
def test_it_plays_what_dummy_vec_env_plays(keywords):
    ours = SpiderVecEnv("SpiderLight-v0", 4, **keywords)
    theirs = DummyVecEnv([lambda: gymnasium.make("SpiderLight-v0", **keywords)] * 4)
    rng, ended = np.random.default_rng(0), 0
    ours.seed(theirs.seed(5))
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for step in range(90):
        if step == 30:
            for env in (ours, theirs):
                env.env_method("configure", suits=4, indices=[1, 2])
        masks = get_action_masks(theirs)
        np.testing.assert_equal(get_action_masks(ours), masks)
        actions = np.array([rng.choice(np.flatnonzero(mask)) if rng.random() < 0.9 else 0 for mask in masks])
        (*got, infos), (*expected, expected_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, expected)
        assert [array.dtype for array in got] == [array.dtype for array in expected]
        np.testing.assert_equal(list(infos), expected_infos)
        np.testing.assert_equal(ours.reset_infos, theirs.reset_infos)
        ended += got[2].sum()
    assert ended >= 8
    assert [ours.game(i).rules.suits == 4 for i in range(4)] == [False, True, True, False]


def test_what_it_returns_belongs_to_the_caller():
    env = SpiderVecEnv(num_envs=2)
    env.reset()
    observations, _, _, infos = env.step(np.array([210, 211]))
    masks = env.action_masks()
    kept = observations.copy(), masks.copy()
    env.step(np.array([230, 231]))
    np.testing.assert_equal((observations, masks), kept)
    assert infos[0]["time"] == 1


def test_options_choose_the_deals():
    env = SpiderVecEnv(num_envs=2)
    env.set_options([{"deal": 4}, {"deal": 9}])
    np.testing.assert_equal(env.reset(), [Game(deal=deal).observation() for deal in (4, 9)])


def test_set_attr_says_that_it_would_do_nothing():
    env = SpiderVecEnv()
    assert is_masking_supported(env)
    assert not env.has_attr("suits")
    with pytest.raises(AttributeError, match="configure"):
        env.set_attr("suits", 2)


def test_our_policy_trains_saves_and_predicts_in_plain_sb3(tmp_path):
    env = VecMonitor(SpiderVecEnv(num_envs=4, time_limit=12))
    model = MaskablePPO(SpiderPolicy, env, n_steps=16, batch_size=32, n_epochs=1, seed=0).learn(64)
    assert len(model.ep_info_buffer) == 4
    model.save(tmp_path / "model")
    loaded, view = MaskablePPO.load(tmp_path / "model"), Game(deal=0).view()
    first, second = (
        each.predict(view.observation(), action_masks=view.action_mask(), deterministic=True)[0]
        for each in (model, loaded)
    )
    assert first == second
    assert first in view.legal_actions()
    assert evaluate_policy(loaded, env, n_eval_episodes=4, return_episode_rewards=True)[1] == [12] * 4


def test_stock_maskable_ppo_needs_no_wrapper_and_plays_legally():
    illegal = []

    def watch(variables, _):
        illegal.extend(info["illegal"] for info in variables["infos"])
        return True

    MaskablePPO("MlpPolicy", gymnasium.make("SpiderLight-v0"), n_steps=64, n_epochs=1).learn(64, watch)
    assert illegal == [False] * 64


def test_neighbouring_seeds_share_no_deal():
    def deals(seed):
        model = MaskablePPO("MlpPolicy", SpiderVecEnv(num_envs=64), seed=seed)
        model.env.reset()
        return {info["deal"] for info in model.env.reset_infos}

    assert deals(0) == deals(0)
    assert len(deals(0) | deals(1) | deals(42)) == 3 * 64


def test_a_number_of_deals_means_training_deals():
    envs = SpiderVecEnv(num_envs=40, deals=2)
    envs.reset()
    assert {info["deal"] for info in envs.reset_infos} <= set(TRAINING_DEALS[:2])


def test_set_attr_on_sb3s_own_vec_env_is_refused():
    envs = DummyVecEnv([lambda: gymnasium.make("SpiderLight-v0")])
    with pytest.raises(AttributeError, match="env_method"):
        envs.set_attr("suits", 4)
    envs.set_attr("note", 4)
    assert envs.get_attr("note") == [4]
