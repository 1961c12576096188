"""The text of `report.md`."""

from collections.abc import Iterator

from spider_agents.benchmarking import teacher
from spider_agents.benchmarking.reports import markdown
from spider_agents.benchmarking.reports.estimates import FEWEST_RUNS
from spider_agents.benchmarking.reports.merging import Comparison, Line
from spider_agents.benchmarking.reports.method import method, normalisation, seeds_in, snapshots_in
from spider_agents.benchmarking.reports.ranking import (
    ALL_ENVS,
    COLUMNS,
    MOST_SHOWN,
    gaps,
    groups,
    off_budget,
    ranking,
)
from spider_agents.benchmarking.reports.settings import side_by_side
from spider_agents.benchmarking.reports.verdicts import correction, shown_differences, verdicts
from spider_agents.benchmarking.reports.words import counted, listed
from spider_agents.benchmarking.results import Benchmark, select

CSV_FILES = {
    "runs": "a finished run",
    "games": "a test deal of a run",
    "curves": "a snapshot of a run",
    "summary": "an interquartile mean, with its interval and rank",
    "differences": "an entry against its baseline",
    "settings": "a setting of an entry",
    "improvement": "an ordered pair of algorithms",
    "profiles": "a point of a performance profile",
    "references": "a fixed agent",
}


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
    if comparison.left_out:
        yield (
            "The CSV files also hold these published entries, which `--only` can bring in: "
            f"{markdown.text(listed(comparison.left_out))}."
        )
    if results.failures:
        yield "## Failures"
        yield "The results lack these. The benchmark's command tries them again. Each has an `.error.txt`."
        causes = ([name, cause[:300]] for name, cause in results.failures.items())
        yield markdown.table(["job", "cause"], causes, 2)
    if results.runs:
        yield from _verdicts(results)
        yield from _ranks(comparison, results)
        yield from _settings(comparison, results)
        yield from _gaps(results)
        yield from _curves(comparison)
        yield "## Performance profiles"
        yield "The share of runs that score above each value. Where it falls, a band is its 95% interval."
        yield _picture("profiles", "Performance profiles")
        yield from _improvement(results)
        yield "## Method"
        yield markdown.text(method(comparison, results))
        yield (
            "For LaTeX, this is [method.tex](method.tex). The ranks and differences are in "
            "[ranks.tex](ranks.tex), and all hyperparameters in [settings.tex](settings.tex)."
        )
    yield "## Data"
    rows = (f"| [{name}.csv]({name}.csv) | {row} |" for name, row in CSV_FILES.items())
    yield "\n".join(["| file | a row is |", "| --- | --- |", *rows])


def _verdicts(results: Benchmark) -> Iterator[str]:
    if not shown_differences(results):
        return
    yield "## Verdict"
    yield f"A difference is that of the final scores' interquartile means. {correction(results)}".strip()
    for heading, sentences in verdicts(results):
        yield f"**{markdown.text(heading)}**"
        yield "\n".join(f"- {markdown.text(sentence)}" for sentence in sentences)
    yield _picture("differences", "Differences from the baseline")
    yield (
        "A line is the interval, and a filled marker a difference that was told from zero. Without an "
        "interval, small dots show the entry's runs, and strokes below them the baseline's."
    )


def _ranks(comparison: Comparison, results: Benchmark) -> Iterator[str]:
    envs, apart = groups(results), any(row["group"] for row in results.summary)
    few = any(row["low"] is None for row in results.summary)
    yield "## Ranks"
    yield (
        "Figures are interquartile means (IQM) over seeds, with any 95% bootstrap intervals. The *score* is "
        "the final model's. The *area* under the learning curve is the mean of its snapshots' scores."
        + " Entries that train with search, a teacher or unseen cards, or that choose actions by another "
        "rule, are ranked apart."
        * apart
        + f" Under {FEWEST_RUNS} seeds give no interval that could be trusted." * few
        + f" The verdicts and the plots show the best {MOST_SHOWN}." * (len(comparison.lines) > MOST_SHOWN)
    )
    for title, env in envs.items():
        yield f"### {title}"
        if env == ALL_ENVS:
            yield markdown.text(normalisation(comparison))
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
        + " In all plots, † marks an entry that is ranked apart." * apart
    )


def _settings(comparison: Comparison, results: Benchmark) -> Iterator[str]:
    names = [line.name for line in comparison.lines]
    if differing := side_by_side(results, names)[1]:
        yield "## Where the entries differ"
        yield "Defaults are included. An empty cell is a setting that the entry lacks, or did not record."
        rows = [["", *names], *differing]
        header, *rows = rows if len(rows) >= len(rows[0]) else map(list, zip(*rows, strict=True))
        yield markdown.table(header, rows, len(header))


def _notes(comparison: Comparison, line: Line, results: Benchmark) -> Iterator[str]:
    plan, settings, runs = comparison.plan, line.entry.settings, select(results.runs, name=line.name)
    if len(line.sources) > 1 and not line.published:
        yield f"has runs from {markdown.text(listed(line.sources))}"
    if line.base == "bc":
        yield (
            f"learns from a teacher ({teacher.described(plan, line.entry)}), not "
            "from rewards. Its steps are examples shown, and the teacher's cost is not counted"
        )
    if "teacher" in line.entry.uses and settings.get("init"):
        yield "starts from a trained model, whose cost is not counted"
    if line.settings.get("critic") == "privileged":
        yield "has a privileged critic: in training, its value saw the unseen cards"
    yield from (markdown.text(note) for note in dict.fromkeys(run["notes"] for run in runs) if note)
    if comparison.lacks_snapshots(line):
        yield (
            f"has no rank by area: it has {line.snapshots} of {counted(plan.curve_points, 'snapshot')}, with "
            f"{counted(line.curve_games, 'game')} in each"
        )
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
        f"{snapshots_in(comparison)} A line is the IQM over seeds, and its band the 95% interval. With "
        f"under {FEWEST_RUNS} seeds, faint lines show the runs instead."
        + " Thin level lines are the fixed agents, on the test deals."
        * bool(comparison.references)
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
    yield (
        "The chance that a run of one entry ends with a higher score than a run of another. It is no "
        "verdict: with ten seeds each, luck alone gives 25 to 75%. `improvement.csv` has its intervals."
    )
