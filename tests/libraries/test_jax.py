"""JAX on the native vector env, in its default 32-bit mode. `make jax` supplies the packages."""

import re

import gymnasium
import numpy as np
import pytest
from learning import check_that_it_learned, need, run

from spider_gym import TRAINING_DEALS
from spider_gym.wrappers import join_deal

need("jax", "optax")
pytestmark = pytest.mark.slow


def test_the_example_learns_without_an_illegal_action():
    report = run("jax")
    check_that_it_learned(report)
    assert int(re.search(r"on deal (\d+)", report)[1]) in TRAINING_DEALS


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


def test_games_played_in_compiled_code_replay_from_their_deals():
    import jax

    from examples import jax_ppo

    keywords = {"stall_limit": 6, "time_limit": 15}
    envs = gymnasium.make_vec("SpiderLight-v0", 4, autoreset_mode="Disabled", **keywords)
    first = envs.reset(seed=0)[1]["deal"]
    assert (np.asarray(jax.device_put(first)) != first).all()  # what the halves are for

    def play(masks, key):
        actions = jax.random.categorical(key, jax.numpy.where(masks, 0, -np.inf))
        after = jax_ppo.step(envs, actions)
        return after.masks, (actions, after)

    keys = jax.random.split(jax.random.key(0), 60)
    actions, played = jax.device_get(jax.lax.scan(play, envs.action_masks(), keys)[1])
    deals = join_deal(played.deals)
    assert (deals[0] == first).all()
    assert played.terminated.any()
    assert (played.ended & ~played.terminated).any()
    single = gymnasium.make("SpiderLight-v0", **keywords)
    for game in range(4):
        for t, action in enumerate(actions[:, game]):
            if t == 0 or played.ended[t - 1, game]:
                single.reset(options={"deal": deals[t, game]})
            observation, reward, terminated, truncated, _ = single.step(action)
            assert np.array_equal(played.last_observations[t, game], observation)
            assert played.rewards[t, game] == np.float32(reward)
            assert (played.terminated[t, game], played.ended[t, game]) == (
                terminated,
                terminated or truncated,
            )
