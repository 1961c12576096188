"""Files are written atomically, replace others only on request, and are read by their format number."""

import glob
import json
import logging
import math
import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

PathLike = str | os.PathLike[str]
Content = str | bytes | Callable[[], Iterable[bytes]]  # A function yields a large file piece by piece.

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_DRAFT = re.compile(r"\.(.+)\.[0-9]+\.tmp")

# This tells the user something although nothing failed. By default Python prints it to standard error.
notify = logging.getLogger("spider_agents").warning


class Snapshot:
    """A file as it was at one moment. It stands in for its path wherever that is read or named."""

    def __init__(self, path: Path) -> None:
        self._path, self._content = path, path.read_bytes()

    def read_bytes(self) -> bytes:
        return self._content

    def __str__(self) -> str:
        return str(self._path)


def user_path(path: PathLike) -> Path:
    """Return a path with `~` expanded, which a shell does not do in `--out=~/run`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for a name like ~notes.txt)


@contextmanager
def opened(path: PathLike, max_size: int) -> Iterator[bytes]:
    """Yield a file's bytes (`-` is stdin), cut just past `max_size`. Errors in the block name the file."""
    piped = path == "-"
    with nullcontext(sys.stdin.buffer) if piped else user_path(path).open("rb") as file:
        data = file.read(max_size + 1)
    try:
        yield data
    except ValueError as error:
        raise ValueError(f"{'standard input' if piped else path}: {error}") from None


def decode(data: bytes) -> str:
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not readings:
        raise ValueError("this is not text in UTF-8, UTF-16 or Windows-1252")
    # We write UTF-8, and `readings.best()` would garble a player's name such as "€5" in it.
    return str(min(readings, key=lambda reading: ("\0" in str(reading), reading.encoding != "utf_8")))


def write_atomically(path: PathLike, content: str | bytes) -> None:
    _write(Path(path), content, replace=True)


def write_output(path: Path, content: Content, force: bool) -> Path:
    """Write a file and return its path. If it exists, without `force` the next free name is used."""
    return _write(path, content, replace=force)


def _write(path: Path, content: Content, replace: bool) -> Path:
    data = content.encode() if isinstance(content, str) else content
    try:
        with _drafted(path, data) as draft:
            target = path if replace else _reserve(path)
            try:
                return _replace(draft, target)
            except FileNotFoundError:  # another process deleted the draft as a leftover
                return _write(target, data, replace=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace(draft: Path, target: Path) -> Path:
    """Move a draft over its target. Windows cannot replace an open file, so retry there for a while."""
    for _ in range(100 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return draft.replace(target)
        time.sleep(0.05)
    return draft.replace(target)


@contextmanager
def _drafted(path: Path, data: bytes | Callable[[], Iterable[bytes]]) -> Iterator[Path]:
    draft = path.with_name(f".{path.name[:200]}.{secrets.randbelow(10**9)}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(data() if callable(data) else [data])
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def numbered(path: Path) -> Iterator[Path]:
    """Yield game.txt, game-2.txt, game-3.txt and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def _reserve(path: Path) -> Path:
    """Create and return the first free numbered name, atomically, so that no two processes share it."""
    names = numbered(path)
    while True:
        with suppress(FileExistsError):
            (name := next(names)).touch(exist_ok=False)
            return name


def remove_drafts(folder: Path, *patterns: str) -> None:
    """Delete the temporary files that a killed process left for files that match these patterns."""
    for draft in folder.glob(".*.tmp"):
        if (name := _DRAFT.fullmatch(draft.name)) and any(fnmatchcase(name[1], each) for each in patterns):
            with suppress(OSError):
                draft.unlink()


def make_folder(folder: Path) -> None:
    """Create a folder and its parents. Unlike the system's error, ours names a file that is in the way."""
    for part in (folder, *folder.parents):
        if part.is_file():
            raise ValueError(f"{part} is a file, so nothing can be written inside it")
    folder.mkdir(parents=True, exist_ok=True)


def check_new_file(path: PathLike, force: bool) -> Path:
    """Check that a file can be written, and return its path. Call this before long work."""
    path = user_path(path)
    check_free(path, force)
    prepare_folder(path.parent, glob.escape(path.name))
    return path


def check_free(path: Path, force: bool) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a file")
    if os.path.lexists(path) and not force:
        raise ValueError(f"{path} already exists: choose another name, or pass --force")


def prepare_folder(folder: Path, *patterns: str) -> None:
    """Create a writable folder, and delete leftover drafts of the files that match these patterns."""
    make_folder(folder)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write in {folder}")
    remove_drafts(folder, *patterns)


def write_json(path: PathLike, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: PathLike, newest_format: int) -> dict[str, Any]:
    return parse_json(Path(path).read_bytes(), path, newest_format)


def parse_json(text: str | bytes, path: PathLike | Snapshot, newest_format: int) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise ValueError(f"{path} was not written by spider-gym: it names no format")
    if content["format"] > newest_format:
        raise ValueError(f"{path} has format {content['format']}, which needs a newer spider-gym")
    return content
