"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # what is going on, and the share of it that is done


def no_progress(activity: str, share: float) -> None:
    pass
