"""Algorithms against each other: many runs under one protocol, and a report."""

from collections.abc import Iterable
from typing import Any

from spider_agents.algorithms import make_settings
from spider_agents.benchmarking.folder import BenchmarkFolder
from spider_agents.benchmarking.inputs import Inputs
from spider_agents.benchmarking.plan import make_plan
from spider_agents.benchmarking.plan_file import read_plan_file
from spider_agents.benchmarking.reports import load_benchmark, report, report_in_place
from spider_agents.benchmarking.results import Benchmark
from spider_agents.benchmarking.schedule import finish
from spider_agents.parallel.jobs import job_count
from spider_agents.parallel.ray_session import checked_for_ray
from spider_agents.support.progress import Progress, no_progress
from spider_agents.training.runs import check_device
from spider_gym.support.checks import flag
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike

__all__ = ["Benchmark", "benchmark", "load_benchmark", "report"]


def benchmark(
    out: PathLike,
    file: PathLike | None = None,
    *,
    jobs: int = 0,
    ray: str | None = None,
    upload: Iterable[PathLike] = (),
    trust_code: bool = False,
    progress: Progress = no_progress,
    **keys: Any,
) -> Benchmark:
    """Run a benchmark in the folder `out`, or grow the one there, and write its report.

    `keys` are those of the TOML `file`, and override it: `algos`, `envs`, `steps`, `seeds`, `games`, `sweep`,
    `track` and the others of docs/benchmark.md. Runs use `jobs` processes (0: every core), or the Ray
    cluster at the address `ray`, which gets your code, the files that settings name, and those in `upload`.
    A run that fails raises nothing: it is listed in the result's `failures`.
    A model of `init` or `references` that has a user's network needs `trust_code`.
    """
    require("benchmark", "A benchmark")
    given, jobs = (read_plan_file(file) if file is not None else {}) | keys, job_count(jobs)
    plan = make_plan(given, flag("trust_code", trust_code))
    uploads = checked_for_ray(ray, upload, [entry.device for entry in plan.entries])
    folder = BenchmarkFolder(out)
    whole = folder.grown(plan)  # another protocol is refused first
    if stored := folder.plan():
        folder.check_no_renamed_runs(stored)
    inputs = Inputs(plan, folder, trust_code)
    inputs.check_results(whole)
    if ray in (None, "local"):  # a cluster may have a device that this machine lacks
        for run in plan.runs():
            if run.entry.uses_train and "device" in run.entry.settings and not folder.result(plan, run):
                check_device(make_settings(run.entry.run_settings))
    with folder.claimed(plan) as whole:
        failures = finish(plan, whole, folder, inputs, jobs, ray, uploads, progress)
        progress("writing the report", 1.0)
        return report_in_place(folder, failures)
