"""The graph of all that is reachable from some objects, and its arrays for a file."""

import gc
import json
import sys
from bisect import bisect
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from spider_agents.models.object_graph.memory import address, bytes_of
from spider_agents.models.object_graph.names import Names
from spider_agents.models.object_graph.splitting import CONSTANT, Node, Splitter
from spider_gym.support import Array

BLOCKS = ("storage", "buffer")  # the kinds of node that have bytes
LARGE = 2**16  # A block of so many bytes is stored as an array of its own, which spares a copy.

_PLAIN = frozenset((type(None), bool, float, str))
_IN_SETUP = "Make it in `setup`, or define its class or function at the top level of your own module"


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


class Graph:
    """The objects that are reachable from `roots`, and a node for each, both by number.

    In a node, each object has become a part. That is the number of another node, or an integer in a list of
    its own, or any other plain value.

    Args:
        roots: the objects to start from, by the names that their paths begin with.
        owned: objects that are stored in some other way, and only referred to.
        names: tells which code a file may name.
        device: where the run computes. What lies there is restored on the device of the run that resumes.
        baseline: the graph that `setup` has left, unless this is that one. Its objects keep their numbers.
    """

    def __init__(
        self,
        roots: Mapping[str, Any],
        owned: Mapping[str, Any],
        names: Names,
        device: torch.device,
        baseline: "Graph | None" = None,
    ) -> None:
        self.owned, self.names, self.device, self._baseline = owned, names, device, baseline or self
        self.splitter: Splitter = Splitter(names, device, baseline.splitter if baseline else None)
        # Holding on to every object keeps the ids unique.
        self.objects: list[Any] = list(baseline.objects if baseline else owned.values())
        self.nodes: dict[int, Node] = dict.fromkeys(range(len(owned)), CONSTANT)
        self._numbers = {id(value): number for number, value in enumerate(self.objects)}
        self._first_new = len(self.objects) if baseline else sys.maxsize
        self._pending = deque[int]()  # a queue, since recursion would fail on a long chain of objects
        self.roots = dict(zip(roots, self._parts(roots.values()), strict=True))
        while self._pending:
            number = self._pending.popleft()
            kind, cls, data, items, attributes = self.splitter.split(
                self.objects[number], number >= self._first_new
            )
            cls = None if cls is None else self._parts([cls])[0]
            if attributes:
                attributes = dict(zip(attributes, self._parts(attributes.values()), strict=True))
            self.nodes[number] = kind, cls, data, self._parts(items), attributes

    def _parts(self, values: Iterable[Any]) -> list[Any]:
        parts, objects = [], self.objects
        for value in values:
            if type(value) in _PLAIN:
                parts.append(value)
            elif type(value) is int:
                parts.append([value])
            else:
                parts.append(number := self._numbers.setdefault(id(value), len(objects)))
                if number == len(objects):
                    objects.append(value)
                if number not in self.nodes:
                    self.nodes[number] = CONSTANT  # until its turn comes
                    self._pending.append(number)
        return parts

    def holds(self, value: Any) -> bool:
        return id(value) in self._numbers

    def content_of(self, value: Any) -> str:
        """Return a string that is the same for objects of the same content."""
        if type(value) in _PLAIN or type(value) is int:
            return repr(value)
        graph = Graph({"": value}, self.owned, self.names, self.device)
        return repr((graph.roots, graph.nodes))

    def paths(self) -> dict[int, str]:
        """Return how each object is reached, as in "self.optimizer.param_groups[0]"."""
        paths = dict(enumerate(self.owned)) | {n: path for path, n in self.roots.items() if type(n) is int}
        for number, (kind, cls, _, items, attributes) in self.nodes.items():
            if kind == "object" and isinstance(self.objects[number], dict):
                keys = [f"[{key!r}]" if type(key) is str else f"[{i}]" for i, key in enumerate(items[::2])]
                steps = dict(zip(keys, items[1::2], strict=True))
                steps |= {f".keys()[{i}]": key for i, key in enumerate(items[::2])}
            else:
                steps = {f"[{i}]": part for i, part in enumerate(items)}
            steps |= {f".{name or '__state__'}": part for name, part in (attributes or {}).items()}
            for step, part in (steps | {".__class__": cls}).items():
                if type(part) is int and part not in paths:
                    # Cutting a path short keeps a long chain cheap, and the number keeps it unique.
                    path = paths[number] + step
                    paths[part] = path if len(path) < 300 else f"{path[:100]}...{part}{step}"
        return paths

    def stored(self, roots: Mapping[str, Any], name: str, file: str) -> dict[str, Array]:
        """Return what is reachable now as arrays whose names start with `name`. This graph is the baseline.

        Raises:
            ValueError: if an object could not be restored. The message has its path, and the kind of `file`.
        """
        with gc_paused():
            return Graph(roots, self.owned, self.names, self.device, self)._checked(file)._arrays(name)  # noqa: SLF001

    def _checked(self, file: str) -> "Graph":
        for number, (kind, _, data, _, _) in self.nodes.items():
            value = self.objects[number]
            is_lost = kind == "constant" or (kind == "code" and not (data and self.names.allows(value)))
            if kind == "refused" or (is_lost and number >= self._first_new):
                path = self.paths()[number].partition(".__class__")[0]
                what = (value if isinstance(value, type) else type(value)).__name__
                raise ValueError(
                    f"{path} holds a {what}, which {file} cannot store. "
                    f"{data if kind == 'refused' else _IN_SETUP}. If training does not depend on what it "
                    "holds, name the attribute in its class's `transient`"
                )
        return self

    def _arrays(self, name: str) -> dict[str, Array]:
        self._find_aliases()
        arrays, small = {}, bytearray()
        for number, node in self.nodes.items():
            if node[0] in BLOCKS and node[2][0] < LARGE:
                small += bytes_of(self.objects[number]).data
            elif node[0] in BLOCKS:
                arrays[f"{name}.{number}"] = bytes_of(self.objects[number])
        paths = {number: path for number, path in self._baseline.paths().items() if number in self.nodes}
        graph = {
            "roots": self.roots,
            "device": str(self.device),
            "numbers": list(self.nodes),
            "nodes": list(self.nodes.values()),
            "before": [(number, (path, self._baseline.nodes[number])) for number, path in paths.items()],
        }
        text = json.dumps(graph, separators=(",", ":"), check_circular=False).encode()
        return arrays | {name: np.frombuffer(text, np.uint8), f"{name}.small": np.frombuffer(small, np.uint8)}

    def _find_aliases(self) -> None:
        """Mark the new tensors that `torch.from_numpy` has made of stored arrays. Only the address tells."""
        new = [n for n, node in self.nodes.items() if node[0] == "storage" and n >= self._first_new]
        if not (borrowed := [number for number in new if not self.objects[number].resizable()]):
            return
        buffers = [number for number, node in self.nodes.items() if node[0] == "buffer"]
        spans = sorted((address(self.objects[n].owner), self.objects[n].owner.nbytes, n) for n in buffers)
        for number in borrowed:
            start, size = self.objects[number].data_ptr(), self.objects[number].nbytes()
            if place := bisect(spans, (start + 1,)):
                first, length, outer = spans[place - 1]
                if size and start + size <= first + length:
                    self.nodes[number] = "alias", None, (start - first, size), [outer], None
