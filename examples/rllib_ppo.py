"""Masked PPO on RLlib, with several env runners: on this machine, or across a Ray cluster.

    python examples/rllib_ppo.py --steps 200000 --runners 2
    python examples/rllib_ppo.py --ray auto --runners 64 --out runs/rllib

RLlib pins Gymnasium, so it needs an environment of its own: see docs/rllib.md.
"""

import argparse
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
from torch import Tensor, nn

import spider_agents
from spider_agents.parallel.ray_session import connected
from spider_gym import RULES, VALIDATION_DEALS
from spider_gym.wrappers import MaskInObservation

MASKED = -1e8  # not -inf, whose entropy term would be NaN


def make_env(config: dict[str, Any]) -> gymnasium.Env:
    # Lost games would fill the batches until their clock runs out, but for the stall limit.
    env = gymnasium.make(f"spider_gym:{config['id']}", prune=True, stall_limit=40)
    return MaskInObservation(env, "observations", "action_mask", np.float32)


def tower(inputs: int, outputs: int, width: int = 256) -> nn.Module:
    hidden = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """Acting and learning both go through `_forward`, so both are masked."""

    def setup(self) -> None:
        (features,) = self.observation_space["observations"].shape
        self.actor, self.critic = tower(features, self.action_space.n), tower(features, 1)

    def _forward(self, batch: dict[str, Any], **unused: Any) -> dict[str, Tensor]:
        seen = batch[Columns.OBS]
        logits = self.actor(seen["observations"]).masked_fill(seen["action_mask"] == 0, MASKED)
        return {Columns.ACTION_DIST_INPUTS: logits}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.critic(batch[Columns.OBS]["observations"]).squeeze(-1)


def log_game(*, episode: Any, prev_episode_chunks: Any, metrics_logger: Any, **unused: Any) -> None:
    infos = [info for chunk in (*prev_episode_chunks, episode) for info in chunk.get_infos()[1:]]
    metrics_logger.log_value("score", infos[-1]["score"], reduce="mean", window=100)
    metrics_logger.log_value("illegal", sum(info["illegal"] for info in infos), reduce="lifetime_sum")


def configure(env: str, runners: int, batch: int, seed: int) -> PPOConfig:
    register_env("spider", make_env)
    return (
        PPOConfig()
        .environment("spider", env_config={"id": env})
        # Half a core each, so that a small machine starts them all.
        .env_runners(num_env_runners=runners, num_envs_per_env_runner=16, num_cpus_per_env_runner=0.5)
        # By default RLlib gives up on a runner after a minute, and on a busy machine learns from nothing.
        .env_runners(sample_timeout_s=None)
        .reporting(metrics_episode_collection_timeout_s=None)
        .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
        .training(train_batch_size_per_learner=batch, minibatch_size=256, num_epochs=2, lr=1e-3)
        .training(
            gamma=0.99, lambda_=0.9, clip_param=0.2, entropy_coeff=0.01, grad_clip=0.5, use_kl_loss=False
        )
        .callbacks(on_episode_end=log_game)
        .debugging(seed=seed)
    )


def as_agent(module: MaskedModule) -> spider_agents.Agent:
    @torch.no_grad()
    def sample(observation: np.ndarray, mask: np.ndarray) -> int:
        seen = {"observations": torch.tensor(observation), "action_mask": torch.tensor(mask)}
        logits = module.forward_inference({Columns.OBS: seen})[Columns.ACTION_DIST_INPUTS]
        return int(torch.multinomial(logits.softmax(-1), 1))

    return spider_agents.from_policy(sample, prune=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description="Masked PPO on RLlib.")
    parser.add_argument("--env", default="SpiderLight-v0", choices=RULES)
    parser.add_argument("--steps", type=positive, default=200_000)
    parser.add_argument("--runners", type=positive, default=2)
    parser.add_argument("--games", type=positive, default=50, help="validation deals to play at the end")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ray", default="local", help="a cluster's address; local starts a private one")
    parser.add_argument("--out", type=Path, help="a new folder for RLlib's checkpoint")
    asked = parser.parse_args()
    if asked.out and asked.out.exists():
        parser.error(f"{asked.out} already exists")

    # As `ray.init`, but "local" stays on loopback, with no dashboard and no usage reports.
    with connected(asked.ray, (), None):
        algorithm = configure(asked.env, asked.runners, 2048 * asked.runners, asked.seed).build_algo()
        steps = 0
        while steps < asked.steps:
            played = algorithm.train()["env_runners"]
            steps, score = int(played["num_env_steps_sampled_lifetime"]), played.get("score", np.nan)
            print(f"{steps:,} steps: score {score:.0f}, {played.get('illegal', 0):.0f} illegal actions")
        if asked.out:
            algorithm.save_to_path(asked.out.absolute())
        agent = as_agent(algorithm.get_module())
        print(spider_agents.evaluate(agent, asked.env, deals=VALIDATION_DEALS[: asked.games]))
        algorithm.stop()


if __name__ == "__main__":
    main()
