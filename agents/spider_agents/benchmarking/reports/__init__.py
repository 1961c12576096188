"""Reports on finished runs. They train nothing, and import no code that a folder names."""

import os
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

from spider_agents.benchmarking.folder import BenchmarkFolder
from spider_agents.benchmarking.reports.merging import Comparison, merged
from spider_agents.benchmarking.reports.selection import selected
from spider_agents.benchmarking.reports.sources import (
    check_alike,
    published_beside,
    read_source,
    read_sources,
)
from spider_agents.benchmarking.reports.submissions import objections
from spider_agents.benchmarking.results import Benchmark
from spider_agents.benchmarking.stored import ARCHIVE, PLAN_FILE
from spider_agents.benchmarking.tracks import track_name
from spider_agents.support.folders import holding, is_occupied, set_aside
from spider_agents.training.run_folder import RESULT_FILE
from spider_gym.support.checks import flag
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, notify, user_path

PAGE = "report.md"

Folders = PathLike | Iterable[PathLike]
Names = str | Sequence[str]


def report(
    *folders: Folders,
    out: PathLike,
    published: bool = False,
    track: str | None = None,
    only: Names | None = None,
    baseline: str | None = None,
) -> Benchmark:
    """Write one report on the runs of these benchmark folders, or their `results.zip`, in the folder `out`.

    `published` adds the published runs that match them, and `track` those of one track. With no folder, it
    reports that track, or the standard one. Runs under unlike budgets, rules or test deals are refused.
    `only` names the entries to keep, and `baseline` the one that the others are compared with.
    """
    return write_report(folders, out, published, track, only, baseline)[0]


def write_report(
    folders: Sequence[Folders], out: PathLike, published: bool, track: str | None, *choice: Any
) -> tuple[Benchmark, Benchmark]:
    """Return the report's tables, and their part that it shows. `choice` is `only` and `baseline`."""
    require("benchmark", "A report")
    from spider_agents.benchmarking.reports.files import report_files, write_files, written_in

    out = user_path(out).absolute()
    if (out / PLAN_FILE).exists():
        raise ValueError(f"{out} is a benchmark's folder, whose report the benchmark writes: choose another")
    if is_occupied(out) and written_in(out) is None:
        raise ValueError(f"{out} is not an empty folder, and holds no report: choose another")
    tables, comparison, shown = tabulated(compared(_paths(folders), published, track), out / PAGE, *choice)
    with holding(out / ".lock", f"{out} is in use by another report"):
        write_files(out, report_files(tables, comparison, shown))
    return tables, shown


def load_benchmark(
    *folders: Folders,
    published: bool = False,
    track: str | None = None,
    only: Names | None = None,
    baseline: str | None = None,
) -> Benchmark:
    """Return the tables that `report` would, as lists of rows for `pandas.DataFrame`. Write nothing.

    The result's `report` is where the first folder keeps its own.
    """
    require("benchmark", "A benchmark's results")
    paths = _paths(folders)
    page = (paths[0] if paths else Path()) / PAGE
    return tabulated(compared(paths, published, track), page, only, baseline)[0]


def report_in_place(folder: BenchmarkFolder, failures: dict[str, str]) -> Benchmark:
    """Write the report in a running benchmark's own folder. The result lists only these `failures`."""
    from spider_agents.benchmarking.reports.files import report_files, write_files

    results, comparison, _ = tabulated(
        merged([read_source(folder.path, folder.path.name)]), folder.path / PAGE
    )
    results.failures.update(failures)
    archive = folder.archive(comparison.plan)
    if _runs_in(folder.path / ARCHIVE) - _runs_in(BytesIO(archive)):
        place = set_aside(folder.path / ARCHIVE, folder.path / "set-aside" / ARCHIVE)
        notify(f"moved {ARCHIVE} to {place}, since it holds runs that the folder no longer has")
    write_files(folder.path, {ARCHIVE: archive, **report_files(results, comparison, results)})
    return replace(results, failures=failures)


def _runs_in(archive: Path | BytesIO) -> set[int]:
    """Return the checksums of the results in an archive, if it can be read."""
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(archive) as opened:
        return {file.CRC for file in opened.infolist() if file.filename.endswith(f"/{RESULT_FILE}")}
    return set()


def _paths(folders: Sequence[Any]) -> list[Path]:
    paths = [path for each in folders for path in (each if _is_several(each) else [each])]
    if folders and not paths:
        raise ValueError("the list of benchmark folders is empty")
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"a benchmark's folder must be a path, not {path!r}")
    return list(map(user_path, paths))


def _is_several(folders: Any) -> bool:
    return isinstance(folders, Iterable) and not isinstance(folders, str | bytes)


def compared(paths: list[Path], published: bool, track: str | None) -> Comparison:
    track = None if track is None else track_name(track)
    sources = read_sources(paths)
    check_alike(sources)
    wanted = flag("published", published) or track or not sources
    comparison = merged([*sources, *(published_beside(sources, track) if wanted else ())])
    for source in sources:
        for objection in objections(source, track) if track else ():
            notify(objection)
    return comparison


def tabulated(
    comparison: Comparison, page: Path, only: Any = None, baseline: Any = None
) -> tuple[Benchmark, Comparison, Benchmark]:
    """Return the tables, and then the comparison and the tables of the entries that are shown."""
    from spider_agents.benchmarking.reports.tables import tables_of

    whole, part = selected(comparison, only, baseline)
    for source in comparison.sources:
        if missing := [name for name in source.unfinished if name not in source.failures]:
            more = f", and {len(missing) - 3:,} more" * (len(missing) > 3)
            notify(f"{source.name} has no result for {'; '.join(missing[:3])}{more}")
    shown = tables_of(part, page)
    tables = replace(tables_of(whole, page), differences=shown.differences) if part.left_out else shown
    return tables, part, shown
