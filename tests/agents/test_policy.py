"""`SpiderPolicy` under what other libraries do to a policy: right, or a clear word."""

import warnings

import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from spider_agents import SpiderPolicy, SpiderVecEnv

networks = pytest.mark.parametrize("network", ["structured", "mlp"])


def learner(envs, network="structured"):
    return MaskablePPO(
        SpiderPolicy, envs, n_steps=8, batch_size=8, policy_kwargs={"network": network, "width": 8}
    )


@pytest.mark.parametrize("games", [1, 4])
def test_normalised_observations_get_one_warning(games):
    with pytest.warns(UserWarning, match="normalised.*norm_obs=False") as caught:
        learner(VecNormalize(SpiderVecEnv(num_envs=games))).learn(8)
    assert len(caught) == 1


@pytest.mark.parametrize(("network", "norm_obs"), [("structured", False), ("mlp", True)])
def test_what_is_safe_to_normalise_gets_none(network, norm_obs):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*normalised")
        assert learner(VecNormalize(SpiderVecEnv(num_envs=2), norm_obs=norm_obs), network).learn(32)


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
