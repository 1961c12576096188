"""The examples in JAX, and its rows in `speed`. `make jax` supplies the packages."""

from unittest.mock import patch

import gymnasium
import numpy as np
import pytest
from learning import check_that_it_learned, need, run

need("jax", "optax", "mctx", "pgx")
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


def test_the_search_plays_legal_actions_that_do_not_depend_on_unseen_cards():
    import jax

    from examples import jax_mctx, jax_relational

    env, key = jax_mctx.make("SpiderTwoSuit-v0"), jax.random.key(0)
    weights, states = jax_relational.new_weights(key), env.from_deals(range(32))
    swapped = jax.vmap(env.resample)(states, jax.random.split(jax.random.key(1), 32))
    search = jax.jit(lambda states: jax_mctx.search(env, 16, weights, states, key))
    assert states.action_mask[np.arange(32), search(states)].all()
    assert np.array_equal(search(states), search(swapped))


def test_speed_times_the_env_beside_pgx():
    from spider_agents.speed.jax_envs import jax_runners
    from spider_agents.speed.stopwatch import Stopwatch

    notes = []
    ours, theirs = jax_runners(Stopwatch(), "SpiderLight-v0", 4, notes)
    assert (ours.name, ours.peer, theirs.name) == ("JAX on cpu, 4 games", theirs, "Pgx backgammon")
    assert all(next(runner.calls) > 0 for runner in (ours, theirs) * 3)
    assert "first call" in notes[0]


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
