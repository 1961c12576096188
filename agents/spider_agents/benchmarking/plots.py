"""The report's figures."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from spider_agents.benchmarking.estimates import interquartile_mean
from spider_agents.benchmarking.fonts import fonts_for
from spider_agents.benchmarking.plan import Plan
from spider_agents.benchmarking.results import Benchmark, Row, best_first, on_grid, select

# Okabe and Ito's colours, which colour-blind readers tell apart, with a darker yellow and one more.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#6A3D9A", "#8C7A00")
_MARKERS = "osD^vP*"
_GREY = "#6B7280"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's names are no formulas
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9CA3AF",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "grid.color": "#ECEEF1",
    "xtick.color": "#4B5563",
    "ytick.color": "#4B5563",
    "legend.frameon": False,
}
_LABELS = {"mean_score": "score", "win_rate": "games won", "curve_area": "area under the curve"}


def draw_all(plan: Plan, results: Benchmark) -> dict[str, bytes]:
    """PNG files, by name."""
    names = [*(entry.name for entry in plan.entries), *plan.references]
    with rc_context(_STYLE), fonts_for(names):
        figures = {
            "curves-by-steps.png": _curves(plan, results, by_time=False),
            "curves-by-time.png": _curves(plan, results, by_time=True),
            "intervals.png": _intervals(plan, results),
        }
        if results.improvement:
            figures["improvement.png"] = _improvement(plan, results)
        return {name: _png(figure) for name, figure in figures.items()}


def _png(figure: Figure) -> bytes:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=110, metadata={"Software": None})
    return picture.getvalue()


def _short(name: str) -> str:
    return name if len(name) <= 48 else f"{name[:22]}…{name[-25:]}"


def _look(names: Sequence[str], name: str) -> dict[str, Any]:
    place = names.index(name)
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


def _names(plan: Plan, results: Benchmark) -> list[str]:
    best = best_first(results.summary)
    return [entry.name for entry in plan.entries if entry.name in best]


def _formatter(metric: str) -> Any:
    return PercentFormatter(1, decimals=0) if metric == "win_rate" else StrMethodFormatter("{x:,.0f}")


def _curves(plan: Plan, results: Benchmark, by_time: bool) -> Figure:
    names = _names(plan, results)
    columns = 4 if max(map(len, names)) <= 20 and len(plan.envs) > 1 else 2
    size = (1.8 + 4.6 * len(plan.envs), 6.4 + 0.22 * len(names) / columns)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(2, len(plan.envs), sharex=True, sharey="row", squeeze=False)
    for column, env in enumerate(plan.envs):
        panels[0, column].set_title(env, loc="left")
        panels[1, column].set_xlabel("CPU seconds of training" if by_time else "steps")
        for axes, metric in zip(panels[:, column], ("mean_score", "win_rate"), strict=True):
            for name in names:
                if points := select(results.curves, env=env, name=name):
                    x, middle, low, high = _curve(plan, points, metric, by_time)
                    look = _look(names, name)
                    axes.fill_between(x, low, high, color=look["color"], alpha=0.16, linewidth=0)
                    axes.plot(x, middle, linewidth=1.8, markersize=3.5, **look)
            axes.grid()
            axes.yaxis.set_major_formatter(_formatter(metric))
    top = max(row["mean_score"] for row in (*results.curves, *results.references)) or 1
    for row, metric, high in ((panels[0], "mean_score", top), (panels[1], "win_rate", 1)):
        row[0].set(ylabel=_LABELS[metric], ylim=(-0.03 * high, 1.04 * high))
        for axes, env in zip(row, plan.envs, strict=True):
            _reference_lines(axes, select(results.references, env=env), metric, high)
    panels[0, 0].set_xlim(left=0)
    panels[0, 0].xaxis.set_major_formatter(StrMethodFormatter("{x:,g}") if by_time else EngFormatter(sep=""))
    handles = [Line2D([], [], markersize=4, linewidth=2, **_look(names, name)) for name in names]
    # The space keeps a name that starts with an underscore, which Matplotlib would leave out.
    figure.legend(handles, [f" {_short(name)}" for name in names], loc="outside lower center", ncols=columns)
    return figure


def _curve(plan: Plan, points: Sequence[Row], metric: str, by_time: bool) -> Any:
    """Four rows: x, the IQM over seeds, and the two ends of its interval."""
    seeds = [select(points, number=number) for number in sorted({point["number"] for point in points})]
    x = np.mean([on_grid(plan, seed, "cpu_seconds" if by_time else "steps") for seed in seeds], 0)
    values = np.transpose([on_grid(plan, seed, metric) for seed in seeds])
    return [x, *np.array([interquartile_mean([each]) for each in values], float).T]


def _reference_lines(axes: Axes, references: Sequence[Row], metric: str, top: float) -> None:
    height = -np.inf
    for row in sorted(references, key=lambda row: row[metric]):
        axes.axhline(row[metric], color=_GREY, linewidth=0.9, linestyle=(0, (4, 3)), zorder=1)
        height = max(row[metric], height + 0.052 * top)  # labels of close lines must not overlap
        place = axes.get_yaxis_transform()
        axes.text(1.01, height, _short(row["name"]), transform=place, color=_GREY, size=8.5, va="center")


def _intervals(plan: Plan, results: Benchmark) -> Figure:
    names, metrics = _names(plan, results), ("mean_score", "curve_area", "win_rate")
    figure = Figure(figsize=(11, (1.15 + 0.27 * len(names)) * len(plan.envs)), layout="constrained")
    panels = figure.subplots(len(plan.envs), len(metrics), sharey=True, squeeze=False)
    for row, env in zip(panels, plan.envs, strict=True):
        row[0].set_title(env, loc="left")
        for axes, metric in zip(row, metrics, strict=True):
            for each in select(results.summary, env=env, metric=metric):
                if each["name"] not in names:
                    continue
                y, colour = names.index(each["name"]), _look(names, each["name"])["color"]
                if each["low"] is not None:
                    axes.barh(y, each["high"] - each["low"], 0.64, each["low"], color=colour, alpha=0.35)
                seeds = [run[metric] for run in select(results.runs, env=env, name=each["name"])]
                axes.plot(seeds, [y] * len(seeds), "o", color=colour, markersize=3.5, markeredgewidth=0)
                axes.vlines(each["iqm"], y - 0.32, y + 0.32, color="#111827", linewidth=1.2)
            axes.use_sticky_edges = False
            axes.set_xlabel(_LABELS[metric])
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=metric != "win_rate"))
            axes.xaxis.set_major_formatter(
                PercentFormatter(1) if metric == "win_rate" else _formatter(metric)
            )
            axes.tick_params(axis="y", length=0)
            axes.grid()
    panels[0, 0].set_yticks(range(len(names)), map(_short, names))
    panels[0, 0].set_ylim(len(names) - 0.4, -0.6)
    return figure


def _improvement(plan: Plan, results: Benchmark) -> Figure:
    names = _names(plan, results)
    side, margin = 1.2 + 0.42 * len(names), 0.075 * max(len(_short(name)) for name in names)
    size = (max(side * len(plan.envs) + margin + 0.6, 5.6), side + 0.6 * margin + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(plan.envs), sharey=True, squeeze=False)[0]
    for axes, env in zip(panels, plan.envs, strict=True):
        chances = np.full((len(names), len(names)), np.nan)
        for row in select(results.improvement, env=env):
            y, x, chance = names.index(row["first"]), names.index(row["second"]), row["probability"]
            chances[y, x] = chance
            colour = "white" if abs(chance - 0.5) > 0.4 else "#111827"
            axes.text(x, y, f"{chance:.0%}", ha="center", va="center", size=9, color=colour)
        edges = np.arange(len(names) + 1) - 0.5
        axes.pcolormesh(
            edges, edges, chances, cmap="RdBu", vmin=-0.2, vmax=1.2, edgecolor="white", linewidth=2
        )
        axes.set_title(env, loc="left")
        axes.set_xticks(
            range(len(names)), map(_short, names), rotation=35, ha="right", rotation_mode="anchor"
        )
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    panels[0].set_yticks(range(len(names)), map(_short, names))
    panels[0].invert_yaxis()
    figure.supxlabel("chance that a run of the row scores above a run of the column", size=10)
    return figure
