"""The ranks, as the report, the command and the scoreboard show them."""

from collections.abc import Sequence
from typing import NamedTuple

from spider_agents.benchmarking.results import Benchmark, Row, select
from spider_agents.evaluation.statistics import with_interval

ALL_ENVS = "all"
MOST_SHOWN = 16  # in the plots, and compared pair by pair
AIDED = "Aided in training"
FIXED = "Fixed agents"
COLUMNS = ("rank", "score", "rank by area", "area", "games won", "CPU seconds", "runs")


class Section(NamedTuple):
    """Ranked among themselves. Each row has a `name`, and some of the `COLUMNS`."""

    title: str
    rows: list[dict[str, str]]


def best_first(summary: Sequence[Row]) -> list[str]:
    """The names of the entries with the best scores."""
    rows = select(summary, metric="mean_score")
    places = [sum(other["iqm"] > row["iqm"] for other in select(rows, env=row["env"])) for row in rows]
    order = sorted(zip(rows, places, strict=True), key=lambda pair: (pair[0]["env"] != ALL_ENVS, pair[1]))
    return list(dict.fromkeys(row["name"] for row, _ in order))[:MOST_SHOWN]


def groups(results: Benchmark) -> dict[str, str]:
    """The envs that have results, by their titles."""
    return {"All envs" if row["env"] == ALL_ENVS else row["env"]: row["env"] for row in results.summary}


def ranking(results: Benchmark, env: str) -> list[Section]:
    """In each section, the best score comes first."""
    scores = sorted(select(results.summary, env=env, metric="mean_score"), key=lambda row: row["rank"])
    fixed = sorted(select(results.references, env=env), key=lambda row: -row["mean_score"])
    sections = [
        Section("", [_ranked(results, row) for row in scores if not row["uses"]]),
        Section(AIDED, [_ranked(results, row) for row in scores if row["uses"]]),
        Section(FIXED, [_fixed(row) for row in fixed]),
    ]
    return [section for section in sections if section.rows]


def cells(section: Section, columns: Sequence[str]) -> list[list[str]]:
    return [[row.get(column, "") for column in columns] for row in section.rows]


def _ranked(results: Benchmark, score: Row) -> dict[str, str]:
    own = {row["metric"]: row for row in select(results.summary, env=score["env"], name=score["name"])}
    return {
        "name": score["name"] + f" ({score['uses']})" * bool(score["uses"]),
        "rank": str(score["rank"]),
        "score": estimate_in(score, ",.0f"),
        "rank by area": str(own["curve_area"]["rank"]),
        "area": estimate_in(own["curve_area"], ",.0f"),
        "games won": estimate_in(own["win_rate"], ".1%"),
        "CPU seconds": f"{own['cpu_seconds']['iqm']:,.0f}",
        "runs": str(score["runs"]),
    }


def _fixed(row: Row) -> dict[str, str]:
    return {"name": row["name"], "score": f"{row['mean_score']:,.0f}", "games won": f"{row['win_rate']:.1%}"}


def gaps(results: Benchmark) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each entry that learned on a pool of deals."""
    rows = []
    for gap in select(results.summary, metric="gap"):
        own = {row["metric"]: row for row in select(results.summary, env=gap["env"], name=gap["name"])}
        scores = (estimate_in(own[metric], ",.0f") for metric in ("pool_mean_score", "mean_score", "gap"))
        rows += [[gap["name"], gap["env"], *scores]] * (gap["env"] != ALL_ENVS)
    return ["", "env", "score in the pool", "on test deals", "gap"], rows


def estimate_in(row: Row, style: str, column: str = "iqm") -> str:
    return with_interval(row[column], None if row["low"] is None else (row["low"], row["high"]), style)
