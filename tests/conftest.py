"""Every run is alike: Hypothesis plays the same few examples, and Ctrl-C works as in a terminal."""

import os
import signal

import pytest
from hypothesis import HealthCheck, Phase, settings

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as the command does: tests run side by side

# No deadline: an example's first call may compile a kernel. No shrinking: examples are seeds, none simpler.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=500)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _ctrl_c():
    """A background job inherits an ignored SIGINT, and would pass that on to the commands under test."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
