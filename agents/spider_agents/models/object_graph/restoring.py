"""Putting a stored graph together again, around the objects that `setup` has just made."""

import inspect
import json
from collections import deque
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CellType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spider_agents.models.object_graph import memory
from spider_agents.models.object_graph.columns import Rows
from spider_agents.models.object_graph.graph import BLOCKS, LARGE, Graph, gc_paused
from spider_agents.models.object_graph.names import found, nested_code
from spider_agents.models.object_graph.splitting import (
    CONSTANT,
    CONTAINERS,
    GENERATORS,
    KNOWN,
    VALUES,
    Node,
    native_base,
)
from spider_gym.support import Array


def restore(
    arrays: dict[str, Array], name: str, baseline: Graph, *, replanned: bool = False
) -> dict[str, Any]:
    """Return the roots of the graph that is stored under `name`.

    The objects of `baseline` get their content back in place, so references to them stay good. If the run is
    `replanned`, as with a larger budget, what no update had changed keeps the value that it has now.
    """
    with gc_paused():
        return _Restorer(arrays, name, baseline, replanned).roots()


class _Restorer:
    """Each object is first made, empty if it is mutable, and filled afterwards. That allows for cycles."""

    def __init__(self, arrays: dict[str, Array], name: str, baseline: Graph, replanned: bool) -> None:
        stored = json.loads(arrays[name].tobytes())
        self._baseline, self._roots, self._device = baseline, stored["roots"], baseline.device
        self._nodes: dict[int, Any] = dict(zip(stored["numbers"], stored["nodes"], strict=True))
        self._before: dict[int, tuple[str, Node]] = dict(stored["before"])  # as `setup` had left them then
        self._made: dict[int, Any] = {}  # the objects that `setup` has made now in their place
        self._objects: dict[int, Any] = {}
        self._bytes, small, start = {}, arrays[f"{name}.small"], 0
        for number, (kind, _, data, _, _) in self._nodes.items():
            if kind in BLOCKS and data[0] < LARGE:
                self._bytes[number] = small[start : (start := start + data[0])]
            elif kind in BLOCKS:
                self._bytes[number] = arrays[f"{name}.{number}"]
        numbers = {path: number for number, path in baseline.paths().items()}
        for number, (path, _) in self._before.items():
            if path in numbers and baseline.nodes[numbers[path]][0] == self._nodes[number][0]:
                self._made[number] = baseline.objects[numbers[path]]
                if replanned:
                    now = json.loads(json.dumps(baseline.nodes[numbers[path]]))
                    self._merge(number, now, stored["device"] != str(self._device))

    def _merge(self, number: int, now: Node, has_moved: bool) -> None:
        """Change a stored node where it was as `setup` had left it, and `setup` now leaves it otherwise."""
        path, (_, _, old_data, old_items, old_attributes) = self._before[number]
        kind, cls, data, items, attributes = self._nodes[number]
        _, _, new_data, new_items, new_attributes = now
        is_unchanged = (data, items) == (old_data, old_items)
        is_resized = new_data[0] != old_data[0] if kind in BLOCKS else len(new_items) != len(old_items)
        if is_resized and not is_unchanged:
            raise ValueError(
                f"updates have changed {path.removesuffix('[0]') if kind in BLOCKS else path}, and "
                "`setup` now gives it another size: make its size independent of the budget"
            )
        # Another device draws other random numbers, so there a tensor gets its stored content.
        if is_resized or (kind in BLOCKS and is_unchanged and not has_moved):
            made = self._made[number]
            self._objects[number] = memory.bytes_of(made) if kind == "buffer" else made
            self._nodes[number] = CONSTANT
        elif kind not in BLOCKS:
            items = [*map(_merged, old_items, items, new_items), *items[len(old_items) :]]
            if attributes and old_attributes and new_attributes:
                names = attributes.keys() & old_attributes.keys() & new_attributes.keys()
                # What a `state_dict` adds of its own, such as a checksum to compare, comes back as stored.
                for name in names & vars(self._made[number]).keys() if kind == "state_dict" else names:
                    attributes[name] = _merged(old_attributes[name], attributes[name], new_attributes[name])
            self._nodes[number] = kind, cls, new_data if data == old_data else data, items, attributes

    def roots(self) -> dict[str, Any]:
        # Keys are hashed by their attributes, and an object's own method reads the containers that it gets.
        plain, hashed, by_method = list[int](), list[int](), list[int]()
        for number, node in reversed(self._nodes.items()):
            # A constant that nothing refers to, such as a transient attribute, need not exist any more.
            value = None if node[0] == "constant" else self._part(number)
            if node[0] in ("generator", "setstate", "state_dict"):
                by_method.append(number)
            elif node[0] in ("object", "tensor", "cell", "closure", "code") and type(value) is not tuple:
                (hashed if isinstance(value, (dict, set)) else plain).append(number)
        for number in plain + hashed + by_method:
            self._fill(number)
        return {path: self._part(part) for path, part in self._roots.items()}

    def _part(self, part: Any) -> Any:
        if type(part) is not int:
            return part[0] if type(part) is list else part
        if part not in self._objects:
            self._objects[part] = self._make(part)
        return self._objects[part]

    def _make(self, number: int) -> Any:
        """Return a node's object. Each case checks its class, so a file cannot have any other one called."""
        kind, cls, data, items, attributes = self._nodes[number]
        cls, made = self._part(cls), self._made.get(number)
        if cls is not None and type(made) is not cls:
            made = None
        match kind:
            case "tensor":
                return memory.restored_tensor(data, self._part(items[0]), made)
            case "tensors":
                return memory.restored_tensors(data[0], data[1], [*map(self._part, items)])
            case "array":
                return memory.restored_array(data, self._part(items[0]), made)
            case "storage":
                return memory.restored_storage(self._bytes[number], made, self._device if items[0] else "cpu")
            case "buffer":
                return memory.restored_buffer(self._bytes[number], made)
            case "alias":
                return torch.from_numpy(self._part(items[0])[data[0] : sum(data)]).untyped_storage()
            case "object" if issubclass(cls, (tuple, frozenset)):
                return native_base(cls).__new__(cls, map(self._part, items))
            case "object" | "setstate" | "state_dict" | "generator" | "cell" | "constant" if made is not None:
                return made
            case "object" | "setstate" if native_base(cls) in CONTAINERS:
                empty = native_base(cls).__new__(cls)
                if isinstance(empty, deque):
                    deque.__init__(empty, (), data)
                return empty
            case "setstate" if issubclass(cls, partial):
                return partial.__new__(cls, min)
            case "generator" if issubclass(cls, GENERATORS):
                return cls(self._device) if data else cls()
            case "value" if cls in VALUES or issubclass(cls, Enum):
                keywords = {name: self._part(part) for name, part in (attributes or {}).items()}
                return cls(*map(self._part, items), **keywords)
            case "scalar":
                return np.frombuffer(bytearray.fromhex(data[1]), memory.named_dtype(data[0]))[0]
            case "dtype":
                return memory.named_dtype(data)
            case "device":
                return self._device if data else torch.device("cpu")
            case "bytes" if cls in (bytes, bytearray):
                return cls.fromhex(data)
            case "cell":
                return CellType()
            case "known":
                return KNOWN[data]
            case "code" if made is not None:
                return made
            case "code" if data and (code := found(data)) is not None and self._baseline.names.allows(code):
                return code
            case "closure" if self._baseline.names.is_own(_module_of(outer := inspect.unwrap(cls))):
                code, cells = list(nested_code(outer.__code__))[data], tuple(map(self._part, items))
                return FunctionType(code, outer.__globals__, closure=cells)
        if number in self._before:
            raise ValueError(f"`setup` no longer makes {self._before[number][0]}")
        raise ValueError(f"it names {data or cls}, which is not imported, or which a file may not name")

    def _fill(self, number: int) -> None:
        """Give a mutable object its items and its attributes."""
        kind, _, _, parts, named = self._nodes[number]
        value = self._objects[number]
        items = [*map(self._part, parts)]
        if kind == "tensor":
            _fill_tensor(value, *items[1:])
            return
        if kind == "cell" and items:
            value.cell_contents = items[0]
        elif kind == "generator":
            _set_generator(value, items[0])
        elif kind in ("object", "setstate"):
            _fill_container(value, items)
        attributes = {name: self._part(part) for name, part in (named or {}).items()}
        if number in self._made and self._made[number] is value:
            for name in (self._before[number][1][4] or {}).keys() - attributes.keys():
                with suppress(AttributeError):  # it may have been a key of its state, and no attribute
                    delattr(value, name)
        if kind in ("setstate", "state_dict"):
            load = value.__setstate__ if kind == "setstate" else value.load_state_dict
            load(attributes.get("", attributes))
        elif attributes:
            self._set_attributes(kind, value, attributes)

    def _set_attributes(self, kind: str, value: Any, attributes: dict[str, Any]) -> None:
        if kind not in ("object", "closure") and not self._baseline.names.is_own(_module_of(value)):
            raise ValueError(f"it sets attributes of {value!r}, which a file may not change")
        for name, attribute in attributes.items():
            # This bypasses a class's own `__setattr__`, which may be frozen or may register a layer.
            (type if isinstance(value, type) else object).__setattr__(value, name, attribute)


def _merged(before: Any, stored: Any, now: Any) -> Any:
    """Choose between two parts. A reference stays, since the node that it leads to is merged by itself."""
    is_unchanged = type(before) is type(stored) and before == stored
    return now if is_unchanged and int not in (type(stored), type(now)) else stored


def _module_of(value: Any) -> str:
    return str(value.__globals__["__name__"] if isinstance(value, FunctionType) else value.__module__)


def _fill_tensor(tensor: Tensor, requires_grad: bool = False, gradient: Any = None, *hooks: Any) -> None:
    if not tensor.is_leaf:  # the result of a computation has no gradient of its own
        return
    tensor.requires_grad, tensor.grad = requires_grad, gradient
    if (present := tensor._backward_hooks or {}) or hooks:  # noqa: SLF001
        present.clear()
        for hook in hooks:
            tensor.register_hook(hook)


def _fill_container(container: Any, items: list[Any]) -> None:
    cls: Any = type(container)
    base = native_base(cls)  # a subclass's methods may count, or refuse
    if isinstance(container, dict):
        base.clear(container)
        for key, value in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(container, key, value)
    elif isinstance(container, list | deque | set):
        items = items[0].rows() if items and type(items[0]) is Rows else items
        base.clear(container)
        getattr(base, "update" if base is set else "extend")(container, items)


def _set_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    else:
        generator.__setstate__(state)
