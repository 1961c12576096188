"""The ranks, as the report and the command show them."""

from spider_agents.benchmarking.results import ALL_ENVS, Benchmark, Row, select
from spider_agents.evaluation.statistics import with_interval

_HEADER = ["", "rank", "score", "rank by area", "area", "games won", "CPU seconds", "runs"]


def groups(results: Benchmark) -> dict[str, str]:
    """The envs that have results, by their titles."""
    return {"All envs" if row["env"] == ALL_ENVS else row["env"]: row["env"] for row in results.summary}


def ranking(results: Benchmark, env: str) -> tuple[list[str], list[list[str]]]:
    """A header and rows, the best score first, with the fixed agents among them."""
    rows = []
    for score in select(results.summary, env=env, metric="mean_score"):
        own = {row["metric"]: row for row in select(results.summary, env=env, name=score["name"])}
        area, seconds = own["curve_area"], own["cpu_seconds"]["iqm"]
        cells = [score["name"], str(score["rank"]), estimate_in(score, ",.0f"), str(area["rank"])]
        cells += [
            estimate_in(area, ",.0f"),
            estimate_in(own["win_rate"], ".1%"),
            f"{seconds:,.0f}",
            str(score["runs"]),
        ]
        rows.append((score["iqm"], cells))
    for fixed in select(results.references, env=env):
        cells = [fixed["name"], "", f"{fixed['mean_score']:,.0f}", "", "", f"{fixed['win_rate']:.1%}", "", ""]
        rows.append((fixed["mean_score"], cells))
    return _HEADER, [cells for _, cells in sorted(rows, key=lambda row: -row[0])]


def estimate_in(row: Row, style: str, column: str = "iqm") -> str:
    return with_interval(row[column], None if row["low"] is None else (row["low"], row["high"]), style)
