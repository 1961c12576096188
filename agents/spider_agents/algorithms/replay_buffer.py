"""DQN's replay buffer. SB3's own hold no masks."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from spider_agents.models.packing import (
    CARDS_BYTES,
    MASK_BYTES,
    packed,
    packed_cards,
    unpacked,
    unpacked_cards,
)
from spider_gym.support import Array


class Transitions(NamedTuple):
    """Each spans one or more steps of a game."""

    observations: Array
    masks: Array
    actions: Array
    rewards: Array  # discounted, and summed
    discounts: Array  # of what follows: 0 if the game ended, but not if it was only cut off
    next_observations: Array
    next_masks: Array


class MaskedReplayBuffer:
    """A ring with a row for each step of all the games."""

    def __init__(
        self,
        size: int,
        observation_space: Box,
        action_space: Any,
        *,
        n_envs: int,
        **unused: Any,
    ) -> None:
        self._rows, self._games, self.added = -(-size // n_envs), n_envs, 0
        self._cards = observation_space.dtype == np.int32

        def column(dtype: torch.dtype, *shape: int) -> Tensor:
            return torch.zeros(self._rows * n_envs, *shape, dtype=dtype)

        # Half precision keeps each count of an observation apart from the next, and halves a checkpoint.
        # The columns are tensors because NumPy is slow to convert to it.
        dtype = torch.float16 if observation_space.dtype == np.float32 else torch.uint8
        seen = dtype, CARDS_BYTES if self._cards else observation_space.shape[0]
        self.columns = {
            "observations": column(*seen),
            "masks": column(torch.uint8, MASK_BYTES),
            "actions": column(torch.int64),
            "rewards": column(torch.float32),
            "terminated": column(torch.bool),
            "ended": column(torch.bool),
            "next_observations": column(*seen),
            "next_masks": column(torch.uint8, MASK_BYTES),
        }

    def add(self, **step: Array) -> None:
        start = self.added % self._rows * self._games
        for name, column in self.columns.items():
            values = packed(step[name]) if name.endswith("masks") else step[name]
            values = packed_cards(values) if self._cards and name.endswith("observations") else values
            column[start : start + self._games] = torch.from_numpy(values)
        self.added += 1

    def cut_off(self, games: Array) -> None:
        """Where this is true, the next step will belong to another game."""
        start = (self.added - 1) % self._rows * self._games
        self.columns["ended"][start : start + self._games] |= torch.from_numpy(games)

    def sample(self, count: int, steps: int, gamma: float, rng: np.random.Generator) -> Transitions:
        """Of `steps` steps, or fewer where the episode or the buffer ends."""
        rewards, ended = self.columns["rewards"].numpy(), self.columns["ended"].numpy()
        newest = (self.added - 1) % self._rows
        first = last = rng.integers(min(self.added, self._rows) * self._games, size=count)
        total, discounts = rewards[first], np.full(count, gamma, np.float32)
        for _ in range(steps - 1):
            goes_on = ~ended[last] & (last // self._games != newest)
            last = (last + goes_on * self._games) % len(ended)
            total += goes_on * discounts * rewards[last]
            discounts[goes_on] *= gamma

        def pick(name: str, at: Array) -> Array:
            return self.columns[name].numpy().take(at, 0)

        def seen(name: str, at: Array) -> Array:
            rows = pick(name, at)
            if rows.dtype == np.float16:
                return torch.from_numpy(rows).float().numpy()
            return unpacked_cards(rows) if self._cards else rows

        return Transitions(
            seen("observations", first),
            unpacked(pick("masks", first)),
            pick("actions", first),
            total,
            discounts * ~pick("terminated", last),
            seen("next_observations", last),
            unpacked(pick("next_masks", last)),
        )
