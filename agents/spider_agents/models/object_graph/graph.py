"""Taking apart all that is reachable from some objects, into nodes for JSON and blocks of memory."""

import ctypes
import gc
import inspect
import json
import os
import re
import sys
import threading
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from enum import Enum, EnumType
from functools import cache, partial, reduce
from logging import Logger
from pathlib import PurePath
from random import Random
from types import CellType, ModuleType, SimpleNamespace
from typing import Any
from weakref import ref

import numpy as np
import torch
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence
from torch import Tensor, UntypedStorage, nn, optim

from spider_gym.support import Array

COLLECTIONS: dict[str, Any] = {cls.__name__: cls for cls in (list, tuple, deque, set, frozenset, torch.Size)}
GENERATORS = (Random, RandomState, BitGenerator, torch.Generator)
VALUES = (partial, Enum, Generator, SeedSequence)  # The loader may call these with stored arguments.
GLOBAL = "global "  # The paths of global variables and class attributes start with this.
_CONSTANTS: Any = (type, ModuleType, property, ref, PurePath, range, slice, Logger, re.Pattern)
_CONSTANTS += (np.dtype, np.ufunc, torch.dtype, torch.device)
_OF_SETUP = (partial, nn.UninitializedParameter, nn.UninitializedBuffer)  # In `setup` these are constants.
_TORCH = (nn.Module, optim.Optimizer, optim.lr_scheduler.LRScheduler)  # Their `state_dict` omits attributes.
_HELD = ("__self__", "__func__", "__wrapped__", "func", "args", "keywords", "fget")  # A call uses these.
_VARIABLES = ("__closure__", "__defaults__", "__kwdefaults__", "__dict__")  # So do these, for a function.
_OF_PROCESS = (type(threading.Lock()), type(threading.RLock()), threading.Thread, type(os.environ))
_OF_GRADIENTS = ("requires_grad", "grad", "_backward_hooks")
_name_of_dtype = cache(str)  # NumPy takes longer for that name than all the rest takes.
# These only hold data or compute. A file that could name `os.system` or `torch.load` could run any code.
_SAFE = (partial, SimpleNamespace, Random, torch.Generator, list, dict, int, max, min)
_CLASSES_OF = r"(numpy\.random|spider_gym|spider_agents|torch\.(nn\.modules|optim|distributions))\b"
_WITH_STATE = rf"gymnasium\b|{_CLASSES_OF}"  # A global of these is stored, whatever it holds.
_FUNCTIONS_OF = ("math", "torch.nn.functional", "torch._C._nn")


class Graph:
    """The objects that are reachable from `roots`, and a node for each, both by label.

    A node is a list that starts with its kind, and refers to another as `["same", label]`. The objects of
    `setup` are labelled by their paths. Their graph is the `base` of later ones, which number new objects.
    `owned` objects are stored in some other way, and `packages` hold the user's algorithm and network.
    """

    def __init__(self, roots: Any, owned: Any, packages: set[str], device: Any, base: Any = None) -> None:
        self.owned, self.packages, self.device, self._base = owned, packages, device, base
        self.objects: dict[str, Any] = dict(base.objects if base else owned)  # Holding them keeps ids unique.
        self.nodes: dict[str, Any] = {label: ["constant"] for label in owned}
        self.array_blocks: dict[Any, UntypedStorage] = dict(base.array_blocks) if base else {}
        self._labels = {id(value): label for label, value in self.objects.items()}
        self._paths, self._on_device = dict[str, str](), set[int]()
        self._data = set[int]()  # These are the ids of objects that are known to hold only data.
        self.roots = {path: self.reference(value, path) for path, value in roots.items()}

    def reference(self, value: Any, path: str) -> Any:
        """Add an object with all that it holds, and return what stands for it in a node."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        label = self._labels.setdefault(id(value), f"#{len(self.objects)}" if self._base else path)
        if label not in self.nodes:
            self.objects[label], self._paths[label], self.nodes[label] = value, path, None
            try:
                self.nodes[label] = self._node(value, path, is_new=label[0] == "#")
            except RecursionError:
                self.nodes[label] = ["refused", "Keep a long chain of objects in a list, linked by index"]
        return "same", label

    def _items(self, values: Any, path: str) -> list[Any]:
        return [self.reference(value, f"{path}[{i}]") for i, value in enumerate(values)]

    def _fields(self, values: dict[str, Any], path: str) -> dict[str, Any]:
        return {name: self.reference(value, f"{path}.{name}") for name, value in values.items()}

    def _node(self, value: Any, path: str, is_new: bool) -> list[Any]:
        """Return an object's node. One that `setup` has made, and will make again, is not new."""
        cls: Any = type(value)
        is_dense = cls in (Tensor, nn.Parameter) and value.layout == torch.strided
        if is_dense and not (value.is_conj() or value.is_quantized):
            return self._tensor(value, path)
        if cls in COLLECTIONS.values():
            return ["collection", cls.__name__, self._items(value, path), getattr(value, "maxlen", None)]
        if cls is UntypedStorage:  # The checksum tells whether an update has changed what `setup` made.
            checksum = None if is_new else zlib.crc32(bytes_of(value).data)
            return ["block", value.nbytes(), checksum, id(value) in self._on_device]
        if cls is np.ndarray and not value.dtype.hasobject:
            return self._array(value, path) if is_new or value.flags.writeable else ["constant"]
        if cls is bytes or isinstance(value, np.generic):
            return ["bytes", memoryview(value).hex(), "" if cls is bytes else _name_of_dtype(value.dtype)]
        is_bare = isinstance(value, dict) and getattr(value, "__dict__", {}) in (value, {})
        if cls in (dict, OrderedDict, defaultdict, Counter) or (is_bare and not is_new):
            paths = [f"{path}.{key}" if type(key) is str else f"{path}[{i}]" for i, key in enumerate(value)]
            keys, values = self._items(value, f"{path}.keys()"), map(self.reference, value.values(), paths)
            factory = self.reference(getattr(value, "default_factory", None), f"{path}.default_factory")
            return ["dict", keys, [*values], "Counter" if cls is Counter else cls is OrderedDict, factory]
        if isinstance(value, tuple) and hasattr(cls, "_make"):
            return ["named tuple", self.reference(cls, f"{path}.__class__"), self._items(value, path)]
        if isinstance(value, _CONSTANTS) or inspect.isroutine(value) or (cls in _OF_SETUP and not is_new):
            return self._constant(value, path, is_new)
        label = self._labels[id(value)]
        if label.startswith(GLOBAL) and not self._may_hold_state(value):
            return ["constant"]
        is_exhausted = inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CLOSED
        if is_exhausted and (not self._base or self._base.nodes.get(label) == ["constant"]):
            return ["constant"]  # `setup` has used it up, as `SyncVectorEnv` may do with its `env_fns`.
        return self._object(value, path, is_new)

    def _may_hold_state(self, value: Any) -> bool:
        """Return False for a library's object that holds a file, a lock or a plot, as a logger does."""
        seen, waiting = set[int](), [value]
        while waiting:
            cls = type(each := waiting.pop())
            is_code = isinstance(each, _CONSTANTS) or inspect.isroutine(each)
            if is_code or id(each) in seen or id(each) in self._data or is_own(cls.__module__, self.packages):
                continue
            if isinstance(each, _OF_PROCESS) or hasattr(cls, "fileno") or "matplotlib" in cls.__module__:
                return False
            seen.add(id(each))
            is_known = cls in (partial, SimpleNamespace, CellType) or re.match(_WITH_STATE, cls.__module__)
            if not (is_known or isinstance(each, Iterator)):
                waiting += gc.get_referents(each)
        self._data |= seen
        return True

    def _tensor(self, tensor: Tensor, path: str) -> list[Any]:
        if tensor.device == self.device:
            self._on_device.add(id(tensor.untyped_storage()))
        block = self.reference(tensor.untyped_storage(), f"{path}.data")
        fields = {name: each for name, each in vars(tensor).items() if self._may_hold_state(each)}
        if tensor.is_leaf and (tensor.requires_grad or tensor.grad is not None):
            fields |= {name: getattr(tensor, name) for name in _OF_GRADIENTS}
        layout, fields = (tensor.storage_offset(), tensor.shape, tensor.stride()), self._fields(fields, path)
        return ["tensor view", block, str(tensor.dtype), layout, type(tensor) is nn.Parameter, fields]

    def _array(self, array: Array, path: str) -> list[Any]:
        owner: Any = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        start, end = np.lib.array_utils.byte_bounds(owner)  # A storage over these bytes serves as its block.
        storage: Any = torch._C._construct_storage_from_data_pointer(start, torch.device("cpu"), end - start)  # noqa: SLF001
        storage.owner = owner  # This keeps the memory allocated.
        block = self.reference(self.array_blocks.setdefault((start, end), storage), f"{path}.data")
        offset = array.ctypes.data - start
        return ["array view", block, _name_of_dtype(array.dtype), offset, array.shape, array.strides]

    def _constant(self, code: Any, path: str, is_new: bool) -> list[Any]:
        """Return the node of a function, a class or another constant. What it holds is restored in place."""
        module = getattr(code, "__module__", None) or ""
        if not is_new:
            held = {name: getattr(code, name, None) for name in _HELD if not isinstance(code, type)}
            if inspect.isfunction(code) and is_own(code.__globals__["__name__"], self.packages):
                held |= {name: getattr(code, name) for name in _VARIABLES}
            text = re.sub(r"0x\w+", "", repr(getattr(code, "__code__", code)))  # Model files compare this.
            return ["constant", self._fields(held, path), zlib.crc32(text.encode())]
        if isinstance(code, torch.device):
            return ["device", code == self.device]
        if inspect.ismethod(code) and is_own(module, self.packages) and code.__name__ in dir(code.__self__):
            return ["method", self.reference(code.__self__, f"{path}.__self__"), code.__name__]
        for name in getattr(code, "__qualname__", ""), *dir(sys.modules.get(module)):  # It may have an alias.
            if named(f"{module}:{name}", self.packages) is code:
                return ["name", f"{module}:{name}"]
        return ["refused", "Make it in `setup`, or define it at the top level of your own module"]

    def _object(self, value: Any, path: str, is_new: bool) -> list[Any]:
        kind, state = _state_of(value, is_new)
        cls = self.reference(type(value), f"{path}.__class__")
        if type(state) is not dict or not all(type(key) is str for key in state):
            return [kind, cls, self.reference(state, f"{path}.state")]
        fields = self._fields(state, path)
        if kind != "fields" and not self._base:  # What a `state_dict` adds must not follow a new budget.
            fields = {name: each for name, each in fields.items() if name in getattr(value, "__dict__", ())}
        return [kind, cls, fields]

    def stored(self, roots: dict[str, Any], name: str, file: str) -> dict[str, Array]:
        """Return what is reachable now as arrays under `name`, or raise a `ValueError` that names a fault."""
        graph = Graph(roots, self.owned, self.packages, self.device, self)
        arrays = graph._blocks(name)
        for label in (label for label, node in graph.nodes.items() if node[0] == "refused"):
            value, path = graph.objects[label], graph._paths[label].removesuffix(".__class__")[:200]
            owner = "the algorithm's" if path.startswith(GLOBAL) else "its class's"
            raise ValueError(
                f"{path} holds a {(value if inspect.isclass(value) else type(value)).__name__}, which {file} "
                f"cannot store. {graph.nodes[label][-1]}. To leave it out, name it in {owner} `transient`"
            )
        text = json.dumps([graph.roots, graph.nodes, self.nodes, str(self.device)], check_circular=False)
        return arrays | {name: np.frombuffer(text.encode(), np.uint8)}

    def _blocks(self, name: str) -> dict[str, Array]:
        """Return the bytes of all blocks, the small ones joined, and note in each node where they are."""
        sizes = {label: node[1] for label, node in self.nodes.items() if node[0] == "block"}
        spans = sorted((self.objects[k].data_ptr(), -size, k[0] == "#", k) for k, size in sizes.items())
        arrays, small, outer, outer_start, outer_end = {}, bytearray(), "", 0, 0
        for start, _, is_new, label in spans:
            if start >= outer_end:
                outer, outer_start, outer_end = label, start, start + sizes[label]
            elif is_new and start + sizes[label] <= outer_end:  # A tensor and an array may share memory.
                self.nodes[label] = ["inner block", ("same", outer), start - outer_start, sizes[label]]
            elif is_new or outer[0] == "#":
                self.nodes[label] = ["refused", f"It overlaps {self._paths[outer]} in part, so keep a copy"]
        for label in (label for label in sizes if self.nodes[label][0] == "block"):  # Addresses would vary.
            if sizes[label] < 2**16:
                self.nodes[label] += f"{name}.small", len(small)
                small += ctypes.string_at((block := self.objects[label].cpu()).data_ptr(), block.nbytes())
            else:
                self.nodes[label] += f"{name}.{label}", 0
                arrays[f"{name}.{label}"] = bytes_of(self.objects[label])
        return arrays | {f"{name}.small": np.frombuffer(small, np.uint8)}


def _state_of(value: Any, is_new: bool) -> tuple[str, Any]:
    """Return the kind of an object's node and its state, or else "refused" and some advice."""
    cls: Any = type(value)
    match value:
        case partial():
            return "value", [[value.func, *value.args], value.keywords]
        case Enum() | Generator():
            return "value", [[value.value if isinstance(value, Enum) else value.bit_generator], {}]
        case SeedSequence():
            return "value", [[], value.state]
        case torch.Generator():
            return "object", value.get_state().numpy(force=True)
        case Random() | RandomState() | BitGenerator():
            return "setstate", value.__reduce__()[2]
        case CellType():  # This holds a variable of a closure.
            return "fields", {} if value == CellType() else {"cell_contents": value.cell_contents}
    is_opaque = not isinstance(value, _TORCH) or isinstance(value, torch.jit.ScriptModule)
    if not is_new and hasattr(cls, "load_state_dict") and is_opaque:
        return "object", value.state_dict()
    # A class that is written in C may hold more than its attributes. It is immutable, or allocates in C.
    in_c = {b for b in cls.__mro__ if b.__flags__ & 1 << 8 or inspect.isbuiltin(vars(b).get("__new__"))}
    if in_c - {object, SimpleNamespace}:
        is_iterator = hasattr(cls, "__next__") and not hasattr(cls, "fileno")
        return "refused", "Keep a list and an index" if is_iterator else "Use a list, dict or dense array"
    is_custom = inspect.isfunction(cls.__getstate__) and cls.__getstate__.__module__ != "dataclasses"
    if is_custom and hasattr(cls, "__setstate__") and not isinstance(value, _TORCH):
        return "setstate", value.__getstate__()
    state: Any = object.__getstate__(value)  # If there are slots, this is a pair with their values second.
    fields = (state[0] or {}) | state[1] if isinstance(state, tuple) else state or {}
    # A scheduler wraps its optimiser's `step`, but only to warn of calls in the wrong order.
    left_out = ("step",) if isinstance(value, optim.Optimizer) else getattr(cls, "transient", ())
    return "fields", {name: each for name, each in fields.items() if name not in left_out}


def bytes_of(block: UntypedStorage) -> Array:
    """Return a block's bytes. Without the slice, `numpy` would forbid the block to be resized later."""
    return torch.empty(0, dtype=torch.uint8).set_(block.cpu()[:]).numpy(force=True)


def is_own(module: str, packages: set[str]) -> bool:
    """Return whether a module is the user's: it lies in one of `packages`, or is not installed."""
    file, package = getattr(sys.modules.get(module), "__file__", None), module.partition(".")[0]
    is_installed = not file or "-packages" in file or package in sys.stdlib_module_names
    return package not in ("spider_gym", "spider_agents") and (package in packages or not is_installed)


def found(name: str) -> Any:
    """Return what "module:name" stands for among the imported modules, or None."""
    module, _, path = name.partition(":")
    return reduce(lambda held, part: getattr(held, part, None), path.split("."), sys.modules.get(module))


def named(name: str, packages: set[str]) -> Any:
    """Return the imported class or function "module:name", or None if a file may not name it."""
    code, path = found(name), name.partition(":")[2]
    module = getattr(code, "__module__", None) or ""
    # A policy for Stable-Baselines3, which has `predict`, imports the network that it is told to.
    is_class = isinstance(code, type) and re.match(_CLASSES_OF, module) and not hasattr(code, "predict")
    is_operator = code is getattr(torch._C._VariableFunctions, path, False) and path != "from_file"  # noqa: SLF001
    is_data = isinstance(code, EnumType | torch.dtype) or (isinstance(code, type) and hasattr(code, "_make"))
    is_safe = is_class or is_operator or is_data or module in _FUNCTIONS_OF or id(code) in map(id, _SAFE)
    return code if is_safe or is_own(module, packages) else None
