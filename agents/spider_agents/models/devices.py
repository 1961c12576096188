"""Where torch computes: its threads and devices, and tensors on their way to a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from spider_gym.support import Array

_lock = threading.Lock()
_threads_before: dict[int, int] = {}  # what each thread inside `torch_threads` is to go back to
_repeatable_runs = 0  # those that have switched torch's deterministic mode on, and still need it


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Use `count` torch threads in this block.

    A new thread inherits the count that was set last, so each restores the count that the first one found.
    """
    thread = threading.get_ident()
    with _lock:
        before = torch.get_num_threads()
        if outermost := thread not in _threads_before:
            before = _threads_before[thread] = next(iter(_threads_before.values()), before)
        torch.set_num_threads(count)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(before)
            if outermost:
                del _threads_before[thread]


@contextmanager
def repeatable_threads(count: int, device: torch.device) -> Iterator[None]:
    """Use `count` threads deterministically. By default they sum indexing gradients in no fixed order."""
    global _repeatable_runs
    with _lock:
        # On a GPU the mode costs time. `use_deterministic_algorithms` would import torch's compiler.
        is_callers = torch.get_deterministic_debug_mode() and not _repeatable_runs
        if needed := count > 1 and device.type == "cpu" and not is_callers:
            _repeatable_runs += 1
            torch.set_deterministic_debug_mode("warn")
    try:
        with torch_threads(count):
            yield
    finally:
        with _lock:
            _repeatable_runs -= needed
            if needed and not _repeatable_runs:
                torch.set_deterministic_debug_mode("default")


def usable_device(name: Any) -> torch.device:
    try:
        (probe := torch.zeros(1, device=torch.device(name))).cpu()
    except Exception as error:  # each backend raises its own kind
        cause = str(error).strip().splitlines()[0].partition(". ")[0]
        raise ValueError(f"cannot use device={name} on this machine: {cause}") from None
    return probe.device


def device_of(network: nn.Module) -> torch.device:
    return next((each.device for each in chain(network.parameters(), network.buffers())), torch.device("cpu"))


def on_cpu(state: Any) -> Any:
    """Return a tensor, or nested dicts of tensors, on the CPU."""
    if isinstance(state, dict):
        return {name: on_cpu(each) for name, each in state.items()}
    return state.cpu() if isinstance(state, Tensor) else state


def to_array(tensor: Tensor) -> Array:
    """Return a tensor as an array. NumPy has no bfloat16, so that becomes float32, which is exact."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def weights_of(network: nn.Module) -> dict[str, Array]:
    """Return a network's parameters and buffers as arrays, by name."""
    weights = network.state_dict()
    if odd := [name for name, tensor in weights.items() if not isinstance(tensor, Tensor)]:
        raise ValueError(
            f"{type(network).__name__} cannot be stored: {odd[0]} in its state_dict is no tensor"
        )
    return {name: to_array(tensor) for name, tensor in weights.items()}
