"""Putting a stored graph together again, around the objects that `setup` has just made."""

import ast
import json
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from spider_agents.models.object_graph import graph
from spider_gym.support import Array

_DICTS: dict[bool | str, Any] = {False: dict, True: OrderedDict, "Counter": Counter}


class Restorer:
    """Gives the objects of `base` their stored content in place, and builds all others anew.

    It also reads format 3, which defines each node where it is first met, and stores tensors as copies.
    """

    def __init__(self, arrays: dict[str, Array], base: graph.Graph, trusted: bool = False) -> None:
        """A `trusted` file may name any class or function that is imported."""
        self._arrays, self._base, self._objects, self._trusted = arrays, base, dict(base.owned), trusted
        self._before: dict[str, Any] = {}  # These are the nodes as `setup` had left them in the stored run.

    def roots(self, name: str, replanned: bool = False) -> Any:
        """Restore what is stored under `name`. If `replanned`, what no update changed stays as it is now."""
        roots, self._nodes, self._before, device = json.loads(self._arrays[name].tobytes())
        for label, now in json.loads(json.dumps(self._base.nodes if replanned else {})).items():
            before = self._before.get(label, now)
            stored = self._nodes.get(label, before)
            is_resized = before[:2] != now[:2] or (now[0] == "collection" and len(before[2]) != len(now[2]))
            if label.startswith(graph.GLOBAL) and (is_resized or _labels_in(before) != _labels_in(now)):
                continue  # It has lived on in this process, so it shows the updates and not the new plan.
            if is_resized and stored[: len(before)] != before:
                raise ValueError(f"updates changed {label.removesuffix('.data')}, and `setup` now resizes it")
            # Another device draws other random numbers, so there a tensor gets its stored content.
            is_redrawn = device != str(self._base.device) and now[0] == "block" and not is_resized
            self._nodes[label] = stored if is_redrawn else _merged(before, stored, now)
        return self.value(roots)

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            return {name: self.value(each) for name, each in node.items()} if type(node) is dict else node
        kind, label, *content = node
        if kind != "bare" and label not in self._objects:  # In a cycle, building it may already add it.
            self._objects.setdefault(label, self._build(label, content[0] if content else self._nodes[label]))
        return label if kind == "bare" else self._objects[label]

    def _build(self, label: str, node: list[Any]) -> Any:
        """Return a node's object. Each case checks its class, so a file cannot have any other one called."""
        base, value, devices = self._base, self.value, {True: self._base.device, False: "cpu"}
        is_made = label in base.nodes and base.nodes[label][0].startswith(node[0])
        made: Any = base.objects[label] if is_made else None
        match node:
            case ["tensor view", block, dtype, layout, is_parameter, fields]:
                block, dtype = value(block), vars(torch)[dtype.removeprefix("torch.")]
                tensor = torch.empty(0, dtype=dtype, device=block.device).set_(block, *layout)
                if is_made:  # A leaf that still needs gradients says so in its fields.
                    made.data, tensor = tensor, made.requires_grad_(not made.is_leaf)
                elif is_parameter:
                    tensor = nn.Parameter(tensor, requires_grad=False)
                return _set_state("fields", tensor, value(fields)) if fields else tensor
            case ["collection", "tuple" | "frozenset" | "Size" as kind, items, _]:
                return graph.COLLECTIONS[kind]([*map(value, items)])
            case ["block", size, checksum, *_] if is_made and base.nodes[label][1:3] == [size, checksum]:
                return made
            case ["block", size, _, on_device, name, start]:
                content = torch.from_numpy(self._arrays[name][start : start + size])
                block = content.to(devices[on_device], copy=True).untyped_storage()
                return made.copy_(block) if is_made and made.nbytes() == size else block
            case ["inner block", outer, start, size]:
                return value(outer)[start : start + size]
            case ["array view", block, dtype, offset, shape, strides] if not _dtype(dtype).hasobject:
                array = np.ndarray(shape, _dtype(dtype), graph.bytes_of(value(block)), offset, strides)
                return made if is_made and made.__array_interface__ == array.__array_interface__ else array
            case ["bytes", text, dtype]:
                return np.frombuffer(bytes.fromhex(text), _dtype(dtype))[0] if dtype else bytes.fromhex(text)
            case ["collection", kind, items, limit]:
                empty = deque(maxlen=limit) if kind == "deque" else graph.COLLECTIONS[kind]()
                target = self._objects[label] = made if is_made else empty
                target.clear()
                getattr(target, "update" if kind == "set" else "extend")(map(value, items))
                return target
            case ["dict", keys, values, kind, *factory]:
                empty = defaultdict(value(*factory)) if any(factory) else _DICTS[kind]()
                target = self._objects[label] = made if is_made else empty
                target.clear()
                for key, each in zip(keys, values, strict=True):  # A Counter's `update` would count them.
                    target[value(key)] = value(each)
                return target
            case ["named tuple", cls, items]:
                return tuple.__new__(self._named(cls), [*map(value, items)])
            case ["value", cls, state] if issubclass(value(cls), graph.VALUES):
                return value(cls)(*value(state)[0], **value(state)[1])
            case ["fields" | "setstate" | "object" as kind, cls, state] if is_made or cls:
                if (cls := self._named(cls)) not in (None, type(made)):
                    allocator = SimpleNamespace if issubclass(cls, SimpleNamespace) else object
                    made = cls() if issubclass(cls, graph.GENERATORS) else allocator.__new__(cls)
                elif label in self._before and type(state) is dict is type(self._before[label][2]):
                    for name in self._before[label][2].keys() - state.keys():  # An update has deleted these.
                        object.__delattr__(made, name)
                self._objects[label] = made
                return _set_state(kind, made, value(state))
            case ["constant", *held] if is_made:
                self._objects[label] = made
                value(held[0] if held else None)
                return made
            case ["name", name]:
                return self._named(name)
            case ["method", holder, name]:
                method = getattr(value(holder), name)
                if graph.is_own(method.__module__, base.packages) or method == base.objects.get(label):
                    return method
            case ["device", of_the_run]:
                return torch.device(devices[of_the_run])
            case ["tensor", name, dtype, on_device, learns, gradient]:  # This and the rest are format 3's.
                tensor = torch.tensor(self._arrays[name]).to(devices[on_device], vars(torch)[dtype])
                if is_made and made.is_leaf and 0 not in made.stride():
                    made.detach().copy_(tensor)
                    tensor = made
                return _set_state("fields", tensor, {"requires_grad": learns, "grad": value(gradient)})
            case ["array", name] if is_made:
                made[...] = self._arrays[name]
                return made
            case ["array" | "scalar" as kind, name]:
                return self._arrays[name].copy() if kind == "array" else self._arrays[name][()]
        raise ValueError(f"`setup` no longer makes {label.lstrip('.')}")

    def _named(self, name: Any) -> Any:
        if type(name) is not str:
            return self.value(name)
        code = graph.found(name) if self._trusted else graph.named(name, self._base.packages)
        if code is None:
            raise ValueError(f"it names {name}, which is not imported, or which this file may not name")
        return code


def _merged(before: Any, stored: Any, now: Any) -> Any:
    """Return what is stored, with what `setup` gives now wherever updates had left it as it was before."""
    if type(before) is type(stored) is type(now) is dict:
        return {key: _merged(before.get(key, ...), each, now.get(key, each)) for key, each in stored.items()}
    if type(before) is type(stored) is type(now) is list and stored != before and before[1:2] != ["set"]:
        return [*map(_merged, before, stored, now), *stored[min(len(before), len(now)) :]]
    return now if stored == before else stored


def _labels_in(node: Any) -> list[str]:
    parts = [*node.values()] if type(node) is dict else node if type(node) is list else []
    return parts[1:] if parts[:1] == ["same"] else [label for part in parts for label in _labels_in(part)]


def _dtype(name: str) -> Any:
    return np.dtype(ast.literal_eval(name) if name[0] in "[{" else name)


def _set_state(kind: str, target: Any, state: Any) -> Any:
    if isinstance(target, torch.Generator):
        target.set_state(torch.tensor(state))
    elif kind == "setstate" or isinstance(target, graph.GENERATORS):
        type(target).__setstate__(target, state)
    elif isinstance(target, np.random.Generator):
        target.bit_generator.state = state
    elif kind == "object" and isinstance(target, nn.Module) and type(state) is list:  # This is format 3's.
        target.load_state_dict(state[0])
        for module, training in zip(target.modules(), state[1], strict=True):
            module.training = training
    elif kind == "object" and hasattr(target, "load_state_dict"):
        groups = getattr(target, "param_groups", [])  # An optimiser replaces these, but others may hold one.
        type(target).load_state_dict(target, state)
        for i, group in enumerate(groups):
            group.update(target.param_groups[i])
            target.param_groups[i] = group
    else:
        for name, each in state.items():
            object.__setattr__(target, name, each)  # A class's own method may be frozen, or register a layer.
    return target
