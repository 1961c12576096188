"""Where torch computes: its threads and devices, and tensors on their way to a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from spider_gym.support import Array


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def repeatable_threads(count: int, device: torch.device) -> Iterator[None]:
    """Left alone, several threads add up the gradients of tensor indexing in no fixed order."""
    # On a GPU the mode costs time. `use_deterministic_algorithms` would import torch's compiler.
    needed = count > 1 and device.type == "cpu" and not torch.get_deterministic_debug_mode()
    if needed:
        torch.set_deterministic_debug_mode("warn")
    try:
        with torch_threads(count):
            yield
    finally:
        if needed:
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
    """A tensor, or dicts of them."""
    if isinstance(state, dict):
        return {name: on_cpu(each) for name, each in state.items()}
    return state.cpu() if isinstance(state, Tensor) else state


def to_array(tensor: Tensor) -> Array:
    """NumPy has no bfloat16, and float32 holds one exactly."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def weights_of(network: nn.Module) -> dict[str, Array]:
    """Parameters and buffers."""
    weights = network.state_dict()
    if odd := [name for name, tensor in weights.items() if not isinstance(tensor, Tensor)]:
        raise ValueError(
            f"{type(network).__name__} cannot be stored: {odd[0]} in its state_dict is no tensor"
        )
    return {name: to_array(tensor) for name, tensor in weights.items()}
