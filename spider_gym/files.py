"""Stored files: written whole or not at all, never over another unasked, and read by their format."""

import glob
import json
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

_DRAFT = re.compile(r"\.(.+)\.[0-9]+\.tmp")

# What a user should know, although nothing failed. Python prints it to standard error unless told otherwise.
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
    """A shell leaves the `~` of `--out=~/run` as it is, and so does Python."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises for a name like ~notes.txt)


def write_atomically(path: PathLike, content: str | bytes) -> None:
    _write(Path(path), content, replace=True)


def write_output(path: Path, content: str | bytes, force: bool) -> Path:
    """Without `force`, a file that is there stays, and this one gets the next free name. Returns its path."""
    return _write(path, content, replace=force)


def _write(path: Path, content: str | bytes, replace: bool) -> Path:
    data = content.encode() if isinstance(content, str) else content
    try:
        with _drafted(path, data) as draft:
            target = path if replace else _reserve(path)
            try:
                return draft.replace(target)
            except FileNotFoundError:  # another process took the draft for what a kill had left
                return _write(target, data, replace=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def _drafted(path: Path, data: bytes) -> Iterator[Path]:
    draft = path.with_name(f".{path.name[:200]}.{secrets.randbelow(10**9)}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def numbered(path: Path) -> Iterator[Path]:
    """game.txt, game-2.txt, game-3.txt and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def _reserve(path: Path) -> Path:
    """Of two processes that ask for one name, only one gets it."""
    names = numbered(path)
    while True:
        with suppress(FileExistsError):
            (name := next(names)).touch(exist_ok=False)
            return name


def remove_drafts(folder: Path, *patterns: str) -> None:
    """Those that a kill left, of the files whose names match."""
    for draft in folder.glob(".*.tmp"):
        if (name := _DRAFT.fullmatch(draft.name)) and any(fnmatchcase(name[1], each) for each in patterns):
            with suppress(OSError):
                draft.unlink()


def make_folder(folder: Path) -> None:
    """With its parents. The system's own error would not say which part of the path is in the way."""
    for part in (folder, *folder.parents):
        if part.is_file():
            raise ValueError(f"{part} is a file, so nothing can be written inside it")
    folder.mkdir(parents=True, exist_ok=True)


def check_new_file(path: PathLike, force: bool) -> Path:
    """Call this before long work, so that its result has a place to go."""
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
    """For the files whose names match."""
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
