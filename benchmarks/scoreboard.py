"""Write docs/scoreboard.md and its figures, from the published runs and those that were sent in."""

from collections.abc import Iterator
from pathlib import Path

from spider_agents import Benchmark
from spider_agents.benchmarking.reports import compared, markdown, tabulated
from spider_agents.benchmarking.reports.figures import plots, style
from spider_agents.benchmarking.reports.merging import Comparison
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, gaps, groups, ranking
from spider_agents.benchmarking.reports.sources import read_sources
from spider_agents.benchmarking.reports.submissions import FEWEST_SEEDS, MOST_OVERRUN, objections
from spider_agents.benchmarking.tracks import TRACKS
from spider_gym.support.files import write_atomically

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/scoreboard.md"
SUBMISSIONS = ROOT / "benchmarks/submissions"
COLUMNS = ("rank", "score", "games won", "area", "runs")

ABOUT = {
    "standard": "Light and two suits, with 1,000,000 steps a run.",
    "hard": "Four suits and Classic, with 10,000,000 steps a run.",
    "generalisation": "Two suits, with 1,000,000 steps a run on a pool of 1, 10 or 100 training deals.",
    "sparse": 'Light with `reward="win"`, and 1,000,000 steps a run.',
}
HEAD = """# Scoreboard

<!-- Written by `make scoreboard`. Change benchmarks/scoreboard.py, not this page. -->

Algorithms that learn under a budget, on [the four tracks](benchmark.md#tracks). Each run's last model plays
test deals 0 to 299. A figure is the interquartile mean over runs, with
[its 95% interval](reports.md#statistics) if there are at least eight, and the *area* is the mean score along
the learning curve. Entries that train with search, a teacher or unseen cards, or that choose actions by
another rule, are ranked apart. [The baselines](results.md) says how they were tuned and what they show.
Agents with no budget are on the [leaderboard](leaderboard.md). You can
[send in a result](#send-in-a-result)."""
SENDING = f"""## Send in a result

```console
$ spider-gym benchmark --track standard --algos mine:train --out runs/mine
$ spider-gym report runs/mine/results.zip --track standard --out runs/check
```

1. The first command trains your runs alone. `results.zip` holds the folder's small files, and no model.
2. The second checks them: the budget, the rules, the test deals, and that each run's rows add up to its
   result. It also names any entry that is not ready for this page. That takes {FEWEST_SEEDS} seeds on each of
   the track's envs, with all runs finished and none over {1 + MOST_OVERRUN:.0%} of the budget.
3. Copy the file to `benchmarks/submissions/TRACK/NAME.zip`, run `make scoreboard`, and open a pull request.
   Link to your code there, and say how you tuned it.

Tune on validation deals only, and [declare any privileged information](benchmark.md#privileged-information).
The check finds files that disagree.
That a result is true, only the code can show."""


def sent_in(track: str) -> list[Path]:
    files = sorted((SUBMISSIONS / track).glob("*.zip"))
    if found := [each for source in read_sources(files) for each in objections(source, track)]:
        raise ValueError("\n".join(found))
    return files


def picture(track: str) -> Path:
    return PAGE.parent / f"images/track-{track}.png"


def _track(track: str, results: Benchmark) -> Iterator[str]:
    yield f"## {track.title()}"
    yield ABOUT[track]
    for title, env in groups(results).items():
        if env != ALL_ENVS:
            yield f"**{title}**"
            yield markdown.ranks(ranking(results, env), COLUMNS)
    header, rows = gaps(results)
    if rows:
        yield markdown.table(header, rows, 2)
    for origin in dict.fromkeys(run.get("source", "published") for run in results.runs):
        if origin != "published":
            names = dict.fromkeys(run["name"] for run in results.runs if run["source"] == origin)
            yield markdown.text(f"Sent in as {origin}: {', '.join(names)}.")
    yield f'<img src="images/{picture(track).name}" width="440" alt="Scores by steps on the {track} track">'


def standings() -> dict[str, tuple[Comparison, Benchmark]]:
    comparisons = {track: compared(sent_in(track), True, track) for track in TRACKS}
    return {track: (each, tabulated(each, PAGE)[0]) for track, each in comparisons.items()}


def page(tracks: dict[str, tuple[Comparison, Benchmark]]) -> str:
    parts = (part for track, (_, results) in tracks.items() for part in _track(track, results))
    return "\n\n".join([HEAD, *parts, SENDING]) + "\n"


def draw(comparison: Comparison, results: Benchmark) -> bytes:
    legend = style.Legend(comparison, results)
    with style.styled(legend.names):
        return style.saved(plots.curves(comparison.plan, results, legend, "steps", "mean_score"), "png")


if __name__ == "__main__":
    tracks = standings()
    write_atomically(PAGE, page(tracks))
    for name, standing in tracks.items():
        write_atomically(picture(name), draw(*standing))
