"""`SpiderPolicy` under what other libraries do to a policy: right, or a clear word."""

from itertools import product

import numpy as np
import pytest
import torch
from driver import games, script
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize
from trained_policy import ON_FEATURES

import spider_agents
from spider_agents import SpiderPolicy, SpiderVecEnv
from spider_agents.sb3.masks import legal_actions
from spider_gym import Game, observe

networks = pytest.mark.parametrize("network", ["structured", "mlp"])


def learner(envs, network="structured"):
    return MaskablePPO(
        SpiderPolicy, envs, n_steps=8, batch_size=8, policy_kwargs={"network": network, "width": 8}
    )


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize(
    ("network", "observation"),
    [
        *product(["structured", "relational", "toys:OnFeatures"], ["features"]),
        *product(["structured", "mlp", "toys:Net"], ["compact", "cards"]),
        ("afterstate", "cards"),
    ],
)
def test_normalised_observations_that_would_be_misread_are_refused(toys, network, observation, size):
    with pytest.raises(ValueError, match=r"normalised.*norm_obs=False"):
        learner(VecNormalize(SpiderVecEnv(num_envs=size, observation=observation)), network).learn(8)


@pytest.mark.parametrize(("network", "norm_obs"), [("structured", False), ("mlp", True), ("toys:Net", True)])
def test_what_is_safe_to_normalise_trains(toys, network, norm_obs):
    assert learner(VecNormalize(SpiderVecEnv(num_envs=2), norm_obs=norm_obs), network).learn(32)


def test_a_loaded_model_refuses_normalised_observations_too():
    view = Game(deal=0).view()
    with pytest.raises(ValueError, match="normalised"):
        spider_agents.load_model(ON_FEATURES)(view.observation()[None] - 0.3, view.action_mask()[None])


@given(games(), st.integers(0, 2**32))
def test_the_legal_actions_follow_from_the_observation(game, seed):
    views = [game.view()]
    for action in script(game, seed, 300):
        game.step(action)
        views.append(game.view())
    expected = np.array([view.action_mask() for view in views]) != 0
    for kind in ("features", "compact", "cards"):
        masks, certain = legal_actions(observe(views, kind).astype(np.float32), kind)
        np.testing.assert_array_equal(masks[certain], expected[certain])
        in_doubt = [kind == "cards" and v.undos > 0 and v.score >= 50 for v in views]
        assert (certain | in_doubt).all()


@networks
@pytest.mark.parametrize(
    ("env", "observation"),
    [("SpiderLight-v0", "features"), ("SpiderTwoSuit-v0", "compact"), ("SpiderClassic-v0", "cards")],
)
def test_sb3s_own_calls_play_no_illegal_action(network, env, observation):
    illegal = []
    envs = VecMonitor(SpiderVecEnv(env, 2, observation=observation, time_limit=30))
    evaluate_policy(
        learner(envs, network),
        envs,
        2,
        deterministic=False,
        callback=lambda seen, _: illegal.append(seen["info"]["illegal"]),
    )
    assert len(illegal) > 10
    assert not any(illegal)


def test_to_learn_without_masks_is_to_learn_without_masks():
    def watch(seen, _):
        illegal.extend(info["illegal"] for info in seen["infos"])
        return True

    illegal, model = [], learner(SpiderVecEnv(num_envs=2))
    model.learn(16, watch, use_masking=False)
    assert sum(illegal) > 8


def test_it_asks_for_masks_where_the_observation_does_not_tell():
    game = Game.from_text(Game(deal=0).to_text().replace("score: 0", "score: 900"))
    game.step(230)
    normalised = VecNormalize(SpiderVecEnv(num_envs=2))
    for model, observation in (
        (learner(SpiderVecEnv(observation="cards")), game.observation("cards")),
        (learner(normalised, "mlp"), normalised.reset()[0]),
    ):
        with pytest.raises(ValueError, match="Pass action_masks"):
            model.predict(observation)
        assert model.predict(observation, action_masks=game.action_mask())[0] in game.legal_actions()


@networks
@pytest.mark.parametrize("export", [torch.jit.trace, torch.export.export], ids=["trace", "export"])
@pytest.mark.filterwarnings("ignore")
def test_a_graph_that_would_ignore_its_input_is_refused(network, export):
    envs = SpiderVecEnv(num_envs=2)
    with pytest.raises(RuntimeError, match="cannot be traced or exported"):
        export(learner(envs, network).policy, (torch.tensor(envs.reset()),))


def test_a_gradient_reaches_the_observation_or_is_refused():
    envs = SpiderVecEnv(num_envs=2)
    observations = torch.tensor(envs.reset(), requires_grad=True)
    learner(envs, "mlp").policy.predict_values(observations).sum().backward()
    assert observations.grad.any()
    policy = learner(envs).policy
    with pytest.raises(ValueError, match="requires_grad: detach it"):
        policy.predict_values(observations)
    with torch.no_grad():
        assert torch.equal(policy.predict_values(observations), policy.predict_values(observations.detach()))
