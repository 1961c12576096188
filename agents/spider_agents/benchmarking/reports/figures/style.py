"""How the figures look: one column of a paper wide, and readable in grey."""

import re
import textwrap
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spider_agents.benchmarking.reports.figures.fonts import fonts_for
from spider_agents.benchmarking.reports.merging import Comparison
from spider_agents.benchmarking.reports.ranking import best_first
from spider_agents.benchmarking.results import Benchmark

WIDTH = 3.25  # inches, of a column at ICML
LINE = 0.125  # inches, of a line of text
GREY, BLACK = "#4B5563", "#111827"

# Okabe and Ito's colours, which colour-blind readers tell apart, with a darker yellow and one more.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#6A3D9A", "#8C7A00")
_MARKERS = "osD^vP*X"
_DASHES = ((), (4, 1.5), (1, 1), (5, 1, 1, 1), (2.5, 2.5))  # five, so that no two of 16 lines have one look
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's names are no formulas
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
    "font.size": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#6B7280",
    "axes.linewidth": 0.6,
    "axes.titlesize": 7.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.axisbelow": True,
    "grid.color": "#E5E7EB",
    "grid.linewidth": 0.5,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "legend.frameon": False,
    "legend.handlelength": 3.4,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.2,
}
_UNDATED: dict[str, Any] = {"png": {"Software": None}, "pdf": {"CreationDate": None}}


class Legend:
    """The entries that are shown, each with its label and its look."""

    def __init__(self, comparison: Comparison, results: Benchmark) -> None:
        best = best_first(results.summary)
        apart = {row["name"] for row in results.summary if row["group"]}
        names = sorted((line.name for line in comparison.lines if line.name in best), key=apart.__contains__)
        self.labels = {name: short(name, 100) + " †" * (name in apart) for name in names}
        self.names = list(self.labels)

    def look(self, name: str, **changes: Any) -> dict[str, Any]:
        place = self.names.index(name)
        return {
            "color": _COLOURS[place % len(_COLOURS)],
            # Markers shift when the colours repeat. A shift of two keeps lines with the same dashes apart.
            "marker": _MARKERS[(place + 2 * (place // len(_COLOURS))) % len(_MARKERS)],
            "linestyle": (0, _DASHES[place % len(_DASHES)]),
            "linewidth": 1.1,
            "markersize": 3.6,
            "markeredgewidth": 0.7,
            "markerfacecolor": "white" if (place + place // len(_MARKERS)) % 2 else None,
            **changes,
        }

    def above(self, titles: Sequence[str], height: float) -> tuple[Figure, list[Axes]]:
        """Return a figure and its panels: one for each title, stacked above this legend."""
        # The space keeps a name that starts with an underscore, which Matplotlib would leave out.
        labels = [" " + wrapped(label, 42) for label in self.labels.values()]
        columns = 2 if max(map(len, labels)) <= 20 else 1
        lines = sum(label.count("\n") + 1 for label in labels)
        figure, panels = stacked(titles, 1, height * len(titles) + 0.3 + LINE * -(-lines // columns))
        handles = [Line2D([], [], **self.look(name)) for name in self.names]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, handletextpad=0.3)
        return figure, list(panels[:, 0])


def stacked(titles: Sequence[str], columns: int, height: float, **more: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    panels = figure.subplots(len(titles), columns, squeeze=False, **more)
    for row, title in zip(panels, titles, strict=True):
        row[0].set_title(wrapped(title, 38 if columns == 1 else 26))
    return figure, panels


class _Wrapper(textwrap.TextWrapper):
    wordsep_re = re.compile(r"(\s+|(?<=[:=_/])(?=\w)|(?<=\.)(?=[^\W\d]))")


def wrapped(name: str, letters: int) -> str:
    """Wrap a name at spaces, and also after the punctuation in one like `examples.masked_ppo:train`."""
    return _Wrapper(letters).fill(name)


def short(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


_turn = threading.RLock()  # threads would otherwise restore each other's changes to Matplotlib's settings


@contextmanager
def styled(names: Sequence[str]) -> Iterator[None]:
    with _turn, style.context(_STYLE, after_reset=True), fonts_for(names):
        yield


def saved(figure: Figure, kind: str) -> bytes:
    figure.savefig(picture := BytesIO(), format=kind, dpi=200, metadata=_UNDATED[kind])
    return picture.getvalue()
