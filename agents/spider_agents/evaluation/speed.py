"""Our envs beside their peers. Only the call itself is timed, in random legal play."""

import platform
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from spider_agents.support.progress import Progress, no_progress
from spider_agents.variants import DEFAULT_ENV, env_id
from spider_gym import RULES, VALIDATION_DEALS, Game
from spider_gym.kernels import batch_bytes
from spider_gym.support import Array
from spider_gym.support.checks import real_number, whole_number
from spider_gym.support.memory import check_memory

FORMAT = 1
_ROUNDS = 15  # everyone takes turns, so that a busy moment of the machine hits all alike
_COPIES = 100  # at a time: one is too quick for the clock

Calls = Iterator[float]  # goes on for ever, and yields the seconds that each call took


class _Runner(NamedTuple):
    name: str
    games: int
    calls: Calls
    peer: "_Runner | None" = None


def _single(env_name: str, rng: np.random.Generator) -> Calls:
    env = gymnasium.make(env_name)
    info = env.reset(seed=0)[1]
    while True:
        legal = info["action_mask"].nonzero()[0]
        action = int(legal[int(rng.random() * len(legal))])
        started = perf_counter()
        _, _, terminated, truncated, info = env.step(action)
        yield perf_counter() - started
        if terminated or truncated:
            info = env.reset()[1]


def _dealt(state: Any, rng: np.random.Generator) -> Any:
    """An OpenSpiel state after its chance moves: dealing and turning cards is not charged to it."""
    while state.is_chance_node():
        outcomes = state.chance_outcomes()
        state.apply_action(outcomes[int(rng.random() * len(outcomes))][0])
    return state


def _open_spiel(game: Any, rng: np.random.Generator) -> Calls:
    """With its quickest way to NumPy: `observation_tensor()` goes through a list, and is far slower."""
    from open_spiel.python.observation import make_observation

    observation, actions = make_observation(game), game.num_distinct_actions()
    while True:
        state = game.new_initial_state()
        while not _dealt(state, rng).is_terminal():
            started = perf_counter()
            observation.set_from(state, 0)
            observation.tensor.copy()
            mask = np.zeros(actions, np.int8)
            mask[state.legal_actions()] = 1
            seconds = perf_counter() - started
            legal = mask.nonzero()[0]
            action = int(legal[int(rng.random() * len(legal))])
            started = perf_counter()
            state.apply_action(action)
            yield seconds + perf_counter() - started


def _copies(copy: Callable[[], Any]) -> Calls:
    while True:
        started = perf_counter()
        for _ in range(_COPIES):
            copy()
        yield (perf_counter() - started) / _COPIES


def _random_legal(masks: Array, rng: np.random.Generator) -> Array:
    legal = np.flatnonzero(masks.view(np.bool_))
    bounds = np.searchsorted(legal, np.arange(len(masks) + 1) * masks.shape[1])
    return legal[rng.integers(bounds[:-1], bounds[1:])] % masks.shape[1]


def _vector(env_name: str, games: int, rng: np.random.Generator, **keywords: Any) -> Calls:
    envs = gymnasium.make_vec(env_name, games, vectorization_mode="vector_entry_point", **keywords)
    info = envs.reset(seed=0)[1]
    while True:
        actions = _random_legal(info["action_mask"], rng) if info else rng.integers(2, size=games)
        started = perf_counter()
        info = envs.step(actions)[-1]
        yield perf_counter() - started


def _writing(env_name: str, games: int) -> Calls:
    """Filling as many fresh bytes as a step returns, which no env with these outputs could beat."""
    envs = gymnasium.make_vec(env_name, games)
    envs.reset(seed=0)
    *arrays, info = envs.step(np.zeros(games, np.int64))
    size = sum(array.nbytes for array in (*arrays, *info.values()))
    while True:
        started = perf_counter()
        np.empty(size, np.uint8).fill(1)
        yield perf_counter() - started


def _runners(env: str, games: int, threads: int, rng: np.random.Generator) -> list[_Runner]:
    klondike = clone = None
    if find_spec("pyspiel"):
        import pyspiel

        game = pyspiel.load_game("solitaire")
        klondike = _Runner("OpenSpiel solitaire", 1, _open_spiel(game, rng))
        clone = _Runner("OpenSpiel clone()", 1, _copies(_dealt(game.new_initial_state(), rng).clone))

    def batch(size: int, peer: _Runner, **keywords: int) -> _Runner:
        name = f"make_vec, {size:,} games" + "".join(f", {key}={n}" for key, n in keywords.items())
        return _Runner(name, size, _vector(env, size, rng, **keywords), peer)

    cart_pole = _Runner("CartPole-v1", games, _vector("CartPole-v1", games, rng))
    ours = batch(games, cart_pole)
    larger = batch(4 * games, ours)
    runners = [
        _Runner("make", 1, _single(env, rng), klondike),
        klondike,
        _Runner("Game.copy()", 1, _copies(Game(RULES[env], VALIDATION_DEALS[0]).copy), clone),
        clone,
        ours,
        cart_pole,
        _Runner("only writing the outputs", games, _writing(env, games), ours),
        larger,
        batch(4 * games, larger, threads=threads) if threads > 1 else None,
        batch(10 * games, ours),
    ]
    return [runner for runner in runners if runner]


def _rate(runner: _Runner, seconds: float) -> float:
    deadline, spent, steps = perf_counter() + seconds, 0.0, 0
    while not steps or perf_counter() < deadline:
        spent += next(runner.calls)
        steps += runner.games
    return steps / spent


def measure_speed(
    env: str = DEFAULT_ENV,
    *,
    num_envs: int = 1024,
    threads: int = 2,
    seconds: float = 30.0,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Steps (or copies) a second, and each row's ratio to its peer: medians over rounds of `seconds` in all.

    Batches of 4 and 10 times `num_envs` are timed too. Only the row that names `threads` uses several cores.
    """
    env, games = env_id(env), whole_number("num_envs", num_envs, 1, 2**16)
    threads, seconds = whole_number("threads", threads, 1, 256), real_number("seconds", seconds, 0.01, 3600)
    check_memory(f"batches of up to {10 * games:,} games", batch_bytes(20 * games), "lower num_envs")
    runners = _runners(env, games, threads, np.random.default_rng(0))
    turn = seconds / (_ROUNDS + 1) / len(runners)
    rates: dict[str, list[float]] = {runner.name: [] for runner in runners}
    for done in range(_ROUNDS + 1):
        progress("timing", done / _ROUNDS)
        for runner in runners:
            rate = _rate(runner, turn)
            rates[runner.name] += [rate] * (done > 0)  # the first round compiles and warms up
    rows = [
        {
            "name": name,
            "games": size,
            "per_second": median(rates[name]),
            "peer": peer.name if peer else None,
            "ratio": float(np.median(np.divide(rates[name], rates[peer.name]))) if peer else None,
        }
        for name, size, _, peer in runners
    ]
    notes = ["OpenSpiel is not installed; to compare with it, run: pip install open_spiel"]
    notes *= not find_spec("pyspiel")
    return {"format": FORMAT, "env": env, "machine": platform.platform(), "rows": rows, "notes": notes}
