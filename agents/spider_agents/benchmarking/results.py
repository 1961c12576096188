"""A benchmark's results as tidy lists of rows, as `pandas.DataFrame` takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Benchmark:
    """A report's tables, each as a list of rows with an `env` and a `name`.

    `env` names the rules, as in "SpiderLight-v0 with jokers=0". The env "all" pools the envs that most
    entries share, with normalised scores. An interval that is not shown is None.

    Attributes:
        report: The path of report.md, beside the plots and a CSV file for each table.
        runs: Each run's `seed`, `steps`, `budget`, `cpu_seconds`, `mean_score`, `win_rate`, `curve_area`,
            `uses`, `version`, `protocol` and settings (`set_*`). With a pool, it adds `pool_mean_score`,
            `pool_win_rate` and `gap`, and with several folders, `source`.
        curves: Each snapshot's `seed`, `steps`, `cpu_seconds`, `mean_score` and `win_rate`.
        summary: Each `metric`'s `iqm`, `low`, `high`, `runs`, `uses`, and its `rank` within its `group`.
        improvement: For each pair, the `probability` that `first` outscores `second`, its interval, Mann and
            Whitney's `p_value`, and the `corrected_p_value` for all pairs.
        references: Each fixed agent's `mean_score` and `win_rate`.
        failures: Why each job failed.
        games: Each test game's `seed`, `deal`, `won`, `ending`, `score`, `moves`, `joker_used` and `undos`.
        profiles: For each `threshold`, the `share` of runs above it, and its interval.
        differences: Each entry's `baseline`, `difference`, `low`, `high`, `p_value`, `runs`, `baseline_runs`,
            `sentence`, and `verdict`, which is "ahead", "behind" or "undecided". `seeds_needed` is None if
            there is a verdict, or if it would take over 1,000.
        settings: The `value` of each `setting`, whatever the env.
    """

    report: Path
    runs: list[Row]
    curves: list[Row]
    summary: list[Row]
    improvement: list[Row]
    references: list[Row]
    failures: dict[str, str]
    games: Sequence[Row] = ()
    profiles: Sequence[Row] = ()
    differences: Sequence[Row] = ()
    settings: Sequence[Row] = ()

    def __repr__(self) -> str:
        return f"<Benchmark: {len(self.runs)} runs finished, {len(self.failures)} jobs failed>"


def select(rows: Sequence[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]
