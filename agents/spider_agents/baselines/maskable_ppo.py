"""sb3-contrib's own MaskablePPO with the network and the settings of `ppo`: an outside check of that.

spider-gym benchmark --algos spider_agents.baselines.maskable_ppo:train --out runs/sb3
"""

from collections.abc import Iterator
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecEnvWrapper

from spider_agents import SpiderPolicy, SpiderVecEnv
from spider_gym import Outcome


class StallIsLoss(VecEnvWrapper):
    """Does what the setting `stall_is_loss` does: no game is bootstrapped, or charged for getting stuck."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for i in dones.nonzero()[0]:
            infos[i]["TimeLimit.truncated"] = False
            if infos[i]["outcome"] == Outcome.STUCK:
                rewards[i] = max(rewards[i], 0)
        return observations, rewards, dones, infos


def train(
    env: str,
    steps: int,
    seed: int,
    width: int = 32,
    num_envs: int = 256,
    reward: str = "shaped",
    stall_limit: int = 40,
    stall_is_loss: bool = True,
    deals: Any = None,
    rollout_steps: int = 32,
    epochs: int = 1,
    batch_size: int = 512,
    learning_rate: float = 5e-3,
    final_learning_rate: float = 5e-5,
    gamma: float = 0.998,
    gae_lambda: float = 0.9,
    clip_range: float = 0.2,
    entropy_weight: float = 0.02,
    value_weight: float = 0.02,
    max_grad_norm: float = 0.5,
    **rules: Any,
) -> Iterator[tuple[int, MaskablePPO]]:
    envs = SpiderVecEnv(
        env, num_envs, reward=reward, prune=True, stall_limit=stall_limit, deals=deals, **rules
    )
    done = 0
    model = MaskablePPO(
        SpiderPolicy,
        StallIsLoss(envs) if stall_is_loss else envs,
        # SB3's own share of the budget starts again with each call of `learn`.
        learning_rate=lambda _: learning_rate + (final_learning_rate - learning_rate) * done / steps,
        n_steps=rollout_steps,
        n_epochs=epochs,
        batch_size=batch_size,
        gamma=gamma,
        gae_lambda=gae_lambda,
        clip_range=clip_range,
        ent_coef=entropy_weight,
        vf_coef=value_weight,
        max_grad_norm=max_grad_norm,
        policy_kwargs={"width": width},
        seed=seed,
        device="cpu",
    )
    while done < steps:
        done = model.learn(num_envs * rollout_steps, reset_num_timesteps=False).num_timesteps
        yield done, model
