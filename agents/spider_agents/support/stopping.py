"""Ctrl-C and SIGTERM in long work: stopping between two steps of it, and keeping what is finished."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """Work was asked to stop, and did so where that loses nothing."""


@contextmanager
def handling(numbers: tuple[signal.Signals, ...], handler: Any) -> Iterator[None]:
    """Handle these signals in this block, but none that the process ignores or handles outside Python.

    Only the main thread can handle signals, so elsewhere this does nothing.
    """
    in_main = threading.current_thread() is threading.main_thread()
    heeded = [each for each in numbers if in_main and signal.getsignal(each) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C or SIGTERM sets, so work can end cleanly. A second raises.

    After the block, the caller's own handler gets the signal, so that a launcher can requeue its job.
    """
    asked, received = threading.Event(), dict[int, Any]()

    def ask(number: int, frame: Any) -> None:
        received[number] = frame
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    try:
        with handling(STOP_SIGNALS, ask):
            yield asked
    finally:
        for number, frame in received.items():
            if callable(handler := signal.getsignal(number)):
                try:
                    handler(number, frame)
                except KeyboardInterrupt as stop:
                    if type(stop) is not KeyboardInterrupt:  # for a plain one, `Interrupted` says more
                        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay a request to stop until the end of this block."""
    with stop_requests() as stop:
        yield
    if stop.is_set():
        raise Interrupted


@contextmanager
def keeping(finished: Callable[[], Any]) -> Iterator[None]:
    """Attach `finished()` to any exception that ends this block, as its attribute `finished`."""
    try:
        yield
    except BaseException as stop:
        vars(stop)["finished"] = finished()
        raise
