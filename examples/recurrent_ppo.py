"""Masked recurrent PPO, in one file: a network with memory, and an algorithm that trains it.

    spider-gym train --algo examples.recurrent_ppo:RecurrentPpo --steps 1000000 --out runs/recurrent
    spider-gym eval runs/recurrent --trust-code --batch-size 100
    spider-gym benchmark --algos ppo,examples.recurrent_ppo:RecurrentPpo --out runs/memory

Checkpoints, resuming, curves and evaluation come with `spider_agents.Algorithm`.
"""

from typing import NamedTuple

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.distributions import Categorical

import spider_agents
from spider_gym import layout

PILES, PILE_FEATURES = 10, len(layout.PILE_FEATURE_NAMES)


class Network(nn.Module):
    """A GRU follows the game. A move is scored from the place that it leaves, its target, and the memory."""

    def __init__(self, observation_space: Box, width: int = 48) -> None:
        super().__init__()
        rest = observation_space.shape[0] - PILES * PILE_FEATURES
        self.pile, self.table = nn.Linear(PILE_FEATURES, width), nn.Linear(width + rest, width)
        self.memory = nn.GRUCell(width, width)
        self.elsewhere = nn.Parameter(torch.randn(8, width) / 2)  # joker, packets, an empty pile, nowhere
        self.move = nn.Sequential(nn.Linear(3 * width + 1, width), nn.ReLU(), nn.Linear(width, 1))
        self.value = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        for name in ("source", "target", "count"):
            self.register_buffer(name, torch.tensor(getattr(layout, f"ACTION_{name.upper()}")))

    def initial_state(self, count: int) -> Tensor:
        """A network that has this method gets its state as a third argument, and returns the next one."""
        return torch.zeros(count, self.memory.hidden_size)

    def forward(self, observations: Tensor, masks: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        piles = self.pile(3 * observations[:, : PILES * PILE_FEATURES].unflatten(1, (PILES, -1))).relu()
        table = self.table(torch.cat([piles.sum(1) / 4, observations[:, PILES * PILE_FEATURES :]], 1)).relu()
        state = self.memory(table, state)
        context, places = table + state, torch.cat([piles, self.elsewhere.expand(len(piles), -1, -1)], 1)
        game, action = masks.nonzero(as_tuple=True)  # about nine of 236, so score only those
        ends = places[game, self.source[action]], places[game, self.target[action]]
        legal = self.move(torch.cat([*ends, context[game], self.count[action, None] / 5], 1)).flatten()
        scores = legal.new_zeros(masks.shape).index_put((game, action), legal)
        return scores, 4 * self.value(context).flatten(), state


class Rollout(NamedTuple):
    """Columns of [steps, games]."""

    observations: Tensor
    masks: Tensor
    starts: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


class RecurrentPpo(spider_agents.Algorithm):
    defaults = {  # noqa: RUF012
        "policy": Network,
        "num_envs": 256,
        "rollout_steps": 8,  # also how far back gradients reach
        "batch_games": 64,
        "learning_rate": 3e-3,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "clip_range": 0.2,
        "entropy_weight": 0.005,
        "value_weight": 0.1,
    }

    def setup(self) -> None:
        self.optimizer = torch.optim.Adam(self.network.parameters(), eps=1e-5)
        self.state = self.network.initial_state(len(self.games))

    def step(self, observations: Tensor, masks: Tensor, starts: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """A new game must not inherit the memory of the last one, in play or in learning."""
        anew = starts.view(-1, *[1] * (state.dim() - 1))
        return self.network(observations, masks, self.network.initial_state(len(state)).where(anew, state))

    @torch.no_grad()
    def play(self) -> Rollout:
        games, gamma, rows = self.games, self.settings.gamma, []
        for _ in range(self.settings.rollout_steps):
            seen = games.observations, games.masks, games.starts
            scores, values, self.state = self.step(*seen, self.state)
            actions = (policy := Categorical(logits=scores)).sample()
            rewards, _, cut_off, observations, masks = games.step(actions)
            if cut_off.any():  # the game could have gone on, so its last table is still worth something
                last = observations[cut_off], masks[cut_off], self.state[cut_off]
                rewards[cut_off] += gamma * self.network(*last)[1]
            rows.append((*seen, actions, policy.log_prob(actions), values, rewards, ~games.starts))
        *played, values, rewards, goes_on = map(torch.stack, zip(*rows, strict=True))

        advantages = torch.zeros_like(values)
        ahead = self.step(games.observations, games.masks, games.starts, self.state)[1]
        for t in reversed(range(len(values))):  # generalised advantage estimation
            advantages[t] = rewards[t] + gamma * goes_on[t] * ahead - values[t]
            ahead = values[t] + self.settings.gae_lambda * advantages[t]
        return Rollout(*played, advantages, advantages + values)

    def update(self) -> dict[str, Tensor]:
        settings, first_state = self.settings, self.state
        self.network.eval()
        rollout = self.play()
        self.network.train()
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - self.share_done)
        # A batch holds whole stretches of games, which are played through again from the stored state.
        for games in torch.randperm(len(self.games)).split(settings.batch_games):
            batch, state, outputs = Rollout(*(column[:, games] for column in rollout)), first_state[games], []
            for seen in zip(batch.observations, batch.masks, batch.starts, strict=True):
                *output, state = self.step(*seen, state)
                outputs.append(output)
            scores, values = map(torch.stack, zip(*outputs, strict=True))
            policy = Categorical(logits=scores)
            ratio = (policy.log_prob(batch.actions) - batch.log_probs).exp()
            advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
            clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
            gain = torch.min(ratio * advantages, clipped * advantages).mean()
            entropy, value_loss = policy.entropy().mean(), (values - batch.returns).square().mean()
            self.optimizer.zero_grad()
            (settings.value_weight * value_loss - gain - settings.entropy_weight * entropy).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
            self.optimizer.step()
        return {"value_loss": value_loss, "entropy": entropy, "ratio": ratio.mean()}
