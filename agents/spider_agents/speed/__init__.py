"""Our envs beside their peers, and the speed of training."""

import platform
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from spider_agents.speed import envs
from spider_agents.speed.stopwatch import OTHER_BYTES, Runner, Stopwatch
from spider_agents.support.progress import Progress, no_progress
from spider_agents.variants import DEFAULT_ENV, env_id
from spider_gym import RULES, VALIDATION_DEALS, Game
from spider_gym.kernels import batch_bytes
from spider_gym.support.checks import real_number, whole_number
from spider_gym.support.extras import MissingExtra, require
from spider_gym.support.memory import check_memory

FORMAT = 1
_ROUNDS = 15  # everyone takes turns, so that a busy moment of the machine hits all alike
_COPIES = 100


def _single_runners(watch: Stopwatch, env: str, rng: np.random.Generator, notes: list[str]) -> list[Runner]:
    klondike = clone = None
    if find_spec("pyspiel"):
        import pyspiel

        game = pyspiel.load_game("solitaire")
        state = envs.dealt(game.new_initial_state(), rng)
        klondike = Runner("OpenSpiel solitaire", 1, envs.open_spiel(watch, game, rng))
        clone = Runner("OpenSpiel clone()", 1, watch.repeat(state.clone, _COPIES))
    else:
        notes.append("OpenSpiel is not installed; to compare with it, run: pip install open_spiel")
    runners = [
        Runner("make", 1, envs.single(watch, env, rng), klondike),
        klondike,
        Runner("Game.copy()", 1, watch.repeat(Game(RULES[env], VALIDATION_DEALS[0]).copy, _COPIES), clone),
        clone,
    ]
    return [runner for runner in runners if runner]


def _vector_runners(
    watch: Stopwatch, env: str, games: int, threads: int, rng: np.random.Generator, notes: list[str]
) -> list[Runner]:
    def batch(size: int, peer: Runner, **keywords: Any) -> Runner:
        name = f"make_vec, {size:,} games" + "".join(f", {key}={n}" for key, n in keywords.items())
        return Runner(name, size, envs.vector(watch, env, size, rng, **keywords), peer)

    cart_pole = Runner("CartPole-v1", games, envs.vector(watch, "CartPole-v1", games, rng))
    ours = batch(games, cart_pole)
    runners = [ours, batch(games, cart_pole, observation="compact", copy=False), cart_pole]
    if core := envs.triad_core():
        runners.append(Runner("PufferLib Triple Triad", games, envs.triad(watch, core, games, rng), ours))
    else:
        notes.append("To compare with PufferLib, run: pip install --no-deps pufferlib==2.0.2")
    runners.append(Runner("only writing the outputs", games, envs.writing(watch, env, games), ours))
    runners.append(larger := batch(4 * games, ours))
    if threads > 1:
        runners.append(batch(4 * games, larger, threads=threads))
    return [*runners, batch(10 * games, ours)]


def _has(extra: str, purpose: str, notes: list[str]) -> bool:
    try:
        require(extra, purpose)
    except MissingExtra as error:
        notes.append(str(error))
        return False
    return True


def _jax_runners(watch: Stopwatch, env: str, games: int, notes: list[str]) -> list[Runner]:
    if not _has("jax", "Timing the JAX env", notes):
        return []
    from spider_agents.speed.jax_envs import jax_runners

    return jax_runners(watch, env, games, notes)


def _training_runners(env: str, threads: int, notes: list[str]) -> list[Runner]:
    if not _has("train", "Timing training", notes):
        return []
    from spider_agents.speed.training import training_runners

    return training_runners(env, threads)


def _rate(runner: Runner, seconds: float) -> float:
    deadline, spent, steps = perf_counter() + seconds, 0.0, 0
    while not steps or perf_counter() < deadline:
        spent += next(runner.calls)
        steps += runner.steps or runner.games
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

    Other work on 4 MB comes before each timed step. Batches of 4 and 10 times `num_envs` are timed too, and
    with their extras so are the JAX env and default PPO. Only JAX and the rows that name `threads` use
    several cores.
    """
    env, games = env_id(env), whole_number("num_envs", num_envs, 1, 2**16)
    threads, seconds = whole_number("threads", threads, 1, 256), real_number("seconds", seconds, 0.01, 3600)
    check_memory(f"batches of up to {10 * games:,} games", batch_bytes(21 * games), "lower num_envs")
    watch, rng, notes = Stopwatch(), np.random.default_rng(0), list[str]()
    progress("starting", 0.0)
    runners = [
        *_single_runners(watch, env, rng, notes),
        *_vector_runners(watch, env, games, threads, rng, notes),
        *_jax_runners(watch, env, games, notes),
        *_training_runners(env, threads, notes),
    ]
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
        for name, size, _, peer, _ in runners
    ]
    about = {"format": FORMAT, "env": env, "machine": platform.platform(), "other_bytes": OTHER_BYTES}
    return {**about, "rows": rows, "notes": notes}
