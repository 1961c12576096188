"""Masked recurrent PPO, in one file: a recurrent network, and the subclass of PPO that trains it.

    spider-gym train --algo examples.recurrent_ppo:RecurrentPpo --steps 1000000 --out runs/recurrent
    spider-gym eval runs/recurrent --trust-code
    spider-gym benchmark --algos ppo,examples.recurrent_ppo:RecurrentPpo --out runs/memory

The rollout carries the network's state from step to step, and the loss is that of `spider_agents.PPO`.
"""

from collections.abc import Iterator

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from spider_agents import PPO, Batch, MaskedCategorical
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


class RecurrentPpo(PPO):
    supports_recurrent = True
    defaults = {  # noqa: RUF012
        "policy": Network,
        "rollout_steps": 8,  # Gradients reach as far back.
        "learning_rate": 3e-3,
        "gamma": 0.99,
        "entropy_weight": 0.005,
        "value_weight": 0.1,
    }

    def minibatches(self, rollout: Batch) -> Iterator[Batch]:
        """Yield all steps of some games at a time, in the order in which they were played."""
        steps = self.settings.rollout_steps
        rows = torch.arange(len(rollout)).view(steps, len(self.games))
        order = torch.randperm(len(self.games), generator=self.generator)
        return (rollout[rows[:, games]] for games in order.split(max(self.settings.batch_size // steps, 1)))

    def forward(self, batch: Batch) -> tuple[MaskedCategorical, Tensor]:
        """Play the batch's games through again, from the states that the rollout began with."""
        steps, outputs = self.settings.rollout_steps, []
        state = batch.states.chunk(steps)[0]
        columns = (column.chunk(steps) for column in (batch.observations, batch.masks, batch.starts))
        for observations, masks, starts in zip(*columns, strict=True):
            starts = starts.view(-1, *[1] * (state.dim() - 1))
            state = self.network.initial_state(len(state)).where(starts, state)
            *output, state = self.network(observations, masks, state)
            outputs.append(output)
        logits, values = map(torch.cat, zip(*outputs, strict=True))
        return MaskedCategorical(logits, batch.masks), values
