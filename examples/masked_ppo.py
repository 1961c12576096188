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
from spider_agents import Batch, MaskedCategorical, gae
from spider_gym import VALIDATION_DEALS, layout

PILES, PILE_FEATURES = 10, len(layout.PILE_FEATURE_NAMES)
TABLE_FEATURES = len(layout.FEATURE_NAMES) - PILES * PILE_FEATURES
OTHER_PLACES = 8  # the joker, five packets, "an empty pile", and nowhere (-1)
SOURCE, TARGET, COUNT = map(torch.tensor, (layout.ACTION_SOURCE, layout.ACTION_TARGET, layout.ACTION_COUNT))
MASKED = -1e8  # not -inf, whose entropy term would be NaN


class Network(nn.Module):
    """Embeds every pile with the same layer, and scores a move from its two places and the whole table.

    What it learns about one pair of piles holds for all, which a plain MLP has to learn pair by pair.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pile = nn.Sequential(nn.Linear(PILE_FEATURES, width), nn.ReLU())
        self.other_places = nn.Parameter(torch.randn(OTHER_PLACES, width) * 0.5)
        self.table = nn.Sequential(nn.Linear(width + TABLE_FEATURES, width), nn.ReLU())
        self.score = nn.Sequential(nn.Linear(3 * width + 1, width), nn.ReLU(), nn.Linear(width, 1))
        self.value = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits [games, 236] and values. Only the legal moves are computed: about nine a game."""
        piles, rest = observations.split([PILES * PILE_FEATURES, TABLE_FEATURES], 1)
        piles = self.pile(3 * piles.reshape(-1, PILES, PILE_FEATURES))
        table = self.table(torch.cat([piles.sum(1) / 4, rest], 1))
        places = torch.cat([piles, self.other_places.expand(len(piles), -1, -1)], 1)
        games, actions = masks.nonzero(as_tuple=True)
        source, target = places[games, SOURCE[actions]], places[games, TARGET[actions]]
        scores = self.score(torch.cat([source, target, table[games], COUNT[actions, None] / 5], 1))
        logits = torch.full(masks.shape, MASKED).index_put((games, actions), scores.squeeze(1))
        return logits, 4 * self.value(table).squeeze(1)


def train(
    env: str,
    steps: int,
    seed: int,
    learning_rate: float = 3e-3,
    width: int = 48,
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
        network, generator = Network(width), torch.default_generator.clone_state()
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
