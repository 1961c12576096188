"""Rows and progress. Results go to standard output, progress to standard error."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spider_agents.support.progress import Progress

_LOG_SECONDS = 15  # between progress lines, where a bar cannot be redrawn
_PACE_SECONDS = 5  # of progress needed before a line estimates the time left


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_rows(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. Its cells are plain text, so brackets in a user's names are not read as markup."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for i, name in enumerate(header):
        grid.add_column(Text(name), justify="right" if i else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(grid)


@contextmanager
def progress_display() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    columns = bars.BarColumn(30), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
    label = bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(
        *columns,
        label,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=3600,  # a job on a cluster reports only when it ends
    ) as bar:
        task = bar.add_task("starting", total=1)

        def show(activity: str, share: float) -> None:
            if share == 0:
                bar.reset(task)
            bar.update(task, description=activity, completed=share)

        yield show


class _ProgressLines:
    def __init__(self) -> None:
        self._printed = time.monotonic()
        self._since, self._from, self._share = self._printed, 0.0, 0.0

    def __call__(self, activity: str, share: float) -> None:
        now = time.monotonic()
        # The pace counts from the first progress of each piece of work. Before that it starts up and
        # compiles, or a resumed run leaps to where it was.
        if self._share == 0 or share < self._share:
            self._since, self._from = now, share
        self._share = share
        if now - self._printed >= _LOG_SECONDS:
            self._printed, left = now, ""
            if self._from < share < 1 and now - self._since >= _PACE_SECONDS:
                seconds = (now - self._since) * (1 - share) / (share - self._from)
                left = f", about {timedelta(seconds=round(min(seconds, 1e9)))} left"
            print(f"{share:4.0%} {activity}{left}", file=sys.stderr, flush=True)


def print_evaluations(summaries: Sequence[dict[str, Any]]) -> None:
    """Print a table of evaluation summaries, with a column for each agent."""
    unreadable = any(each.get("unreadable_replies") for each in summaries)
    columns = [
        {
            "wins": f"{each['win_rate']:.1%}",
            "  95% interval": "{:.1%} to {:.1%}".format(*each["win_rate_ci"]),
            "mean score": f"{each['mean_score']:,.0f}",
            "moves a win": f"{each['moves_per_win']:.1f}" if each["moves_per_win"] else "-",
            "games with the joker": f"{each['joker_rate']:.1%}",
            "undos a game": f"{each['undos_per_game']:.2f}",
            "illegal actions": f"{each['illegal_actions']:,}",
            **({"  unreadable replies": f"{each['unreadable_replies']:,}"} if unreadable else {}),
            **{f"ended: {ending}": f"{count:,}" for ending, count in each["endings"].items()},
            "CPU seconds a game": f"{each['cpu_seconds_per_game']:.3f}",
        }
        for each in summaries
    ]
    first = summaries[0]
    print(f"{first['env']}, deals {first['deals']}\n")
    header = ["", *(each["agent"] for each in summaries)]
    print_rows(header, ([name, *(column[name] for column in columns)] for name in columns[0]))
    for each in summaries:
        for note in each["notes"]:
            print(f"Note on {each['agent']}: {note}.")
