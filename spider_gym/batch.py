"""The games and settings behind an env: one for the single env, many for the vector envs."""

import hashlib
import threading
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from spider_gym.engine import batches, episode
from spider_gym.engine.lanes import CACHE_LINE
from spider_gym.engine.observe import HIGH, REVEALED
from spider_gym.engine.state import ACTIONS, EVENTS, GAME, new_state
from spider_gym.game import Game, Seed, game_of, observation_number, state_of
from spider_gym.rules import RULE_NAMES, TRAINING_DEALS, Rules, deal_number, packed
from spider_gym.support import Array
from spider_gym.support.checks import at_most, flag, one_of, whole_number
from spider_gym.support.memory import check_memory
from spider_gym.support.pickles import renamed
from spider_gym.threads import StepThreads

KEYWORDS = (*RULE_NAMES, "reward", "observation", "deals", "stall_limit", "prune", "reveal")
INFO_KEYS = ("action_mask", "score", "time", "deal", "events", "illegal", "is_success", "outcome")
STARTS = ("deal", "position", "game")

# This digest changes whenever the layout of a batch's bytes does.
BATCH_LAYOUT = hashlib.sha256(repr((GAME.descr, episode.EPISODE.descr)).encode()).hexdigest()[:12]

_MAX_GAMES = 1_000_000
_MAX_THREADS = 256
_MAX_STEPS = 2**31 - 1
_MAX_ITERATED_DEALS = 5_000_000


class Report(NamedTuple):
    """The results of one step or reset, with a row or column for each game."""

    observations: Array
    masks: Array
    events: Array
    numbers: Array
    flags: Array

    @property
    def ended(self) -> Array:
        return self.flags[0] | self.flags[1]

    def info(self) -> dict[str, Array]:
        numbers = self.numbers  # indexed, since unpacking an array ends with a slow IndexError
        return {
            "action_mask": self.masks,
            "score": numbers[0],
            "time": numbers[1],
            "deal": numbers[2],
            "events": self.events,
            "illegal": self.flags[2],
            "is_success": self.flags[3],
            "outcome": numbers[3],
        }

    def infos(self) -> list[dict[str, Any]]:
        """Return each game's info dict, as the single env gives it."""
        info = self.info()
        columns = (values if values.ndim > 1 else values.tolist() for values in info.values())
        return [dict(zip(info, row, strict=True)) for row in zip(*columns, strict=True)]

    def select(self, games: Array) -> "Report":
        """Return a copy of these games' results."""
        rows = (self.observations[games], self.masks[games], self.events[games])
        return Report(*rows, self.numbers[:, games], self.flags[:, games])


def _aligned(rows: int, row: Array) -> Array:
    """Return an uninitialised array of `rows` rows like `row` that starts on a cache line."""
    memory = np.empty(rows * row.nbytes + CACHE_LINE, np.uint8)
    return np.ndarray((rows, len(row)), row.dtype, memory, batches.misalignment(memory))


def _copied(array: Array) -> Array:
    """Copy an array byte for byte, since NumPy would leave the padding of structs uninitialised."""
    return array.view(np.uint8).copy().view(array.dtype)


def deal_pool(deals: int | Iterable[int] | None) -> range | Array:
    if deals is None:
        return TRAINING_DEALS
    if isinstance(deals, Real):
        return TRAINING_DEALS[: whole_number("deals, as a number,", deals, 1, len(TRAINING_DEALS))]
    if not np.iterable(deals) or isinstance(deals, str | bytes):
        raise ValueError(f"deals must be a list or range of deal numbers, or a count, not {deals!r}")
    if isinstance(deals, range) and deals:
        deal_number(deals[0]), deal_number(deals[-1])
        return deals
    if not isinstance(deals, Sized):
        deals = at_most("deals, as an iterator,", deals, _MAX_ITERATED_DEALS)
    numbers = [deal_number(deal) for deal in deals]
    if not numbers:
        raise ValueError("deals is empty")
    return np.array(numbers, np.int64)


def _kind(observation: str, reveal: bool) -> int:
    return observation_number(observation, flag("reveal", reveal))


def observation_space(observation: str, reveal: bool = False) -> spaces.Box:
    return _box(HIGH[_kind(observation, reveal)])


def _box(high: Array) -> spaces.Box:
    return spaces.Box(np.zeros_like(high), high.copy(), dtype=high.dtype.type)


def batch_bytes(size: int, observation: str = "features", reveal: bool = False) -> int:
    """Estimate the memory that `size` games take, with two steps' outputs and a reset's objects."""
    return size * (GAME.itemsize + 2 * (HIGH[_kind(observation, reveal)].nbytes + 320) + 600)


class Batch:
    """A batch of games. Its kernels release the GIL, so an env holds `lock` throughout each call."""

    def __init__(
        self,
        size: int,
        step_limit: int | None = None,
        threads: int = 1,
        /,
        *,
        reward: str = "shaped",
        observation: str = "features",
        deals: int | Iterable[int] | None = None,
        stall_limit: int | None = None,
        prune: bool = False,
        reveal: bool = False,
        **rules: Any,
    ) -> None:
        for name in rules:
            one_of("keyword", name, KEYWORDS)
        self.size = whole_number("num_envs", size, 1, _MAX_GAMES)
        kind = _kind(observation, reveal)
        check_memory(f"{self.size:,} games", batch_bytes(self.size, observation, reveal), "lower num_envs")
        self.lock = threading.RLock()
        self.threads = StepThreads(whole_number("threads", threads, 1, _MAX_THREADS))
        self.states = _aligned(self.size, new_state())
        self.states[:] = 0
        self.episodes = np.zeros(self.size, episode.EPISODE)
        self.episode_bytes = self.episodes.view(np.uint8)  # Numba accepts bytes faster than structs
        self.started = self.seeded = False
        self._rules = [Rules()] * self.size  # for each game's next reset
        self._pools: list[range | Array] = [TRAINING_DEALS] * self.size

        reward = one_of("reward", reward, episode.REWARDS)
        self.episodes["reward"], self.episodes["observation"] = episode.REWARDS.index(reward), kind
        self.episodes["prune"] = self.prune = flag("prune", prune)
        if stall_limit is not None:
            self.episodes["stall_limit"] = whole_number("stall_limit", stall_limit, 1, _MAX_STEPS)
        if step_limit is not None:
            self.episodes["step_limit"] = whole_number("max_episode_steps", step_limit, 1, _MAX_STEPS)
        self.high = HIGH[kind]
        self.configure(range(self.size), {"deals": deals, **rules})

    def __getstate__(self) -> dict[str, Any]:
        """Return what an env pickles in place of its batch, so that no private class is named."""
        with self.lock:
            state = {"_games": tuple(map(_copied, self._games)), "threads": self.threads.size}
        return vars(self) | dict.fromkeys(("states", "episodes", "episode_bytes", "lock")) | state

    @classmethod
    def restored(cls, state: dict[str, Any] | Self) -> Self:
        """Return the batch of an env's pickle. Those of version 0.2.0 and before hold the batch itself."""
        if not isinstance(state, dict):
            return state
        batch = cls.__new__(cls)
        batch.__setstate__(state)
        return batch

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore copies of the arrays, since protocol 5 may give shared, read-only or unaligned ones."""
        vars(self).update({"seeded": state["started"]} | renamed(state), lock=threading.RLock())
        if isinstance(self.threads, int):
            self.threads = StepThreads(self.threads)
        states, episodes, deals = state["_games"]
        self.states, self.episodes = _aligned(self.size, new_state()), _copied(episodes)
        self.states[:] = states
        self.episode_bytes = self.episodes.view(np.uint8)
        self._games = self.states, self.episodes, _copied(deals)

    @property
    def streams(self) -> Array:
        """Return the state of each game's generator of deals, as uint64[size]."""
        return self.episodes["stream"]

    @property
    def rules_and_prune(self) -> tuple[Rules, bool]:
        """Return the first game's rules from its next reset on, and whether the masks are pruned."""
        return self._rules[0], self.prune

    def observation_space(self) -> spaces.Box:
        return _box(self.high)

    def configure(self, games: Iterable[int], changes: Mapping[str, Any]) -> None:
        """Change these games' rules or deals from their next reset on. An error changes nothing."""
        changes = {one_of("setting", name, (*RULE_NAMES, "deals")): value for name, value in changes.items()}
        pool = deal_pool(changes.pop("deals")) if "deals" in changes else None
        with self.lock:
            self._configure(games, changes, pool)

    def _configure(self, games: Iterable[int], changes: dict[str, Any], pool: range | Array | None) -> None:
        changed = {rules: replace(rules, **changes) for rules in set(self._rules)}
        for i in games:
            self._rules[i] = changed[self._rules[i]]
            self._pools[i] = self._pools[i] if pool is None else pool
        self.episodes["rules"] = [packed(rules)[0].item() for rules in self._rules]

        # Listed deals are laid end to end, each list once, however many games draw from it.
        lists, spans, end = [np.empty(0, np.int64)], {}, 0
        for key, deals in {id(deals): deals for deals in self._pools}.items():
            if isinstance(deals, range):
                spans[key] = (deals.start, deals.step if len(deals) > 1 else 1, len(deals), False)
            else:
                spans[key] = (end, 1, len(deals), True)
                lists.append(deals)
                end += len(deals)
        self.episodes[["first", "step", "count", "listed"]] = [spans[id(deals)] for deals in self._pools]
        self._games = self.states, self.episodes, np.concatenate(lists)

    def new_report(self) -> Report:
        return Report(
            _aligned(self.size, self.high),
            np.empty((self.size, ACTIONS), np.int8),
            np.empty((self.size, EVENTS), np.int32),
            np.empty((len(batches.NUMBERS), self.size), np.int64),
            np.empty((len(batches.FLAGS), self.size), np.bool_),
        )

    def reset(
        self, starts: Mapping[int, tuple[Seed, Mapping[str, Any]]], streams: Array | None = None
    ) -> Report:
        """Reset the games in `starts`, each with its options, and reseed those that have a seed.

        Games without a seed draw their deals from `streams`, by default from their own.
        """
        if not self.started and len(starts) < self.size:
            raise ResetNeeded("reset every game before resetting some of them")
        # Work on a copy, so that one bad option leaves every game as it was.
        seeded = self.seeded or streams is not None
        streams, games = np.array(self.streams if streams is None else streams), {}
        for i, (seed, options) in starts.items():
            if seed is not None or not seeded:
                streams[i] = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
            if options:
                games[i] = self._start(i, options, streams)

        chosen = np.zeros(self.size, np.bool_)
        chosen[list(starts)] = True
        draw = chosen.copy()
        for i, game in games.items():
            self.states[i], draw[i] = state_of(game), False
        self.streams[:] = streams
        self.started = self.seeded = True
        report = self.new_report()
        batches.restart(self._games, chosen, draw, np.ones_like(chosen), tuple(report))
        return report

    def _start(self, i: int, options: Mapping[str, Any], streams: Array) -> Game:
        names = [one_of("reset option", name, STARTS) for name in options]
        if len(names) > 1:
            raise ValueError(f"reset takes one of {', '.join(STARTS)}, not {' and '.join(names)}")
        if "deal" in options:
            return Game(self._rules[i], deal_number(options["deal"]))
        if "position" in options:
            rng = np.random.default_rng(streams[i])
            game = Game.from_text(options["position"], self._rules[i], rng)
            streams[i] = rng.integers(2**64, dtype=np.uint64)
        elif not isinstance(game := options["game"], Game):
            raise ValueError(f"the option 'game' must be a Game, not {type(game).__name__}")
        if game.outcome:
            raise ValueError(f"cannot start from a game that has ended ({game.outcome.name.lower()})")
        return game

    def step(
        self, actions: Sequence[int] | Array, out: tuple[Array, Report] | None = None
    ) -> tuple[Array, Report]:
        """Step each game, or restart it if it was over. `out` is an earlier step's result, to write over."""
        self.require_reset()
        given = np.asarray(actions)
        if given.dtype.kind not in "iu" or given.shape != (self.size,):
            raise ValueError(
                f"actions must be {self.size} integers, not {given.dtype} of shape {given.shape}"
            )
        ids = np.ascontiguousarray(given, np.int64)
        rewards, report = out or (np.empty(self.size), self.new_report())
        divisible = self.size > batches.CHUNK
        if not self.threads.run(batches.step, divisible, self._games, ids, rewards, tuple(report)):
            bad = np.argmax((given < 0) | (given >= ACTIONS))
            raise ValueError(f"an action must be from 0 to {ACTIONS - 1}, not {given[bad]} (game {bad})")
        return rewards, report

    def restart(self, ended: Array, report: Report) -> None:
        """Deal new games where `ended` is true, and write them over their part of `report`."""
        batches.restart(self._games, ended, ended, ended, tuple(report))

    def report(self, begun: Iterable[int] = ()) -> Report:
        """Return a report on the games as they stand. Those in `begun` start a new episode from there."""
        report, none = self.new_report(), np.zeros(self.size, np.bool_)
        chosen = none.copy()
        chosen[list(begun)] = True
        batches.restart(self._games, chosen, none, ~none, tuple(report))
        return report

    def revealed(self) -> Array:
        """Return the observations that `reveal=True` would give."""
        out = _aligned(self.size, HIGH[self.episodes["observation"][0] | REVEALED])
        batches.write_revealed(self._games, out)
        return out

    def masks(self) -> Array:
        self.require_reset()
        masks = np.empty((self.size, ACTIONS), np.int8)
        with self.lock:
            batches.write_masks(self._games, masks)
        return masks.view(np.bool_)

    def game(self, index: int) -> Game:
        self.require_reset()
        with self.lock:
            state = self.states[whole_number("a game's index", index, -self.size, self.size - 1)].copy()
        return game_of(state)

    def require_reset(self) -> None:
        if not self.started:
            raise ResetNeeded("there is no game yet: call reset() first")
