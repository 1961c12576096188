"""Write the tracks' results and their figures, from the published runs and those that were sent in."""

from collections.abc import Iterator
from pathlib import Path

from sections import PAGE, write_section

from spider_agents import Benchmark
from spider_agents.benchmarking.reports import compared, markdown, tabulated
from spider_agents.benchmarking.reports.figures import plots, style
from spider_agents.benchmarking.reports.merging import Comparison
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, gaps, groups, ranking
from spider_agents.benchmarking.reports.sources import read_sources
from spider_agents.benchmarking.reports.submissions import objections
from spider_agents.benchmarking.tracks import TRACKS
from spider_gym.support.files import write_atomically

SUBMISSIONS = Path(__file__).with_name("submissions")
COLUMNS = ("rank", "score", "games won", "area", "runs")

ABOUT = {
    "standard": "Light and two suits, with 1,000,000 steps a run.",
    "hard": "Four suits and Classic, with 10,000,000 steps a run.",
    "generalisation": "Two suits, with 1,000,000 steps a run on a pool of 1, 10 or 100 training deals.",
    "sparse": 'Light with `reward="win"`, and 1,000,000 steps a run.',
}


def sent_in(track: str) -> list[Path]:
    files = sorted((SUBMISSIONS / track).glob("*.zip"))
    if found := [each for source in read_sources(files) for each in objections(source, track)]:
        raise ValueError("\n".join(found))
    return files


def picture(track: str) -> Path:
    return PAGE.parent / f"images/track-{track}.png"


def _track(track: str, results: Benchmark) -> Iterator[str]:
    yield f"### {track.title()}"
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


def section(tracks: dict[str, tuple[Comparison, Benchmark]]) -> str:
    parts = (part for track, (_, results) in tracks.items() for part in _track(track, results))
    return "\n\n".join(parts)


def draw(comparison: Comparison, results: Benchmark) -> bytes:
    legend = style.Legend(comparison, results)
    with style.styled(legend.names):
        return style.saved(plots.curves(comparison.plan, results, legend, "steps", "mean_score"), "png")


if __name__ == "__main__":
    tracks = standings()
    write_section("tracks", section(tracks))
    for name, standing in tracks.items():
        write_atomically(picture(name), draw(*standing))
