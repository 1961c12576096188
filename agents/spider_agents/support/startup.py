"""What must be settled before other libraries are imported. The package imports this first."""

import os
import random
import signal
import sys
from importlib import import_module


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

# Rich draws a random number when it is imported, which Stable-Baselines3 would do in the first `train`.
_state = random.getstate()
import_module("rich.style")
random.setstate(_state)
