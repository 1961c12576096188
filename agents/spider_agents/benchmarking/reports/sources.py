"""The finished runs of a folder, an archive or a published track, and whether they compare with others."""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations, count
from pathlib import Path
from typing import Any, NamedTuple, Self

from spider_agents.benchmarking.plan import Plan, Run
from spider_agents.benchmarking.stored import ARCHIVE, PLAN_FILE, StoredBenchmark
from spider_agents.benchmarking.tracks import TRACKS, check_pool, published_file, tracks_of, unmet_condition
from spider_agents.evaluation.results import GameResult
from spider_gym import Rules

PUBLISHED = "published"

_MUST_AGREE = {
    "steps": "budgets (steps)",
    "games": "numbers of test deals (games)",
    "curve_points": "snapshots for the area under a curve (curve_points)",
}


class Finished(NamedTuple):
    run: Run
    result: dict[str, Any]
    games: list[GameResult]


@dataclass(frozen=True)
class Source:
    name: str
    plan: Plan
    runs: list[Finished]
    references: dict[tuple[str, str], dict[str, Any]]  # by task and agent
    failures: dict[str, str]
    unfinished: list[str]  # the names of these runs, failed ones too
    published: bool = False

    def on_tasks(self, tasks: set[str]) -> Self:
        references = {key: played for key, played in self.references.items() if key[0] in tasks}
        return replace(
            self, runs=[each for each in self.runs if each.run.task in tasks], references=references
        )


def read_source(path: Path, name: str) -> Source:
    if path.is_dir():
        return _read(StoredBenchmark(path), path, name)
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    with _whole_archive(path) as archive:
        return _read(StoredBenchmark(zipfile.Path(archive)), path, name)


def _whole_archive(path: Path) -> zipfile.ZipFile:
    """Open an archive and check its list of files, where no checksum would catch a flipped bit."""
    try:
        archive = zipfile.ZipFile(path)
        for file in archive.infolist():
            archive.open(file).close()  # this compares its name in the list with the one before its bytes
            if zipfile.stringCentralDir in file.comment + file.extra:  # type: ignore[attr-defined]
                raise ValueError(f"the files after {file.filename} are lost")
    except Exception as error:  # zipfile has a dozen kinds
        raise ValueError(f"{path} is neither a benchmark's folder, nor a whole {ARCHIVE}: {error}") from None
    return archive


def _read(stored: StoredBenchmark, path: Path, name: str) -> Source:
    if not (plan := stored.plan()):
        raise ValueError(f"{path} holds no benchmark: it has no {PLAN_FILE} at its top")
    stored.check_no_renamed_runs(plan)
    results = [(run, stored.result(plan, run)) for run in plan.runs()]
    runs = [Finished(run, result, stored.games(run, result)) for run, result in results if result]
    references = {
        (task, agent): played
        for task, rules in plan.tasks().items()
        for agent in plan.references
        if (played := stored.reference(plan, agent, rules))
    }
    failures = {run.name: cause for run, result in results if not result and (cause := stored.failure(run))}
    unfinished = [run.name for run, result in results if not result]
    return Source(name, plan, runs, references, failures, unfinished)


def read_sources(paths: Sequence[Path]) -> list[Source]:
    """Read each path, and name it by the shortest end that is unique, since names go into papers."""
    distinct: dict[Path, Path] = {}
    for path in paths:
        distinct.setdefault(path.resolve(), path)

    def name(place: Path) -> str:
        others = [Path(PUBLISHED), *distinct.keys() - {place}]
        ends = (place.parts[-length:] for length in count(1))
        return str(Path(*next(end for end in ends if all(each.parts[-len(end) :] != end for each in others))))

    return [read_source(path, name(place)) for place, path in distinct.items()]


def published_track(name: str) -> Source:
    return replace(read_source(published_file(name), f"the {name} track"), published=True)


def published_beside(sources: Sequence[Source], track: str | None) -> list[Source]:
    """Return the published runs on these sources' tasks, from `track` or the tracks their entries fit."""
    if not sources:
        return [published_track(track or "standard")]
    entries = [entry for source in sources for entry in source.plan.entries]
    for entry in entries:
        if track and (condition := unmet_condition(track, entry.settings)):
            raise ValueError(
                f"{entry.name} is not of the {track} track, where {condition}. "
                "--published adds whatever matches"
            )
    trained = [each for source in sources for each in _with_curricula(source)]
    names = [track] if track else [n for n in TRACKS if any(n in tracks_of(each) for _, each in trained)]
    if track:
        for name, settings in trained:
            check_pool(track, name, settings)
    tasks = {task for source in sources for task in source.plan.tasks()}
    found, reasons = [], []
    for published in map(published_track, names):
        differences = list(_other_protocol(sources[0], published))
        if not tasks & published.plan.tasks().keys():
            differences.append(_other_tasks(sources[0], published))
        if differences:
            reasons.append(" and ".join(differences))
        else:
            found.append(published.on_tasks(tasks))
    if not found:
        raise ValueError(f"no published run matches: {'; '.join(reasons)}")
    return found


def _with_curricula(source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each entry's name and settings, with the curriculum that its class's defaults may have added."""
    ran_with = {run.entry.name: result.get("all_settings", {}) for run, result, _ in source.runs}
    for entry in source.plan.entries:
        yield entry.name, {"curriculum": ran_with.get(entry.name, {}).get("curriculum")} | entry.settings


def check_alike(sources: Sequence[Source]) -> None:
    """Refuse sources that differ in their protocol, or that play one env by different rules."""
    for first, second in combinations(sources, 2):
        differences = list(_other_protocol(first, second))
        for env in first.plan.envs:
            ours, theirs = _rules_on(first, env), _rules_on(second, env)
            if ours and theirs and not set(ours) & set(theirs):
                differences.append(_other_rules(first, second, env))
        if differences:
            raise ValueError(f"these runs cannot be ranked together: {'; '.join(differences)}")


def _other_protocol(first: Source, second: Source) -> Iterator[str]:
    for key, words in _MUST_AGREE.items():
        if (ours := getattr(first.plan, key)) != (theirs := getattr(second.plan, key)):
            yield f"the {words} differ: {ours:,} in {first.name}, and {theirs:,} in {second.name}"


def _rules_on(source: Source, env: str) -> list[Rules]:
    return [entry.rules_on(env) for entry in source.plan.entries if env in entry.seeds]


def _other_tasks(first: Source, second: Source) -> str:
    ours, theirs = (", ".join(source.plan.tasks()) for source in (first, second))
    return f"the rules differ: {ours} in {first.name}, and {theirs} in {second.name}"


def _other_rules(first: Source, second: Source, env: str) -> str:
    a, b = (asdict(_rules_on(source, env)[0]) for source in (first, second))
    ours, theirs = (", ".join(f"{key}={rules[key]}" for key in a if a[key] != b[key]) for rules in (a, b))
    return f"the rules of {env} differ: {ours} in {first.name}, and {theirs} in {second.name}"
