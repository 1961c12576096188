"""The libraries' global generators."""

import random
import sys

import numpy as np


def seed_libraries(seed: int) -> None:
    """Seed the global generators, with a seed below 2**32. They stay so: use only in our own workers."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
