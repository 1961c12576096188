"""Reading an algorithm's state from a checkpoint of format 3, which holds it as a JSON tree.

The tree labels each object that `setup` made by its path, and each later one by "#" and a number.
"""

import inspect
import json
import random
from collections import OrderedDict, deque
from typing import Any

import numpy as np
import torch
from torch import nn

from spider_agents.models.object_graph.names import Names, found
from spider_gym.support import Array

TREE = "algorithm"  # the name of the array that holds the tree

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "Size": torch.Size}


def labelled(state: Any, owned: dict[str, Any]) -> dict[str, Any]:
    """Return the objects in the state that `setup` has left, by their labels."""
    objects, seen = dict(owned), {id(value) for value in owned.values()}

    def visit(value: Any, path: str) -> None:
        if type(value) in (type(None), bool, int, float, str) or id(value) in seen:
            return
        seen.add(id(value))
        objects[path] = value
        if isinstance(value, dict):
            for i, key in enumerate(value):
                visit(key, f"{path}.keys()[{i}]")
            for i, (key, item) in enumerate(value.items()):
                visit(item, f"{path}.{key}" if type(key) is str else f"{path}[{i}]")
        elif isinstance(value, list | tuple | deque | set):
            for i, item in enumerate(value):
                visit(item, f"{path}[{i}]")
        elif isinstance(value, torch.Tensor):
            visit(value.grad if value.is_leaf else None, f"{path}.grad")
        elif inspect.ismethod(value):
            visit(value.__self__, f"{path}.__self__")
        elif isinstance(value, nn.Module):
            visit([value.state_dict(), [], list(value.parameters())], f"{path}.state")
        elif not (inspect.isclass(value) or inspect.isroutine(value)):
            has_state_dict = hasattr(value, "load_state_dict")
            visit(value.state_dict() if has_state_dict else getattr(value, "__dict__", None), f"{path}.state")

    visit(state, "")
    return objects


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


class Format3:
    """Restores the objects of `made` in place, by their labels, and builds all others anew."""

    def __init__(
        self, arrays: dict[str, Array], made: dict[str, Any], names: Names, device: torch.device
    ) -> None:
        self._arrays, self._objects, self._names, self._device = arrays, dict(made), names, device

    def state(self) -> Any:
        return self._value(json.loads(self._arrays[TREE].tobytes()))["self"]

    def _value(self, node: list[Any]) -> Any:
        kind, label, *content = node
        if kind == "bare":
            return label
        if label not in self._objects and (
            kind == "same" or content[0][:2] in (["constant"], ["object", None])
        ):
            raise ValueError(f"`setup` no longer makes {label.lstrip('.')}")
        if kind == "labelled":
            self._objects[label] = self._filled(label, content[0], self._objects.get(label))
        return self._objects[label]

    def _named(self, name: str) -> Any:
        if (code := found(name)) is None or not self._names.allows(code):
            raise ValueError(f"it names {name}, which is not imported, or which a file may not name")
        return code

    def _filled(self, label: str, content: list[Any], made: Any) -> Any:
        """Return the object of a node, which is `made` itself if it comes from `setup`."""
        match content:
            case ["tensor", name, dtype, on_device, learns, gradient]:
                device = made.device if made is not None else self._device if on_device else "cpu"
                tensor = torch.tensor(self._arrays[name]).to(device, getattr(torch, dtype))
                if made is not None and made.is_leaf and 0 not in made.stride():
                    made.detach().copy_(tensor)
                    tensor = made
                tensor.requires_grad_(learns).grad = self._value(gradient)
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
                pairs = list(zip([*map(self._value, keys)], [*map(self._value, values)], strict=True))
                mapping.clear()
                for key, value in pairs:  # a Counter's `update` would count them
                    mapping[key] = value
                return mapping
            case ["collection", kind, items, limit]:
                row = [*map(self._value, items)]
                if isinstance(made, list | deque | set):
                    made.clear()
                    (made.update if isinstance(made, set) else made.extend)(row)
                    return made
                return deque(row, limit) if kind == "deque" else _COLLECTIONS[kind](row)
            case ["named tuple", name, items]:
                return self._named(name)._make([*map(self._value, items)])
            case ["object", name, state]:
                target = self._objects[label] = made if name is None else object.__new__(self._named(name))
                _set_state(target, self._value(state))
                return target
            case ["method", holder, name] if inspect.ismethod(method := getattr(self._value(holder), name)):
                return method
            case ["name", name]:
                return self._named(name)
            case ["device", of_the_run]:
                return self._device if of_the_run else torch.device("cpu")
        return made
