"""The callback by which long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # what is going on, and the fraction of it that is done


def no_progress(activity: str, share: float) -> None:
    pass
