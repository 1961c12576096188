"""The examples in JAX. `make jax` supplies the packages."""

from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
from learning import check_that_it_learned, need, run

need("jax", "optax")
pytestmark = pytest.mark.slow


def test_the_example_learns_without_an_illegal_action():
    check_that_it_learned(run("jax"))


def test_each_mapped_seed_is_its_own_run_and_the_generator_plays_the_same():
    import jax

    from examples import common, jax_ppo

    ppo = jax_ppo.PPO(jax_ppo.make("SpiderTwoSuit-v0", **common.KEYWORDS, deals=2), steps=64, num_envs=2)
    weights, log = jax.jit(jax.vmap(ppo.run))(jax.vmap(jax.random.key)(np.arange(2)))
    assert not log["illegal"].any()
    with patch.object(jax_ppo, "as_agent", lambda weights: weights):
        ((steps, alone),) = jax_ppo.train("SpiderTwoSuit-v0", steps=64, seed=1, num_envs=2, deals=2)
    first, second = (np.abs(each - alone["value"][0]).max() for each in weights["value"][0])
    assert (steps, second < 1e-3 < first) == (64, True)


def test_the_network_is_the_relational_one():
    import torch

    import spider_agents
    from examples import jax_relational

    envs = gymnasium.make_vec("SpiderTwoSuit-v0", 64)
    observations, info = envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(60):
        observations, *_, info = envs.step(envs.action_space.sample(tuple(info["action_mask"])))
    theirs, masks = spider_agents.Relational(envs.single_observation_space), info["action_mask"] != 0
    layers = (layer for layer in theirs.modules() if isinstance(layer, torch.nn.Linear))
    weights = {
        name: (layer.weight.T.numpy(force=True), layer.bias.numpy(force=True))
        for name, layer in zip(jax_relational.LAYERS, layers, strict=True)
    }
    expected = theirs(torch.tensor(observations), torch.tensor(masks))
    for ours, wanted in zip(jax_relational.network(weights, observations, masks), expected, strict=True):
        np.testing.assert_allclose(ours, wanted.detach(), atol=1e-5)
