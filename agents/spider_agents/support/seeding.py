"""The libraries' global generators."""

import random
import sys

import numpy as np


def seed_libraries(seed: int) -> None:
    """Seed them for good, so only in a worker process of our own. The seed is below 2**32."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
