"""Masked PPO on RLlib, with several env runners: on this machine, or across a Ray cluster.

    python examples/rllib_ppo.py --steps 300000 --runners 2
    python examples/rllib_ppo.py --ray auto --runners 64 --out runs/rllib

RLlib pins Gymnasium, so it needs an environment of its own: see docs/libraries.md.
"""

import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.tune import register_env
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parents[1]))  # for a run as a script

import spider_agents
from examples import common
from spider_gym.wrappers import VectorMaskInObservation

BATCH = 2048  # each runner's steps between updates
LEARNING_RATE = 3e-3


def make_env(config: dict[str, Any]) -> gymnasium.vector.VectorEnv:
    envs = gymnasium.make_vec(f"spider_gym:{config['id']}", config["num_envs"], **config["keywords"])
    return VectorMaskInObservation(envs, "observations", "action_mask", np.float32)


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """A masked policy and value. Acting and learning both go through `_forward`, so both are masked."""

    def setup(self) -> None:
        self.network = spider_agents.Relational(self.observation_space["observations"])

    def _forward(self, batch: dict[str, Any], **unused: Any) -> dict[str, Tensor]:
        obs = batch[Columns.OBS]
        return {Columns.ACTION_DIST_INPUTS: self.network(obs["observations"], obs["action_mask"])[0]}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        obs = batch[Columns.OBS]
        no_moves = torch.zeros_like(obs["action_mask"])  # the value needs no logits
        return self.network(obs["observations"], no_moves)[1]


def log_game(*, episode: Any, prev_episode_chunks: Any, metrics_logger: Any, **unused: Any) -> None:
    infos = [info for chunk in (*prev_episode_chunks, episode) for info in chunk.get_infos()[1:]]
    metrics_logger.log_value("score", infos[-1]["score"], reduce="mean", window=100)
    metrics_logger.log_value("illegal", sum(info["illegal"] for info in infos), reduce="lifetime_sum")


def configure(env: str, runners: int, batch: int, seed: int, steps: int = 300_000) -> PPOConfig:
    register_env("spider", make_env)
    return (
        PPOConfig()
        .environment("spider", env_config={"id": env, "keywords": common.KEYWORDS})
        .env_runners(num_envs_per_env_runner=64, gym_env_vectorize_mode="vector_entry_point")
        # Half a core each, so that a small machine starts them all.
        .env_runners(num_env_runners=runners, num_cpus_per_env_runner=0.5)
        # By default RLlib gives up on a runner after a minute, and on a busy machine learns from nothing.
        .env_runners(sample_timeout_s=None)
        .reporting(metrics_episode_collection_timeout_s=None)
        .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
        .training(train_batch_size_per_learner=batch, minibatch_size=256, num_epochs=2)
        .training(lr=[[0, LEARNING_RATE], [steps, 0]], grad_clip=0.5, gamma=0.99, lambda_=0.9)
        .training(clip_param=0.2, entropy_coeff=0.005, use_kl_loss=False)
        # By default a value that is off by more than about 3 has no gradient, and a win pays 8.
        .training(vf_loss_coeff=0.1, vf_clip_param=np.inf)
        .callbacks(on_episode_end=log_game)
        # RLlib adds a runner's index to the seed, so the seeds 0 and 1 would share all runners but one.
        .debugging(seed=int(np.random.default_rng(seed).integers(2**30)))
    )


def as_agent(module: MaskedModule) -> spider_agents.Agent:
    @torch.no_grad()
    def scores(observations: np.ndarray, masks: np.ndarray) -> Tensor:
        obs = {"observations": torch.as_tensor(observations), "action_mask": torch.as_tensor(masks)}
        return module.forward_inference({Columns.OBS: obs})[Columns.ACTION_DIST_INPUTS]

    return spider_agents.from_scores(scores, prune=True)


def main() -> None:
    parser = common.options("RLlib", steps=300_000)
    parser.add_argument("--runners", type=common.positive, default=2)
    parser.add_argument("--ray", default="local", help="a cluster's address; local starts a private one")
    parser.add_argument("--out", type=Path, help="a new folder for RLlib's checkpoint")
    args = parser.parse_args()
    if args.out and args.out.exists():
        parser.error(f"{args.out} already exists")

    torch.set_num_threads(1)
    # As `ray.init`, but "local" stays on loopback, with no dashboard and no usage reports.
    with spider_agents.connect_to_ray(args.ray):
        config = configure(args.env, args.runners, BATCH * args.runners, args.seed, args.steps)
        algorithm = config.build_algo()
        common.validate("untrained", as_agent(algorithm.get_module()), args)
        steps = 0
        while steps < args.steps:
            metrics = algorithm.train()["env_runners"]
            steps = int(metrics["num_env_steps_sampled_lifetime"])
            common.log(steps, [metrics.get("score", np.nan)], metrics.get("illegal", 0))
        if args.out:
            algorithm.save_to_path(args.out.absolute())
        common.validate("trained", as_agent(algorithm.get_module()), args)
        algorithm.stop()


if __name__ == "__main__":
    main()
