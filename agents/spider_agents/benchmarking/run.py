"""The jobs of a benchmark: a run that learns and is measured, a fixed agent's games, a teacher's dataset."""

import inspect
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from spider_agents.algorithms.curriculum import stage_deals
from spider_agents.algorithms.pools import pool_of
from spider_agents.benchmarking.entry import code_of
from spider_agents.benchmarking.inputs import dataset_checksum
from spider_agents.benchmarking.introspection import method_of
from spider_agents.benchmarking.plan import Plan, Run
from spider_agents.benchmarking.provenance import Provenance, check_unedited
from spider_agents.benchmarking.stored import GAMES_FILE, shared_settings
from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.playing import play_deals
from spider_agents.evaluation.results import rows_as_csv
from spider_agents.parallel.jobs import Place
from spider_agents.players.agent import Agent
from spider_agents.players.scored import ScoredAgent
from spider_agents.registry import Recipe, checked_agent
from spider_agents.support.clock import cpu_time, wall_time
from spider_agents.support.own_code import Trust, imported
from spider_agents.support.progress import no_progress
from spider_agents.support.seeding import seed_libraries
from spider_agents.support.versions import imported_versions
from spider_agents.training.run_folder import FORMAT, RunFolder
from spider_agents.training.runs import pool_summary, train_watched
from spider_gym import VALIDATION_DEALS, Rules
from spider_gym.support.checks import whole_number
from spider_gym.support.files import read_json, write_atomically, write_json

if TYPE_CHECKING:
    from spider_agents.training.loop import Training


def _snapshot(agent: Agent, rules: Rules, deals: Sequence[int]) -> dict[str, float]:
    rows = [row for row, _ in play_deals(agent, rules, deals)]
    return {"win_rate": fmean(row.won for row in rows), "mean_score": fmean(row.score for row in rows)}


class _Curve:
    """Evaluates a snapshot after each share of the budget, and saves the points so a kill loses none."""

    def __init__(self, task: "Task", place: Place, resume: bool) -> None:
        self._plan, self._run, self._report = task.plan, task.run, place.report
        self._provenance = task.provenance  # so that only the same code goes on with the run
        self.file = RunFolder(place.folder).snapshots
        self.points: list[dict[str, Any]] = []
        if resume and self.file.exists():
            self.points = read_json(self.file, FORMAT)["points"]
        self._save()  # without this file, a checkpoint would seem to be someone else's
        self._reported = time.monotonic()

    def _save(self) -> None:
        write_json(self.file, {"format": FORMAT, **self._provenance, "points": self.points})

    def look(self, steps: int, cpu_seconds: float, agent: Agent, last: bool = False) -> None:
        plan = self._plan
        # A resumed run goes back to its checkpoint.
        self.points = [point for point in self.points if point["steps"] < steps]
        before = self.points[-1]["steps"] if self.points else 0
        if last or plan.share(steps) > plan.share(before):
            # Each seed has its own deals, so that their luck shows in the bands. Algorithms share them.
            deals = VALIDATION_DEALS[self._run.number * plan.curve_games :][: plan.curve_games]
            metrics = _snapshot(agent, self._run.rules, deals)
            self.points.append({"steps": steps, "cpu_seconds": cpu_seconds, **metrics})
            self._save()
        if time.monotonic() - self._reported > 0.5:
            self._reported = time.monotonic()
            self._report(0.9 * min(steps / plan.steps, 1))


class Task(NamedTuple):
    plan: Plan
    run: Run
    trust: Trust
    provenance: Provenance
    files: list[str]  # that its settings name
    earlier_defaults: dict[str, Any]  # that its entry's other runs had


def learn(task: Task, place: Place) -> None:
    plan, run = task.plan, task.run
    check_unedited(code_of(run.entry)[:2], task.provenance, task.files)
    name = run.entry.settings.get("dataset") if "dataset" in place.inputs else None
    if name and dataset_checksum(str(place.inputs["dataset"])) != task.provenance["inputs"][name]:
        raise ValueError(f"the dataset {name} has changed since this command began")
    seed_libraries(plan.seed_of(run))
    folder = RunFolder(place.folder, task.trust)
    folder.path.mkdir(parents=True, exist_ok=True)
    curve = _Curve(task, place, resume=run.entry.uses_train)
    if run.entry.uses_train:
        result, agent = _train(task, place, folder, curve)
        deals = stage_deals(result["all_settings"], result.get("stage", 0))
    else:
        result, agent = _generate(plan, run, place, curve)
        deals = run.entry.settings.get("deals")
    if not curve.points or curve.points[-1]["steps"] < result["steps"]:
        curve.look(result["steps"], result["cpu_seconds"], agent, last=True)
    result |= pool_summary(agent, run.rules, deals, plan.games)
    # These are the batches that `eval` plays by default, so both round alike and play the same games.
    played = evaluate(agent, run.rules, games=plan.games, seed=result["seed"])
    notes = () if isinstance(agent, ScoredAgent) else ("chooses its actions in its own way",)
    played = replace(played, agent=run.entry.name, notes=notes)
    write_atomically(folder.path / GAMES_FILE, rows_as_csv([played]))
    about = {"env": run.env, "name": run.entry.name, "settings": run.entry.settings, "number": run.number}
    about |= {"budget": plan.steps, "method": method_of(run.entry, agent, run.rules)}
    about |= {"versions": imported_versions()}
    result = {**task.provenance, **result}
    write_json(folder.result, {**result, "evaluation": played.summary(), **about, "curve": curve.points})
    curve.file.unlink(missing_ok=True)


def _train(task: Task, place: Place, folder: RunFolder, curve: _Curve) -> tuple[dict[str, Any], Agent]:
    from spider_agents.models.model import ModelAgent
    from spider_agents.models.seeding import seeded

    def watch(training: "Training") -> None:
        with seeded(training.learner.steps % 2**32):  # a user's network may draw noise
            curve.look(training.learner.steps, training.cpu_seconds, ModelAgent(training.learner.model))

    settings = task.plan.settings(task.run) | {name: str(path) for name, path in place.inputs.items()}
    if resume := folder.settings.exists():
        settings.pop("init", None)  # the checkpoint has it, and the benchmark's folder may have moved
    else:
        settings |= task.earlier_defaults
    callback = task.run.entry.settings.get("callback")
    result = train_watched(folder, resume, no_progress, settings, watch, callback)
    folder.result.unlink()  # it would mark the run as finished, and the test deals are yet to be played
    agent = Recipe.of(folder.policy, trust=folder.trust).make(None)
    return result | {"all_settings": shared_settings(asdict(folder.read_settings()))}, agent


def _generate(plan: Plan, run: Run, place: Place, curve: _Curve) -> tuple[dict[str, Any], Agent]:
    name, seed = run.entry.algo, plan.seed_of(run)
    factory = imported(name)
    folder = {"folder": place.folder} if "folder" in inspect.signature(factory).parameters else {}
    settings = dict(run.entry.settings)
    if isinstance(settings.get("deals"), str):  # An env takes a range, but not its text.
        settings["deals"] = pool_of(settings["deals"])
    steps, agent, seconds, cpu_seconds = 0, None, 0.0, 0.0
    started, cpu_started = wall_time(), cpu_time()
    updates = factory(env=run.env, steps=plan.steps, seed=seed, **settings, **folder)
    if not isinstance(updates, Iterator):
        raise ValueError(f"{name} must yield (steps, agent) as it learns, but returned {updates!r}")
    for update in updates:
        seconds += wall_time() - started
        cpu_seconds += cpu_time() - cpu_started
        if not isinstance(update, tuple) or len(update) != 2:
            raise ValueError(f"{name} must yield (steps, agent), not {update!r}")
        steps = whole_number(f"the steps that {name} yields", update[0], steps, 2**63)
        agent = checked_agent(update[1], f"what {name} yields")
        curve.look(steps, cpu_seconds, agent)
        started, cpu_started = wall_time(), cpu_time()
        if steps >= plan.steps:
            break
    if agent is None:
        raise ValueError(f"{name} yielded no agent")
    about = {"format": FORMAT, "env": run.env, "algo": name, "seed": seed}
    return {**about, "steps": steps, "seconds": seconds, "cpu_seconds": cpu_seconds}, agent


def play_reference(task: tuple[Plan, str, Rules, bool, Provenance], place: Place) -> dict[str, Any]:
    plan, agent, rules, trust_code, provenance = task
    check_unedited([] if place.inputs else [agent], provenance, [])
    player = place.inputs.get("agent", agent)
    played = evaluate(
        player, rules, games=plan.games, trust_code=trust_code, progress=lambda _, share: place.report(share)
    )
    return played.summary() | {"agent": agent, **provenance}
