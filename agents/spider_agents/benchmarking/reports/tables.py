"""The tables of results that are computed from a comparison's runs."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from statistics import fmean

import numpy as np

from spider_agents.benchmarking.reports import estimates
from spider_agents.benchmarking.reports.merging import Comparison, Line
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, GROUPS, best_first
from spider_agents.benchmarking.reports.settings import protocol_differences, setting_rows
from spider_agents.benchmarking.reports.verdicts import difference_rows
from spider_agents.benchmarking.results import Benchmark, Row, select
from spider_gym import EVENT_POINTS, RULES, Event, Rules

_BETTER = {
    "mean_score": 1,
    "curve_area": 1,
    "win_rate": 1,
    "cpu_seconds": -1,
    "pool_mean_score": 1,
    "gap": -1,
}
_SCORES = ("mean_score", "curve_area", "pool_mean_score", "gap")  # These are normalised over all envs.
_OF_A_POINT = ("steps", "cpu_seconds", "win_rate", "mean_score")
_THRESHOLDS = 200  # of a profile, at most

Samples = dict[str, list[list[float]]]  # by name, and then by env


def tables_of(comparison: Comparison, report: Path) -> Benchmark:
    runs, curves, games = [], [], []
    swept = list(dict.fromkeys(key for line in comparison.lines for key in line.entry.settings))
    pooled = any("pool" in result for result in comparison.results())
    for task in comparison.tasks:
        for line in comparison.lines:
            source = {"source": line.origin} if len(comparison.sources) > 1 else {}
            protocol = {"protocol": ", ".join(protocol_differences(comparison, line))}
            for run, result, rows in (each for key, each in line.runs.items() if key[0] == task):
                about = {"env": task, "name": line.name, "algo": line.entry.algo, "number": run.number}
                seed = {"seed": result["seed"]}
                budget = {"budget": comparison.plan.steps}
                runs.append(
                    about
                    | _run_metrics(line, result, swept)
                    | _pool_metrics(result, pooled)
                    | budget
                    | protocol
                    | source
                )
                curves += [
                    about | {key: point[key] for key in _OF_A_POINT} | seed for point in result["curve"]
                ]
                games += [about | seed | row._asdict() | {"won": row.won} for row in rows]
    references = [
        {"env": task, "name": played["name"], **_game_metrics(played)}
        for task in comparison.tasks
        for played in select(comparison.references, env=task)
    ]
    summary = list(_summary(comparison, runs))
    best = best_first(summary)
    scores = dict(_samples(comparison, runs, "mean_score"))
    shown = {env: {name: each[name] for name in each if name in best} for env, each in scores.items()}
    return Benchmark(
        report,
        runs,
        curves,
        summary,
        _corrected([row for env, samples in shown.items() for row in _improvement(env, samples)]),
        references,
        {name: cause for source in comparison.sources for name, cause in source.failures.items()},
        games,
        [row for env, samples in shown.items() if samples for row in _profiles(env, samples)],
        list(difference_rows(comparison.baselines, scores)),
        list(setting_rows(comparison, runs)),
    )


def _game_metrics(played: Row) -> Row:
    return {key: played[key] for key in ("games", "win_rate", "mean_score", "moves_per_win")}


def _run_metrics(line: Line, result: Row, swept: Sequence[str]) -> Row:
    return {
        **{key: result[key] for key in ("seed", "steps", "cpu_seconds")},
        **_game_metrics(result["evaluation"]),
        "curve_area": fmean(point["mean_score"] for point in result["curve"]),
        "notes": "; ".join(map(str, result["evaluation"]["notes"])),
        **{f"set_{key}": line.entry.settings.get(key) for key in swept},
        "uses": ", ".join(line.entry.uses),
        "version": result.get("versions", {}).get("spider-gym"),
    }


def _pool_metrics(result: Row, any_has_pool: bool) -> Row:
    pool = result.get("pool", {})
    gap = pool["mean_score"] - result["evaluation"]["mean_score"] if pool else None
    metrics = {"pool_win_rate": pool.get("win_rate"), "pool_mean_score": pool.get("mean_score"), "gap": gap}
    return metrics if any_has_pool else {}


def highest_scores(comparison: Comparison) -> dict[str, int]:
    """Return the sum of all points on offer in each task, by which its scores are normalised."""

    def points(rules: Rules) -> int:
        times = {Event.TURNED: 44, Event.COMPLETED: 8, Event.EMPTIED: 10, Event.WON: 1, Event.NO_JOKER: 1}
        times[Event.SECONDS_LEFT] = rules.time_limit
        return sum(EVENT_POINTS[event] * count for event, count in times.items())

    return {
        task: points(rules) for source in comparison.sources for task, rules in source.plan.tasks().items()
    }


def _overall_tasks(comparison: Comparison) -> list[str]:
    """Return the tasks of the env `all`: of the sets that entries played, the one most have in common."""
    played = [line.tasks for line in comparison.lines]

    def merit(tasks: set[str]) -> tuple[int, int, int]:
        return sum(tasks <= each for each in played), len(tasks), len(tasks & RULES.keys())

    chosen = max((tasks for tasks in played if len(tasks) > 1), key=merit, default=set())
    return [task for task in comparison.tasks if task in chosen]


def _samples(comparison: Comparison, runs: Sequence[Row], metric: str) -> Iterator[tuple[str, Samples]]:
    """Yield each task, and then all together, with the metric's samples for each entry that ran there."""
    values: dict[tuple[str, str], list[float]] = {}
    highest = highest_scores(comparison) if metric in _SCORES else {}
    for run in runs:
        if run.get(metric) is not None:
            values.setdefault((run["name"], run["env"]), []).append(run[metric])
    for group, tasks in (
        {task: [task] for task in comparison.tasks} | {ALL_ENVS: _overall_tasks(comparison)}
    ).items():
        units = {task: highest.get(task, 1) if group == ALL_ENVS else 1 for task in tasks}
        samples = {
            line.name: [[each / units[task] for each in values.get((line.name, task), [])] for task in tasks]
            for line in comparison.lines
        }
        if samples := {name: sample for name, sample in samples.items() if sample and all(sample)}:
            yield group, samples


def _summary(comparison: Comparison, runs: Sequence[Row]) -> Iterator[Row]:
    uses = {line.name: ", ".join(line.entry.uses) for line in comparison.lines}
    group = {line.name: GROUPS[bool(line.entry.uses), line.own_rule] for line in comparison.lines}
    whole = {line.name for line in comparison.lines if not comparison.lacks_snapshots(line)}
    for metric, sign in _BETTER.items():
        for env, samples in _samples(comparison, runs, metric):
            found = {name: estimates.interquartile_mean(sample) for name, sample in samples.items()}
            ranked = [name for name in found if metric != "curve_area" or name in whole]
            for name, (value, low, high) in found.items():
                rivals = [found[other].value for other in ranked if group[other] == group[name]]
                rank = 1 + sum(sign * other > sign * value for other in rivals) if name in ranked else None
                yield {
                    **{"env": env, "name": name, "metric": metric, "runs": sum(map(len, samples[name]))},
                    **{"iqm": value, "low": low, "high": high, "rank": rank},
                    **{"uses": uses[name], "group": group[name]},
                }


def _corrected(pairs: Sequence[Row]) -> list[Row]:
    """Add the p-values with Bonferroni's correction for all of these pairs, each of which is there twice."""
    tests = sum(row["p_value"] is not None for row in pairs) // 2
    return [row | {"corrected_p_value": row["p_value"] and min(1.0, tests * row["p_value"])} for row in pairs]


def _improvement(env: str, samples: Samples) -> Iterator[Row]:
    for first, second in permutations(samples, 2):
        value, low, high = estimates.probability_of_improvement(samples[first], samples[second])
        p = None if env == ALL_ENVS else estimates.p_value(samples[first][0], samples[second][0])
        about = {"env": env, "first": first, "second": second}
        yield {**about, "probability": value, "low": low, "high": high, "p_value": p}


def _profiles(env: str, samples: Samples) -> Iterator[Row]:
    """Yield the rows of each performance profile. Its thresholds are the scores, where it steps down."""
    scores = np.unique([score for sample in samples.values() for runs in sample for score in runs])
    thresholds = np.unique(np.quantile(scores, np.linspace(0, 1, _THRESHOLDS), method="nearest")).tolist()
    for name, sample in samples.items():
        profile = estimates.performance_profile(sample, thresholds)
        for threshold, (share, low, high) in zip(thresholds, profile, strict=True):
            yield {"env": env, "name": name, "threshold": threshold, "share": share, "low": low, "high": high}
