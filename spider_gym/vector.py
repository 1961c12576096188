"""The native Gymnasium vector env: one compiled call steps every game."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from spider_gym.batch import INFO_KEYS, Batch, Report
from spider_gym.engine.state import ACTIONS
from spider_gym.game import Game
from spider_gym.randomness import game_seeds, holder, own, take_streams
from spider_gym.render import RENDER_FPS, RENDER_MODES, Renderer, checked_mode
from spider_gym.support import Array
from spider_gym.support.checks import flag

_PRESENCE_KEYS = tuple("_" + key for key in INFO_KEYS)
_DISABLED, _SAME_STEP = AutoresetMode.DISABLED, AutoresetMode.SAME_STEP  # enum lookups are slow


class SpiderVectorEnv(VectorEnv):
    """Many games in one env. Make it with `gymnasium.make_vec`; `SpiderEnv` describes a game.

    From the same list of seeds and the same actions, it plays what `SyncVectorEnv` would.
    With `copy=False`, each step writes over the arrays of the step before.
    """

    copy = True
    _kept: tuple[tuple[Array, Report], dict[str, Any], Array] | None = None  # outputs, info, presence

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        threads: int = 1,
        copy: bool = True,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        self.closed = True  # otherwise, after a bad keyword, Gymnasium 1.2 would close a half-made env
        self._batch = Batch(num_envs, max_episode_steps, threads, **keywords)
        self.num_envs, self.copy = self._batch.size, flag("copy", copy)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.render_mode = checked_mode(render_mode)
        self._renderer = Renderer()
        self.metadata = {
            "render_modes": list(RENDER_MODES),
            "render_fps": RENDER_FPS,
            "autoreset_mode": self.autoreset_mode,
        }
        self.single_observation_space = self._batch.observation_space()
        self.single_action_space = Discrete(ACTIONS)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = _batch_box(self.single_observation_space, self.num_envs)
        self._waiting = np.zeros(self.num_envs, np.bool_)  # ended games, with autoreset disabled
        self.closed = False

    def __getstate__(self) -> dict[str, Any]:
        # The kept arrays share memory, which a copy's would not.
        return vars(self) | {"_batch": self._batch.__getstate__(), "_renderer": None, "_kept": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _batch=Batch.restored(state["_batch"]), _renderer=Renderer())

    @property
    def np_random(self) -> np.random.Generator:
        """Return the generator, whose state includes each game's deals to come.

        A plain generator that the user has set seeds the games at each reset instead.
        """
        generator, batch = super().np_random, self._batch
        if bits := holder(generator, self.num_envs):
            bits.streams = batch.streams  # relink them, since pickling separates the two
        elif self._np_random_seed != -1:  # Gymnasium made it
            if not batch.seeded:
                batch.streams[:], batch.seeded = take_streams(generator, self.num_envs), True
            self._np_random = generator = own(generator, batch.streams)
        return generator

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        with self._batch.lock:
            self._let_generator_go()
            if bits := holder(generator, self.num_envs):
                self._batch.streams[:], self._batch.seeded = bits.streams, True
                bits.streams = self._batch.streams
            self._np_random, self._np_random_seed = generator, -1

    def _let_generator_go(self) -> None:
        """Detach the generator from the batch, leaving it a copy of the streams as they are now."""
        if bits := holder(self._np_random, self.num_envs):
            bits.streams = bits.streams.copy()

    def _streams_from_elsewhere(self, chosen: Array) -> Array | None:
        if self._np_random is None or self._np_random_seed != -1 or holder(self._np_random, self.num_envs):
            return None
        drawn = np.random.default_rng(self._np_random).integers(2**64, size=self.num_envs, dtype=np.uint64)
        return np.where(chosen, drawn, self._batch.streams)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Reset the games. An option holds one value for all games, or a list of them.

        Each game's seed is derived from `seed` and the game's index, so different seeds give independent
        deals. A list of seeds gives each game its own, exactly as in `SyncVectorEnv`.
        """
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", None))
        seeds = game_seeds(seed, self.num_envs)
        first = int(seed) if isinstance(seed, int | np.integer) else None
        values = {name: self._for_each(name, value) for name, value in options.items()}
        starts = {
            i: (seeds[i], {name: each[i] for name, each in values.items()})
            for i in np.flatnonzero(chosen).tolist()
        }
        with self._batch.lock:
            if first is not None:
                self._let_generator_go()  # the seed makes a new generator
            report = self._batch.reset(
                starts, self._streams_from_elsewhere(chosen) if first is None else None
            )
            super().reset(seed=first)
            self._waiting = self._waiting & ~chosen
        if self.render_mode == "human":
            self.render()
        return report.observations, _vector_info(report, chosen)

    def _chosen(self, reset_mask: Any) -> Array:
        if reset_mask is None:
            return np.ones(self.num_envs, np.bool_)
        chosen = np.asarray(reset_mask)
        if chosen.dtype != np.bool_ or chosen.shape != (self.num_envs,) or not chosen.any():
            raise ValueError(f"reset_mask must be {self.num_envs} bools, at least one of them True")
        return chosen

    def _for_each(self, name: str, value: Any) -> Sequence[Any]:
        if not isinstance(value, list | tuple | range) and np.ndim(value) == 0:
            return [value] * self.num_envs
        if len(value) != self.num_envs:
            raise ValueError(f"{name} lists {len(value)} values for {self.num_envs} games")
        return value

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Play one action in each game, and reset those that have ended as `autoreset_mode` says."""
        mode = self.autoreset_mode
        with self._batch.lock:
            if mode is _DISABLED and self._waiting.any():
                raise _reset_needed(self._waiting.argmax())
            if self.copy:
                rewards, report = self._batch.step(actions)
                info = _vector_info(report)
            else:
                rewards, report, info = self._step_in_place(actions)
            terminated, truncated = report.flags[0], report.flags[1]
            if mode is _DISABLED:
                self._waiting = report.ended
            elif mode is _SAME_STEP and (ended := report.ended).any():
                terminated, truncated = terminated.copy(), truncated.copy()
                info |= _final(report, ended)
                self._batch.restart(ended, report)
        if self.render_mode == "human":
            self.render()
        return report.observations, rewards, terminated, truncated, info

    def _step_in_place(self, actions: Any) -> tuple[Array, Report, dict[str, Any]]:
        if self._kept is None:
            out = self._batch.step(actions)
            info = _vector_info(out[1])
            self._kept = out, info, info[_PRESENCE_KEYS[0]].base
        else:
            out, info, present = self._kept
            self._batch.step(actions, out)
            present.fill(True)  # a wrapper may have changed these, or the dict
        return *out, info.copy()

    def step_some(self, actions: Any, games: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Step only the games at the indexes `games`, with an action and a row of results for each.

        Autoreset must be disabled. It takes as long as a step of the whole batch, or longer.
        """
        if self.autoreset_mode is not _DISABLED:
            raise ValueError("step_some needs autoreset_mode='Disabled'")
        games, given, batch = game_indexes(games, self.num_envs), np.asarray(actions), self._batch
        if given.dtype.kind not in "iu" or given.shape != games.shape:
            raise ValueError(
                f"actions must be {len(games)} integers, not {given.dtype} of shape {given.shape}"
            )
        padded, resting = np.zeros(self.num_envs, given.dtype), np.ones(self.num_envs, np.bool_)
        padded[games], resting[games] = given, False
        with batch.lock:
            if (waiting := self._waiting & ~resting).any():
                raise _reset_needed(waiting.argmax())
            # The kernel moves every game, so the others are put back, with their counters and deals to come.
            episodes = batch.episode_bytes.reshape(self.num_envs, -1)
            kept = batch.states[resting], episodes[resting]
            try:
                rewards, report = batch.step(padded)
            finally:
                batch.states[resting], episodes[resting] = kept
            self._waiting = np.where(resting, self._waiting, report.ended)
        if self.render_mode == "human":
            self.render()
        report = report.select(games)
        return report.observations, rewards[games], report.flags[0], report.flags[1], _vector_info(report)

    def action_masks(self) -> Array:
        """Return the action masks as bool[num_envs, 236]."""
        return self._batch.masks()

    def configure(self, **changes: Any) -> None:
        """Change rules or `deals` from each game's next reset on."""
        self._batch.configure(range(self.num_envs), changes)

    def game(self, index: int) -> Game:
        """Return a copy of one game of the batch."""
        return self._batch.game(index)

    def render(self) -> Any:
        return tuple(self._renderer.render(self, self.game, range(self.num_envs)))

    def close_extras(self, **kwargs: Any) -> None:
        self._renderer.close()
        self._batch.threads.close()


def game_indexes(games: Any, size: int) -> Array:
    given = np.atleast_1d(games)
    listed = given.dtype.kind in "iu" and given.ndim == 1 and 0 < len(given) == len(np.unique(given))
    if not listed or given.min() < 0 or given.max() >= size:
        raise ValueError(f"games must be one or more different indexes from 0 to {size - 1}, not {games!r}")
    return given


def _reset_needed(game: int | np.integer) -> ResetNeeded:
    return ResetNeeded(f"game {game} has ended: call reset(options={{'reset_mask': ...}}) first")


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        names = ", ".join(repr(known.value) for known in AutoresetMode)
        raise ValueError(f"autoreset_mode must be an AutoresetMode or one of {names}, not {mode!r}") from None


def _batch_box(space: Box, size: int) -> Box:
    """Batch a Box as `batch_space` does, but share one row of bounds: copies would outweigh the games."""
    batched = batch_space(space, 1)
    assert isinstance(batched, Box)
    batched._shape = (size, *space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batched, name, np.broadcast_to(getattr(space, name), batched.shape))
    return batched


def _vector_info(report: Report, chosen: Array | None = None) -> dict[str, Any]:
    """Return Gymnasium's vector info: `_key` marks the games with a value in `key`; others hold zeros."""
    info = report.info()
    if chosen is None:
        present = np.empty((len(info), len(report.masks)), np.bool_)
        present.fill(True)
    else:
        present = np.tile(chosen, (len(info), 1))
        for key, values in info.items():
            info[key] = np.zeros_like(values)
            info[key][chosen] = values[chosen]
    info.update(zip(_PRESENCE_KEYS, present))  # noqa: B905 (to read an array to its end is slow)
    return info


def _final(report: Report, ended: Array) -> dict[str, Any]:
    observations = np.full(len(ended), None, object)
    for i in np.flatnonzero(ended):
        observations[i] = report.observations[i].copy()
    return {
        "final_obs": observations,
        "_final_obs": ended,
        "final_info": _vector_info(report, ended),
        "_final_info": ended.copy(),
    }
