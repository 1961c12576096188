"""Seeding a part of a run without changing the random numbers that the caller draws."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_turn = threading.RLock()


@contextmanager
def seeded(seed: int | None, device: torch.device | None = None) -> Iterator[None]:
    """Lend the global generators of Python, NumPy and torch to a user's code, and then restore them.

    They start from `seed`, which is below 2**32, or with None from where they are. A process has only one set
    of them, so threads take turns.
    """
    with _turn, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed every GPU too
            if device is not None and device.type != "cpu":
                backend = torch.get_device_module(device)
                stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
                backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


class OwnGenerator(TorchFunctionMode):
    """A mode in which this thread's built-in networks draw their initial weights from a private generator."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if "generator" in kwargs or function is torch.randn:
            kwargs = kwargs | {"generator": self._generator}
        return function(*args, **kwargs)
