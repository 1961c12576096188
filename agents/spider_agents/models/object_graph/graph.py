"""Taking apart all that is reachable from an object."""

import ctypes
import datetime
import decimal
import gc
import inspect
import itertools
import json
import logging
import pathlib
import random
import re
import sys
import weakref
import zlib
from bisect import bisect
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from functools import cache, partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from spider_agents.models.object_graph.names import Names, found, name_of, nested_code
from spider_gym.support import Array

# An object as its kind, its class, JSON data, its items and its attributes. In a graph, the class, each item
# and each attribute is a part: the number of another node, an integer in a list, or any other JSON value.
Node = tuple[str, Any, Any, Any, Any]

LARGE = 2**16  # bytes. A larger block of memory is stored as an array of its own, which spares a copy.
CONTAINERS = (object, SimpleNamespace, dict, OrderedDict, defaultdict, list, deque, set, tuple, frozenset)
# These are made anew by calling their class.
VALUES = (
    *(complex, range, slice, decimal.Decimal, itertools.count, weakref.ref, torch.Size, type(pathlib.Path())),
    *(datetime.date, datetime.timedelta, np.random.Generator, np.random.SeedSequence, MethodType),
)
GENERATORS = (random.Random, np.random.RandomState, np.random.BitGenerator, torch.Generator)
# Files name these classes by their place here, so add new ones at the end.
KNOWN = (*CONTAINERS, *VALUES, Tensor, nn.Parameter, torch.Generator, partial, bytes, bytearray)

_PLAIN = frozenset((type(None), bool, float, str))
_STATELESS = (ModuleType, logging.Logger, re.Pattern, torch.layout, torch.memory_format, type(...))
_TORCH = (nn.Module, Optimizer, LRScheduler)  # their `state_dict` and pickles leave attributes out
_IN_SETUP = "Make it in `setup`, or define its class or function at the top level of your own module"


class Graph:
    """The objects that are reachable from `roots`, by number, and a node for each.

    Args:
        owned: objects that are stored in some other way, and only referred to.
        device: where the run computes. What lies there is restored on the device of the run that resumes.
        baseline: the graph that `setup` has left. Its objects keep their numbers.
    """

    def __init__(
        self,
        roots: Mapping[str, Any],
        owned: Mapping[str, Any],
        names: Names,
        device: torch.device,
        baseline: "Graph | None" = None,
    ) -> None:
        self.owned, self.names, self.device, self.baseline = owned, names, device, baseline
        # Holding on to every object keeps the ids unique.
        self.objects: list[Any] = list(baseline.objects if baseline else owned.values())
        self._numbers = {id(value): number for number, value in enumerate(self.objects)}
        self._from_setup = len(self.objects) if baseline else sys.maxsize
        self.nodes: dict[int, Node] = dict.fromkeys(range(len(owned)), ("constant", None, None, (), None))
        self._pending, self._splitters = deque[int](), dict[type, Callable[[Any], Node]]()
        self._buffers: dict[int, _Buffer] = dict(baseline._buffers) if baseline else {}  # noqa: SLF001
        self.memory: dict[int, Array] = {}
        with gc_paused():
            self.roots = dict(zip(roots, self._parts(roots.values()), strict=True))
            while self._pending:  # a queue, since recursion would fail on a long chain of objects
                self._visit(self._pending.popleft())

    def later(self, roots: Mapping[str, Any]) -> "Graph":
        """Return the graph of what is reachable now, with this one as its baseline."""
        return Graph(roots, self.owned, self.names, self.device, self)

    def holds(self, value: Any) -> bool:
        return id(value) in self._numbers

    def content_of(self, value: Any) -> Any:
        """Return something that is equal for objects of equal content."""
        if type(value) in _PLAIN or type(value) is int:
            return repr(value)
        graph = Graph({"": value}, self.owned, self.names, self.device)  # its nodes have checksums
        return repr((graph.roots, graph.nodes))

    def _parts(self, values: Iterable[Any]) -> list[Any]:
        parts, numbers, nodes = [], self._numbers, self.nodes
        for value in values:
            if type(value) in _PLAIN:
                parts.append(value)
            elif type(value) is int:
                parts.append([value])
            else:
                if (number := numbers.setdefault(id(value), len(self.objects))) == len(self.objects):
                    self.objects.append(value)
                if number not in nodes:
                    nodes[number] = None  # type: ignore[assignment]
                    self._pending.append(number)
                parts.append(number)
        return parts

    def _visit(self, number: int) -> None:
        value = self.objects[number]
        split = self._splitters.get(type(value)) or self._splitters.setdefault(
            type(value), self._splitter(value)
        )
        try:
            kind, cls, data, items, attributes = split(value)
        except Exception as error:  # a user's `state_dict` or `__getstate__` may raise anything
            kind, cls, data, items, attributes = _refused(f"Reading its state raised {error!r}")
        if attributes:
            attributes = dict(zip(attributes, self._parts(attributes.values()), strict=True))
        self.nodes[number] = (
            kind,
            cls and self._parts([cls])[0],
            data,
            items and self._parts(items),
            attributes,
        )

    def _splitter(self, value: Any) -> Callable[[Any], Node]:
        """Choose the function that takes apart objects of this one's type."""
        cls = type(value)
        if cls in (Tensor, nn.Parameter):
            return self._tensor
        if cls in (np.ndarray, np.recarray):
            return self._array
        if cls in (UntypedStorage, _Buffer):
            return self._memory
        if cls in VALUES or isinstance(value, Enum):
            return _value
        if isinstance(value, type):
            return self._class
        if cls is FunctionType:
            return self._function
        if isinstance(value, (*_STATELESS, nn.UninitializedParameter)) or "._dynamo." in cls.__module__:
            return self._object if isinstance(value, nn.Module) else _constant
        if inspect.isroutine(value) or isinstance(value, np.ufunc):
            return _compiled_function
        if native_base(cls) in CONTAINERS and not isinstance(value, GENERATORS):
            return self._object
        return self._native

    def _tensor(self, tensor: Tensor) -> Node:
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_conj() or tensor.is_meta:
            return _refused("Keep it as a dense tensor")
        layout = _dtype_name(tensor.dtype), tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
        items: list[Any] = [tensor.untyped_storage(), tensor.device == self.device]
        if tensor.is_leaf and (tensor.requires_grad or tensor.grad is not None):
            items += [tensor.requires_grad, tensor.grad, *(tensor._backward_hooks or {}).values()]  # noqa: SLF001
        return "tensor", type(tensor), layout, items, None

    def _array(self, array: Array) -> Node:
        owner: Any = array
        while isinstance(getattr(owner, "base", None), np.ndarray | Tensor):
            owner = owner.base
        if array.dtype.hasobject or not (isinstance(owner, Tensor) or owner.base is None or owner.flags.forc):
            return _refused("Keep objects in a list, and numbers in a plain array")
        if isinstance(owner, Tensor):
            memory: Any = owner.untyped_storage()
            offset = _address(array) - memory.data_ptr()
        else:
            memory = self._buffers.setdefault(id(owner), _Buffer(owner))
            offset = 0 if owner is array else _address(array) - _address(owner)
        return "array", None, (_dtype_name(array.dtype), offset, array.shape, array.strides), [memory], None

    def _memory(self, memory: "UntypedStorage | _Buffer") -> Node:
        number = self._numbers[id(memory)]
        content = self.memory[number] = bytes_of(memory)
        on_device = None if isinstance(memory, _Buffer) else memory.device == self.device
        checksum = zlib.crc32(content.data) if number < self._from_setup else None
        return "memory", None, (len(content), checksum, on_device), (), None

    def _class(self, cls: type) -> Node:
        if cls in KNOWN:
            return "known", None, KNOWN.index(cls), (), None
        if not self.names.is_own(cls.__module__) or issubclass(cls, Enum):
            return "code", None, name_of(cls), (), None
        left_out = ("_abc_impl", "defaults", *getattr(cls, "transient", ()))
        attributes = {
            name: value
            for name, value in vars(cls).items()
            if not (name.startswith("__") or name in left_out or hasattr(value, "__get__"))
        }
        bases = [base for base in cls.__bases__ if self.names.is_own(base.__module__)]
        return "code", None, name_of(cls), bases, attributes

    def _function(self, function: FunctionType) -> Node:
        module, code = function.__globals__.get("__name__", ""), function.__code__
        if not self.names.is_own(module):  # only what a library's decorator wraps can hold a user's state
            return "code", None, name_of(function), [vars(function).get("__wrapped__")], None
        defaults = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
        cells, attributes = function.__closure__ or (), vars(function) | defaults
        if (name := name_of(function)) or self._numbers[id(function)] < self._from_setup:
            return "code", None, name or f"line {code.co_firstlineno}", cells, attributes
        # A new closure is stored as a place in the function that defines it, and never as code.
        named = found(f"{module}:{code.co_qualname.partition('.<locals>')[0]}")
        for outer in (named, *self.objects[: self._from_setup]):
            if isinstance(outer, FunctionType):
                for place, inner in enumerate(nested_code(inspect.unwrap(outer).__code__)):
                    if inner is code:
                        return "closure", outer, place, cells, attributes
        return _constant(function)

    def _object(self, value: Any) -> Node:
        cls = type(value)
        if cls in (tuple, list):
            return "object", cls, None, value or (), None
        items = [*itertools.chain(*value.items())] if isinstance(value, dict) else ()
        items = list(value) if isinstance(value, list | deque | set | tuple | frozenset) else items
        is_from_setup = self._numbers[id(value)] < self._from_setup
        if is_from_setup and hasattr(cls, "load_state_dict") and not isinstance(value, _TORCH):
            return "state_dict", cls, None, (), _as_attributes(value.state_dict())
        # A slotted dataclass has a pair of such methods, which only lists its fields.
        is_custom = cls.__getstate__.__name__ == "__getstate__" and not isinstance(value, _TORCH)
        state = value.__getstate__() if is_custom else object.__getstate__(value)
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

    def _native(self, value: Any) -> Node:
        """Take apart an object whose class is written in C, and so may hold more than its attributes."""
        match value:
            case np.generic():
                return "scalar", None, (_dtype_name(value.dtype), value.tobytes().hex()), (), None
            case np.dtype() | torch.dtype():
                return "dtype", None, _dtype_name(value), (), None
            case torch.device():
                return "device", None, value == self.device, (), None
            case bytes() | bytearray() if type(value) in KNOWN:
                return "bytes", type(value), value.hex(), (), None
            case CellType():
                return "cell", None, None, [] if value == CellType() else [value.cell_contents], None
            case partial():
                return "setstate", type(value), None, (), {"": value.__reduce__()[2]}
            case torch.Generator():
                on_device = value.device.type != "cpu"
                return "generator", type(value), on_device, [value.get_state().numpy().tobytes()], None
            case _ if isinstance(value, GENERATORS):
                return "generator", type(value), False, [value.__reduce__()[2]], None
            case Iterator() if not hasattr(value, "fileno"):
                return _refused("Keep a list and an index in place of an iterator")
        return _refused("Keep what matters of it as numbers, tensors or containers")

    def paths(self) -> dict[int, str]:
        """Return how each object is reached, as in "self.optimizer.param_groups[0]"."""
        paths = dict(enumerate(self.owned)) | {n: path for path, n in self.roots.items() if type(n) is int}
        for number, (kind, cls, _, items, attributes) in self.nodes.items():
            steps = {f"[{i}]": part for i, part in enumerate(items) if type(part) is int}
            if kind == "object" and isinstance(self.objects[number], dict):
                keys = [f"[{key!r}]" if type(key) is str else f"[{i}]" for i, key in enumerate(items[::2])]
                steps = dict(zip(keys, items[1::2], strict=True))
                steps |= {f".keys()[{i}]": key for i, key in enumerate(items[::2])}
            steps |= {f".{name or '__state__'}": part for name, part in (attributes or {}).items()}
            for step, part in (steps | {".__class__": cls}).items():
                if type(part) is int and part not in paths:
                    # Cutting a path short keeps a long chain cheap, and the number keeps it unique.
                    path = paths[number] + step
                    paths[part] = path if len(path) < 300 else f"{path[:100]}...{part}{step}"
        return paths

    def check(self, file: str) -> None:
        """Raise a `ValueError` that names the first object that could not be restored from `file`."""
        for number, (kind, _, data, _, _) in self.nodes.items():
            value = self.objects[number]
            is_lost = kind == "constant" or (kind == "code" and not (data and self.names.allows(value)))
            if kind == "refused" or (is_lost and number >= self._from_setup):
                path = self.paths()[number].partition(".__class__")[0]
                what = (value if isinstance(value, type) else type(value)).__name__
                advice = data if kind == "refused" else _IN_SETUP
                raise ValueError(
                    f"{path} holds a {what}, which {file} cannot store. {advice}. If no later update depends "
                    "on what it holds, name the attribute in its class's `transient`"
                )

    def to_arrays(self, name: str) -> dict[str, Array]:
        """Return the graph as arrays whose names start with `name`."""
        nodes, memory = self.nodes | self._aliases(), self.memory
        baseline = self.baseline or self
        before = {n: (path, baseline.nodes[n]) for n, path in baseline.paths().items() if n in nodes}
        stored = {"roots": self.roots, "device": str(self.device), "before": list(before.items())}
        with gc_paused():
            text = json.dumps(
                stored | {"nodes": list(nodes.items())}, separators=(",", ":"), check_circular=False
            )
        blocks = {number: content for number, content in memory.items() if nodes[number][0] == "memory"}
        small = b"".join(content.data for content in blocks.values() if len(content) < LARGE)
        arrays = {
            name: np.frombuffer(text.encode(), np.uint8),
            f"{name}.small": np.frombuffer(small, np.uint8),
        }
        return arrays | {f"{name}.{n}": content for n, content in blocks.items() if len(content) >= LARGE}

    def _aliases(self) -> dict[int, Node]:
        """Find the tensors that `torch.from_numpy` has made of stored arrays. Only the address tells."""
        buffers = {n: self.memory[n] for n in self.memory if type(self.objects[n]) is _Buffer}
        storages = [n for n in self.memory if n not in buffers and n >= self._from_setup]
        if not (borrowed := [n for n in storages if not self.objects[n].resizable()]):
            return {}
        spans = sorted((_address(content), len(content), n) for n, content in buffers.items())
        aliases: dict[int, Node] = {}
        for number in borrowed:
            start, size = self.objects[number].data_ptr(), len(self.memory[number])
            if place := bisect(spans, (start + 1,)):
                first, length, outer = spans[place - 1]
                if size and start + size <= first + length:
                    aliases[number] = "alias", None, (start - first, size), [outer], None
        return aliases


class _Buffer:
    """The memory of a NumPy array, as an `UntypedStorage` is that of a tensor."""

    __slots__ = ("owner",)

    def __init__(self, owner: Array) -> None:
        self.owner = owner


def bytes_of(memory: UntypedStorage | _Buffer) -> Array:
    """Return the bytes in place if they lie on the CPU, and else a copy."""
    if isinstance(memory, _Buffer):
        return np.asarray(memory.owner).ravel("K").view(np.uint8)
    if memory.device.type != "cpu" or not memory.nbytes():
        return torch.empty(0, dtype=torch.uint8).set_(memory.cpu()).numpy()
    # `Tensor.numpy` is slower, and would forbid the tensor to be resized from then on.
    return np.frombuffer((ctypes.c_char * memory.nbytes()).from_address(memory.data_ptr()), np.uint8)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the cycle collector, which would take most of the time on a graph of a million objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _value(value: Any) -> Node:
    match value:
        case np.random.SeedSequence():
            return "value", type(value), None, (), value.state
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
    return "value", type(value), None, list(arguments), None


def _compiled_function(function: Any) -> Node:
    holder = getattr(function, "__self__", None)
    if holder is None or isinstance(holder, ModuleType | type):
        return "code", None, name_of(function), (), None
    return "constant", None, None, [holder], None


def _constant(value: Any) -> Node:
    return "constant", None, None, (), None


def _refused(advice: str) -> Node:
    return "refused", None, advice, (), None


def _as_attributes(state: Any) -> dict[str, Any]:
    """Return a state by its keys, so that each is merged by itself, or else whole under an empty name."""
    return state if type(state) is dict and all(type(key) is str and key for key in state) else {"": state}


@cache
def native_base(cls: type) -> type:
    """Return the first of a class and its bases that is written in C."""
    in_python, flags = 1 << 9, 1 << 9 | 1 << 8  # CPython's marks of a heap type, and of an immutable one
    return next(
        base
        for base in cls.__mro__
        if base.__flags__ & flags != in_python or inspect.isbuiltin(vars(base).get("__new__"))
    )


@cache
def _dtype_name(dtype: Any) -> str:
    return dtype.str if isinstance(dtype, np.dtype) and not dtype.names else str(dtype)


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])
