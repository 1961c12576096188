"""How a command ends early: with a sentence, never with a traceback."""

import _thread
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from spider_agents.parallel.local_workers import WorkerDied
from spider_agents.support.stopping import STOP_SIGNALS, handling
from spider_gym.kernels import JitDisabled
from spider_gym.support.extras import MissingExtra

STOPPED = 130


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"spider-gym: {record.getMessage()}", file=sys.stderr)


@contextmanager
def plain_endings() -> Iterator[None]:
    """Turn expected errors and stops into a message and an exit code.

    SIGTERM counts as Ctrl-C, so that a scheduler's time limit also keeps what is finished.
    """
    stopped, usual_hook = threading.Event(), sys.unraisablehook

    def stop(number: int, frame: Any) -> None:
        stopped.set()
        raise KeyboardInterrupt

    def unraisable(lost: Any) -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):  # it fell in one of the compiler's callbacks
            threading.Timer(0.05, _thread.interrupt_main, [signal.SIGTERM]).start()
        elif not stopped.is_set():
            usual_hook(lost)

    logger, notices = logging.getLogger("spider_agents"), _Notices()
    with ExitStack() as stack:
        stack.callback(setattr, sys, "unraisablehook", usual_hook)
        stack.callback(logger.removeHandler, notices)
        sys.unraisablehook = unraisable
        logger.addHandler(notices)
        try:
            with handling(STOP_SIGNALS, stop):
                yield
        except KeyboardInterrupt:
            sys.exit(STOPPED)
        except Exception as error:
            if stopped.is_set():  # imports and the compiler turn a Ctrl-C into errors of their own
                sys.exit(STOPPED)
            if not isinstance(
                error, ValueError | OSError | MemoryError | MissingExtra | JitDisabled | WorkerDied
            ):
                raise
            cause = f"out of memory. {error}".strip() if isinstance(error, MemoryError) else error
            print(f"spider-gym: error: {cause}", file=sys.stderr)
            sys.exit(2)


@contextmanager
def resumable(command: str, checkpoint: Path) -> Iterator[None]:
    """Tell the user how to resume after a stop or a full disk, if there is a checkpoint."""
    try:
        yield
    except KeyboardInterrupt as stop:
        print(f"Stopped{f': {stop}' if stop.args else ''}.", file=sys.stderr)
        if checkpoint.is_file():
            print(f"To go on: {command}", file=sys.stderr)
        raise
    except OSError as error:
        if not checkpoint.is_file():
            raise
        raise OSError(f"{error}. To go on from the checkpoint: {command}") from None
