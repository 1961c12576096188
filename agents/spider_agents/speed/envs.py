"""Envs in random legal play: ours, and their peers. Choosing the actions is not timed."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import gymnasium
import numpy as np

from spider_agents.speed.stopwatch import Calls, Stopwatch
from spider_gym.support import Array

_TRIAD_FLOATS, _TRIAD_ACTIONS = 114, 15
_TRIAD_PIXELS = 990, 690, 192, 224  # of the board and of a card


def _any_of(choices: Any, rng: np.random.Generator) -> Any:
    return choices[int(rng.random() * len(choices))]


def single(watch: Stopwatch, env_name: str, rng: np.random.Generator) -> Calls:
    env = gymnasium.make(env_name)
    info = env.reset(seed=0)[1]
    while True:
        action = int(_any_of(info["action_mask"].nonzero()[0], rng))
        seconds, (_, _, terminated, truncated, info) = watch.time(env.step, action)
        yield seconds
        if terminated or truncated:
            info = env.reset()[1]


def _random_legal(masks: Array, rng: np.random.Generator) -> Array:
    legal = np.flatnonzero(masks.view(np.bool_))
    bounds = np.searchsorted(legal, np.arange(len(masks) + 1) * masks.shape[1])
    return legal[rng.integers(bounds[:-1], bounds[1:])] % masks.shape[1]


def vector(watch: Stopwatch, env_name: str, games: int, rng: np.random.Generator, **keywords: Any) -> Calls:
    envs = gymnasium.make_vec(env_name, games, vectorization_mode="vector_entry_point", **keywords)
    info = envs.reset(seed=0)[1]
    while True:
        actions = _random_legal(info["action_mask"], rng) if info else rng.integers(2, size=games)
        seconds, (*_, info) = watch.time(envs.step, actions)
        yield seconds


def writing(watch: Stopwatch, env_name: str, games: int) -> Calls:
    """Time filling as many fresh bytes as a step returns, which no env with these outputs could beat."""
    envs = gymnasium.make_vec(env_name, games)
    envs.reset(seed=0)
    *arrays, info = envs.step(np.zeros(games, np.int64))
    size = sum(array.nbytes for array in (*arrays, *info.values()))
    yield from watch.repeat(lambda: np.empty(size, np.uint8).fill(1))


def dealt(state: Any, rng: np.random.Generator) -> Any:
    """Play an OpenSpiel state's chance moves and return it, so that dealing and turning are not timed."""
    while state.is_chance_node():
        state.apply_action(_any_of(state.chance_outcomes(), rng)[0])
    return state


def open_spiel(watch: Stopwatch, game: Any, rng: np.random.Generator) -> Calls:
    """Time OpenSpiel's steps by its quickest way to NumPy. `observation_tensor()` is far slower."""
    from open_spiel.python.observation import make_observation

    observation, actions = make_observation(game), game.num_distinct_actions()
    while True:
        state = game.new_initial_state()
        while not dealt(state, rng).is_terminal():
            started = perf_counter()
            observation.set_from(state, 0)
            observation.tensor.copy()
            mask = np.zeros(actions, np.int8)
            mask[state.legal_actions()] = 1
            seconds = perf_counter() - started
            yield seconds + watch.time(state.apply_action, int(_any_of(mask.nonzero()[0], rng)))[0]


def triad_core() -> Any:
    """Return the compiled class of PufferLib 2.0.2's Triple Triad, or None if it is not installed.

    It is loaded by itself: that wheel lacks the Python around it, and the package needs an older NumPy.
    """
    package = find_spec("pufferlib")
    folders = [str(Path(package.origin).parent / "ocean/tripletriad")] if package and package.origin else []
    if not (spec := PathFinder.find_spec("cy_tripletriad", folders)) or not spec.loader:
        return None
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | getattr(os, "RTLD_DEEPBIND", 0))  # or it calls glibc's `step` for its own
    try:
        spec.loader.exec_module(module := module_from_spec(spec))
    finally:
        sys.setdlopenflags(flags)
    return module.CyTripleTriad


def triad(watch: Stopwatch, core: Any, games: int, rng: np.random.Generator) -> Calls:
    """Time the steps of Triple Triad, which overwrites its arrays and accepts any action."""
    actions, observations = np.zeros(games, np.int32), np.zeros((games, _TRIAD_FLOATS), np.float32)
    rewards, ended = np.zeros(games, np.float32), np.zeros(games, np.uint8)
    envs = core(observations, actions, rewards, ended, games, *_TRIAD_PIXELS)
    try:
        envs.reset()
        while True:
            actions[:] = rng.integers(_TRIAD_ACTIONS, size=games)
            yield watch.time(envs.step)[0]
    finally:
        envs.close()
