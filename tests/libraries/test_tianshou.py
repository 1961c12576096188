"""Tianshou on the native vector env. `make tianshou` supplies the packages."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from learning import check_that_it_learned, need, run

from spider_gym.wrappers import MaskInObservation, TianshouVectorEnv

need("tianshou")
pytestmark = pytest.mark.slow

KEYWORDS = {"stall_limit": 6, "time_limit": 15}


def native():
    return TianshouVectorEnv(gymnasium.make_vec("SpiderLight-v0", 4, autoreset_mode="Disabled", **KEYWORDS))


def tianshous_own():
    from tianshou.env import DummyVectorEnv

    def make():
        return MaskInObservation(gymnasium.make("SpiderLight-v0", **KEYWORDS), "obs", "mask", bool)

    return DummyVectorEnv([make] * 4)


def collector_on(envs):
    import torch
    from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
    from tianshou.data import Collector, VectorReplayBuffer

    from examples.tianshou_ppo import Actor
    from spider_agents import Relational

    torch.manual_seed(0)
    envs.seed([3, 4, 5, 6])
    network = Relational(envs.observation_space[0], width=8)
    policy = DiscreteActorPolicy(actor=Actor(network), action_space=envs.action_space[0])
    return Collector(policy, envs, VectorReplayBuffer(4000, len(envs)))


def test_the_example_learns_without_an_illegal_action():
    check_that_it_learned(run("tianshou"))


@pytest.mark.filterwarnings("ignore:n_episode=2 should be larger")
def test_a_collector_gets_what_it_would_from_tianshous_own_vector_env():
    """When it collects whole episodes, a collector stops stepping the games that it no longer needs."""
    buffers = []
    for envs in (native(), tianshous_own()):
        collector = collector_on(envs)
        collector.reset()
        for asked in ({"n_step": 80}, {"n_episode": 7}, {"n_episode": 2}, {"n_step": 80}):
            collector.collect(**asked)
        assert not collector.buffer.info.illegal.any()
        collector.collect(n_step=40, random=True)
        buffers.append(collector.buffer.sample(0)[0])
        collector.close()
    assert buffers[0].truncated.any()
    assert buffers[0].terminated.any()
    assert len(set(np.bincount(buffers[0].info.env_id))) > 1
    assert data_equivalence(*(buffer.to_dict() for buffer in buffers), exact=True)


def test_tianshous_trainer_trains_and_tests_on_it():
    from tianshou.algorithm import Reinforce
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector
    from tianshou.trainer import OnPolicyTrainerParams

    collector = collector_on(native())
    stats = Reinforce(policy=collector.policy, optim=AdamOptimizerFactory()).run_training(
        OnPolicyTrainerParams(
            training_collector=collector,
            test_collector=Collector(collector.policy, native()),
            max_epochs=1,
            epoch_num_steps=128,
            collection_step_num_env_steps=64,
            test_step_num_episodes=5,
        )
    )
    assert (stats.train_step, stats.test_episode) == (128, 10)  # a test before the epoch, and one after
