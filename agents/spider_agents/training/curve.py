"""A run's learning curve."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from spider_agents.training.validation import SCORE, WIN_RATE
from spider_gym.support.files import write_atomically

Log = Sequence[Mapping[str, float]]
Evaluations = Mapping[str, Mapping[str, Any]]

_WINDOW = 500  # games
_END_MARKED: dict[str, Any] = {"marker": ".", "markevery": slice(-1, None)}  # A line may be a single point.


class Recent:
    """Keeps means over the latest training games, since a single rollout ends too few of them."""

    def __init__(self) -> None:
        self._rows: deque[Mapping[str, float]] = deque()
        self.games = 0.0

    def add(self, row: Mapping[str, float]) -> None:
        if row.get("games"):
            self._rows.append(row)
            self.games += row["games"]
            while self.games - self._rows[0]["games"] >= _WINDOW:
                self.games -= self._rows.popleft()["games"]

    def mean(self, name: str) -> float:
        return (
            sum(row[name] * row["games"] for row in self._rows) / self.games if self.games else float("nan")
        )


def draw_curve(log: Log, evaluations: Evaluations, title: str, path: Path, offline: bool) -> None:
    """Draw the wins and score by steps, and for an offline run how well it imitates its dataset."""
    has_games = not offline or bool(_points(log, SCORE)[0])
    figure = Figure(figsize=(10, 1 + 3 * (offline + has_games)), dpi=120, layout="constrained")
    figure.suptitle(title)
    rows = figure.subplots(offline + has_games, 2, squeeze=False)
    if offline:
        _draw_imitation(rows[0], log)
    if has_games:
        _draw_games(rows[-1], log, evaluations, offline)
    for axes in rows.flat:
        axes.set_xlim(0, 1.03 * max((row["steps"] for row in log), default=1))
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    for share, amount in rows:
        share.set_ylim(-0.02, 1.02)
        share.yaxis.set_major_formatter(PercentFormatter(1))
        amount.set_ylim(0, 1.05 * amount.dataLim.y1 if amount.dataLim.y1 > 0 else 100)
    if any(axes.lines for axes in rows.flat):
        lines = [line for share, _ in rows for line in share.lines]
        figure.legend(
            handles=lines, loc="outside lower center", ncols=3 if len(lines) > 4 else 4, frameon=False
        )
    picture = BytesIO()
    figure.savefig(picture, format="png")
    write_atomically(path, picture.getvalue())


def _points(log: Log, name: str) -> tuple[list[float], list[float]]:
    """Return the steps and the values of the rows that have this metric."""
    rows = [row for row in log if not math.isnan(row.get(name, math.nan))]
    return [row["steps"] for row in rows], [row[name] for row in rows]


def _draw_imitation(panels: Sequence[Axes], log: Log) -> None:
    curves = ("agreement", "moves matched"), ("imitation_loss", "cross-entropy")
    for axes, (name, label) in zip(panels, curves, strict=True):
        axes.plot(*_points(log, name), label="on the training examples", **_END_MARKED)
        axes.set(xlabel="examples", ylabel=label)


def _draw_games(panels: Sequence[Axes], log: Log, evaluations: Evaluations, offline: bool) -> None:
    curves = ("win_rate", WIN_RATE, "games won"), ("mean_score", SCORE, "mean score")
    for axes, (name, validated, label) in zip(panels, curves, strict=True):
        recent, means = Recent(), []
        for row in log:
            recent.add(row)
            means.append({"steps": row["steps"], name: recent.mean(name)})
        if recent.games:
            axes.plot(*_points(means, name), label=f"latest {_WINDOW} training games", **_END_MARKED)
        elif not offline:
            axes.set_title("No training game has ended yet", fontsize="medium", color="dimgrey")
        if (points := _points(log, validated))[0]:
            axes.plot(*points, color="black", marker="o", markersize=3, label="validation during training")
        for colour, (agent, summary) in enumerate(evaluations.items(), 1):
            axes.axhline(summary[name], color=f"C{colour}", linestyle="--", label=f"{agent}, validation")
        axes.set(xlabel="examples" if offline else "steps", ylabel=label)
