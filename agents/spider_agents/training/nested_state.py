"""An algorithm's attributes as arrays and a JSON tree, and back. Unlike a pickle, that runs no code.

What `setup` has made gets its content back in place, so every reference to it stays good. What was made later
is built anew, if it is plain data.
"""

import inspect
import json
import random
import sys
from collections import OrderedDict, deque
from collections.abc import Mapping
from enum import Enum
from functools import partial, reduce
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.models.devices import to_array
from spider_gym.support import Array

TREE = "algorithm"  # the name of the array that holds it

Node = list[Any]  # a kind, and what that needs

_BARE = (type(None), bool, int, float, str)
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set, "Size": torch.Size}
_CONSTANTS = (type, partial, torch.device, torch.dtype, np.dtype, PurePath, range, slice)


class NestedState:
    def __init__(self, state: Any, owned: Mapping[str, object], device: torch.device) -> None:
        """`state` is as `setup` has left it. `owned` are the objects that the run stores in its own way."""
        self._owned, self._device = owned, device
        survey = _Packer(owned, None, device)
        survey.node(state, "")
        self._made = dict(survey.seen.values())

    def pack(self, state: Any) -> dict[str, Array]:
        packer = _Packer(self._owned, {id(value): label for label, value in self._made.items()}, self._device)
        tree = json.dumps(packer.node(state, "")).encode()
        return packer.arrays | {TREE: np.frombuffer(tree, np.uint8)}

    def unpack(self, arrays: dict[str, Array]) -> Any:
        return _Unpacker(arrays, self._made, self._device).value(json.loads(arrays[TREE].tobytes()))


class _Packer:
    def __init__(
        self, owned: Mapping[str, object], made: dict[int, str] | None, device: torch.device
    ) -> None:
        """Without `made`, this is the first survey, which labels each object by its path."""
        self._made, self._device = made, device
        self.seen = {id(value): (label, value) for label, value in owned.items()}  # holding keeps ids unique
        self.arrays: dict[str, Array] = {}

    def node(self, value: Any, path: str) -> Node:
        if type(value) in _BARE:
            return ["bare", value]
        if id(value) in self.seen:
            return ["same", self.seen[id(value)][0]]
        label = path if self._made is None else self._made.get(id(value), f"#{len(self.seen)}")
        self.seen[id(value)] = label, value
        return ["labelled", label, self._content(value, path, from_setup=not label.startswith("#"))]

    def _array(self, array: Any) -> str:
        self.arrays[name := f"{TREE}.{len(self.arrays)}"] = np.asarray(array)
        return name

    def _content(self, value: Any, path: str, from_setup: bool) -> Node:
        if isinstance(value, Tensor):
            learns = value.is_leaf and value.requires_grad
            place = str(value.dtype).removeprefix("torch."), value.device == self._device
            gradient = self.node(value.grad if learns else None, f"{path}.grad")
            return ["tensor", self._array(to_array(value)), *place, learns, gradient]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return ["array" if isinstance(value, np.ndarray) else "scalar", self._array(value)]
        if isinstance(value, Enum) and (name := _name_of(type(value))):
            return ["name", f"{name}.{value.name}"]
        if isinstance(value, dict) and (from_setup or type(value) in (dict, OrderedDict)):
            keys = [self.node(key, f"{path}.keys()[{i}]") for i, key in enumerate(value)]
            places = [f"{path}.{key}" if type(key) is str else f"{path}[{i}]" for i, key in enumerate(value)]
            values = [*map(self.node, value.values(), places)]
            return ["dict", keys, values, isinstance(value, OrderedDict)]
        if type(value) in _COLLECTIONS.values():
            return [
                "collection",
                type(value).__name__,
                self._items(value, path),
                getattr(value, "maxlen", None),
            ]
        if isinstance(value, tuple) and hasattr(value, "_make") and (name := _name_of(type(value))):
            return ["named tuple", name, self._items(value, path)]
        if inspect.ismethod(value):
            return ["method", self.node(value.__self__, f"{path}.__self__"), value.__name__]
        if isinstance(value, _CONSTANTS) or inspect.isroutine(value):
            if from_setup:
                return ["constant"]
            if isinstance(value, torch.device):
                return ["device", value == self._device]
            if name := _name_of(value):
                return ["name", name]
        elif (state := _state_of(value)) is not None:
            if from_setup:
                return ["object", None, self.node(state, f"{path}.state")]
            if state is getattr(value, "__dict__", None) and (name := _name_of(type(value))):
                return ["object", name, self.node(state, path)]
        raise ValueError(
            f"{path[1:]} holds a {type(value).__name__}, which a checkpoint cannot store. Layers, "
            "optimisers and lambdas must be made in `setup`, and classes at the top level of a module. "
            "To leave an attribute out, name it in the class's `transient`"
        )

    def _items(self, values: Any, path: str) -> list[Node]:
        return [self.node(each, f"{path}[{i}]") for i, each in enumerate(values)]


def _name_of(code: Any) -> str | None:
    """By which `_found` gives it back. A named tuple may have been made under another."""
    module = getattr(code, "__module__", None) or ""
    aliases = (
        name for name, each in getattr(sys.modules.get(module), "__dict__", {}).items() if each is code
    )
    name = f"{module}:{getattr(code, '__qualname__', '')}"
    return name if _found(name) is code else next((f"{module}:{alias}" for alias in aliases), None)


def _found(name: str) -> Any:
    """Among the modules that are imported already."""
    module, _, path = name.partition(":")
    return reduce(lambda holder, part: getattr(holder, part, None), path.split("."), sys.modules.get(module))


def _state_of(value: Any) -> Any:
    if isinstance(value, nn.Module):  # its parameters come again, for their gradients
        return [value.state_dict(), [each.training for each in value.modules()], list(value.parameters())]
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, torch.Generator):
        return value.get_state().numpy()
    if isinstance(value, random.Random):
        return value.getstate()
    # An object of a class that is written in C may hold more than its attributes.
    in_python = all("__new__" not in vars(base) for base in type(value).__mro__[:-1])
    return getattr(value, "__dict__", None) if in_python else None


def _set_state(value: Any, state: Any) -> None:
    if isinstance(value, nn.Module):
        value.load_state_dict(state[0])
        for module, training in zip(value.modules(), state[1], strict=True):
            module.training = training
    elif isinstance(value, torch.optim.Optimizer):
        groups = value.param_groups  # torch would replace them, and a schedule may hold one
        value.load_state_dict(state)
        for group, loaded in zip(groups, value.param_groups, strict=True):
            group.update(loaded)
        value.param_groups = groups
    elif hasattr(value, "load_state_dict"):
        value.load_state_dict(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, torch.Generator):
        value.set_state(torch.from_numpy(state))
    elif isinstance(value, random.Random):
        value.setstate(state)
    else:
        vars(value).update(state)


class _Unpacker:
    def __init__(self, arrays: dict[str, Array], made: dict[str, Any], device: torch.device) -> None:
        self._arrays, self._objects, self._device = arrays, dict(made), device

    def value(self, node: Node) -> Any:
        kind, label, *content = node
        if kind == "bare":
            return label
        if label not in self._objects and (kind == "same" or not label.startswith("#")):
            raise ValueError(f"`setup` no longer makes {label.lstrip('.')}")
        if kind == "labelled":
            self._objects[label] = self._filled(label, content[0], self._objects.get(label))
        return self._objects[label]

    def _named(self, name: str) -> Any:
        if (code := _found(name)) is None:
            raise ValueError(f"it names {name}, which is not there, or not imported")
        return code

    def _filled(self, label: str, content: Node, made: Any) -> Any:
        """`made` is the object itself, if it comes from `setup`."""
        match content:
            case ["tensor", name, dtype, on_device, learns, gradient]:
                device = made.device if made is not None else self._device if on_device else "cpu"
                tensor = torch.tensor(self._arrays[name]).to(device, getattr(torch, dtype))
                if made is not None and made.is_leaf and 0 not in made.stride():
                    made.detach().copy_(tensor)
                    tensor = made
                tensor.requires_grad_(learns).grad = self.value(gradient)
                return tensor
            case ["array", name] if made is not None and made.flags.writeable:
                made[...] = self._arrays[name]
                return made
            case ["array" | "scalar" as kind, name]:
                return self._arrays[name].copy() if kind == "array" else self._arrays[name][()]
            case ["dict", keys, values, ordered]:
                mapping = self._objects[label] = (
                    made if made is not None else OrderedDict() if ordered else {}
                )
                pairs = list(zip([*map(self.value, keys)], [*map(self.value, values)], strict=True))
                mapping.clear()
                for key, value in pairs:  # a Counter's `update` would count them
                    mapping[key] = value
                return mapping
            case ["collection", kind, items, limit]:
                row = [*map(self.value, items)]
                if isinstance(made, list | deque | set):
                    made.clear()
                    (made.update if isinstance(made, set) else made.extend)(row)
                    return made
                return deque(row, limit) if kind == "deque" else _COLLECTIONS[kind](row)
            case ["named tuple", name, items]:
                return self._named(name)._make([*map(self.value, items)])
            case ["object", name, state]:
                target = self._objects[label] = made if name is None else object.__new__(self._named(name))
                _set_state(target, self.value(state))
                return target
            case ["method", holder, name]:
                return getattr(self.value(holder), name)
            case ["name", name]:
                return self._named(name)
            case ["device", of_the_run]:
                return self._device if of_the_run else torch.device("cpu")
        return made
