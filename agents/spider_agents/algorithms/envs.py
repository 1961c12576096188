"""The envs that an algorithm learns from, with tensors for their inputs and outputs."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spider_agents.algorithms.curriculum import stage_deals
from spider_agents.algorithms.pools import pool_of
from spider_agents.algorithms.starts import AllowedStarts
from spider_gym import Game, Outcome, View
from spider_gym.kernels import BATCH_LAYOUT, GAME, Batch, Report, state_of
from spider_gym.support import Array
from spider_gym.support.checks import integer

# Games in progress are stored as the engine's bytes. A release with another layout deals new ones instead.
_STORED = f"games.{BATCH_LAYOUT}"
_NONE_ENDED = np.empty((0, 4), np.int64)


class Transition(NamedTuple):
    """What a step led to in each game, before those that ended were dealt again.

    A `truncated` game was cut off without terminating, so its next state still has a value. A terminated
    game's next mask is all ones.
    """

    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    next_observations: Tensor
    next_masks: Tensor


class EndedGame(NamedTuple):
    """A game that a step has ended. Its `outcome` is `PLAYING` if `stall_limit` has cut it off."""

    index: int  # type: ignore[assignment]
    deal: int
    score: int
    outcome: Outcome


class TrainingEnvs:
    """`len(games)` games on training deals. One that ends starts again within the same step.

    A tensor that has been handed out is never written to.
    """

    def __init__(self, settings: Any, device: torch.device, may_reveal: bool) -> None:
        self._batch = Batch(
            settings.num_envs,
            reward=settings.reward,
            observation=settings.observation,
            prune=settings.prune,
            stall_limit=settings.stall_limit or None,
        )
        self._settings, self._device, self._may_reveal = settings, device, may_reveal
        self._steps, self._ended, self._just_ended = 0, list[Array](), _NONE_ENDED
        self._rules, self._allowed = settings.game_rules, AllowedStarts(settings)
        self._pending: dict[int, int | Array] = {}  # a game's next start: a deal, or a game's bytes
        self._may_start = False  # whether one of those may be for a game that has made no move

    def __len__(self) -> int:
        return self._batch.size

    @property
    def observations(self) -> Tensor:
        """The observations of the positions to act in."""
        self._start_pending()
        return self._current[0]

    @property
    def masks(self) -> Tensor:
        self._start_pending()
        return self._current[1]

    @property
    def starts(self) -> Tensor:
        """True for the games that have just started, where a recurrent state is to be reset."""
        self._start_pending()
        return self._current[2]

    @property
    def deals(self) -> Tensor:
        """Each game's deal, or -1 for a position. It gives the cards away, so no policy may read it."""
        self._start_pending()
        return self._tensors(self._batch.states.view(GAME)["deal"][:, 0].copy())[0]

    @property
    def ended(self) -> list[EndedGame]:
        """The games that the latest step has ended."""
        return [EndedGame(i, deal, score, Outcome(end)) for i, deal, score, end in self._just_ended.tolist()]

    def set_start(self, index: int, start: int | Game) -> None:
        """Choose where one game starts next: on a deal, or from a copy of a `Game`.

        A game that has made no move is replaced as soon as you read the games again. If you step first,
        your action was chosen for the old game, so the start waits for that to end, as it does for any other.
        """
        index, start = self._index(index), self._allowed.checked(start)
        self._pending[index] = state_of(start).copy() if isinstance(start, Game) else start
        self._may_start = True

    def step(self, actions: Any) -> Transition:
        """Play an action in each game."""
        batch = self._batch
        rewards, report = batch.step(actions.numpy(force=True) if isinstance(actions, Tensor) else actions)
        self._steps += batch.size
        terminated, ended = report.flags[0].copy(), report.ended
        final, self._just_ended = None, _NONE_ENDED
        if ended.any():
            columns = (report.info()[name][ended] for name in EndedGame._fields[1:])
            self._just_ended = np.column_stack([np.flatnonzero(ended), *columns])
            final = self._observations(report).copy(), report.masks != 0
            self._ended.append(report.numbers[:, ended])
            if self._settings.stall_is_loss:
                # Otherwise stalling would be cheaper than playing on, at the risk of getting stuck.
                stuck = report.info()["outcome"] == Outcome.STUCK
                rewards[stuck] = rewards[stuck].clip(0)
                terminated, final[1][ended] = ended, True
            batch.restart(ended, report)
        self._observe(self._with_pending() or report)
        reached = self._tensors(*final) if final else self._current[:2]
        return Transition(
            *self._tensors(rewards.astype(np.float32), terminated, ended & ~terminated), *reached
        )

    def view(self, index: int) -> View:
        """Return what the player of one game knows, for an algorithm that plans."""
        return self.game(index).view()

    def game(self, index: int) -> Game:
        """Return a copy of one game, to start from later. Its unseen cards are privileged information."""
        self._start_pending()
        return self._batch.game(index)

    def revealed(self) -> Tensor:
        """Return the observations that `reveal=True` would give. They are privileged information."""
        if not self._may_reveal:
            raise ValueError('to read the unseen cards, an algorithm must declare uses = ("unseen cards",)')
        self._start_pending()
        return self._tensors(self._batch.revealed())[0]

    def _index(self, index: Any) -> int:
        return integer("a game's index", index, -len(self), len(self) - 1) % len(self)

    def _start_pending(self) -> None:
        if self._may_start and (report := self._with_pending()):
            self._observe(report)

    def _with_pending(self) -> Report | None:
        """Give the games that have made no move their pending starts. If any had one, report on all."""
        self._may_start, batch = False, self._batch
        fresh = np.flatnonzero(batch.episodes["steps"] == 0).tolist() if self._pending else []
        begun = [index for index in fresh if index in self._pending]
        for index in begun:
            start = self._pending.pop(index)
            batch.states[index] = state_of(Game(self._rules, start)) if isinstance(start, int) else start
        return batch.report(begun) if begun else None

    def _observations(self, report: Report) -> Array:
        """Return the observations, each followed by the revealed one if the critic is privileged."""
        if self._settings.privileged:
            return np.hstack([report.observations, self._batch.revealed()])
        return report.observations

    def _tensors(self, *arrays: Array) -> list[Tensor]:
        return [torch.from_numpy(array).to(self._device) for array in arrays]

    def _observe(self, report: Report) -> None:
        arrays = self._observations(report), report.masks.view(np.bool_), self._batch.episodes["steps"] == 0
        self._current = self._tensors(*arrays)


class EnvControl:
    """Resets, configures and stores the training envs for the run. An algorithm cannot do these."""

    def __init__(self, games: TrainingEnvs) -> None:
        self.games, self._batch = games, games._batch

    def enter_stage(self, stage: int) -> None:
        """Play by this stage's rules, and draw from its deals, from each game's next deal on."""
        games = self.games
        games._rules, deals = games._settings.stage_rules(stage), stage_deals(vars(games._settings), stage)
        self._batch.configure(range(self._batch.size), asdict(games._rules) | {"deals": pool_of(deals)})

    def reset(self, seed: int) -> None:
        self.games._observe(self._batch.reset({i: (seed + i, {}) for i in range(self._batch.size)}))

    def pop_counts(self) -> tuple[int, list[Array]]:
        """Return the steps since the last call, and the `Report.numbers` of the games that ended."""
        counts = self.games._steps, self.games._ended
        self.games._steps, self.games._ended = 0, []
        return counts

    def state(self) -> dict[str, Array]:
        pending = sorted(self.games._pending.items())
        deals = [(index, start) for index, start in pending if isinstance(start, int)]
        copies = {index: start for index, start in pending if not isinstance(start, int)}
        return {
            f"{_STORED}.states": self._batch.states,
            f"{_STORED}.episodes": self._batch.episode_bytes,
            f"{_STORED}.pending.indices": np.array(list(copies), np.int64),
            f"{_STORED}.pending.states": np.array(list(copies.values()), np.uint8),
            "games.pending": np.array(deals, np.int64),
            "games.ended": self.games._just_ended,
        }

    def restore(self, arrays: dict[str, Array], seed: int) -> None:
        """Go on with the stored games, or deal new ones from `seed` if those cannot be read."""
        games, none = self.games, _NONE_ENDED  # Earlier releases stored no starts, and no ended games.
        games._just_ended, games._may_start = arrays.get("games.ended", none).copy(), True
        indices, states = (arrays.get(f"{_STORED}.pending.{name}", none) for name in ("indices", "states"))
        games._pending = dict(arrays.get("games.pending", none).tolist())
        games._pending |= dict(zip(indices.tolist(), states, strict=True))
        if f"{_STORED}.states" not in arrays:
            self.reset(seed)
            return
        self._batch.states[...] = arrays[f"{_STORED}.states"]
        self._batch.episode_bytes[...] = arrays[f"{_STORED}.episodes"]
        games._observe(self._batch.report())
