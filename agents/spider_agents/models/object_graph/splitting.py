"""Taking one object apart, into plain data and the objects that it refers to."""

import datetime
import decimal
import inspect
import itertools
import logging
import pathlib
import random
import re
import weakref
import zlib
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cache, partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from spider_agents.models.object_graph.columns import Column, Rows, are_like_tensors, as_rows, is_bare_tuple
from spider_agents.models.object_graph.memory import Buffer, address, bytes_of, dtype_name
from spider_agents.models.object_graph.names import Names, found, name_of, nested_code
from spider_gym.support import Array

# An object's kind, its class, its plain data, its items and its attributes. It is a bare tuple for speed.
Node = tuple[str, Any, Any, Sequence[Any], dict[str, Any] | None]

# An object of these classes, or of a subclass in Python, holds nothing but its items and attributes.
CONTAINERS = (object, SimpleNamespace, dict, OrderedDict, defaultdict, list, deque, set, tuple, frozenset)
# An object of these classes is made anew by calling its class.
VALUES = (
    *(complex, range, slice, decimal.Decimal, itertools.count, weakref.ref, torch.Size, type(pathlib.Path())),
    *(datetime.date, datetime.timedelta, np.random.Generator, np.random.SeedSequence, MethodType),
)
GENERATORS = (random.Random, np.random.RandomState, np.random.BitGenerator, torch.Generator)
KNOWN = {cls.__name__: cls for cls in (*CONTAINERS, *VALUES, partial, bytes, bytearray, Rows)}
KNOWN["torch.Generator"] = torch.Generator

CONSTANT: Node = "constant", None, None, (), None  # it holds no state, but only `setup` can make it

_STATELESS = (ModuleType, logging.Logger, re.Pattern, torch.layout, torch.memory_format, type(...))
_TORCH = (nn.Module, Optimizer, LRScheduler)  # their `state_dict` and their pickles leave attributes out


class Splitter:
    """Takes objects apart. `earlier` is the splitter that has met the objects of `setup`, if they exist."""

    def __init__(self, names: Names, device: torch.device, earlier: "Splitter | None") -> None:
        self._names, self._device, self._is_baseline = names, device, earlier is None
        self._methods: dict[type, Callable[[Any, bool], Node]] = {}
        self._buffers: dict[int, Buffer] = dict(earlier._buffers) if earlier else {}  # noqa: SLF001
        self._functions: list[FunctionType] = list(earlier._functions) if earlier else []  # noqa: SLF001
        self._on_device: set[int] = set()  # the ids of storages

    def split(self, value: Any, is_new: bool) -> Node:
        """Return an object's node. One that `setup` has made, and will make again, is not new."""
        if (method := self._methods.get(type(value))) is None:
            method = self._methods[type(value)] = self._method_for(value)
        try:
            return method(value, is_new)
        except Exception as error:  # a user's `state_dict` or `__getstate__` may raise anything
            return _refused(f"Reading its state raised {error!r}")

    def _method_for(self, value: Any) -> Callable[[Any, bool], Node]:
        cls: Any = type(value)
        by_class: dict[type, Callable[[Any, bool], Node]] = {
            Tensor: self._tensor,
            nn.Parameter: self._tensor,
            np.ndarray: self._array,
            UntypedStorage: self._block,
            Buffer: self._block,
            FunctionType: self._function,
            list: self._sequence,
            deque: self._sequence,
            Column: self._column,
        }
        if cls in by_class:
            return by_class[cls]
        if cls in VALUES or isinstance(value, Enum):
            return _value
        if isinstance(value, type):
            return self._class
        is_compilers = "._dynamo." in cls.__module__ and not isinstance(value, nn.Module)
        if is_compilers or isinstance(
            value, (*_STATELESS, nn.UninitializedParameter, nn.UninitializedBuffer)
        ):
            return lambda value, is_new: CONSTANT
        if inspect.isroutine(value) or isinstance(value, np.ufunc):
            return _compiled_function
        if is_bare_tuple(cls):
            return lambda value, is_new: ("object", cls, None, value, None)
        return _object if native_base(cls) in CONTAINERS else self._native

    def _tensor(self, tensor: Tensor, is_new: bool) -> Node:
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_conj() or tensor.is_meta:
            return _refused("Keep it as a dense tensor")
        items: list[Any] = [tensor.untyped_storage()]
        if tensor.device == self._device:
            self._on_device.add(id(items[0]))
        role = "parameter" if type(tensor) is nn.Parameter else "" if tensor.is_leaf else "result"
        if role != "result" and (tensor.requires_grad or tensor.grad is not None):
            hooks = tensor._backward_hooks or {}  # noqa: SLF001
            items += [tensor.requires_grad, tensor.grad, *hooks.values()]
        layout = dtype_name(tensor.dtype), tensor.storage_offset(), tensor.shape, tensor.stride(), role
        return "tensor", None, layout, items, None

    def _array(self, array: Array, is_new: bool) -> Node:
        owner: Any = array
        while isinstance(owner, np.ndarray) and isinstance(owner.base, (np.ndarray, Tensor)):
            owner = owner.base
        is_tensor = isinstance(owner, Tensor)
        if array.dtype.hasobject or not (is_tensor or owner.base is None or owner.flags.forc):
            return _refused("Keep objects in a list, and numbers in a plain array")
        if is_tensor:
            block = owner.untyped_storage()
            offset = address(array) - block.data_ptr()
        else:
            block = self._buffers.setdefault(id(owner), Buffer(owner))
            offset = 0 if owner is array else address(array) - address(owner)
        return "array", None, (dtype_name(array.dtype), offset, array.shape, array.strides), [block], None

    def _sequence(self, sequence: Any, is_new: bool) -> Node:
        rows = None if self._is_baseline else as_rows(sequence)
        return (
            "object",
            type(sequence),
            getattr(sequence, "maxlen", None),
            [rows] if rows else [*sequence],
            None,
        )

    def _column(self, column: Column, is_new: bool) -> Node:
        if are_like_tensors(column) and (first := self._tensor(column[0], is_new))[0] == "tensor":
            storages = [*map(Tensor.untyped_storage, column)]
            self._on_device.update(map(id, storages) if column[0].device == self._device else ())
            return "tensors", None, (first[2], [*map(Tensor.storage_offset, column)]), storages, None
        return "object", tuple, None, column, None

    def _block(self, block: Any, is_new: bool) -> Node:
        # The checksum tells later whether an update has changed what `setup` made.
        checksum = None if is_new else zlib.crc32(bytes_of(block).data)
        if type(block) is Buffer:
            return "buffer", None, (block.owner.nbytes, checksum), (), None
        return "storage", None, (block.nbytes(), checksum), [id(block) in self._on_device], None

    def _class(self, cls: type, is_new: bool) -> Node:
        if key := next((key for key, known in KNOWN.items() if known is cls), None):
            return "known", None, key, (), None
        if not self._names.is_own(cls.__module__) or issubclass(cls, Enum):
            return "code", None, name_of(cls), (), None
        left_out = ("_abc_impl", "defaults", "transient", "uses", *getattr(cls, "transient", ()))
        attributes = {
            name: value
            for name, value in vars(cls).items()
            if not (name.startswith("__") or name in left_out or hasattr(value, "__get__"))
        }
        bases = [base for base in cls.__bases__ if self._names.is_own(base.__module__)]
        return "code", None, name_of(cls), bases, attributes

    def _function(self, function: FunctionType, is_new: bool) -> Node:
        module, code = function.__globals__.get("__name__", ""), function.__code__
        if not self._names.is_own(module):  # a library's decorator may wrap a user's closure
            return "code", None, name_of(function), [vars(function).get("__wrapped__")], None
        self._functions += [] if is_new else [function]
        defaults = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
        cells, attributes = function.__closure__ or (), vars(function) | defaults
        if (name := name_of(function)) or not is_new:
            return "code", None, name or f"line {code.co_firstlineno}", cells, attributes
        # A new closure is stored as a place in the function that defines it, and never as code.
        for outer in (found(f"{module}:{code.co_qualname.partition('.<locals>')[0]}"), *self._functions):
            inner = nested_code(inspect.unwrap(outer).__code__) if isinstance(outer, FunctionType) else ()
            if places := [place for place, each in enumerate(inner) if each is code]:
                return "closure", outer, places[0], cells, attributes
        return CONSTANT

    def _native(self, value: Any, is_new: bool) -> Node:
        """Take apart an object whose class is written in C, and so may hold more than its attributes."""
        match value:
            case np.generic():
                return "scalar", None, (dtype_name(value.dtype), value.tobytes().hex()), (), None
            case bytes() | bytearray() if type(value) in (bytes, bytearray):
                return "bytes", type(value), value.hex(), (), None
            case np.dtype() | torch.dtype():
                return "dtype", None, dtype_name(value), (), None
            case torch.device():
                return "device", None, value == self._device, (), None
            case CellType():
                return "cell", None, None, [] if value == CellType() else [value.cell_contents], None
            case partial():
                return "setstate", type(value), None, (), {"": value.__reduce__()[2]}
            case torch.Generator():
                state = value.get_state().numpy(force=True).tobytes()
                return "generator", type(value), value.device.type != "cpu", [state], None
            case _ if isinstance(value, GENERATORS):
                return "generator", type(value), False, [value.__reduce__()[2]], None
            case Iterator() if not hasattr(value, "fileno"):
                return _refused("Keep a list and an index in place of an iterator")
        return _refused("Keep what matters of it as numbers, tensors or containers")


def _object(value: Any, is_new: bool) -> Node:
    """Take apart a container, or an object whose class is written in Python."""
    cls, items = type(value), []
    if isinstance(value, (dict, list, deque, set, tuple, frozenset)):
        items = list(itertools.chain.from_iterable(value.items()) if isinstance(value, dict) else value)
    is_torchs = isinstance(value, _TORCH)
    if not is_new and not is_torchs and hasattr(cls, "load_state_dict"):
        return "state_dict", cls, None, (), _as_attributes(value.state_dict())
    # A slotted dataclass has such a method under another name, which only lists its fields.
    is_custom = not is_torchs and cls.__getstate__.__name__ == "__getstate__"
    state: Any = value.__getstate__() if is_custom else object.__getstate__(value)
    if is_custom and hasattr(cls, "__setstate__"):
        return "setstate", cls, None, items, _as_attributes(state)
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})
    # A scheduler wraps its optimiser's `step`, but only to warn of calls in the wrong order.
    for name in ("step",) if isinstance(value, Optimizer) else getattr(cls, "transient", ()):
        attributes.pop(name, None)
    if isinstance(value, defaultdict):
        attributes["default_factory"] = value.default_factory
    if isinstance(value, dict) and getattr(value, "__dict__", None) is value:
        attributes = {"__dict__": value}
    return "object", cls, value.maxlen if isinstance(value, deque) else None, items, attributes or None


def _as_attributes(state: Any) -> dict[str, Any]:
    """Return a state by its keys, so that each is merged by itself, or else whole under an empty name."""
    return state if type(state) is dict and all(type(key) is str and key for key in state) else {"": state}


def _value(value: Any, is_new: bool) -> Node:
    match value:
        case np.random.SeedSequence():
            return "value", type(value), None, (), dict(value.state)
        case np.random.Generator():
            arguments: Any = [value.bit_generator]
        case MethodType():
            arguments = [value.__func__, value.__self__]
        case Enum():
            arguments = [value.value]
        case weakref.ref():
            arguments = [value()]
        case complex():
            arguments = [value.real, value.imag]
        case _:
            arguments = value.__reduce__()[1]
    return "value", type(value), None, arguments, None


def _compiled_function(function: Any, is_new: bool) -> Node:
    holder = getattr(function, "__self__", None)
    if holder is None or isinstance(holder, ModuleType | type):
        return "code", None, name_of(function), (), None
    return "constant", None, None, [holder], None


def _refused(advice: str) -> Node:
    return "refused", None, advice, (), None


@cache
def native_base(cls: type) -> Any:
    """Return the first of a class and its bases that is written in C."""
    heap_type, immutable = 1 << 9, 1 << 8  # CPython's flags. A class statement gives a mutable heap type.
    return next(
        base
        for base in cls.__mro__
        if base.__flags__ & (heap_type | immutable) != heap_type
        or inspect.isbuiltin(vars(base).get("__new__"))
    )
