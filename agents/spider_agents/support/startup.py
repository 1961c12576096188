"""What the command must settle before its imports. The package imports this first."""

import os
import signal
import sys


def _is_the_command() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":
        return "spider_agents" in sys.orig_argv
    return program.removesuffix(".exe").endswith(f"{os.sep}spider-gym")


if _is_the_command():
    # Torch's threads would spin while they wait, and two runs side by side take eight times as long.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # so that Ctrl-C prints no traceback
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(130))
