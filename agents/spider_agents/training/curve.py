"""A run's learning curve."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from spider_gym.support.files import write_atomically

Log = Sequence[Mapping[str, float]]
Evaluations = Mapping[str, Mapping[str, Any]]

_WINDOW = 500  # games


class Recent:
    """Keeps means over the latest training games, since a single rollout ends too few of them."""

    def __init__(self) -> None:
        self._rows: deque[Mapping[str, float]] = deque()
        self.games = 0.0

    def add(self, row: Mapping[str, float]) -> None:
        if row["games"]:
            self._rows.append(row)
            self.games += row["games"]
            while self.games - self._rows[0]["games"] >= _WINDOW:
                self.games -= self._rows.popleft()["games"]

    def mean(self, name: str) -> float:
        return (
            sum(row[name] * row["games"] for row in self._rows) / self.games if self.games else float("nan")
        )


def draw_curve(log: Log, evaluations: Evaluations, title: str, path: Path, offline: bool) -> None:
    """Draw the wins and score by steps, or for a run that plays no games how well it imitates its dataset."""
    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, 2)
    (_draw_imitation if offline else _draw_games)(panels, log, evaluations)
    for axes in panels:
        axes.set_xlim(0, None)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    panels[0].set_ylim(-0.02, 1.02)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[1].set_ylim(0, None)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    picture = BytesIO()
    figure.savefig(picture, format="png")
    write_atomically(path, picture.getvalue())


def _draw_imitation(panels: Sequence[Axes], log: Log, evaluations: Evaluations) -> None:
    curves = ("agreement", "moves matched"), ("imitation_loss", "cross-entropy")
    for axes, (name, label) in zip(panels, curves, strict=True):
        values = [row.get(name, math.nan) for row in log]
        axes.plot([row["steps"] for row in log], values, label="on the training examples")
        axes.set(xlabel="examples", ylabel=label)


def _draw_games(panels: Sequence[Axes], log: Log, evaluations: Evaluations) -> None:
    for axes, (name, label) in zip(
        panels, (("win_rate", "games won"), ("mean_score", "mean score")), strict=True
    ):
        recent, means = Recent(), []
        for row in log:
            recent.add(row)
            means.append(recent.mean(name))
        axes.plot([row["steps"] for row in log], means, label=f"latest {_WINDOW} training games")
        for colour, (agent, summary) in enumerate(evaluations.items(), 1):
            axes.axhline(summary[name], color=f"C{colour}", linestyle="--", label=f"{agent}, validation")
        axes.set(xlabel="steps", ylabel=label)
