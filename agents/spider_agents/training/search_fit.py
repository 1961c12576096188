"""`fit_search` fits the search's value networks, and writes them to a file that records their settings."""

import glob
from collections import deque
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from spider_agents.parallel.jobs import job_count
from spider_agents.players.search.networks import large_weights
from spider_agents.players.search.tree import MAX_NODES
from spider_agents.players.search.weights_file import read_weights, rules_in, write_weights
from spider_agents.support.clock import cpu_time, wall_time
from spider_agents.support.folders import holding
from spider_agents.support.progress import Progress, no_progress
from spider_agents.support.stopping import Interrupted, stop_requests
from spider_agents.variants import chosen_env, rules_of
from spider_gym import Outcome, Rules
from spider_gym.support import Array
from spider_gym.support.checks import checked_seed, flag, real_number, whole_number
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, check_free, notify, prepare_folder, user_path

CHECKPOINT_FORMAT = 2  # Format 1 has no large value network.
CHECKPOINT_SECONDS = 30.0
DEFAULTS: dict[str, Any] = {
    "games": 10_000,
    "nodes": 1000,
    "learning_rate": 1e-3,
    "init": None,
    "seed": 0,
    "judge": False,
}
_SAVING_RATIO = 100  # The time between checkpoints is at least this multiple of the time to write one.
_RECENT = 1000  # The reported win rate covers this many of the latest games.

Checkpoint = tuple[dict[str, Array], dict[str, Any]]


def checkpoint_of(out: PathLike) -> Path:
    return Path(f"{user_path(out)}.checkpoint")


def fit_search(
    out: PathLike,
    env: str | Rules | None = None,
    *,
    games: int | None = None,
    nodes: int | None = None,
    learning_rate: float | None = None,
    init: PathLike | None = None,
    seed: int | None = None,
    force: bool = False,
    resume: bool = False,
    progress: Progress = no_progress,
    judge: bool | None = None,
    jobs: int = 1,
    **rules: Any,
) -> dict[str, Any]:
    """Fit weights for `make("search", weights=out)` by self-play on training deals, and return their record.

    By default it plays 10,000 `games` of Spider Light at 1,000 `nodes`, with a `learning_rate` of 0.001 and
    `seed` 0. With `resume`, an existing fit continues with its own settings; only `games` may change.

    With `init` and no `env`, it plays by the rules that those weights were fitted for. With `judge`, it also
    fits the large value network, which is the default if `init` has one. `jobs` is the number of threads, or
    0 for every core, and changes no result. A `learning_rate` of 0 only calibrates the weights.
    """
    require("train", "Fitting the search")
    out, checkpoint = user_path(out), checkpoint_of(out)
    force, resume = flag("force", force), flag("resume", resume)
    given: dict[str, Any] = {"games": games, "nodes": nodes, "learning_rate": learning_rate, "seed": seed}
    given |= {"init": None if init is None else Path(init).name, "judge": judge}
    given = {name: value for name, value in given.items() if value is not None}
    resuming = resume and checkpoint.exists()
    start, record = (None, {}) if init is None or resuming else read_weights(init)
    settings = _checked(DEFAULTS | given, chosen_env(env, {str(init): rules_in(record)}, rules), rules)
    if judge is None and start and large_weights(start):
        settings["judge"] = True
    jobs = job_count(jobs)
    check_free(out, force=True)
    with holding(out.with_name(f".{out.name}.lock"), f"{out} is in use by another fit"):
        stored = _read_checkpoint(checkpoint) if resuming else None
        if stored:
            settings = _resumed(out, DEFAULTS | stored[1]["settings"], given, env, rules)
            _check_own(out, settings, stored[1]["fit"]["played"], force)
        else:
            _check_new(out, checkpoint, force, resume)
        prepare_folder(out.parent, glob.escape(out.name), glob.escape(checkpoint.name))
        from spider_agents.models.devices import torch_threads

        with torch_threads(1):
            return _Fitting(out, settings, start, stored, force).run(progress, jobs)


def _checked(settings: dict[str, Any], env: str | Rules, rules: dict[str, Any]) -> dict[str, Any]:
    return {
        "rules": asdict(rules_of(env, rules)),
        "nodes": whole_number("nodes", settings["nodes"], 1, MAX_NODES),
        "learning_rate": real_number("learning_rate", settings["learning_rate"], 0, 0.1),
        "seed": checked_seed(settings["seed"]),
        "init": settings["init"],
        "judge": flag("judge", settings["judge"]),
        "games": whole_number("games", settings["games"], 1, 10**9),
    }


def _resumed(
    out: Path, stored: dict[str, Any], given: dict[str, Any], env: str | Rules | None, rules: dict[str, Any]
) -> dict[str, Any]:
    """Return the settings of a resumed fit, and refuse any change but that of `games`."""
    settings = _checked(stored | given, Rules(**stored["rules"]) if env is None else env, rules)
    old, new = (each["rules"] | each for each in (stored, settings))
    for name, value in new.items():
        if name != "games" and old[name] != value:
            raise ValueError(f"{out} was started with {name}={old[name]}, and cannot resume with {value}")
    return settings


def _check_own(out: Path, settings: dict[str, Any], played: int, force: bool) -> None:
    """Refuse to resume with fewer games than were played, or over the weights of another fit."""
    if settings["games"] < played:
        raise ValueError(f"{out} has already had {played:,} games, so games cannot be {settings['games']:,}")
    try:
        record = DEFAULTS | {"games": 0} | read_weights(out)[1]
    except (OSError, ValueError):
        return  # Missing or damaged weights are written again from the checkpoint.
    same_fit = all(record.get(name) == value for name, value in settings.items() if name != "games")
    if not (force or (same_fit and record["games"] <= played)):
        raise ValueError(f"{out} holds other weights than its checkpoint's: move it away, or pass --force")


def _check_new(out: Path, checkpoint: Path, force: bool, resume: bool) -> None:
    if checkpoint.exists() and not force:
        raise ValueError(
            f"a fit to {out} already exists: go on with --resume, choose another name, or pass --force"
        )
    if resume and out.exists() and not force:
        raise ValueError(f"{out} has no {checkpoint.name}: go on from it with --init and another --out")
    check_free(out, force)
    if resume:
        notify(f"{out} holds no fit to resume, so a new fit starts there")


def _read_checkpoint(checkpoint: Path) -> Checkpoint:
    from spider_agents.models.tensor_file import read_tensors

    try:
        arrays, description = read_tensors(checkpoint, CHECKPOINT_FORMAT)
        if "fit" not in description:
            raise ValueError(f"{checkpoint} is no checkpoint of a fit")
    except ValueError as error:
        raise ValueError(f"{error}. To go on from the weights, use --init and another --out") from None
    return arrays, description


class _Fitting:
    def __init__(
        self,
        out: Path,
        settings: dict[str, Any],
        start: dict[str, Array] | None,
        stored: Checkpoint | None,
        force: bool,
    ) -> None:
        from spider_agents.training.value.fit import ValueFit

        self._out, self._settings = out, settings
        self._fit = ValueFit(Rules(**settings["rules"]), settings["seed"], start, settings["judge"])
        self._wins: deque[bool] = deque(maxlen=_RECENT)
        self._started = cpu_time()
        if stored:
            arrays, description = stored
            self._fit.restore(arrays, description["fit"])
            self._wins.extend(arrays["wins"].tolist())
            self._started -= description["cpu_seconds"]
        self._may_replace = force or bool(self._fit.played)

    def run(self, progress: Progress, jobs: int) -> dict[str, Any]:
        fit, settings, games = self._fit, self._settings, self._settings["games"]
        with stop_requests() as stop:
            self._save()
            due = wall_time()  # The first round is always saved.
            for ended in fit.rounds(games, settings["nodes"], settings["learning_rate"], jobs):
                self._wins.extend(game.outcome == Outcome.WON for game in ended)
                if (started := wall_time()) >= due:
                    self._save()
                    due = wall_time() + max(CHECKPOINT_SECONDS, _SAVING_RATIO * (wall_time() - started))
                progress(f"self-play: {fit.played:,} games, {fmean(self._wins):.0%} won", fit.played / games)
                if stop.is_set():
                    break
            record = self._save()
        if stop.is_set():
            raise Interrupted(f"saved after {fit.played:,} games in {self._out}")
        return record

    def _save(self) -> dict[str, Any]:
        """Write the checkpoint, and the weights once a game has been played. Return the weights' record."""
        from spider_agents.models.tensor_file import write_tensors

        fit, seconds = self._fit, cpu_time() - self._started
        check_free(self._out, self._may_replace)  # Another file may have appeared there since the start.
        self._may_replace |= bool(fit.played)
        arrays, values = fit.state()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("the fit diverged: start a new one with a lower learning_rate")
        about = {
            "format": CHECKPOINT_FORMAT,
            "settings": self._settings,
            "fit": values,
            "cpu_seconds": seconds,
        }
        write_tensors(checkpoint_of(self._out), arrays | {"wins": np.array(self._wins, np.bool_)}, about)
        if not fit.played:
            return {}
        metrics = {"games": fit.played, "recent_win_rate": fmean(self._wins), "cpu_seconds": round(seconds)}
        write_weights(self._out, fit.weights(), self._settings | metrics)
        return self._settings | metrics
