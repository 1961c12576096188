"""Folders that one process fills at a time."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spider_gym.support.files import make_folder, numbered

_NO_FLOCK = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)


@contextmanager
def holding(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock in this block, or raise ValueError(refusal). A killed process's lock is freed.

    A cluster's file system may have no locks. There a file names the holder instead, and only the holder's
    own machine can tell that it was killed.
    """
    from filelock import FileLock, SoftFileLock, Timeout

    make_folder(lock_file.parent)
    try:
        try:
            lock: Any = FileLock(lock_file, fallback_to_soft=False).acquire(blocking=False)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            holder = Path(f"{lock_file}.holder")
            refusal += f". If that was killed on another machine, delete {holder}"
            lock = SoftFileLock(holder).acquire(timeout=0.5)  # the first try only clears a dead holder's file
    except Timeout:
        raise ValueError(refusal) from None
    with lock:
        yield


def hdf5_advice(error: Exception) -> str:
    """Return advice for an HDF5 error that comes from a lack of file locks, or else an empty string."""
    advice = ". This file system has no locks: set the environment variable HDF5_USE_FILE_LOCKING=FALSE"
    return advice if getattr(error, "errno", None) in _NO_FLOCK else ""


def set_aside(folder: Path, place: Path) -> Path:
    """Move a file or folder to `place`, or to the next free name there, and return its new path."""
    place = next(each for each in numbered(place) if not each.exists())
    make_folder(place.parent)
    return folder.rename(place)


def is_occupied(folder: Path) -> bool:
    """Return whether a path is a file or a folder with contents. Hidden files, like a lock, do not count."""
    return folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*"))
