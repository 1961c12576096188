"""Masked PPO on Tianshou, with the native vector env.

    python examples/tianshou_ppo.py --steps 300000

docs/libraries.md says what to install.
"""

import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory, LRSchedulerFactoryLinear
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.utils.torch_utils import policy_within_training_step
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parents[1]))  # for a run as a script

import spider_agents
from examples import common
from spider_gym.wrappers import TianshouVectorEnv

GAMES, ROLLOUT, MINIBATCH, EPOCHS = 128, 4096, 256, 2


class Actor(torch.nn.Module):
    """An actor that applies the action mask itself, since Tianshou's PPO ignores it."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Batch, state: Any = None, info: Any = None) -> tuple[Tensor, Any]:
        return self.network(torch.as_tensor(obs.obs), torch.as_tensor(obs.mask))[0], state


class Critic(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Batch) -> Tensor:
        no_moves = torch.zeros(obs.mask.shape, dtype=torch.bool)  # the value needs no logits
        return self.network(torch.as_tensor(obs.obs), no_moves)[1]


def main() -> None:
    args = common.options("Tianshou", steps=300_000).parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    np.random.seed(args.seed)  # noqa: NPY002 (Tianshou shuffles with it)
    envs = TianshouVectorEnv(
        gymnasium.make_vec(args.env, GAMES, autoreset_mode="Disabled", **common.KEYWORDS)
    )
    envs.seed(args.seed)
    network = spider_agents.Relational(envs.observation_space[0])
    policy = DiscreteActorPolicy(actor=Actor(network), action_space=envs.action_space[0])
    decay = LRSchedulerFactoryLinear(1, args.steps, ROLLOUT)
    ppo = PPO(
        policy=policy,
        critic=Critic(network),
        optim=AdamOptimizerFactory(3e-3, eps=1e-5).with_lr_scheduler_factory(decay),
        gae_lambda=0.9,
        vf_coef=0.1,
        ent_coef=0.005,
        max_grad_norm=0.5,
    )

    @torch.no_grad()
    def scores(observations: np.ndarray, masks: np.ndarray) -> Tensor:
        return policy.actor(Batch(obs=observations, mask=masks))[0]

    agent = spider_agents.from_scores(scores, prune=True)
    common.validate("untrained", agent, args)
    buffer = VectorReplayBuffer(ROLLOUT, GAMES)
    collector = Collector(ppo, envs, buffer)
    collector.reset()
    while collector.collect_step < args.steps:
        with policy_within_training_step(policy):
            collector.collect(n_step=ROLLOUT)
            ppo.update(buffer, batch_size=MINIBATCH, repeat=EPOCHS)
        common.log(collector.collect_step, buffer.info.score[buffer.done], buffer.info.illegal.sum())
        collector.reset_buffer(keep_statistics=True)
    collector.close()
    common.validate("trained", agent, args)


if __name__ == "__main__":
    main()
