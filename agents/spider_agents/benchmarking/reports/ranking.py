"""These are the ranks, as the report, the command and the published results show them."""

from collections.abc import Sequence
from typing import NamedTuple

from spider_agents.benchmarking.results import Benchmark, Row, select
from spider_agents.evaluation.statistics import with_interval

ALL_ENVS = "all"
MOST_SHOWN = 16  # in the plots, and compared pair by pair
# The titles of the entries that are ranked together, by whether they are privileged and have their own rule.
GROUPS = {
    (False, False): "",
    (False, True): "With their own rule for actions",
    (True, False): "With privileged information",
    (True, True): "With privileged information, and their own rule for actions",
}
FIXED = "Fixed agents"
COLUMNS = ("rank", "score", "rank by area", "area", "games won", "CPU seconds", "runs")


class Section(NamedTuple):
    """Rows that are ranked among themselves. Each has a `name`, and some of the `COLUMNS` and `won`."""

    title: str
    rows: list[dict[str, str]]


def best_first(summary: Sequence[Row]) -> list[str]:
    """Return the names of the entries that rank best on any env, in their order over all envs."""
    rows = select(summary, metric="mean_score")
    places = [(sum(each["iqm"] > row["iqm"] for each in select(rows, env=row["env"])), row) for row in rows]
    places.sort(key=lambda pair: (pair[0], pair[1]["env"] != ALL_ENVS))
    shown = list(dict.fromkeys(row["name"] for _, row in places))[:MOST_SHOWN]
    places.sort(key=lambda pair: pair[1]["env"] != ALL_ENVS)
    return list(dict.fromkeys(row["name"] for _, row in places if row["name"] in shown))


def groups(results: Benchmark) -> dict[str, str]:
    """Return the envs that have results, keyed by their titles."""
    envs = list(dict.fromkeys(run["env"] for run in results.runs))
    names = [row["name"] for row in select(results.summary, env=ALL_ENVS, metric="mean_score")]
    shared = [env for env in envs if all(select(results.runs, env=env, name=name) for name in names)]
    overall = ("All envs" if shared == envs else " and ".join(shared)) + ", normalised"
    return {env: env for env in envs} | ({overall: ALL_ENVS} if names else {})


def off_budget(runs: Sequence[Row]) -> int | None:
    """Return the steps of the run furthest from its budget, or None if all are within a tenth of it."""
    run = max(runs, key=lambda run: abs(run["steps"] - run["budget"]))
    return run["steps"] if abs(run["steps"] - run["budget"]) > run["budget"] / 10 else None


def ranking(results: Benchmark, env: str) -> list[Section]:
    """Return an env's sections of ranked rows, each with the best score first."""
    scores = sorted(select(results.summary, env=env, metric="mean_score"), key=lambda row: row["rank"])
    fixed = sorted(select(results.references, env=env), key=lambda row: -row["mean_score"])
    sections = [
        Section(group, [_ranked(results, row) for row in select(scores, group=group)])
        for group in GROUPS.values()
    ]
    sections.append(Section(FIXED, [_fixed(row) for row in fixed]))
    return [section for section in sections if section.rows]


def cells(section: Section, columns: Sequence[str]) -> list[list[str]]:
    return [[row.get(column, "") for column in columns] for row in section.rows]


def metrics_beside(results: Benchmark, row: Row) -> dict[str, Row]:
    """Return the summary's rows for the same entry and env as `row`, by metric."""
    return {each["metric"]: each for each in select(results.summary, env=row["env"], name=row["name"])}


def marked(results: Benchmark, name: str) -> str:
    """Return an entry's name, with whatever makes a comparison with it unequal."""
    runs = select(results.runs, name=name)
    budget = None if (steps := off_budget(runs)) is None else f"{steps:,} steps"
    marks = ", ".join(filter(None, (runs[0]["uses"], budget, runs[0]["protocol"])))
    return name + f" ({marks})" * bool(marks)


def _ranked(results: Benchmark, score: Row) -> dict[str, str]:
    own, style = metrics_beside(results, score), score_style(score["env"])
    return {
        "name": marked(results, score["name"]),
        "rank": str(score["rank"]),
        "score": estimate_in(score, style),
        "rank by area": str(own["curve_area"]["rank"] or ""),
        "area": estimate_in(own["curve_area"], style),
        "games won": estimate_in(own["win_rate"], ".1%"),
        "won": f"{own['win_rate']['iqm']:.1%}",
        "CPU seconds": f"{own['cpu_seconds']['iqm']:,.0f}",
        "runs": str(score["runs"]),
    }


def _fixed(row: Row) -> dict[str, str]:
    won = f"{row['win_rate']:.1%}"
    return {"name": row["name"], "score": f"{row['mean_score']:,.0f}", "games won": won, "won": won}


def gaps(results: Benchmark) -> tuple[list[str], list[list[str]]]:
    """Return a header, and a row of scores for each entry that trained on a fixed pool of deals."""
    rows = []
    for gap in select(results.summary, metric="gap"):
        own = metrics_beside(results, gap)
        scores = (estimate_in(own[metric], ",.0f") for metric in ("pool_mean_score", "mean_score", "gap"))
        rows += [[gap["name"], gap["env"], *scores]] * (gap["env"] != ALL_ENVS)
    return ["", "env", "score in the pool", "on test deals", "gap"], rows


def score_style(env: str) -> str:
    """Return the format of an env's scores. Those over all envs are normalised."""
    return ".3f" if env == ALL_ENVS else ",.0f"


def estimate_in(row: Row, style: str) -> str:
    return with_interval(row["iqm"], None if row["low"] is None else (row["low"], row["high"]), style)
