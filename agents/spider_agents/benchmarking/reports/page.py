"""The text of `report.md`."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from spider_agents.benchmarking import teacher
from spider_agents.benchmarking.reports import markdown
from spider_agents.benchmarking.reports.merging import Comparison, Line
from spider_agents.benchmarking.reports.method import counted, listed, method, seeds_in, snapshots_in
from spider_agents.benchmarking.reports.ranking import (
    ALL_ENVS,
    COLUMNS,
    MOST_SHOWN,
    best_first,
    estimate_in,
    gaps,
    groups,
    off_budget,
    ranking,
)
from spider_agents.benchmarking.results import Benchmark, Row, select

CSV_FILES = {
    "runs": "a finished run",
    "games": "a test deal of a run",
    "curves": "a snapshot of a run",
    "summary": "an interquartile mean, with its interval and rank",
    "improvement": "an ordered pair of algorithms",
    "profiles": "a point of a performance profile",
    "references": "a fixed agent",
}
_FEW_SEEDS = 10
_MOST_PAIRS = 45  # in the page; the CSV file has all


def page(comparison: Comparison, results: Benchmark) -> str:
    return "\n\n".join(_paragraphs(comparison, results)) + "\n"


def _picture(name: str, caption: str) -> str:
    return f"![{caption}]({name}.png)\n\n[As a PDF]({name}.pdf)"


def _paragraphs(comparison: Comparison, results: Benchmark) -> Iterator[str]:
    plan, finished = comparison.plan, len(results.runs)
    yield "# Benchmark report"
    minutes = sum(run["cpu_seconds"] for run in results.runs) / 60
    wanted = finished + sum(len(source.unfinished) for source in comparison.sources)
    seeds = f", and {seeds_in(comparison)} of each algorithm on each env" if finished else ""
    yield (
        f"{counted(plan.steps, 'step')} a run{seeds}. {finished:,} of {counted(wanted, 'run')} finished, "
        f"with {minutes:,.1f} CPU-minutes of training. Each final model played test deals 0 to "
        f"{plan.games - 1}."
    )
    if len(comparison.sources) > 1:
        names = markdown.text(listed(source.name for source in comparison.sources))
        yield f"The runs come from {names}. CPU seconds compare only between runs of one machine."
    if results.failures:
        yield "## Failures"
        yield "The results lack these. The benchmark's command tries them again. Each has an `.error.txt`."
        causes = ([name, cause[:300]] for name, cause in results.failures.items())
        yield markdown.table(["job", "cause"], causes, 2)
    if results.runs:
        yield from _ranks(comparison, results)
        yield from _gaps(results)
        yield from _curves(comparison)
        yield "## Performance profiles"
        yield "The share of runs whose mean score is above each value, with its 95% interval."
        yield _picture("profiles", "Performance profiles")
        yield from _improvement(results)
        yield "## Method"
        yield markdown.text(method(comparison, results))
        yield "For LaTeX, this is [method.tex](method.tex), and the table of ranks is [ranks.tex](ranks.tex)."
    yield "## Data"
    rows = (f"| [{name}.csv]({name}.csv) | {row} |" for name, row in CSV_FILES.items())
    yield "\n".join(["| file | a row is |", "| --- | --- |", *rows])


def _ranks(comparison: Comparison, results: Benchmark) -> Iterator[str]:
    seeds = Counter((run["name"], run["env"]) for run in results.runs).values()
    envs, privileged = groups(results), any(run["uses"] for run in results.runs)
    yield "## Ranks"
    yield (
        "Figures are interquartile means (IQM) over seeds, with 95% bootstrap intervals. The *score* is "
        "the final model's. The *area* under the learning curve is the mean of its snapshots' scores."
        + " Entries that train with search, a teacher or unseen cards are ranked apart." * privileged
        + " With under ten seeds an interval is too narrow." * any(1 < count < _FEW_SEEDS for count in seeds)
        + " One seed gives no interval." * (1 in seeds)
        + f" The plots and the pairs show the best {MOST_SHOWN}." * (len(comparison.lines) > MOST_SHOWN)
    )
    for title, env in envs.items():
        yield f"### {title}"
        if env == ALL_ENVS:
            yield "Each figure is the mean of the envs' own."
        yield markdown.ranks(ranking(results, env), COLUMNS)
    notes = [
        f"- **{markdown.text(line.name)}** {note}."
        for line in comparison.lines
        for note in _notes(comparison, line, results)
    ]
    if notes:
        yield "\n".join(notes)
    yield _picture("intervals", "Interquartile means with their intervals")
    yield (
        "A dot is a run, a black line the IQM, and a bar its interval."
        + " In all plots, † marks an entry that is ranked apart." * privileged
    )


def _notes(comparison: Comparison, line: Line, results: Benchmark) -> Iterator[str]:
    plan, settings, runs = comparison.plan, line.entry.settings, select(results.runs, name=line.name)
    if len(line.sources) > 1 and not line.published:
        yield f"has runs from {markdown.text(listed(line.sources))}"
    if line.entry.algo == "bc":
        games = f"{teacher.episodes(plan):,} games of `{teacher.TEACHER}`"
        yield (
            f"learns from a teacher ({'a given dataset' if settings.get('dataset') else games}), not "
            "from rewards. Its steps are examples shown, and the teacher's cost is not counted"
        )
    if "teacher" in line.entry.uses and settings.get("init"):
        yield "starts from a trained model, whose cost is not counted"
    if line.all_settings.get("critic") == "privileged":
        yield "has a privileged critic: in training, its value saw the unseen cards"
    yield from (markdown.text(note) for note in dict.fromkeys(run["notes"] for run in runs) if note)
    if (fewest := min(len(each.result["curve"]) for each in line.runs.values())) < plan.curve_points:
        yield (
            f"paused for only {fewest} of {counted(plan.curve_points, 'snapshot')}, so its "
            "area leaves out the others, and may flatter it"
        )
    if note := comparison.other_defaults(line):
        yield markdown.text(note)
    if line.differences:
        yield f"differs from other runs of its name in {markdown.text(listed(line.differences))}"
    if (steps := off_budget(runs)) is not None:
        yield f"took {steps:,} steps for a budget of {plan.steps:,}"
    if without := sum(not each.games for each in line.runs.values()):
        yield f"has {counted(without, 'run')} without rows for the test deals, which `games.csv` lacks"


def _gaps(results: Benchmark) -> Iterator[str]:
    header, rows = gaps(results)
    if rows:
        yield "## Generalisation"
        yield "These learned on a fixed pool. The gap is a run's score in its pool, less that on test deals."
        yield markdown.table(header, rows, 2)


def _curves(comparison: Comparison) -> Iterator[str]:
    yield "## Learning curves"
    yield (
        f"{snapshots_in(comparison)} A line is the IQM over seeds, and its band the 95% interval."
        + " Thin level lines are the fixed agents, on the test deals." * bool(comparison.references)
    )
    yield _picture("curves-by-steps", "Scores by steps")
    yield _picture("wins-by-steps", "Games won by steps")
    yield "The same scores, each at the mean CPU time that its seeds had trained for:"
    yield _picture("curves-by-time", "Scores by time")


def _improvement(results: Benchmark) -> Iterator[str]:
    if not results.improvement:
        return
    yield "## Probability of improvement"
    yield _picture("improvement", "The chance that one algorithm beats another")
    found = {(row["env"], row["first"], row["second"]): row for row in results.improvement}
    envs = groups(results)
    pairs = [
        pair
        for pair in combinations(best_first(results.summary), 2)
        if any((env, *pair) in found for env in envs.values())
    ]
    yield (
        "The chance that a run of the first ends with a higher score than a run of the second, with its 95% "
        "interval. When all runs of one beat all of the other, the interval has no width, however few they "
        "are: go by *p*, of Mann and Whitney's two-sided test. It is not corrected for the number of pairs."
    )
    rows = (
        [*pair, *(_probability(found.get((env, *pair))) for env in envs.values())]
        for pair in pairs[:_MOST_PAIRS]
    )
    yield markdown.table(["first", "second", *envs], rows, 2)
    if len(pairs) > _MOST_PAIRS:
        yield "`improvement.csv` has the other pairs."


def _probability(row: Row | None) -> str:
    if row is None:
        return ""
    test = "" if row["p_value"] is None else f", p = {row['p_value']:.2g}"
    return estimate_in(row, ".0%", "probability") + test
