"""Refusing work that cannot fit in memory, before the system kills it or an allocation fails half way."""

import os
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**28


def memory_limit() -> float:
    """Return the most bytes this process can have: the machine's, its container's or its own limit."""
    if os.name != "posix":
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    texts = [file.read_text().strip() for file in map(Path, _CONTAINER_LIMITS) if os.access(file, os.R_OK)]
    return min(limit for limit in (*limits, *map(int, filter(str.isdigit, texts))) if limit > 0)


def check_memory(what: str, size: float, remedy: str) -> None:
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise ValueError(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, "
            f"and there are {limit / 1e9:,.1f} GB: {remedy}"
        )
