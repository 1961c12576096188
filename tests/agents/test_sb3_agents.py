"""A model of Stable-Baselines3 is an agent as it is."""

from io import BytesIO

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize

import spider_agents
from spider_agents import SpiderPolicy, SpiderVecEnv, evaluate, from_scores, replay

SMALL = {"n_steps": 4, "batch_size": 4, "n_epochs": 1, "seed": 0}
DEALS = [1_000_000, 1_000_001]


def games(agent, **keys):
    played = evaluate(agent, deals=DEALS, time_limit=40, **keys)
    return [played.record(deal).actions for deal in DEALS]


def by_hand(model, normalize=lambda observations: observations, **keys):
    @torch.no_grad()
    def scores(observations, masks):
        observations = torch.as_tensor(normalize(observations))
        if isinstance(model.policy, SpiderPolicy):
            return model.policy.network(observations, torch.as_tensor(masks))[0]
        if isinstance(model, DQN):
            return model.q_net(observations)
        return model.policy.get_distribution(observations).distribution.logits

    return from_scores(scores, **keys)


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda **keys: MaskablePPO(SpiderPolicy, VecMonitor(SpiderVecEnv(**keys)), **SMALL),
        lambda **keys: MaskablePPO("MlpPolicy", gymnasium.make("SpiderLight-v0", **keys), **SMALL),
        lambda **keys: PPO("MlpPolicy", SpiderVecEnv(**keys), **SMALL),
        lambda **keys: DQN("MlpPolicy", SpiderVecEnv(**keys), buffer_size=8, seed=0),
    ],
    ids=["SpiderPolicy", "MlpPolicy", "PPO", "DQN"],
)
def test_it_plays_by_the_protocols_rule_with_the_masks_that_it_learned_with(make, prune):
    model = make(prune=prune, observation="compact").learn(4)
    assert games(model) == games(by_hand(model, observation="compact", prune=prune))
    model.save(archive := BytesIO())
    assert games(type(model).load(archive, model.get_env())) == games(model)


def test_it_plays_under_its_envs_rules_and_a_replay_shows_its_choices():
    model = MaskablePPO(SpiderPolicy, SpiderVecEnv("SpiderTwoSuit-v0"), **SMALL)
    assert games(model) == games(model, env="SpiderTwoSuit-v0") != games(model, env="SpiderLight-v0")
    record = evaluate("greedy", deals=DEALS[:1], time_limit=5).record(DEALS[0])
    assert "MaskablePPO (trained on SpiderTwoSuit-v0)" in replay(record, agent=model).to_html()


@pytest.mark.parametrize(("algo", "kind"), [("ppo", MaskablePPO), ("dqn", DQN)])
def test_a_runs_archive_plays_as_the_run_does(toys, algo, kind):
    spider_agents.train(
        "run", algo=algo, suits=2, prune=False, steps=1, num_envs=8, batch_size=8, eval_games=0
    )
    assert games(kind.load("run/model.zip")) == games("run")


def test_it_gets_observations_normalised_as_in_training_or_is_refused(cli):
    envs = VecNormalize(SpiderVecEnv(num_envs=2))
    model = MaskablePPO("MlpPolicy", envs, **SMALL).learn(8)
    mean = envs.obs_rms.mean.copy()
    assert games(model) == games(by_hand(model, envs.normalize_obs)) != games(by_hand(model))
    assert np.array_equal(envs.obs_rms.mean, mean)
    model.save("model")
    assert games(MaskablePPO.load("model", envs)) == games(model)
    for other in (None, SpiderVecEnv(), VecNormalize(SpiderVecEnv())):
        with pytest.raises(ValueError, match=r"VecNormalize\.load"):
            games(MaskablePPO.load("model", other))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PPO("MlpPolicy", VecFrameStack(SpiderVecEnv(), 2)), "other observations"),
        (lambda: PPO("MlpPolicy", SpiderVecEnv(reveal=True)), "other observations"),
        (lambda: RecurrentPPO("MlpLstmPolicy", SpiderVecEnv()), "is recurrent"),
        (lambda: QRDQN("MlpPolicy", SpiderVecEnv(), buffer_size=8), "neither logits nor Q-values"),
    ],
)
def test_a_model_that_needs_more_names_the_way(make, message):
    with pytest.raises(ValueError, match=f"{message}.*from_scores"):
        games(make())
