"""An algorithm's attributes as arrays and a JSON tree, and back. Unlike a pickle, that holds no code.

Objects are never built from a file: they get their state back in place, as `setup` has made them.
"""

import inspect
import json
import random
import sys
from collections import deque
from collections.abc import Iterable
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spider_agents.models.devices import to_array
from spider_gym.support import Array

TREE = "algorithm"  # the name of the array that holds it

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_CONSTANTS = (type, partial, torch.device, torch.dtype, np.dtype, PurePath, range, slice, Enum)


class Packer:
    def __init__(self, device: torch.device, owned: Iterable[object]) -> None:
        """`owned` are the objects that the run stores in its own way."""
        self._device, self._seen = device, {id(each) for each in owned}
        self._arrays: dict[str, Array] = {}

    def pack(self, state: dict[str, Any], owner: str) -> dict[str, Array]:
        tree = json.dumps(self._node(state, owner)).encode()
        return self._arrays | {TREE: np.frombuffer(tree, np.uint8)}

    def _array(self, array: Any) -> str:
        self._arrays[name := f"{TREE}.{len(self._arrays)}"] = np.asarray(array)
        return name

    def _node(self, value: Any, path: str) -> list[Any]:
        if value is None or type(value) in (bool, int, float, str):
            return ["plain", value]
        if isinstance(value, Tensor):
            dtype = str(value.dtype).removeprefix("torch.")
            return ["tensor", self._array(to_array(value)), dtype, value.device == self._device]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return ["array" if isinstance(value, np.ndarray) else "scalar", self._array(value)]
        if isinstance(value, dict):
            pairs = [
                [self._node(key, path), self._node(each, f"{path}.{key}")] for key, each in value.items()
            ]
            return ["dict", pairs]
        if type(value) in _SEQUENCES.values() or (isinstance(value, tuple) and hasattr(value, "_fields")):
            kind, items = type(value), [self._node(each, path) for each in value]
            return ["sequence", kind.__module__, kind.__name__, items, getattr(value, "maxlen", None)]
        if id(value) in self._seen or isinstance(value, _CONSTANTS) or inspect.isroutine(value):
            return ["kept"]
        self._seen.add(id(value))
        if (state := _state_of(value)) is None:
            raise ValueError(
                f"{path} holds a {type(value).__name__}, which a checkpoint cannot store. Keep tensors "
                "and numbers in its place, or name the attribute in the class's `transient`"
            )
        return ["object", type(value).__name__, self._node(state, path)]


def _state_of(value: Any) -> Any:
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
    if hasattr(value, "load_state_dict"):
        value.load_state_dict(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, torch.Generator):
        value.set_state(torch.from_numpy(state))
    elif isinstance(value, random.Random):
        value.setstate(state)
    else:
        vars(value).update(state)


class Unpacker:
    def __init__(self, arrays: dict[str, Array], device: torch.device) -> None:
        self._arrays, self._device = arrays, device

    def unpack(self, now: dict[str, Any], owner: str) -> dict[str, Any]:
        """`now` is the state that `setup` has left."""
        return dict(self._value(json.loads(self._arrays[TREE].tobytes()), now, owner))

    def _value(self, node: list[Any], now: Any, path: str) -> Any:
        match node:
            case ["plain", value]:
                return value
            case ["array" | "scalar" as kind, name]:
                return self._arrays[name].copy() if kind == "array" else self._arrays[name][()]
            case ["tensor", name, dtype, on_device]:
                device = now.device if isinstance(now, Tensor) else self._device if on_device else "cpu"
                tensor = torch.tensor(self._arrays[name]).to(device, getattr(torch, dtype))
                if isinstance(now, Tensor) and now.requires_grad and now.is_leaf:  # an optimiser may hold it
                    now.detach().copy_(tensor)
                    return now
                return tensor
            case ["dict", pairs]:
                known = now if isinstance(now, dict) else {}
                items = [(self._value(key, None, path), each) for key, each in pairs]
                values = {key: self._value(each, known.get(key), f"{path}.{key}") for key, each in items}
                known = known.copy()  # of the same kind, such as a defaultdict
                known.clear()
                for key, value in values.items():
                    known[key] = value
                return known
            case ["sequence", module, kind, items, limit]:
                before = dict(enumerate(now)) if isinstance(now, list | tuple | deque) else {}
                row = [self._value(each, before.get(i), path) for i, each in enumerate(items)]
                if module not in ("builtins", "collections"):
                    return getattr(sys.modules[module], kind)._make(row)
                return deque(row, limit) if kind == "deque" else _SEQUENCES[kind](row)
            case ["object", kind, state] if type(now).__name__ == kind:
                _set_state(now, self._value(state, _state_of(now), path))
                return now
            case ["kept"] if now is not None:
                return now
        raise ValueError(f"{path} held an object that `setup` does not make: make it there")
