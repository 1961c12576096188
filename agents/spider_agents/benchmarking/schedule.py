"""Running the jobs whose results a benchmark's folder still lacks."""

from collections.abc import Sequence
from contextlib import closing, suppress
from heapq import nlargest
from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.algorithms import make_settings
from spider_agents.benchmarking import teacher
from spider_agents.benchmarking.entry import code_of, files_of, inputs_of
from spider_agents.benchmarking.folder import BenchmarkFolder
from spider_agents.benchmarking.inputs import Inputs
from spider_agents.benchmarking.leftovers import clear_run, clear_teacher, earlier_defaults
from spider_agents.benchmarking.plan import Plan, Run
from spider_agents.benchmarking.run import Task, learn, play_reference
from spider_agents.parallel.jobs import Done, Failure, Job, Workers, gpus_for
from spider_agents.parallel.local_workers import LocalWorkers
from spider_agents.parallel.ray_workers import ray_workers
from spider_agents.registry import is_model
from spider_agents.support.own_code import Trust
from spider_agents.support.progress import Progress
from spider_agents.training.memory import check_fits, peak_memory
from spider_agents.training.run_folder import RESULT_FILE
from spider_agents.variants import name_of
from spider_gym import Rules
from spider_gym.support.files import write_atomically, write_json

# Rough CPU seconds, which only weigh the jobs against each other for the time left.
_STEP, _GAME, _SEARCHED_GAME = 2e-5, 0.02, 0.4


class _Work(NamedTuple):
    name: str
    job: Job
    cost: float
    error_file: Path
    result_file: Path | None = None  # for what the job returns
    needs: str | None = None  # the name of earlier work


def _run_work(plan: Plan, folder: BenchmarkFolder, kept: Inputs, run: Run, defaults: dict[str, Any]) -> _Work:
    inputs, needs, settings = inputs_of(run.entry), None, run.entry.settings
    if "init" in inputs:
        inputs["init"] = kept.copy_of(str(settings["init"]))
    if run.entry.needs_teacher:
        kind = _dataset_kind(run)
        inputs["dataset"], needs = teacher.dataset_in(folder.dataset(*kind)), _dataset_name(*kind)
    task = Task(plan, run, _trust(kept, run), kept.entries[run.entry.name], files_of(run.entry), defaults)
    job = Job(learn, task, inputs, folder.run(run), RESULT_FILE, gpus_for(run.entry.device))
    cost = plan.steps * _STEP + plan.games * _GAME
    return _Work(run.name, job, cost, folder.run(run).with_suffix(".error.txt"), needs=needs)


def _trust(kept: Inputs, run: Run) -> Trust:
    return kept.trust_code or code_of(run.entry)


def _dataset_kind(run: Run) -> tuple[Rules, str]:
    """Return the rules and the observation of the dataset that a run needs."""
    return run.rules, make_settings(run.entry.run_settings).observation


def _dataset_name(rules: Rules, observation: str) -> str:
    return f"the teacher's dataset for {name_of(rules)}" + f", as {observation}" * (observation != "features")


def _dataset_work(plan: Plan, folder: BenchmarkFolder, rules: Rules, observation: str) -> _Work:
    place, name = folder.dataset(rules, observation), _dataset_name(rules, observation)
    job = Job(teacher.record, (plan, rules, observation), {}, place)
    cost = teacher.episodes(plan) * 2 * _GAME
    return _Work(name, job, cost, place.with_suffix(".error.txt"), teacher.marker_in(place))


def _reference_work(plan: Plan, folder: BenchmarkFolder, kept: Inputs, agent: str, rules: Rules) -> _Work:
    inputs = {"agent": kept.copy_of(agent)} if is_model(agent) else {}
    job = Job(play_reference, (plan, agent, rules, kept.trust_code, kept.references[agent]), inputs)
    file = folder.reference_file(agent, rules)
    cost = plan.games * (_SEARCHED_GAME if agent == "search" else _GAME)
    return _Work(f"{agent} on {name_of(rules)}", job, cost, file.with_suffix(".error.txt"), file)


def finish(
    plan: Plan,
    whole: Plan,
    folder: BenchmarkFolder,
    kept: Inputs,
    jobs: int,
    ray: str | None,
    upload: Sequence[Path],
    progress: Progress,
) -> dict[str, str]:
    """Run `plan`, a part of the folder's `whole` one, and return why each failed job did."""
    runs = [run for run in plan.runs() if not folder.result(plan, run)]
    if ray is None:
        _check_memory(plan, runs, jobs)
    taught = list(dict.fromkeys(_dataset_kind(run) for run in runs if run.entry.needs_teacher))
    for kind in taught:
        clear_teacher(folder, folder.dataset(*kind))
    datasets = [
        _dataset_work(plan, folder, *kind)
        for kind in taught
        if not teacher.marker_in(folder.dataset(*kind)).exists()
    ]
    growing = {run.entry.name: run.entry for run in runs}
    defaults = {name: earlier_defaults(whole, folder, entry) for name, entry in growing.items()}
    rest = [_run_work(plan, folder, kept, run, defaults[run.entry.name]) for run in runs]
    rest += [
        _reference_work(plan, folder, kept, agent, rules)
        for agent in plan.references
        for rules in plan.tasks().values()
        if not folder.reference(plan, agent, rules)
    ]
    if not rest:
        return {}
    tracker = _Tracker([*datasets, *rest], len(plan.runs()) - len(runs), progress)
    names = [*(name for entry in plan.entries for name in code_of(entry)), *plan.references, *kept.code()]
    files = [*upload, *(Path(file) for entry in plan.entries for file in files_of(entry))]
    with closing(LocalWorkers(jobs)) if ray is None else ray_workers(ray, names, files) as workers:
        for run in runs:
            clear_run(plan, folder, run, _trust(kept, run), kept.entries[run.entry.name], resumes=ray is None)
        tracker.do(datasets, workers)
        for work in rest:
            if work.needs in tracker.failures:
                tracker.end(work, Failure(f"it needs {work.needs}"))
        tracker.do([work for work in rest if work.name not in tracker.failures], workers)
    return {
        work.name: tracker.failures[work.name] for work in (*datasets, *rest) if work.name in tracker.failures
    }


def _check_memory(plan: Plan, runs: Sequence[Run], jobs: int) -> None:
    """Check that the largest runs fit in memory, as many as may be at work together."""
    settings = [make_settings(plan.settings(run)) for run in runs if run.entry.uses_train]
    if settings:
        check_fits(*nlargest(jobs, settings, key=lambda each: sum(peak_memory(each).values())))


class _Tracker:
    def __init__(self, works: Sequence[_Work], done_before: int, progress: Progress) -> None:
        self.failures: dict[str, str] = {}
        self._progress, self._cost = progress, sum(work.cost for work in works)
        self._spent: dict[str, float] = {}
        self._ended, self._count = done_before, done_before + len(works)
        self._show()

    def do(self, works: Sequence[_Work], workers: Workers) -> None:
        for index, news in workers.run([work.job for work in works]):
            work = works[index]
            if isinstance(news, Done | Failure):
                self.end(work, news)
            else:
                self._spent[work.name] = work.cost * news
            self._show()

    def end(self, work: _Work, ending: Done | Failure) -> None:
        self._spent[work.name] = work.cost
        self._ended += 1
        if isinstance(ending, Failure):
            self.failures[work.name] = ending.cause
            with suppress(OSError):  # a full disk may be the cause
                work.error_file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(work.error_file, f"{ending.cause}\n\n{ending.details}")
            return
        work.error_file.unlink(missing_ok=True)
        if work.result_file:
            work.result_file.parent.mkdir(parents=True, exist_ok=True)
            write_json(work.result_file, ending.result)

    def _show(self) -> None:
        activity = f"{self._ended - len(self.failures)} of {self._count} jobs done"
        if self.failures:
            activity += f", {len(self.failures)} failed (latest: {next(reversed(self.failures))})"
        self._progress(activity, sum(self._spent.values()) / self._cost)
