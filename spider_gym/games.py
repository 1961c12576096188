"""`Games`, a batch for planners: many games that are copied, stepped and observed in one call."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self, overload

import numpy as np

from spider_gym.engine import calls, planning
from spider_gym.engine.deal import new_pool
from spider_gym.engine.episode import REWARDS
from spider_gym.engine.observe import HIGH
from spider_gym.engine.state import ACTIONS, EVENTS, GAME
from spider_gym.game import Game, Seed, View, game_of, observation_number, state_of, why_illegal
from spider_gym.rules import Rules
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of, whole_number
from spider_gym.support.memory import check_memory

MAX_GAMES = 10_000_000
_UNCHECKED_GAMES = 100_000  # so few always fit, and asking the system would slow a planner's small batches


class Steps(NamedTuple):
    """What a step did in each game. A game that had ended has zeros, and its outcome."""

    rewards: Array
    points: Array
    events: Array  # [games, Event]
    outcome: Array


class Games:
    """Games under one set of rules, from `view.samples` or from a list of `Game`s, which it copies.

    Indexing copies too: `games[i]` is a `Game`, and `games[indices]` a new batch, in which an index may
    repeat. `games[indices] = others` writes into it, so one large batch can be the pool of a tree's nodes.
    """

    __slots__ = ("_rules", "_states")

    def __init__(self, games: Iterable[Game]) -> None:
        listed = list(games) if isinstance(games, Iterable) else []
        if not listed or not all(isinstance(game, Game) for game in listed):
            raise ValueError("Games takes a list of at least one Game; for a view, use view.samples(n)")
        self._rules = listed[0].rules
        for game in listed:
            self._check_rules(game)
        self._states = np.stack([state_of(game) for game in listed])

    @classmethod
    def _owning(cls, rules: Rules, states: Array) -> Self:
        games = object.__new__(cls)
        games._rules, games._states = rules, states
        return games

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def score(self) -> Array:
        return self._field("score")

    @property
    def time(self) -> Array:
        """The seconds that each game has used."""
        return self._field("time")

    @property
    def outcome(self) -> Array:
        """Each game's `Outcome` as a number, which is 0 while it is in progress."""
        return self._field("outcome")

    def step(self, actions: Any, reward: str = "shaped") -> Steps:
        """Play an action in each game. Ended games stay as they are, whatever their action.

        `reward` is as for the envs. An illegal action raises `ValueError`, and then no game has changed.
        """
        size, given = len(self), np.asarray(actions)
        if given.shape != (size,) or (size and given.dtype.kind not in "iu"):
            raise ValueError(
                f"step takes {size} integers, one for each game, not {given.dtype}{list(given.shape)}"
            )
        kind = REWARDS.index(one_of("reward", reward, REWARDS))
        out = np.zeros(size), np.zeros(size, np.int32), np.zeros((size, EVENTS), np.int32)
        if (i := planning.step_all(self._states, given.astype(np.int64), kind, *out)) >= 0:
            action = int(given[i])
            cause = (
                why_illegal(self[i], action) if 0 <= action < ACTIONS else f"ids run from 0 to {ACTIONS - 1}"
            )
            raise ValueError(f"game {i} cannot play action {action}, so no game was stepped: {cause}")
        return Steps(*out, self.outcome)

    def observation(self, kind: str = "features", reveal: bool = False) -> Array:
        """Return a row for each game, as `Game.observation` gives it."""
        return observations_of(self._states, kind, flag("reveal", reveal))

    def action_mask(self, prune: bool = False) -> Array:
        """Return the masks as int8[games, 236], with all ones for a game that has ended."""
        return masks_of(self._states, bool(prune))

    def key(self) -> Array:
        """Return a 64-bit hash of each game's `key()`, for transpositions."""
        return self._keys(True)

    def view_key(self) -> Array:
        """Return a 64-bit hash of each game's `view().key()`. Samples that look the same share it."""
        return self._keys(False)

    def copy(self) -> "Games":
        return self._owning(self._rules, self._states.copy())

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[Game]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer) -> Game: ...
    @overload
    def __getitem__(self, index: slice | list[int] | range | Array) -> "Games": ...

    def __getitem__(self, index: Any) -> "Game | Games":
        states = self._states.take(self._indices(index), 0)
        return game_of(states) if states.ndim == 1 else self._owning(self._rules, states)

    def __setitem__(self, index: Any, games: "Game | Games") -> None:
        """A single `Game` goes into every place."""
        if not isinstance(games, Game | Games):
            raise ValueError(f"only a Game or Games can be written into a batch, not {games!r}")
        self._check_rules(games)
        indices = self._indices(index)
        if isinstance(games, Games) and len(games) != indices.size:
            raise ValueError(f"{len(games)} games cannot be written into {indices.size} places")
        self._states[indices.ravel()] = state_of(games) if isinstance(games, Game) else games._states  # noqa: SLF001

    def __copy__(self) -> "Games":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the batch through `Game`'s own pickles, which later releases convert."""
        return self._of, (self._rules, list(self))

    @classmethod
    def _of(cls, rules: Rules, games: list[Game]) -> "Games":
        """Pickles name this method."""
        return Games(games or [Game(rules, 0)])[: len(games)]

    def __repr__(self) -> str:
        return f"<Games: {len(self)}, of which {np.count_nonzero(self.outcome)} ended>"

    def _field(self, name: str) -> Array:
        return self._states.view(GAME)[name][:, 0].copy()

    def _keys(self, reveal: bool) -> Array:
        out = np.empty(len(self), np.uint64)
        planning.key_all(self._states, reveal, out)
        return out

    def _check_rules(self, games: "Game | Games") -> None:
        if games.rules != self._rules:
            raise ValueError(f"a batch has one set of rules, {self._rules}, and cannot take {games.rules}")

    def _indices(self, index: Any) -> Array:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        indices = np.asarray(index)
        if indices.dtype == np.bool_ and indices.shape == (len(self),):
            return np.flatnonzero(indices)
        if isinstance(index, tuple) or indices.ndim > 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise IndexError(f"games take an integer, a slice, a list of integers, or a mask of {len(self)}")
        if indices.size and not -len(self) <= int(indices.min()) <= int(indices.max()) < len(self):
            raise IndexError(f"an index is out of range: there are {len(self)} games")
        return indices.astype(np.intp, copy=False)


_restored = Games._of  # noqa: SLF001 (pickles of version 0.2.0 name it)


def observations_of(states: Array, kind: str, reveal: bool = False) -> Array:
    """Return the observations of games or views, given as a row of bytes for each."""
    number = observation_number(kind, reveal)
    out = np.empty((len(states), len(HIGH[number])), HIGH[number].dtype)
    planning.observe_all(states, number, out)
    return out


def masks_of(states: Array, prune: bool = False) -> Array:
    """Return the action masks of games or views, given as a row of bytes for each."""
    out = np.empty((len(states), ACTIONS), np.int8)
    planning.mask_all(states, prune, out)
    return out


def samples(view: View, n: int, rng: Seed) -> Games:
    n, pool = whole_number("n", n, 1, MAX_GAMES), new_pool()
    if n > _UNCHECKED_GAMES:
        check_memory(f"{n:,} samples", n * (GAME.itemsize + len(pool)), "take fewer at a time")
    unknown = pool[: calls.list_unknown(state_of(view), pool)]
    states = np.tile(state_of(view), (n, 1))
    planning.fill_all(states, np.random.default_rng(rng).permuted(np.tile(unknown, (n, 1)), axis=1))
    return Games._owning(view.rules, states)  # noqa: SLF001
