"""A whole training run: learn, play validation deals beside the baselines, and write it all down."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spider_agents.algorithms import ALGORITHMS, algo_name, make_settings, settings_class
from spider_agents.algorithms.curriculum import stage_deals
from spider_agents.algorithms.pools import pool_of
from spider_agents.algorithms.settings import RunSettings, is_offline
from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.results import check_like, check_summary, parse_result
from spider_agents.models import WIDTHS
from spider_agents.models.torch_modules import named_model
from spider_agents.registry import Recipe
from spider_agents.support.own_code import Trust, built_in_or_own, importing_from_here
from spider_agents.support.progress import Progress, no_progress
from spider_agents.training.callback import Callback, Stops, checked_callback
from spider_agents.training.memory import check_fits
from spider_agents.training.run_folder import CHECKPOINT_FORMAT, FORMAT, RunFolder
from spider_agents.variants import name_of
from spider_gym import VALIDATION_DEALS, Rules
from spider_gym.support.checks import flag
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, notify, write_json

if TYPE_CHECKING:
    from spider_agents.models.model import Model
    from spider_agents.training.loop import Training

Watch = Callable[["Training"], None]

BASELINES = ("greedy", "random")


@importing_from_here()
def train(
    out: PathLike,
    *,
    resume: bool = False,
    progress: Progress = no_progress,
    callback: Callback = None,
    trust_code: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train in the folder `out`, and return what its `result.json` holds.

    `settings` are those of docs/training.md, and rules. With `resume`, a run that is there goes on.
    `callback` gets each row of the log as a dict, and ends the run early by returning False.
    A user's class that only a stored file names, of `init` or the resumed run, needs `trust_code`.
    """
    folder = RunFolder(out, flag("trust_code", trust_code) or named_code(settings))
    return train_watched(folder, resume, progress, settings, lambda training: None, callback)


def named_code(settings: Mapping[str, Any]) -> Trust:
    """Return the code that is trusted because the caller named it, or an algorithm's `defaults` do."""
    require("train", "Training")
    algo = algo_name(settings.get("algo", RunSettings.algo))
    return {algo, built_in_or_own("policy", settings.get("policy", settings_class(algo).policy), WIDTHS)}


def train_watched(
    folder: RunFolder,
    resume: bool,
    progress: Progress,
    settings: dict[str, Any],
    watch: Watch,
    callback: Callback = None,
) -> dict[str, Any]:
    """Do what `train` does, and call `watch` with the run after each update."""
    require("train", "Training")
    asked_to_resume = flag("resume", resume)
    resume = asked_to_resume and folder.settings.exists()
    chosen = folder.resumed_settings(settings) if resume else make_settings(settings)
    if not resume:
        folder.check_unused()
        chosen = _with_dataset(chosen, settings) if is_offline(chosen) else chosen
    start = None
    if chosen.init and not folder.checkpoint.exists():
        chosen, start = with_start(chosen, settings, folder.trust)
        plays = not is_offline(chosen)
        # A dataset decides the rules before a model does, and the rules decide which policy is "pretrained".
        if not resume and "env" not in settings and chosen.init != "pretrained" and plays:
            chosen = chosen.under(start.rules)
    stops = checked_callback(callback, chosen)
    if not resume:
        check_fits(chosen)
        check_network(chosen)
        check_device(chosen)
    with folder.locked():
        if not resume:
            folder.check_unused()  # again: another run may have begun and ended meanwhile
            if asked_to_resume:
                notify(f"{folder.path} holds no run to resume, so a new run starts there")
        elif folder.result.exists() and not _needs_repair(folder) and chosen == folder.read_settings():
            way_out = "Without that file, --resume evaluates the run again"
            result = parse_result(folder.result.read_bytes(), folder.result, FORMAT, _checked_result, way_out)
            if not result.get("stopped_early"):
                return result
        if (folder.result.exists() or folder.policy.exists()) and not folder.checkpoint.exists():
            raise ValueError(
                f"{folder.path} has no {folder.checkpoint.name}: start from its model with --init"
            )
        result = _finish(folder, chosen, start, progress, watch, stops)
        write_json(folder.result, result)
        return result


def _with_dataset(chosen: RunSettings, given: Mapping[str, Any]) -> RunSettings:
    """Return the settings with the dataset's observation and rules, unless others were given."""
    from spider_agents.algorithms.offline_data import open_dataset

    dataset = open_dataset(chosen, any_observation="observation" not in given)
    chosen = replace(chosen, observation=dataset.observation)
    return chosen if "env" in given else chosen.under(dataset.rules, dataset.env)


def _checked_result(result: dict[str, Any]) -> dict[str, Any]:
    check_like(result, {"steps": 0, "seconds": 0, "evaluation": None, "baselines": {}})
    for summary in filter(None, (result["evaluation"], result.get("pool"), *result["baselines"].values())):
        check_summary(summary)
    return result


def _needs_repair(folder: RunFolder) -> bool:
    """Return whether a finished run has lost its model, which the checkpoint can give back."""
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


def with_start(chosen: RunSettings, given: Mapping[str, Any], trust: Trust) -> tuple[RunSettings, "Model"]:
    """Return the settings with the network of the model that `init` names, and that model."""
    assert chosen.init
    model = named_model(chosen.init, chosen.stage_rules(chosen.stage(0)), trust)
    network = {name: getattr(model, name) for name in ("policy", "width", "observation", "policy_kwargs")}
    for name, value in network.items():
        if given.get(name) is not None and getattr(chosen, name) != value:
            raise ValueError(
                f"{chosen.init} has {name}={value}, and cannot go on with {getattr(chosen, name)}"
            )
    return replace(chosen, **network), model


def check_network(settings: RunSettings) -> None:
    """Check that a user's network can be built, called, and built again from its weights."""
    if settings.policy not in WIDTHS:
        from spider_agents.models.any_network import build_network, check_same
        from spider_agents.models.seeding import seeded

        design = settings.policy, settings.width, settings.observation, settings.policy_kwargs
        with seeded(None):
            network, copy = build_network(*design), build_network(*design)
        copy.load_state_dict(network.state_dict())
        check_same(network, copy, settings.observation)


def check_device(settings: RunSettings) -> None:
    from spider_agents.models.devices import usable_device

    usable_device(settings.device)


def pool_summary(agent: Any, rules: Rules, deals: Any, games: int) -> dict[str, Any]:
    """Return the result's entry for the pool of `deals` that the run has learned on, if it has one."""
    if deals is None or not games:
        return {}
    pool = pool_of(deals)
    distinct = pool if isinstance(pool, range) else list(dict.fromkeys(pool))
    return {"pool": evaluate(agent, rules, deals=distinct[:games]).summary()}


def _finish(
    folder: RunFolder,
    settings: RunSettings,
    start: "Model | None",
    progress: Progress,
    watch: Watch,
    stops: Stops,
) -> dict[str, Any]:
    check_fits(settings)
    progress("starting", 0.0)
    from spider_agents.models.devices import repeatable_threads, usable_device
    from spider_agents.models.seeding import seeded
    from spider_agents.training.curve import draw_curve
    from spider_agents.training.loop import Training

    with repeatable_threads(settings.threads, usable_device(settings.device)):
        training = Training(folder, settings, start)
        training.run(
            lambda share, row: progress(f"training: {training.learner.describe(row)}", share), watch, stops
        )
    rules, stage = settings.final_rules, training.learner.stage
    trained: Any = Recipe.of(folder.path, trust=[settings.policy])
    deals = VALIDATION_DEALS[: settings.eval_games]
    with nullcontext() if settings.policy in WIDTHS else seeded(0):  # a user's network may draw noise
        evaluations = {
            name: evaluate(agent, rules, deals=deals, progress=progress).summary()
            for name, agent in {"trained": trained, **{name: name for name in BASELINES}}.items()
            if deals
        }
        pool = pool_summary(trained, rules, stage_deals(vars(settings), stage), settings.eval_games)
    algo = settings.algo.upper() if settings.algo in ALGORITHMS else settings.algo
    title = (
        f"{algo}, {settings.policy} policy, {'privileged critic, ' * settings.privileged}on {name_of(rules)}"
    )
    draw_curve(folder.read_log(), evaluations, title, folder.curve, is_offline(settings))
    return {
        "format": FORMAT,
        "env": name_of(rules),
        "algo": settings.algo,
        **({"critic": "privileged"} if settings.privileged else {}),
        **({"uses": list(uses)} if (uses := training.learner.algorithm.uses) else {}),
        "seed": settings.seed,
        "steps": training.learner.steps,
        **({"stage": stage} if stage else {}),
        **({"stopped_early": True} if training.share_done < 1 else {}),
        "seconds": training.seconds,
        "cpu_seconds": training.cpu_seconds,
        "evaluation": evaluations.pop("trained", None),
        **pool,
        "baselines": evaluations,
    }
