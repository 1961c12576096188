"""Lets Ctrl-C end the command without a traceback while it still imports. The package imports this first."""

import os
import signal
import sys


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":
        return "spider_agents" in sys.orig_argv
    return program.removesuffix(".exe").endswith(f"{os.sep}spider-gym")


if _is_the_command() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, lambda number, frame: os._exit(130))
