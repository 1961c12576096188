"""The envs that an algorithm learns from, with tensors for their inputs and outputs."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spider_gym import Outcome, Rules, View
from spider_gym.kernels import BATCH_LAYOUT, Batch, Report
from spider_gym.support import Array

# Games in progress are stored as the engine's bytes. A release with another layout deals new ones instead.
_STORED = f"games.{BATCH_LAYOUT}"


class Transition(NamedTuple):
    """What a step led to in each game, before those that ended were dealt again."""

    rewards: Tensor
    terminated: Tensor
    truncated: Tensor  # The game was cut off without terminating, so its next state still has a value.
    next_observations: Tensor
    next_masks: Tensor


class TrainingEnvs:
    """`len(games)` games on training deals. One that ends is dealt again within the same step.

    Attributes:
        observations, masks: those of the positions to act in. Each step makes new tensors.
        starts: true for the games that have just been dealt, where a recurrent state is to be reset.
    """

    def __init__(self, settings: Any, device: torch.device, may_reveal: bool) -> None:
        self._batch = Batch(
            settings.num_envs,
            reward=settings.reward,
            observation=settings.observation,
            deals=settings.deals,
            prune=settings.prune,
            stall_limit=settings.stall_limit or None,
        )
        self._settings, self._device, self._may_reveal = settings, device, may_reveal
        self._steps, self._ended = 0, list[Array]()

    def __len__(self) -> int:
        return self._batch.size

    def step(self, actions: Any) -> Transition:
        """Play an action in each game."""
        batch = self._batch
        rewards, report = batch.step(actions.numpy(force=True) if isinstance(actions, Tensor) else actions)
        self._steps += batch.size
        terminated, ended = report.flags[0].copy(), report.ended
        final = None
        if ended.any():
            final = self._observations(report).copy(), report.masks != 0
            self._ended.append(report.numbers[:, ended])
            if self._settings.stall_is_loss:
                # Otherwise stalling would be cheaper than playing on, at the risk of getting stuck.
                stuck = report.info()["outcome"] == Outcome.STUCK
                rewards[stuck] = rewards[stuck].clip(0)
                terminated, final[1][ended] = ended, True
            batch.restart(ended, report)
        self._observe(report)
        reached = self._tensors(*final) if final else (self.observations, self.masks)
        return Transition(
            *self._tensors(rewards.astype(np.float32), terminated, ended & ~terminated), *reached
        )

    def view(self, index: int) -> View:
        """Return what the player of one game knows, for an algorithm that plans."""
        return self._batch.game(index).view()

    def revealed(self) -> Tensor:
        """Return the observations that `reveal=True` would give. They are privileged information."""
        if not self._may_reveal:
            raise ValueError('to read the unseen cards, an algorithm must declare uses = ("unseen cards",)')
        return self._tensors(self._batch.revealed())[0]

    def _observations(self, report: Report) -> Array:
        """Return the observations, each followed by the revealed one if the critic is privileged."""
        if self._settings.privileged:
            return np.hstack([report.observations, self._batch.revealed()])
        return report.observations

    def _tensors(self, *arrays: Array) -> list[Tensor]:
        return [torch.from_numpy(array).to(self._device) for array in arrays]

    def _observe(self, report: Report) -> None:
        arrays = self._observations(report), report.masks.view(np.bool_), self._batch.episodes["steps"] == 0
        self.observations, self.masks, self.starts = self._tensors(*arrays)


class EnvControl:
    """Resets, configures and stores the training envs for the run. An algorithm cannot do these."""

    def __init__(self, games: TrainingEnvs) -> None:
        self.games, self._batch = games, games._batch

    def set_rules(self, rules: Rules) -> None:
        """Play by these rules from each game's next deal on."""
        self._batch.configure(range(self._batch.size), asdict(rules))

    def reset(self, seed: int) -> None:
        self.games._observe(self._batch.reset({i: (seed + i, {}) for i in range(self._batch.size)}))

    def pop_counts(self) -> tuple[int, list[Array]]:
        """Return the steps since the last call, and the `Report.numbers` of the games that ended."""
        counts = self.games._steps, self.games._ended
        self.games._steps, self.games._ended = 0, []
        return counts

    def state(self) -> dict[str, Array]:
        return {f"{_STORED}.states": self._batch.states, f"{_STORED}.episodes": self._batch.episode_bytes}

    def restore(self, arrays: dict[str, Array], seed: int) -> None:
        """Go on with the stored games, or deal new ones from `seed` if those cannot be read."""
        if f"{_STORED}.states" not in arrays:
            self.reset(seed)
            return
        self._batch.states[...] = arrays[f"{_STORED}.states"]
        self._batch.episode_bytes[...] = arrays[f"{_STORED}.episodes"]
        self.games._observe(self._batch.report())
