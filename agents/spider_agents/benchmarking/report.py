"""`report.md`, with its plots and CSV files."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from spider_agents.benchmarking import teacher
from spider_agents.benchmarking.folder import FORMAT
from spider_agents.benchmarking.plan import Plan
from spider_agents.benchmarking.plots import draw_all
from spider_agents.benchmarking.ranking import estimate_in, groups, ranking
from spider_agents.benchmarking.results import MOST_SHOWN, Benchmark, Row, best_first, select
from spider_agents.evaluation.results import text_cell
from spider_agents.training.algorithms import make_settings
from spider_gym.support.files import write_atomically

_CSV_FILES = {
    "runs": "a finished run",
    "curves": "a snapshot of a run",
    "summary": "an interquartile mean, with its interval and rank",
    "improvement": "an ordered pair of algorithms",
    "references": "a fixed agent",
}
_FEW_SEEDS = 10
_MOST_PAIRS = 45  # in the page; the CSV file has all


def write_report(plan: Plan, results: Benchmark) -> None:
    folder = results.report.parent
    pictures = draw_all(plan, results) if results.runs else {}
    for name, picture in pictures.items():
        write_atomically(folder / name, picture)
    for name in _CSV_FILES:
        write_atomically(folder / f"{name}.csv", _csv(getattr(results, name)))
    write_atomically(results.report, "\n\n".join(_paragraphs(plan, results)) + "\n")


def _csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*(rows[0] if rows else ()), "format"])
    writer.writerows([*map(_cell, row.values()), FORMAT] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if isinstance(value, list | dict):
        return json.dumps(value)
    return text_cell(value) if isinstance(value, str) else value


def _text(words: str) -> str:
    """A user's words, which Markdown must not take for markup."""
    words = " ".join(words.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", words)


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """The first `words` columns hold words, and the others numbers."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in (header, rule, *rows))


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _paragraphs(plan: Plan, results: Benchmark) -> Iterator[str]:
    yield "# Benchmark report"
    minutes = sum(run["cpu_seconds"] for run in results.runs) / 60
    yield (
        f"{_count(plan.steps, 'step')} a run, and {_count(plan.seeds, 'seed')} of each algorithm on each "
        f"env. {len(results.runs):,} of {_count(len(plan.runs()), 'run')} finished, with {minutes:,.1f} "
        f"CPU-minutes of training. Each final model played test deals 0 to {plan.games - 1}."
    )
    if results.failures:
        yield "## Failures"
        yield "The results below lack these. The same command tries them again. Each has an `.error.txt`."
        yield _markdown(
            ["job", "cause"], ([name, cause[:300]] for name, cause in results.failures.items()), 2
        )
    if results.runs:
        yield from _ranks(plan, results)
        yield from _curves(plan)
    if results.improvement:
        yield from _improvement(results)
    yield "## Data"
    rows = (f"| [{name}.csv]({name}.csv) | {row} |" for name, row in _CSV_FILES.items())
    yield "\n".join(["| file | a row is |", "| --- | --- |", *rows])


def _ranks(plan: Plan, results: Benchmark) -> Iterator[str]:
    yield "## Ranks"
    yield (
        "Figures are interquartile means (IQM) over seeds, with 95% bootstrap intervals. The *score* is "
        "the final model's. The *area* under the learning curve is the mean of its snapshots' scores."
        " Rows without a rank are fixed agents."
        + " *All envs* is the mean of the envs' figures." * (len(plan.envs) > 1)
        + " With so few seeds the intervals are too narrow." * (1 < plan.seeds < _FEW_SEEDS)
        + " One seed gives no interval." * (plan.seeds == 1)
        + f" The plots and the pairs show the best {MOST_SHOWN}." * (len(plan.entries) > MOST_SHOWN)
    )
    for title, env in groups(results).items():
        yield f"### {title}"
        yield _markdown(*ranking(results, env))
    if notes := list(_notes(plan, results)):
        yield "\n".join(f"- {note}" for note in notes)
    yield "![Interquartile means with their intervals](intervals.png)"
    yield "A dot is a run, a black line the IQM, and a bar its interval."


def _notes(plan: Plan, results: Benchmark) -> Iterator[str]:
    for entry in plan.entries:
        name, runs = f"**{_text(entry.name)}**", select(results.runs, name=entry.name)
        if entry.offline:
            games = f"{teacher.episodes(plan):,} games of `{teacher.TEACHER}`"
            yield (
                f"{name} learns from a teacher ({games if entry.needs_teacher else 'a given dataset'}), not "
                "from rewards. Its steps are examples shown, and the teacher's cost is not counted."
            )
        if entry.uses_train and entry.settings.get("init"):
            yield f"{name} starts from a trained model, whose cost is not counted."
        settings = make_settings(entry.run_settings) if entry.uses_train else None
        if settings and settings.privileged:
            yield f"{name} has a privileged critic: in training, its value saw the unseen cards."
        for env in plan.envs:
            if pooled := [run for run in select(runs, env=env) if run.get("pool_mean_score") is not None]:
                yield (
                    f"{name} learned on a fixed pool of deals. On {env} its runs scored "
                    f"{fmean(run['pool_mean_score'] for run in pooled):,.0f} in the pool on average, and "
                    f"{fmean(run['mean_score'] for run in pooled):,.0f} on the test deals."
                )
        for note in dict.fromkeys(run["notes"] for run in runs if run["notes"]):
            yield f"{name} {note}."
        counts = Counter((point["env"], point["number"]) for point in select(results.curves, name=entry.name))
        if (fewest := min(counts.values(), default=plan.curve_points)) < plan.curve_points:
            yield (
                f"{name} paused for only {fewest} of {_count(plan.curve_points, 'snapshot')}, so its "
                "area leaves out the others, and may flatter it."
            )
        if odd := [run["steps"] for run in runs if abs(run["steps"] / plan.steps - 1) > 0.1]:
            yield f"{name} took {odd[0]:,} steps for a budget of {plan.steps:,}."


def _curves(plan: Plan) -> Iterator[str]:
    yield "## Learning curves"
    yield (
        f"At each of {_count(plan.curve_points, 'point')}, a snapshot played "
        f"{_count(plan.curve_games, 'validation deal')}. A line is the IQM over seeds, and its band the 95% "
        "interval. Dashed lines are the fixed agents, on the test deals."
    )
    yield "![Learning curves by steps](curves-by-steps.png)"
    yield "The same points, each at the mean CPU time that its seeds had trained for:"
    yield "![Learning curves by time](curves-by-time.png)"


def _improvement(results: Benchmark) -> Iterator[str]:
    yield "## Probability of improvement"
    yield "![The chance that one algorithm beats another](improvement.png)"
    pairs = list(combinations(best_first(results.summary), 2))
    found = {(row["env"], row["first"], row["second"]): row for row in results.improvement}
    envs = groups(results)
    yield (
        "The chance that a run of the first ends with a higher score than a run of the second, with its 95% "
        "interval. When all runs of one beat all of the other, the interval has no width, however few they "
        "are: go by *p*, of Mann and Whitney's two-sided test. It is not corrected for the number of pairs."
    )
    rows = (
        [*pair, *(_probability(found.get((env, *pair))) for env in envs.values())]
        for pair in pairs[:_MOST_PAIRS]
    )
    yield _markdown(["first", "second", *envs], rows, 2)
    if len(pairs) > _MOST_PAIRS:
        yield "`improvement.csv` has the other pairs."


def _probability(row: Row | None) -> str:
    if row is None:
        return ""
    test = "" if row["p_value"] is None else f", p = {row['p_value']:.2g}"
    return estimate_in(row, ".0%", "probability") + test
