"""TorchRL on the native vector env. `make torchrl` supplies the packages."""

import gymnasium
import numpy as np
import pytest
from learning import check_that_it_learned, need, run

need("torchrl")
pytestmark = pytest.mark.slow


def test_the_example_learns_without_an_illegal_action():
    check_that_it_learned(run("torchrl"))


def test_a_rollout_holds_what_single_envs_give_with_each_games_last_observation(monkeypatch):
    import torch

    from examples import common, torchrl_ppo

    def policy(tensordict):
        return tensordict.set("action", torch.multinomial(tensordict["action_mask"].float(), 1)[:, 0])

    monkeypatch.setattr(common, "KEYWORDS", {"stall_limit": 6, "time_limit": 15})
    torch.manual_seed(0)
    env = torchrl_ppo.make_env("SpiderLight-v0")
    env.set_seed(5)
    played = env.rollout(40, policy, break_when_any_done=False)[:8]
    assert played["next", "truncated"].any()
    assert played["next", "terminated"].any()
    for i, steps in enumerate(played):
        single = gymnasium.make("SpiderLight-v0", **common.KEYWORDS)
        single.reset(seed=int(np.random.SeedSequence(5).generate_state(8, np.uint64)[i]))
        observation, info = single.reset()
        for step in steps:
            assert np.array_equal(step["observation"], observation)
            assert np.array_equal(step["action_mask"], info["action_mask"])
            observation, reward, terminated, truncated, info = single.step(step["action"].item())
            assert np.array_equal(step["next", "observation"], observation)
            keys = ("reward", "terminated", "truncated", "score", "illegal")
            expected = [np.float32(reward), terminated, truncated, info["score"], info["illegal"]]
            assert [step["next", key].item() for key in keys] == expected
            if terminated or truncated:
                observation, info = single.reset()
