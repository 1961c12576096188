"""What a result came from, beyond its entry's settings: a user's code, input files, and defaults.

A result holds its provenance under the keys of `KEYS`. Results whose provenance differs are never pooled.
"""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spider_agents.benchmarking.entry import Entry
from spider_agents.support.own_code import imported, names_code
from spider_agents.support.source_files import code_checksum, own_modules, source_file

KEYS = ("code", "modules", "inputs", "all_settings")

Provenance = Mapping[str, Any]

_loaded: set[tuple[str, str]] = set()  # the modules that this worker has imported, with their checksums


def file_checksum(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_provenance(names: Sequence[str], others: Sequence[str] = ()) -> dict[str, Any]:
    """Return `modules`, a checksum for each of the user's modules that all these names need, and `code`.

    `code` covers just the files that define `names`. It is what the runs of version 0.2.0 can be held to.
    """
    defining = (getattr(imported(name), "__module__", "") for name in names if names_code(name))
    lines = [line for file in map(source_file, defining) if file for line in file.read_bytes().splitlines()]
    modules = {module: code_checksum(file) for module, file in own_modules([*names, *others]).items()}
    return {"modules": modules} | ({"code": hashlib.sha256(b"\n".join(lines)).hexdigest()} if lines else {})


def differences(first: Provenance, second: Provenance) -> list[str]:
    """Name what is known to differ between two results. What only one of them records does not count."""

    def changed(key: str) -> dict[str, Any]:
        ours, theirs = first.get(key, {}), second.get(key, {})
        return {
            name: (value, theirs[name]) for name, value in ours.items() if theirs.get(name, value) != value
        }

    found = [f"the module {module}" for module in changed("modules")]
    codes = {each["code"] for each in (first, second) if "code" in each}
    if len(codes) > 1 and not ("modules" in first and "modules" in second):
        found.append("the code")
    found += changed("inputs")
    return found + [f"{name} ({old} against {new})" for name, (old, new) in changed("all_settings").items()]


def unrecorded(result: Provenance, now: Provenance, entry: Entry) -> list[str]:
    """Name what an entry depends on, and a result of version 0.2.0 or before has no checksum of."""
    if "modules" in result:
        return []
    names = (entry.algo, str(entry.settings.get("policy"))) if "code" in result else ()
    covered = {name.partition(":")[0] for name in names}
    found = [f"the module {module}" for module in now.get("modules", ()) if module not in covered]
    return found + [name for name in now.get("inputs", ()) if name not in result.get("inputs", ())]


def changes_since(changed: Sequence[str], when: str) -> str:
    """Return a sentence on what `differences` has found."""
    return f"{changed[0]} has changed since {when}" + f" (also: {', '.join(changed[1:])})" * (
        len(changed) > 1
    )


def check_unedited(names: Sequence[str], expected: Provenance, files: Sequence[str]) -> None:
    """In a job, check that the code which it has imported, and these files, are those of the start.

    A worker keeps the modules that it has imported, so a later edit does not concern it.
    """
    for name in filter(names_code, names):
        imported(name)
    modules = {
        module: code_checksum(file)
        for module, checksum in expected["modules"].items()
        if (module, checksum) not in _loaded and (file := source_file(module))
    }
    inputs = {name: file_checksum(name) for name in files if Path(name).is_file()}
    if changed := differences(expected, {"modules": modules, "inputs": inputs}):
        raise ValueError(changes_since(changed, "this command began"))
    _loaded.update(each for each in modules.items() if each[0] in sys.modules)
