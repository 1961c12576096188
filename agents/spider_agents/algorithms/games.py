"""The games that an algorithm learns from, as tensors."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spider_agents.algorithms.settings import PlayingSettings
from spider_gym import Rules, View
from spider_gym.kernels import BATCH_LAYOUT, Batch, Report
from spider_gym.support import Array

# Games in progress are stored as the engine's bytes. A release with another layout deals new ones instead.
_STORED = f"games.{BATCH_LAYOUT}"


class Transition(NamedTuple):
    """What a step led to in each game, before those that ended were dealt again."""

    rewards: Tensor
    terminated: Tensor
    truncated: Tensor  # cut off, and not terminated: its next table still has a value
    next_observations: Tensor
    next_masks: Tensor


Transition.__module__ = "spider_agents"


class Games:
    """`len(games)` games on training deals. One that ends is dealt again within the same step.

    Attributes:
        observations, masks: of the tables to act on. Each step makes new tensors.
        starts: true for the games that have just been dealt, whose memory is to be reset.
    """

    def __init__(self, dealer: "Dealer", device: torch.device) -> None:
        self._dealer, self._device = dealer, device
        self._shown: dict[str, tuple[Array, Tensor]] = {}

    def __len__(self) -> int:
        return self._dealer.batch.size

    def _tensor(self, name: str) -> Tensor:
        array = getattr(self._dealer, name)
        if name not in self._shown or self._shown[name][0] is not array:
            self._shown[name] = array, torch.from_numpy(array).to(self._device)
        return self._shown[name][1]

    @property
    def observations(self) -> Tensor:
        return self._tensor("observations")

    @property
    def masks(self) -> Tensor:
        return self._tensor("masks")

    @property
    def starts(self) -> Tensor:
        return self._tensor("starts")

    def step(self, actions: Any) -> Transition:
        """An action for each game."""
        step = self._dealer.step(actions.numpy(force=True) if isinstance(actions, Tensor) else actions)
        return Transition(*(torch.from_numpy(array).to(self._device) for array in step))

    def view(self, index: int) -> View:
        """What the player of one game knows, for an algorithm that plans."""
        return self._dealer.batch.game(index).view()


def dealer_of(games: Games) -> "Dealer":
    return games._dealer  # noqa: SLF001 (a method would be public)


class Step(NamedTuple):
    """A `Transition` as arrays."""

    rewards: Array
    terminated: Array
    truncated: Array
    next_observations: Array
    next_masks: Array


class Dealer:
    """The run's side of `Games`, in NumPy: it deals, keeps count, and stores the games."""

    def __init__(self, settings: PlayingSettings) -> None:
        self.batch = Batch(
            settings.num_envs,
            reward=settings.reward,
            observation=settings.observation,
            deals=settings.deals,
            prune=settings.prune,
            stall_limit=settings.stall_limit or None,
        )
        self._privileged = settings.privileged
        self.steps, self.ended = 0, list[Array]()  # the `Report.numbers` of the games that have ended

    def set_rules(self, rules: Rules) -> None:
        """From each game's next deal on."""
        self.batch.configure(range(self.batch.size), asdict(rules))

    def deal(self, seed: int) -> None:
        report = self.batch.reset({i: (seed + i, {}) for i in range(self.batch.size)})
        self._show(report)

    def step(self, actions: Array) -> Step:
        rewards, report = self.batch.step(actions)
        self.steps += self.batch.size
        terminated, ended = report.flags[0].copy(), report.ended
        following = None
        if len(games := ended.nonzero()[0]):
            following = self._seen(report).copy(), report.masks != 0
            self.ended.append(report.numbers[:, games])
            self.batch.restart(ended, report)
        self._show(report)
        tables = following or (self.observations, self.masks)
        return Step(rewards.astype(np.float32), terminated, ended ^ terminated, *tables)

    def _seen(self, report: Report) -> Array:
        """A privileged critic's observation follows the policy's. `PrivilegedCritic` takes them apart."""
        return (
            np.hstack([report.observations, self.batch.revealed()])
            if self._privileged
            else report.observations
        )

    def _show(self, report: Report) -> None:
        self.observations, self.masks = self._seen(report), report.masks.view(np.bool_)
        self.starts = self.batch.episodes["steps"] == 0

    def state(self) -> dict[str, Array]:
        return {f"{_STORED}.states": self.batch.states, f"{_STORED}.episodes": self.batch.episode_bytes}

    def restore(self, arrays: dict[str, Array], seed: int) -> None:
        """`seed` is for new games, if the stored ones cannot be read."""
        if f"{_STORED}.states" not in arrays:
            self.deal(seed)
            return
        self.batch.states[...] = arrays[f"{_STORED}.states"]
        self.batch.episode_bytes[...] = arrays[f"{_STORED}.episodes"]
        self._show(self.batch.report())
