"""Masked PPO on TorchRL, with the native vector env.

    python examples/torchrl_ppo.py --steps 300000

docs/libraries.md says what to install.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.collectors import Collector
from torchrl.data import Unbounded
from torchrl.envs import GymWrapper, default_info_dict_reader
from torchrl.modules import ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

sys.path.insert(0, str(Path(__file__).parents[1]))  # for a run as a script

import spider_agents
from examples import common
from spider_gym import SpiderEnv
from spider_gym.wrappers import VectorMaskInObservation

GAMES, ROLLOUT, MINIBATCH, EPOCHS, LEARNING_RATE = 128, 4096, 256, 2, 3e-3


def make_env(name: str) -> GymWrapper:
    # TorchRL resets ended games itself, after it has read their last observation.
    envs = gymnasium.make_vec(name, GAMES, autoreset_mode="Disabled", **common.KEYWORDS)
    env = GymWrapper(VectorMaskInObservation(envs, mask_dtype=bool), categorical_action_encoding=True)
    specs = {"score": Unbounded(GAMES, dtype=torch.int64), "illegal": Unbounded(GAMES, dtype=torch.bool)}
    return env.set_info_dict_reader(default_info_dict_reader(list(specs), specs))


class Heads(nn.Module):
    """The network in TorchRL's shapes: any number of batch dimensions, and values in a column."""

    def __init__(self) -> None:
        super().__init__()
        self.network = spider_agents.Relational(SpiderEnv().observation_space)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        logits, values = self.network(observations.flatten(0, -2), masks.flatten(0, -2))
        return logits.view(masks.shape), values.view(*masks.shape[:-1], 1)


def main() -> None:
    args = common.options("TorchRL", steps=300_000).parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    env, heads, in_keys = make_env(args.env), Heads(), ["observation", "action_mask"]
    env.set_seed(args.seed)
    actor = ProbabilisticActor(
        TensorDictModule(heads, in_keys, ["logits", "_"]),
        in_keys=["logits"],  # masked already
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(heads, in_keys, ["_", "state_value"])
    # vmap cannot follow the network, whose shapes depend on the masks.
    gae = GAE(gamma=0.99, lmbda=0.9, value_network=critic, deactivate_vmap=True)
    ppo = ClipPPOLoss(
        actor,
        critic,
        entropy_coeff=0.005,
        critic_coeff=0.1,
        loss_critic_type="l2",
        normalize_advantage=True,
        functional=False,
    )
    optimizer = torch.optim.Adam(heads.parameters(), LEARNING_RATE, eps=1e-5, fused=True)

    @torch.no_grad()
    def scores(observations: np.ndarray, masks: np.ndarray) -> Tensor:
        return heads(torch.as_tensor(observations), torch.as_tensor(masks))[0]

    agent = spider_agents.from_scores(scores, prune=True)
    common.validate("untrained", agent, args)
    starts = range(0, args.steps, ROLLOUT)
    collector = Collector(
        env,
        actor,
        frames_per_batch=ROLLOUT,
        total_frames=len(starts) * ROLLOUT,
        auto_register_policy_transforms=False,
    )
    for start, rollout in zip(starts, collector, strict=True):
        with torch.no_grad():
            rollout = gae(rollout).reshape(-1)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - start / args.steps)
        for rows in torch.cat([torch.randperm(ROLLOUT) for _ in range(EPOCHS)]).split(MINIBATCH):
            losses = ppo(rollout[rows])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            nn.utils.clip_grad_norm_(heads.parameters(), 0.5)
            optimizer.step()
        after = rollout["next"]
        common.log(start + ROLLOUT, after["score"][after["done"][:, 0]].numpy(), int(after["illegal"].sum()))
    collector.shutdown()
    common.validate("trained", agent, args)


if __name__ == "__main__":
    main()
