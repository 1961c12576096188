"""Folders that one process fills at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spider_gym.support.files import make_folder, numbered


@contextmanager
def holding(lock_file: Path, refusal: str) -> Iterator[None]:
    """Raises `refusal` if another process holds the lock. The system frees the lock of a killed process."""
    from filelock import FileLock, Timeout

    make_folder(lock_file.parent)
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise ValueError(refusal) from None
    with lock:
        yield


def set_aside(folder: Path, place: Path) -> Path:
    """Moves a folder to `place`, or to the next free name there, and returns that."""
    place = next(each for each in numbered(place) if not each.exists())
    make_folder(place.parent)
    return folder.rename(place)


def is_occupied(folder: Path) -> bool:
    """Hidden files, such as a lock, do not count."""
    return folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*"))
