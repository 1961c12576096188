"""A whole training run: learn, play the test deals beside the baselines, and write it all down."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.results import check_like, check_summary, read_result
from spider_agents.models import policy_file
from spider_agents.support.progress import Progress, no_progress
from spider_agents.training.algorithms import make_settings
from spider_agents.training.run_folder import CHECKPOINT_FORMAT, FORMAT, RunFolder
from spider_agents.training.settings import Settings, check_fits
from spider_agents.variants import name_of
from spider_gym.support.checks import flag
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, notify, write_json

if TYPE_CHECKING:
    from spider_agents.models.model import Model
    from spider_agents.training.loop import Training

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
    chosen = folder.resumed_settings(settings) if resume else make_settings(settings)
    if not resume:
        folder.check_unused()
        chosen = chosen.for_new_run(settings)
    start = None
    if chosen.init and not folder.checkpoint.exists():
        chosen, start = _with_start(chosen, settings)
    if not resume:
        check_fits(chosen)
    with folder.locked():
        if not resume:
            folder.check_unused()  # again: another run may have begun and ended meanwhile
            if asked_to_resume:
                notify(f"{folder.path} holds no run to resume, so a new run starts there")
        elif folder.result.exists() and not _needs_repair(folder) and chosen == folder.read_settings():
            way_out = "Without that file, --resume evaluates the run again"
            return read_result(folder.result, FORMAT, _check_result, way_out)
        elif (folder.result.exists() or folder.policy.exists()) and not folder.checkpoint.exists():
            raise ValueError(
                f"{folder.path} has no {folder.checkpoint.name}: start from its model with --init"
            )
        result = _finish(folder, chosen, start, progress, watch)
        write_json(folder.result, result)
        return result


def _check_result(result: dict[str, Any]) -> None:
    check_like(result, {"steps": 0, "seconds": 0, "evaluation": None, "baselines": {}})
    for summary in filter(None, (result["evaluation"], *result["baselines"].values())):
        check_summary(summary)


def _needs_repair(folder: RunFolder) -> bool:
    """Whether a finished run has lost its model, which the checkpoint can give back. Refuses another."""
    from spider_agents.models import model
    from spider_agents.models.tensor_file import read_tensors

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


def _with_start(chosen: Settings, given: dict[str, Any]) -> tuple[Settings, "Model"]:
    """The model of `init`, and the settings with its network."""
    from spider_agents.models.model import Model
    from spider_agents.models.pretrained import shipped_policy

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
    check_fits(settings)
    progress("starting", 0.0)
    from spider_agents.models.threads import torch_threads
    from spider_agents.training.curve import draw_curve
    from spider_agents.training.loop import Training

    with torch_threads(settings.threads):
        training = Training(folder, settings, start)
        training.run(lambda share, row: progress(f"training: {training.learner.describe(row)}", share), watch)
    agents: dict[str, PathLike] = {"trained": folder.path, **{name: name for name in BASELINES}}
    evaluations = {
        name: evaluate(agent, settings.game_rules, games=settings.eval_games, progress=progress).summary()
        for name, agent in agents.items()
        if settings.eval_games
    }
    title = f"{settings.algo.upper()}, {settings.policy} policy, on {name_of(settings.game_rules)}"
    draw_curve(folder.read_log(), evaluations, title, folder.curve, training.learner.CURVES)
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
