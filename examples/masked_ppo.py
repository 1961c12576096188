"""Masked PPO with a loop of its own, on the Gymnasium vector env: copy it, change it, and benchmark it.

    python examples/masked_ppo.py
    spider-gym benchmark --track standard --algos examples.masked_ppo:train --out runs/mine

`train` is all that the benchmark needs: it takes `env`, `steps` and `seed`, and yields `(steps, agent)`.
To change only a part of PPO, subclass `spider_agents.PPO` instead.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

import spider_agents
from spider_agents import Batch, MaskedCategorical, Relational, gae
from spider_gym import VALIDATION_DEALS


def train(
    env: str,
    steps: int,
    seed: int,
    learning_rate: float = 3e-3,
    width: int = 32,
    num_envs: int = 128,
    rollout_steps: int = 32,
    batch_size: int = 256,
    gamma: float = 0.99,
    gae_lambda: float = 0.9,
    clip_range: float = 0.2,
    entropy_weight: float = 0.005,
    value_weight: float = 0.1,
    reward: str = "shaped",  # the sparse track sets this,
    deals: int | None = None,  # and the generalisation track this
    **rules: Any,
) -> Iterator[tuple[int, spider_agents.Agent]]:
    keywords = {"reward": reward, "deals": deals, **rules}
    # With same-step resets, every step is a real move. The stall limit cuts lost games short.
    envs = gymnasium.make_vec(
        env, num_envs, autoreset_mode="SameStep", prune=True, stall_limit=40, **keywords
    )
    with torch.random.fork_rng([]):  # the caller's random numbers stay as they were
        torch.default_generator.manual_seed(seed)
        network = Relational(envs.single_observation_space, width)
        generator = torch.default_generator.clone_state()
    optimizer = torch.optim.Adam(network.parameters(), learning_rate, eps=1e-5, fused=True)

    @torch.no_grad()
    def predict(observations: np.ndarray, masks: np.ndarray | Tensor) -> tuple[Tensor, Tensor]:
        return network(torch.as_tensor(observations), torch.as_tensor(masks != 0))

    agent = spider_agents.from_scores(lambda observations, masks: predict(observations, masks)[0], prune=True)
    observations, info = envs.reset(seed=seed)
    for done in range(0, steps, num_envs * rollout_steps):
        played = []
        for _ in range(rollout_steps):
            step = Batch(
                observations=torch.tensor(observations), masks=torch.tensor(info["action_mask"] != 0)
            )
            logits, step.values = predict(step.observations, step.masks)
            policy = MaskedCategorical(logits, step.masks)
            step.actions = policy.sample(generator)
            step.log_probs = policy.log_prob(step.actions)
            observations, rewards, terminated, truncated, info = envs.step(step.actions.numpy())
            if truncated.any():  # Bootstrap truncated episodes from their final state.
                final = np.stack(info["final_obs"][truncated]), info["final_info"]["action_mask"][truncated]
                rewards[truncated] += gamma * predict(*final)[1].numpy()
            step.rewards, step.dones = torch.tensor(rewards).float(), torch.tensor(terminated | truncated)
            played.append(step)

        rollout = Batch.concatenate(played)
        last_values = predict(observations, info["action_mask"])[1]
        next_values = torch.cat([rollout.values[num_envs:], last_values]) * ~rollout.dones
        by_step = (
            each.view(-1, num_envs) for each in (rollout.rewards, rollout.values, next_values, rollout.dones)
        )
        rollout.advantages = gae(*by_step, gamma, gae_lambda).flatten()

        optimizer.param_groups[0]["lr"] = learning_rate * (1 - done / steps)
        for batch in rollout.minibatches(batch_size, generator):
            logits, values = network(batch.observations, batch.masks)
            policy = MaskedCategorical(logits, batch.masks)
            ratio = (policy.log_prob(batch.actions) - batch.log_probs).exp()
            advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
            clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
            policy_loss = -torch.min(ratio * advantages, clipped * advantages)
            value_loss = (values - batch.values - batch.advantages).square()
            optimizer.zero_grad()
            (policy_loss + value_weight * value_loss - entropy_weight * policy.entropy()).mean().backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()
        yield done + num_envs * rollout_steps, agent


if __name__ == "__main__":
    torch.set_num_threads(1)
    for update, (steps, agent) in enumerate(train("SpiderLight-v0", steps=1_024_000, seed=0), 1):
        if update % 25 == 0:
            played = spider_agents.evaluate(agent, deals=VALIDATION_DEALS[:20])
            print(f"{steps:>9,} steps: {played.win_rate:.0%} won, mean score {played.mean_score:,.0f}")
