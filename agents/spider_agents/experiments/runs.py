"""A whole training run: learn, play the test deals beside the baselines, and write it all down."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spider_agents.catalog import policy_file
from spider_agents.experiments.evaluation import evaluate
from spider_agents.experiments.jobs import Progress, no_progress
from spider_agents.experiments.results import check_like, check_summary
from spider_agents.learning.footprint import check_run_fits
from spider_agents.learning.run_folder import CHECKPOINT_FORMAT, FORMAT, RunFolder
from spider_agents.learning.settings import Settings
from spider_agents.variants import name_of
from spider_gym import RULES
from spider_gym.checks import flag
from spider_gym.extras import require
from spider_gym.files import PathLike, notify, read_json, write_json

if TYPE_CHECKING:
    from spider_agents.learning.model import Model
    from spider_agents.learning.training import Training

Watch = Callable[["Training"], None]

BASELINES = ("greedy", "random")


def train(
    out: PathLike, *, resume: bool = False, progress: Progress = no_progress, **settings: Any
) -> dict[str, Any]:
    """Train in the folder `out`, and return what its `result.json` holds.

    `settings` are those of docs/training.md, and rules. With `resume`, a run that is there goes on.
    """
    return train_watched(out, resume, progress, settings, lambda training: None)


def train_watched(
    out: PathLike, resume: bool, progress: Progress, settings: dict[str, Any], watch: Watch
) -> dict[str, Any]:
    """`train`, with a look at the run after each update."""
    require("train", "Training")
    folder = RunFolder(out)
    asked_to_resume = flag("resume", resume)
    resume = asked_to_resume and folder.settings.exists()
    chosen = folder.resumed_settings(settings) if resume else Settings().changed(settings)
    if not resume:
        folder.check_unused()
    if chosen.algo == "bc" and not resume:
        chosen = _with_dataset(chosen, settings)
    start = None
    if chosen.init and not folder.checkpoint.exists():
        chosen, start = _with_start(chosen, settings)
    if not resume:
        check_run_fits(chosen)
    with folder.locked():
        if not resume:
            folder.check_unused()  # again: another run may have begun and ended meanwhile
            if asked_to_resume:
                notify(f"{folder.path} holds no run to resume, so a new run starts there")
        elif folder.result.exists() and not _needs_repair(folder) and chosen == folder.read_settings():
            return _stored_result(folder)
        elif (folder.result.exists() or folder.policy.exists()) and not folder.checkpoint.exists():
            raise ValueError(
                f"{folder.path} has no {folder.checkpoint.name}: start from its model with --init"
            )
        result = _finish(folder, chosen, start, progress, watch)
        write_json(folder.result, result)
        return result


def _stored_result(folder: RunFolder) -> dict[str, Any]:
    way_out = "Without that file, --resume evaluates the run again"
    try:
        result = read_json(folder.result, FORMAT)
    except ValueError as error:
        raise ValueError(f"{error}. {way_out}") from None
    try:
        check_like(result, {"steps": 0, "seconds": 0, "evaluation": None, "baselines": {}})
        for summary in filter(None, (result["evaluation"], *result["baselines"].values())):
            check_summary(summary)
    except ValueError as error:
        raise ValueError(f"{folder.result} is damaged: {error}. {way_out}") from None
    return result


def _needs_repair(folder: RunFolder) -> bool:
    """Whether a finished run has lost its model, which the checkpoint can give back. Refuses another."""
    from spider_agents.learning import model
    from spider_agents.learning.tensor_file import read_tensors

    try:
        weights = read_tensors(folder.policy, model.FORMAT)[0]
    except (OSError, ValueError):
        return folder.checkpoint.exists()
    try:
        saved, description = read_tensors(folder.checkpoint, CHECKPOINT_FORMAT)
    except (OSError, ValueError):
        return False
    folder.check_settings(description, folder.read_settings())
    if not all(np.array_equal(array, saved.get(f"network.{name}", ())) for name, array in weights.items()):
        raise ValueError(
            f"{folder.policy} does not belong to {folder.checkpoint.name}: one of them was replaced. "
            "If it was the model, move it elsewhere, and --resume writes the run's own again"
        )
    return False


def _with_dataset(chosen: Settings, given: dict[str, Any]) -> Settings:
    """The settings with the dataset's game, unless they name an env."""
    if not chosen.dataset:
        raise ValueError("bc learns from a dataset: name one with --dataset. `spider-gym dataset` makes one")
    require("offline", "Behaviour cloning")
    from spider_agents.learning.examples import Dataset

    dataset = Dataset(chosen.dataset)
    if "env" in given:
        return chosen
    usual = asdict(RULES[dataset.env])
    changes = {name: value for name, value in asdict(dataset.rules).items() if value != usual[name]}
    return replace(chosen, env=dataset.env, rules=changes | chosen.rules)


def _with_start(chosen: Settings, given: dict[str, Any]) -> tuple[Settings, "Model"]:
    """The model of `init`, and the settings with its network."""
    from spider_agents.learning.model import Model
    from spider_agents.learning.pretrained import shipped_policy

    assert chosen.init
    model = Model.load(
        shipped_policy(chosen.game_rules) if chosen.init == "pretrained" else policy_file(chosen.init)
    )
    network: dict[str, Any] = {"policy": model.policy, "width": model.width}
    for name, value in network.items():
        if given.get(name, value) != value:
            raise ValueError(f"{chosen.init} has {name}={value}, and cannot go on with {given[name]}")
    return replace(chosen, **network), model


def _finish(
    folder: RunFolder, settings: Settings, start: "Model | None", progress: Progress, watch: Watch
) -> dict[str, Any]:
    check_run_fits(settings)
    progress("starting", 0.0)
    from spider_agents.experiments.curve import Recent, draw_curve
    from spider_agents.learning.threads import torch_threads
    from spider_agents.learning.training import Training

    recent = Recent()
    with torch_threads(settings.threads):
        training = Training(folder, settings, start)
        training.run(lambda share, row: progress(f"training: {recent.describe(row)}", share), watch)
    agents: dict[str, PathLike] = {"trained": folder.path, **{name: name for name in BASELINES}}
    evaluations = {
        name: evaluate(agent, settings.game_rules, games=settings.eval_games, progress=progress).summary()
        for name, agent in agents.items()
        if settings.eval_games
    }
    title = f"{settings.algo.upper()}, {settings.policy} policy, on {name_of(settings.game_rules)}"
    draw_curve(folder.read_log(), evaluations, title, folder.curve)
    return {
        "format": FORMAT,
        "env": name_of(settings.game_rules),
        "algo": settings.algo,
        "seed": settings.seed,
        "steps": training.learner.steps,
        "seconds": training.seconds,
        "cpu_seconds": training.cpu_seconds,
        "evaluation": evaluations.pop("trained", None),
        "baselines": evaluations,
    }
