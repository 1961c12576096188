"""The blocks of memory behind tensors and arrays.

A block is stored once, and each tensor or array as a layout over it. So views stay views, and strides stay
as they are, on which a fused optimiser relies.
"""

import ast
import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, UntypedStorage, nn

from spider_gym.support import Array


class Buffer(NamedTuple):
    """The memory of a NumPy array, as an `UntypedStorage` is that of a tensor."""

    owner: Array


def bytes_of(block: UntypedStorage | Buffer) -> Array:
    """Return a block's bytes: in place if they lie on the CPU, and else a copy."""
    if isinstance(block, Buffer):
        return np.asarray(block.owner).ravel("K").view(np.uint8)
    if block.device.type != "cpu" or not block.nbytes():
        return torch.empty(0, dtype=torch.uint8).set_(block.cpu()).numpy()
    # `Tensor.numpy` is slower, and would forbid the tensor to be resized from then on.
    content: Any = (ctypes.c_char * block.nbytes()).from_address(block.data_ptr())
    content.owner = block  # or the storage might be freed before the array
    return np.frombuffer(content, np.uint8)


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


@cache
def dtype_name(dtype: Any) -> str:
    return dtype.str if isinstance(dtype, np.dtype) and not dtype.names else str(dtype)


@cache
def named_dtype(name: str) -> Any:
    if name.startswith("torch.") and isinstance(dtype := vars(torch).get(name[6:]), torch.dtype):
        return dtype
    # Stored bytes must never be taken for pointers.
    if (dtype := np.dtype(ast.literal_eval(name) if name[0] in "[{(" else name)).hasobject:
        raise ValueError("it holds an array of objects")
    return dtype


def restored_buffer(content: Array, made: Buffer | None) -> Array:
    """Return an array's bytes with this content, which are those of `made` if it has their size."""
    if made is None or len(target := bytes_of(made)) != len(content):
        return content.copy()
    if target.flags.writeable:
        target[:] = content
    return target


def restored_storage(content: Array, made: UntypedStorage | None, device: Any) -> UntypedStorage:
    """Return a tensor's storage with this content, which is `made` itself if it has the size."""
    if made is None or made.nbytes() != len(content):
        made = torch.empty(len(content), dtype=torch.uint8, device=device).untyped_storage()
    if made.device.type == "cpu":
        bytes_of(made)[:] = content
    else:
        made.copy_(torch.tensor(content).untyped_storage())
    return made


def restored_array(layout: list[Any], block: Any, made: Array | None) -> Array:
    if isinstance(block, UntypedStorage):
        block = torch.empty(0, dtype=torch.uint8).set_(block).numpy(force=True)
    dtype, offset, shape, strides = layout
    array = np.ndarray(shape, named_dtype(dtype), block, offset, strides)
    return made if made is not None and made.__array_interface__ == array.__array_interface__ else array


def restored_tensor(layout: list[Any], storage: UntypedStorage, made: Tensor | None) -> Tensor:
    dtype, offset, shape, strides, role = layout
    if made is not None and made.untyped_storage() is storage:
        now = dtype_name(made.dtype), made.storage_offset(), list(made.shape), list(made.stride())
        if now == (dtype, offset, shape, strides):
            return made
    tensor = torch.empty(0, dtype=named_dtype(dtype), device=storage.device)
    tensor.set_(storage, offset, shape, strides)
    if made is not None:
        made.data = tensor
        return made
    if role == "result":
        return _LostHistory.apply(torch.zeros((), requires_grad=True), [tensor])
    return nn.Parameter(tensor, requires_grad=False) if role == "parameter" else tensor


def restored_tensors(layout: list[Any], offsets: list[int], storages: list[UntypedStorage]) -> list[Tensor]:
    """Return the tensors of a column, which differ only in their storage and their offset in it."""
    dtype, _, shape, strides, _ = layout
    empty = torch.empty(0, dtype=named_dtype(dtype), device=storages[0].device)
    pairs = zip(storages, offsets, strict=True)
    return [empty.new().set_(storage, offset, shape, strides) for storage, offset in pairs]


class _LostHistory(torch.autograd.Function):
    """Stands in for the computation that made a tensor, which cannot be stored.

    Most such tensors, like the latest loss, are only read. A gradient through one must not vanish in silence.
    """

    @staticmethod
    def forward(context: Any, anchor: Tensor, tensors: list[Tensor]) -> Tensor:
        return tensors[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> None:
        raise ValueError(
            "a gradient flows through a tensor that was computed before the run resumed, and a checkpoint "
            "cannot store that computation: call `backward` in the same update, or detach the tensor"
        )
