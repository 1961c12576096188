"""Resuming or setting aside what earlier attempts, and users, left in the folders of unfinished jobs."""

from pathlib import Path
from typing import Any

from spider_agents.algorithms import ALGORITHMS
from spider_agents.benchmarking import teacher
from spider_agents.benchmarking.entry import Entry
from spider_agents.benchmarking.folder import BenchmarkFolder
from spider_agents.benchmarking.inputs import defaults_of
from spider_agents.benchmarking.plan import Plan, Run
from spider_agents.benchmarking.provenance import Provenance, changes_since, differences, unrecorded
from spider_agents.support.folders import is_occupied
from spider_agents.support.own_code import Trust
from spider_agents.training.run_folder import FORMAT, RunFolder, steps_in
from spider_gym.support.files import notify, read_json


def clear_run(
    plan: Plan, benchmark: BenchmarkFolder, run: Run, trust: Trust, now: Provenance, resumes: bool
) -> None:
    """Leave the run's folder empty, or with a checkpoint that leads to the protocol's result."""
    folder = RunFolder(benchmark.run(run), trust)
    if not folder.path.is_dir():
        return
    with folder.locked():
        if not is_occupied(folder.path):
            folder.snapshots.unlink(missing_ok=True)
            return
        try:
            if not resumes or not run.entry.uses_train:
                raise ValueError("it has not finished, and cannot go on from there")
            _check_resumable(plan, run, folder)
            _check_provenance(benchmark, run, folder, now)
            return
        except (KeyError, TypeError, ValueError) as error:
            why = str(error)
    benchmark.set_aside(folder.path, why)


def _check_resumable(plan: Plan, run: Run, folder: RunFolder) -> None:
    stored = folder.read_settings()
    if stored.steps != plan.steps:
        raise ValueError(f"its budget is no longer the benchmark's {plan.steps:,} steps")
    if not folder.snapshots.exists() or not folder.checkpoint.exists():
        raise ValueError("it has neither a benchmark's result, nor a checkpoint with its snapshots")
    folder.resumed_settings({key: value for key, value in plan.settings(run).items() if key != "init"})
    folder.read_log()
    before, steps = steps_in(folder.read_checkpoint(stored)[0], stored)
    watched = max((point["steps"] for point in read_json(folder.snapshots, FORMAT)["points"]), default=0)
    if before >= plan.steps or plan.share(steps) > plan.share(watched):
        raise ValueError("it was trained further outside the benchmark")


def _check_provenance(benchmark: BenchmarkFolder, run: Run, folder: RunFolder, now: Provenance) -> None:
    inputs = map(run.entry.settings.get, ("init", "dataset"))
    then = benchmark.with_inputs(read_json(folder.snapshots, FORMAT), *inputs) | benchmark.begun_with(run)
    if unknown := unrecorded(then, now, run.entry):
        raise ValueError(f"it does not say whether {unknown[0]} has changed")
    if changed := differences(then, now):
        raise ValueError(changes_since(changed, "it began"))


def earlier_defaults(whole: Plan, benchmark: BenchmarkFolder, entry: Entry) -> dict[str, Any]:
    """Return the defaults that a built-in algorithm had in this entry's runs, where they have changed."""
    if entry.algo not in ALGORITHMS:
        return {}
    runs = (run for run in whole.runs() if run.entry.name == entry.name)
    begun = next(
        filter(None, (benchmark.result(whole, run) or benchmark.begun_with(run) for run in runs)), {}
    )
    now, then = defaults_of(entry), begun.get("all_settings", {})
    changed = {key: value for key, value in then.items() if now.get(key, value) != value}
    if changed:
        words = ", ".join(f"{key}={value}" for key, value in changed.items())
        notify(f"{entry.name} began with other defaults than today's, and its new runs keep them: {words}")
    return changed


def clear_teacher(benchmark: BenchmarkFolder, place: Path) -> None:
    """Leave the teacher's folder empty, or with a sound dataset of today's teacher."""
    from spider_agents.offline.examples import Dataset

    if not is_occupied(place):
        return
    try:
        if not teacher.marker_in(place).exists():
            raise ValueError("it has not finished")
        if read_json(teacher.marker_in(place), teacher.FORMAT).get("checksum") != teacher.shipped_checksum():
            raise ValueError("it holds the games of another release's teacher")
        for _ in Dataset(str(teacher.dataset_in(place))).examples(gamma=1):
            pass
    except ValueError as error:
        benchmark.set_aside(place, str(error))
