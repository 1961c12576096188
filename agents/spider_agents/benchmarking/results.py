"""A benchmark's results as tidy lists of rows, as `pandas.DataFrame` takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Benchmark:
    report: Path  # report.md, beside the plots and a CSV file for each list
    runs: list[Row]
    curves: list[Row]
    summary: list[Row]
    improvement: list[Row]
    references: list[Row]
    failures: dict[str, str]  # why each job failed
    games: Sequence[Row] = ()
    profiles: Sequence[Row] = ()
    differences: Sequence[Row] = ()
    settings: Sequence[Row] = ()

    def __repr__(self) -> str:
        return f"<Benchmark: {len(self.runs)} runs finished, {len(self.failures)} jobs failed>"


def select(rows: Sequence[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]
