"""The entries' settings side by side."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from spider_agents.benchmarking.reports.merging import Comparison, Line
from spider_agents.benchmarking.reports.ranking import off_budget
from spider_agents.benchmarking.results import Benchmark, Row, select

_LONGEST = 100  # letters of a value. A pool may list thousands of deals.
_NOT_SET = object()


def setting_rows(comparison: Comparison, runs: Sequence[Row]) -> Iterator[Row]:
    checksums = [_checksums(line) for line in comparison.lines]
    versions = Counter(name for name, _ in {pair for each in checksums for pair in each.items()})
    for line, own in zip(comparison.lines, checksums, strict=True):
        taken = off_budget(select(runs, name=line.name))
        steps = {"steps": comparison.plan.steps if taken is None else taken}
        files = {f"checksum of {name}": checksum[:8] for name, checksum in own.items() if versions[name] > 1}
        for setting, value in (line.settings | files | steps | _protocol(line)).items():
            yield {"name": line.name, "setting": setting, "value": value}


def _checksums(line: Line) -> dict[str, str]:
    """Return the checksums of an entry's modules and input files, by their names."""
    return {**line.provenances[0].get("modules", {}), **line.provenances[0].get("inputs", {})}


def _protocol(line: Line) -> dict[str, Any]:
    return {
        "move features": "not known" if line.move_features is None else line.move_features,
        "action rule": "its own" if line.own_rule else "standard",
        "snapshots": line.snapshots,
        "games a snapshot": line.curve_games,
        "version": ", ".join(line.versions) or "not known",
    }


def protocol_differences(comparison: Comparison, line: Line) -> list[str]:
    """Name what sets a user's runs apart from the published ones beside them, other than their settings."""
    published = [each for each in comparison.lines if each.published and each.tasks & line.tasks]
    if line.published or not published:
        return []
    first, pools = published[0], [each.settings.get("deals") for each in published]
    releases = [{tuple(version.split(".")[:2]) for version in each.versions} for each in (line, first)]
    found = {
        f"version {', '.join(line.versions) or 'not known'}": releases[0] != releases[1],
        f"snapshots: {line.snapshots}": line.snapshots < first.snapshots,
        f"games a snapshot: {line.curve_games}": line.curve_games != first.curve_games,
        "another pool": line.settings.get("deals") not in (None, *pools),
    }
    return [words for words, differs in found.items() if differs]


def side_by_side(results: Benchmark, names: Sequence[str]) -> tuple[list[list[str]], list[list[str]]]:
    """Return the settings that these entries share, each with its value, and the others with every value."""
    values: dict[str, dict[str, Any]] = {}
    for row in results.settings:
        if row["name"] in names:
            values.setdefault(row["setting"], {})[row["name"]] = row["value"]
    shared, differing = [], []
    for setting, by_name in values.items():
        first, *_ = row_values = [by_name.get(name, _NOT_SET) for name in names]
        if all(value == first or {type(value), type(first)} == {object, type(None)} for value in row_values):
            shared.append([setting, _text(first if first is not _NOT_SET else None)])
        else:
            differing.append([setting, *map(_text, row_values)])
    return shared, differing


def _text(value: Any) -> str:
    text = (
        ""
        if value is _NOT_SET
        else value
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
