"""The report's figures."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, StrMethodFormatter

from spider_agents.benchmarking.plan import Plan
from spider_agents.benchmarking.reports.estimates import interquartile_mean
from spider_agents.benchmarking.reports.figures.style import (
    BLACK,
    GREY,
    LINE,
    Legend,
    saved,
    short,
    stacked,
    styled,
    wrapped,
)
from spider_agents.benchmarking.reports.merging import Comparison
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, best_first, groups
from spider_agents.benchmarking.reports.verdicts import corrected_for, shown_differences
from spider_agents.benchmarking.results import Benchmark, Row, select

_LABELS = {"mean_score": "score", "win_rate": "games won"}
_MOST_PAIRED = 10  # more would not fit a column


def draw_all(comparison: Comparison, results: Benchmark) -> dict[str, bytes]:
    """Return every figure as PNG and as PDF bytes, by file name."""
    plan, legend = comparison.plan, Legend(comparison, results)
    with styled([*legend.names, *(row["name"] for row in results.references)]):
        figures = {
            "curves-by-steps": curves(plan, results, legend, "steps", "mean_score"),
            "wins-by-steps": curves(plan, results, legend, "steps", "win_rate"),
            "curves-by-time": curves(plan, results, legend, "cpu_seconds", "mean_score"),
            "intervals": _intervals(results, legend),
            "profiles": _profiles(results, legend),
        }
        if differences := shown_differences(results):
            figures["differences"] = _differences(results, differences, legend)
        if _envs_in(results.improvement):
            figures["improvement"] = _improvement(results, legend)
        return {
            f"{name}.{kind}": saved(each, kind) for name, each in figures.items() for kind in ("png", "pdf")
        }


def _envs_in(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(row["env"] for row in rows if row["env"] != ALL_ENVS))


def _formatter(metric: str) -> Any:
    return (lambda share, _: f"{round(100 * share, 6):g}%") if metric == "win_rate" else "{x:,.0f}"


def curves(plan: Plan, results: Benchmark, legend: Legend, across: str, metric: str) -> Figure:
    envs = _envs_in(results.profiles)
    figure, panels = legend.above(envs, 1.65)
    for axes, env in zip(panels, envs, strict=True):
        for place, name in enumerate(legend.names):
            if points := select(results.curves, env=env, name=name):
                x, runs = _curves_of_runs(plan, points, across, metric)
                middle, low, high = np.array([interquartile_mean([each]) for each in runs], float).T
                look, every = legend.look(name), max(len(x) // 5, 1)
                axes.fill_between(x, low, high, color=look["color"], alpha=0.16, linewidth=0)
                if np.isnan(low).all():
                    axes.plot(x, runs, color=look["color"], alpha=0.3, linewidth=0.4)
                axes.plot(x, middle, markevery=(place % every, every), **look)
        fixed = select(results.references, env=env)
        top = max(row[metric] for row in (*select(results.curves, env=env), *fixed)) or 1
        _reference_lines(axes, fixed, metric, top)
        axes.set(ylabel=_LABELS[metric], ylim=(-0.04 * top, 1.05 * top))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(
            EngFormatter(sep="") if across == "steps" else StrMethodFormatter("{x:,g}")
        )
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=across == "steps"))
        axes.yaxis.set_major_formatter(_formatter(metric))
        axes.grid()
    panels[-1].set_xlabel("steps" if across == "steps" else "CPU seconds of training")
    return figure


def on_grid(plan: Plan, points: Sequence[Row], column: str) -> list[float]:
    """Return, for each fraction of the budget, the value of the next snapshot, or else of the last."""
    shares = [plan.share(point["steps"]) for point in points]
    due = np.searchsorted(shares, np.arange(plan.curve_points) + 1).clip(max=len(points) - 1)
    return [points[i][column] for i in due]


def _curves_of_runs(plan: Plan, points: Sequence[Row], across: str, metric: str) -> tuple[Any, Any]:
    """Return x, and for each x the values of all runs."""
    runs = [select(points, seed=seed) for seed in dict.fromkeys(point["seed"] for point in points)]
    x = np.mean([on_grid(plan, run, across) for run in runs], 0)
    return x, np.transpose([on_grid(plan, run, metric) for run in runs])


def _reference_lines(axes: Axes, references: Sequence[Row], metric: str, top: float) -> None:
    height = -np.inf
    for row in sorted(references, key=lambda row: row[metric]):
        axes.axhline(row[metric], color=GREY, linewidth=0.4, zorder=1)
        height = max(row[metric], height + 0.075 * top)  # labels of close lines must not overlap
        place = axes.get_yaxis_transform()
        axes.text(1.015, height, short(row["name"], 16), transform=place, color=GREY, size=6.5, va="center")


def _intervals(results: Benchmark, legend: Legend) -> Figure:
    envs = _envs_in(results.profiles)
    labels = {name: wrapped(label, 20) for name, label in legend.labels.items()}
    shown = [[name for name in legend.names if select(results.profiles, env=env, name=name)] for env in envs]
    heights = [[LINE * (labels[name].count("\n") + 1.3) for name in names] for names in shown]
    sizes = list(map(sum, heights))
    figure, panels = stacked(envs, 2, sum(sizes) + 0.45 * len(envs) + 0.2, sharey="row", height_ratios=sizes)
    for row, env, names, height in zip(panels, envs, shown, heights, strict=True):
        places = np.cumsum(height) - np.divide(height, 2)
        for axes, metric in zip(row, _LABELS, strict=True):
            for name, y in zip(names, places, strict=True):
                (each,), colour = (
                    select(results.summary, env=env, name=name, metric=metric),
                    legend.look(name)["color"],
                )
                if each["low"] is not None:
                    axes.barh(y, each["high"] - each["low"], LINE, each["low"], color=colour, alpha=0.4)
                seeds = [run[metric] for run in select(results.runs, env=env, name=name)]
                axes.plot(seeds, [y] * len(seeds), "o", color=GREY, markersize=1.8, markeredgewidth=0)
                axes.vlines(each["iqm"], y - LINE / 2, y + LINE / 2, color=BLACK, linewidth=0.8, zorder=3)
            axes.use_sticky_edges = False
            left, right = axes.get_xlim()
            margin, most = 0.04 * (right - left), 1 if metric == "win_rate" else np.inf
            axes.set_xlim(max(left, -margin), min(right, most + margin))  # no tick at -5% if none won
            axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10], integer=metric != "win_rate"))
            axes.xaxis.set_major_formatter(_formatter(metric))
            axes.tick_params(axis="y", length=0)
            axes.grid()
        row[0].set_yticks(places, [labels[name] for name in names])
        row[0].set_ylim(sum(height), 0)
    for axes, label in zip(panels[-1], _LABELS.values(), strict=True):
        axes.set_xlabel(label)
    return figure


def _score_ticks(axes: Axes, env: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=env != ALL_ENVS))
    axes.xaxis.set_major_formatter("{x:,g}")


def _differences(results: Benchmark, shown: Sequence[Row], legend: Legend) -> Figure:
    by_env = {env: select(shown, env=env) for env in _envs_in(shown)}
    baselines = {row["baseline"] for row in shown}

    def label(row: Row) -> str:
        against = f"\nagainst {short(row['baseline'], 100)}" * (len(baselines) > 1)
        return "\n".join(wrapped(part, 22) for part in f"{legend.labels[row['name']]}{against}".split("\n"))

    heights = [[LINE * (label(row).count("\n") + 1.5) for row in rows] for rows in by_env.values()]
    sizes = list(map(sum, heights))
    figure, panels = stacked(list(by_env), 1, sum(sizes) + 0.5 * len(sizes) + 0.4, height_ratios=sizes)
    for axes, (env, rows), height in zip(panels[:, 0], by_env.items(), heights, strict=True):
        places = np.cumsum(height) - np.divide(height, 2)
        for row, y in zip(rows, places, strict=True):
            look = legend.look(row["name"], linestyle="", marker="o", markersize=4)
            if row["low"] is None:
                (zero,) = select(results.summary, env=env, name=row["baseline"], metric="mean_score")
                ours, theirs = (
                    [run["mean_score"] - zero["iqm"] for run in select(results.runs, env=env, name=name)]
                    for name in (row["name"], row["baseline"])
                )
                axes.plot(ours, [y] * len(ours), "o", color=GREY, markersize=1.8, markeredgewidth=0)
                axes.vlines(theirs, y + 0.3 * LINE, y + 0.55 * LINE, color=GREY, linewidth=0.5)
            else:
                axes.hlines(y, row["low"], row["high"], color=look["color"], linewidth=1.3)
            look["markerfacecolor"] = "white" if row["verdict"] == "undecided" else None
            axes.plot(row["difference"], y, **look)
            size = f"{row['difference']:+,.0f}".replace("-", "\N{MINUS SIGN}")
            axes.text(1.02, y, size, transform=axes.get_yaxis_transform(), size=7, va="center")
        axes.axvline(0, color=BLACK, linewidth=0.6, zorder=1)
        axes.set_yticks(places, list(map(label, rows)))
        axes.set_ylim(sum(height), 0)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        _score_ticks(axes, env)
    against = short(shown[0]["baseline"], 100) if len(baselines) == 1 else "the baseline"
    level = f"\n95% intervals{corrected_for(len(results.differences))}" * any(
        row["low"] is not None for row in shown
    )
    figure.supxlabel(wrapped(f"difference in score from {against}", 55) + level, size=7)
    return figure


def _profiles(results: Benchmark, legend: Legend) -> Figure:
    envs = {title: env for title, env in groups(results).items() if select(results.profiles, env=env)}
    figure, panels = legend.above(list(envs), 1.4)
    for axes, env in zip(panels, envs.values(), strict=True):
        for place, name in enumerate(legend.names):
            if not (rows := select(results.profiles, env=env, name=name)):
                continue
            x, *shares = (
                np.array([row[key] for row in rows], float) for key in ("threshold", "share", "low", "high")
            )
            margin = 0.04 * (x[-1] - x[0] or abs(x[0]) or 1)
            x, (share, low, high) = (
                np.r_[x[0] - margin, x, x[-1] + margin],
                (np.r_[1, each, 0] for each in shares),
            )
            look = legend.look(name, marker="")
            # At 0% and 100% the bands of all entries would pile up, and hide the lines.
            falls = (share < 1) & np.r_[True, share[:-1] > 0]
            axes.fill_between(x, low, high, falls, step="post", color=look["color"], alpha=0.16, linewidth=0)
            axes.step(x, share, where="post", **look)
            # Markers sit where a line falls, since all lines run together at the top and the bottom.
            levels = np.array([0.2, 0.5, 0.8]) + 0.05 * (place % 4 - 1.5)
            axes.plot(x[np.searchsorted(-share, -levels)], levels, **legend.look(name, linestyle=""))
        axes.set(ylabel="runs above", ylim=(-0.03, 1.03), xmargin=0)
        _score_ticks(axes, env)
        axes.yaxis.set_major_formatter(_formatter("win_rate"))
        axes.grid()
    panels[-1].set_xlabel("score")
    return figure


def _improvement(results: Benchmark, legend: Legend) -> Figure:
    envs, best = _envs_in(results.improvement), best_first(results.summary)
    shown = [
        [name for name in best if select(results.improvement, env=env, first=name)][:_MOST_PAIRED]
        for env in envs
    ]
    labels = [
        [f"{wrapped(legend.labels[name], 18)} ({ascii_uppercase[i]})" for i, name in enumerate(names)]
        for names in shown
    ]
    sizes = [LINE * len(each) * (max(label.count("\n") for label in each) + 1.4) for each in labels]
    figure, panels = stacked(envs, 1, sum(sizes) + 0.45 * len(envs) + 0.3, height_ratios=sizes)
    for axes, env, names, label in zip(panels[:, 0], envs, shown, labels, strict=True):
        probs = np.full((len(names), len(names)), np.nan)
        for row in select(results.improvement, env=env):
            if row["first"] in names and row["second"] in names:
                y, x, prob = names.index(row["first"]), names.index(row["second"]), row["probability"]
                probs[y, x] = prob
                colour = "white" if prob > 0.65 else BLACK
                axes.text(x, y, f"{100 * prob:.0f}", ha="center", va="center", size=6.5, color=colour)
        edges = np.arange(len(names) + 1) - 0.5
        axes.pcolormesh(
            edges, edges, probs, cmap="Blues", vmin=-0.1, vmax=1.1, edgecolor="white", linewidth=1
        )
        axes.set_xticks(range(len(names)), list(ascii_uppercase[: len(names)]))
        axes.set_yticks(range(len(names)), label)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.supxlabel("% chance that a run of the row beats one of the column", size=7)
    return figure
