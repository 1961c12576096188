"""A report's files, and writing them without losing what a user made of earlier ones."""

import csv
import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from spider_agents.benchmarking.reports import latex
from spider_agents.benchmarking.reports.figures.plots import draw_all
from spider_agents.benchmarking.reports.merging import Comparison
from spider_agents.benchmarking.reports.method import method
from spider_agents.benchmarking.reports.page import CSV_FILES, page
from spider_agents.benchmarking.results import Benchmark, Row
from spider_agents.benchmarking.stored import ARCHIVE
from spider_agents.evaluation.results import text_cell
from spider_agents.support.folders import set_aside
from spider_gym.support.files import notify, read_json, remove_drafts, write_atomically, write_json

FORMAT = 2  # of the CSV files and the manifest
MANIFEST = "report.json"  # the checksums of the files, as they were written


def report_files(tables: Benchmark, comparison: Comparison, results: Benchmark) -> dict[str, bytes]:
    """Return the CSV files of `tables`, and all other files for the part of them that is shown."""
    texts = {f"{name}.csv": _csv(getattr(tables, name)) for name in CSV_FILES}
    if results.runs:
        texts |= {
            "ranks.tex": latex.ranks_file(results),
            "settings.tex": latex.settings_file(results),
            "method.tex": latex.method_file(method(comparison, results)),
        }
    texts[results.report.name] = page(comparison, results)
    pictures = draw_all(comparison, results) if results.runs else {}
    return pictures | {name: text.encode(errors="replace") for name, text in texts.items()}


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


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def written_in(folder: Path) -> dict[str, Any] | None:
    """Return the checksums of a report's files, or None if the folder holds no report."""
    with suppress(KeyError, OSError, TypeError, ValueError):
        return dict(read_json(folder / MANIFEST, FORMAT)["checksums"])
    return None


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the earlier report. A file in the way that someone has changed moves to `set-aside`."""
    manifest = folder / MANIFEST
    remove_drafts(folder, MANIFEST, *files)
    if (written := written_in(folder)) is None:
        if manifest.exists():
            _set_aside(manifest)
        write_json(manifest, {"format": FORMAT, "checksums": (written := {})})  # first, in case of a kill
    if ARCHIVE not in files:  # a report can make its other files again, but this one is its input
        written.pop(ARCHIVE, None)
    for file in sorted(folder.iterdir()):
        if file.is_file() and (file.name in files or file.name in written):
            content = file.read_bytes()
            ours = content == files.get(file.name) or _checksum(content) == written.get(file.name)
            if ours and file.name not in files:
                file.unlink()
            elif not ours and file.name in files:
                _set_aside(file)
    for name, content in files.items():
        write_atomically(folder / name, content)
    write_json(manifest, {"format": FORMAT, "checksums": {name: _checksum(files[name]) for name in files}})


def _set_aside(file: Path) -> None:
    place = set_aside(file, file.parent / "set-aside" / file.name)
    notify(f"moved {file} to {place}, since it may hold changes of yours")
