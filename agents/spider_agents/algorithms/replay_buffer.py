"""A replay buffer with action masks and n-step returns."""

from collections.abc import Iterator

import torch
from torch import Tensor

from spider_agents.algorithms.batch import Batch
from spider_agents.models.masked_network import MaskedNetwork
from spider_agents.models.packing import packed, unpacked

_BATCHES_AT_ONCE = 16  # They share one computation of the network's features.
_OF_THE_LAST_STEP = ("next_observations", "next_masks", "terminated", "truncated")


class ReplayBuffer:
    """Keeps the latest `size` steps on their device, and samples them for `network`."""

    def __init__(self, size: int, network: MaskedNetwork, generator: torch.Generator | None = None) -> None:
        self._size, self._network, self._generator = size, network, generator
        self._num_envs = self.steps_added = 0
        self.columns: dict[str, Tensor] = {}

    def add(self, step: Batch) -> None:
        """Keep one step of every game: `observations`, `masks`, `starts`, and what `games.step` gave."""
        self._num_envs, length = len(step), -(-self._size // len(step)) * len(step)
        start = self.steps_added * len(step) % length
        for name, values in vars(step).items():
            values = packed(name, values.detach())
            if name not in self.columns:
                self.columns[name] = values.new_zeros(length, *values.shape[1:])
            self.columns[name][start : start + len(step)] = values
        self.steps_added += 1

    def sample(self, count: int, batch_size: int, return_steps: int, gamma: float) -> Iterator[Batch]:
        """Yield `count` batches of uniformly drawn transitions, each of up to `return_steps` steps.

        `rewards` are the discounted sums, and `next_observations` and `next_masks` are those after the last
        step. `discounts` is the factor for the value there, which is 0 if the game terminated.
        """
        for done in range(0, count, _BATCHES_AT_ONCE):
            batch = self._draw(min(count - done, _BATCHES_AT_ONCE) * batch_size, return_steps, gamma)
            batch.observations = self._network.with_features(batch.observations, batch.masks)
            batch.next_observations = self._network.with_features(batch.next_observations, batch.next_masks)
            yield from (batch[start : start + batch_size] for start in range(0, len(batch), batch_size))

    def _draw(self, size: int, return_steps: int, gamma: float) -> Batch:
        rewards, starts = self.columns["rewards"], self.columns["starts"]
        added, length = self.steps_added * self._num_envs, len(rewards)
        first = last = torch.randint(min(added, length), (size,), generator=self._generator).to(starts.device)
        total, discounts = rewards[first], rewards.new_full((size,), gamma)
        for _ in range(return_steps - 1):
            following = (last + self._num_envs) % length
            is_newest = (added - 1 - last) % length < self._num_envs
            same_game = ~starts[following] & ~is_newest
            last = following.where(same_game, last)
            total += same_game * discounts * rewards[last]
            discounts = (gamma * discounts).where(same_game, discounts)

        batch = Batch()
        for name, column in self.columns.items():
            rows = last if name in _OF_THE_LAST_STEP else first
            setattr(batch, name, unpacked(name, column.index_select(0, rows), self._network.observation))
        batch.rewards, batch.discounts = total, discounts * ~batch.terminated
        batch.next_masks[batch.terminated, 1:] = False  # All are set, and scoring them would only cost time.
        return batch
