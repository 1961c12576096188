"""A benchmark's results as tidy lists of rows, as `pandas.DataFrame` takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from spider_agents.benchmarking.folder import BenchmarkFolder
from spider_agents.benchmarking.plan import Plan, Run

Row = dict[str, Any]

ALL_ENVS = "all"
MOST_SHOWN = 16  # in the plots, and compared pair by pair
METRICS = ("mean_score", "curve_area", "win_rate", "cpu_seconds")


@dataclass(frozen=True, repr=False)
class Benchmark:
    report: Path  # report.md, beside the plots and a CSV file for each list
    runs: list[Row]
    curves: list[Row]
    summary: list[Row]
    improvement: list[Row]
    references: list[Row]
    failures: dict[str, str]  # why each job failed

    def __repr__(self) -> str:
        return f"<Benchmark: {len(self.runs)} runs finished, {len(self.failures)} jobs failed>"


def select(rows: Sequence[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def best_first(summary: Sequence[Row]) -> list[str]:
    """The names of the entries with the best scores."""
    rows = sorted(select(summary, metric="mean_score"), key=lambda row: (row["env"] != ALL_ENVS, row["rank"]))
    return list(dict.fromkeys(row["name"] for row in rows))[:MOST_SHOWN]


def on_grid(plan: Plan, points: Sequence[Row], column: str) -> list[float]:
    """For each share of the budget, the value of the snapshot that was due: the next one, or the last."""
    shares = [plan.share(point["steps"]) for point in points]
    due = np.searchsorted(shares, np.arange(plan.curve_points) + 1).clip(max=len(points) - 1)
    return [points[i][column] for i in due]


def gather(plan: Plan, folder: BenchmarkFolder, failures: dict[str, str]) -> Benchmark:
    runs, curves = [], []
    for run in sorted(plan.runs(), key=lambda run: (plan.envs.index(run.env), plan.entries.index(run.entry))):
        if result := folder.result(run):
            about = {"env": run.env, "name": run.entry.name, "algo": run.entry.algo, "number": run.number}
            runs.append(about | _run_metrics(plan, run, result))
            curves += [about | point for point in result["curve"]]
    pooled = {key: None for run in runs for key in run if key.startswith("pool_")}
    runs = [
        {key: run[key] for key in run if key not in pooled} | {key: run.get(key) for key in pooled}
        for run in runs
    ]
    references = [
        {"env": env, "name": agent, **_game_metrics(played)}
        for env in plan.envs
        for agent in plan.references
        if (played := folder.reference_result(agent, env))
    ]
    summary = list(_summary(plan, runs))
    best = best_first(summary)
    improvement = list(_improvement(plan, [run for run in runs if run["name"] in best]))
    return Benchmark(folder.path / "report.md", runs, curves, summary, improvement, references, failures)


def _game_metrics(played: Row) -> Row:
    return {key: played[key] for key in ("games", "win_rate", "mean_score", "moves_per_win")}


def _run_metrics(plan: Plan, run: Run, result: Row) -> Row:
    swept = dict.fromkeys(key for entry in plan.entries for key in entry.settings)
    return {
        **{key: result[key] for key in ("seed", "steps", "cpu_seconds")},
        **_game_metrics(result["evaluation"]),
        "curve_area": fmean(point["mean_score"] for point in result["curve"]),
        "notes": "; ".join(result["evaluation"]["notes"]),
        **{f"set_{key}": run.entry.settings.get(key) for key in swept},
        **{f"pool_{key}": result["pool"][key] for key in ("win_rate", "mean_score") if "pool" in result},
    }


def _samples(
    plan: Plan, runs: Sequence[Row], metric: str
) -> Iterator[tuple[str, dict[str, list[list[float]]]]]:
    """For each env, and then all together: each entry that has runs there, and their metrics by env."""
    groups = {env: (env,) for env in plan.envs} | ({ALL_ENVS: plan.envs} if len(plan.envs) > 1 else {})
    for group, envs in groups.items():
        samples = {
            entry.name: [[row[metric] for row in select(runs, env=env, name=entry.name)] for env in envs]
            for entry in plan.entries
        }
        yield group, {name: sample for name, sample in samples.items() if all(sample)}


def _summary(plan: Plan, runs: Sequence[Row]) -> Iterator[Row]:
    from spider_agents.benchmarking.estimates import interquartile_mean

    for metric in METRICS:
        sign = -1 if metric == "cpu_seconds" else 1
        for env, samples in _samples(plan, runs, metric):
            estimates = {name: interquartile_mean(sample) for name, sample in samples.items()}
            for name, (value, low, high) in estimates.items():
                rank = 1 + sum(sign * other.value > sign * value for other in estimates.values())
                about = {"env": env, "name": name, "metric": metric, "runs": sum(map(len, samples[name]))}
                yield {**about, "iqm": value, "low": low, "high": high, "rank": rank}


def _improvement(plan: Plan, runs: Sequence[Row]) -> Iterator[Row]:
    from spider_agents.benchmarking.estimates import p_value, probability_of_improvement

    for env, samples in _samples(plan, runs, "mean_score"):
        for first, second in permutations(samples, 2):
            value, low, high = probability_of_improvement(samples[first], samples[second])
            p = None if env == ALL_ENVS else p_value(samples[first][0], samples[second][0])
            about = {"env": env, "first": first, "second": second}
            yield {**about, "probability": value, "low": low, "high": high, "p_value": p}
