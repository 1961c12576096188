"""The global variables and class attributes that a user's code reads, and which of them training changes."""

import dis
import inspect
import json
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from spider_agents.models.object_graph.graph import GLOBAL, Graph, found, is_own


class Variables:
    """Finds the variables by following the classes and functions in the graph of `setup`, and adds them."""

    def __init__(self, base: Graph, transient: tuple[str, ...]) -> None:
        self._base, self._transient = base, {*transient, "defaults", "transient"}
        self._owned = base.owned | {label: base.objects[label] for _, label in base.roots.values()}
        self._globals: dict[str, dict[str, Any]] = {}  # Each variable's path gives the globals that hold it.
        self._holders: dict[str, Any] = {}  # These are the user's classes and modules, by their paths.
        self.attributes: set[str] = set()  # The code reads these names, of whichever object.
        visited = 0
        while objects := [*base.objects.values()][visited:]:
            visited = len(base.objects)
            for value in objects:
                self._visit(value)
            for path, value in self._values().items():
                # A file may refer to all that the graph holds, so an imported `os.system` must stay out.
                if not _is_library_code(value, base.packages):
                    base.reference(value, path)
        self._before = {path: self._content(path, value) for path, value in self._values().items()}

    def changed(self) -> dict[str, Any]:
        """Return the values of those that have changed at any time since `setup`, by their paths."""
        values = self._values()
        for path in self._before.keys() & values.keys():
            content = self._content(path, values[path])
            if content is None or content != self._before[path]:
                del self._before[path]
        return {path: value for path, value in values.items() if path not in self._before}

    def restore(self, values: dict[str, Any]) -> None:
        """Bind the variables that `changed` returned, but for those that the code no longer reads."""
        for path, value in values.items():
            holder, _, name = path.rpartition(".")
            if name in self._transient:
                continue
            if path in self._globals:
                self._globals[path][name] = value
            elif holder in self._holders and name in self.attributes:
                setattr(self._holders[holder], name, value)
            self._before.pop(path, None)

    def _visit(self, value: Any) -> None:
        packages = self._base.packages
        if inspect.isfunction(value) and is_own(module := value.__globals__["__name__"], packages):
            for name, opname in _names_read(value.__code__):
                if opname == "LOAD_GLOBAL":
                    self._globals[f"{GLOBAL}{module}.{name}"] = value.__globals__
                elif opname == "IMPORT_NAME":
                    self._visit(sys.modules.get(name))
                else:
                    self.attributes.add(name)
        elif type(value) is ModuleType and is_own(value.__name__, packages):
            self._holders[GLOBAL + value.__name__] = value
        elif isinstance(value, type):
            for cls in (cls for cls in value.__mro__ if is_own(cls.__module__, packages)):
                self._holders[f"{GLOBAL}{cls.__module__}.{cls.__qualname__}"] = cls
                for name, member in vars(cls).items():  # A library may call any method.
                    if inspect.isroutine(member) or isinstance(member, property):
                        self.attributes.add(name)

    def _values(self) -> dict[str, Any]:
        """Return the variables that have a value now, by their paths."""
        left_out = self._transient
        places = [(path, held, path.rpartition(".")[2]) for path, held in self._globals.items()]
        for path, holder in self._holders.items():
            names = self.attributes.intersection(vars(holder)) - {*vars(holder).get("transient", ())}
            places += [(f"{path}.{name}", vars(holder), name) for name in sorted(names)]
        return {path: held[name] for path, held, name in places if name in held and name not in left_out}

    def _content(self, path: str, value: Any) -> int | None:
        """Return a hash of all that a variable holds, or None for an iterator, whose changes never show."""
        graph = Graph({path: [value]}, self._owned, self._base.packages, self._base.device)
        refused = [graph.objects[label] for label, node in graph.nodes.items() if node[0] == "refused"]
        if any(isinstance(each, Iterator) for each in refused):
            return None
        constants = [id(graph.objects[label]) for label, node in graph.nodes.items() if node == ["constant"]]
        return hash(json.dumps([graph.nodes, constants, repr(refused)], check_circular=False))


def _is_library_code(value: Any, packages: set[str]) -> bool:
    if not (isinstance(value, type) or inspect.isroutine(value)):
        return False
    module, name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
    return found(f"{module}:{name}") is value and not is_own(module, packages)


def _names_read(code: CodeType) -> Iterator[tuple[str, str]]:
    """Yield the names that some code reads or imports, each with the name of its instruction."""
    instructions = [*dis.get_instructions(code)]
    for first, second, third in zip(instructions, instructions[1:], [*instructions[2:], None], strict=False):
        # Training cannot depend on what it only writes to: `log.append(x)` or `log[key] = x`.
        sets_item = second.opname in ("LOAD_CONST", "LOAD_FAST") and third and third.opname == "STORE_SUBSCR"
        appends = second.opname in ("LOAD_ATTR", "LOAD_METHOD") and second.argval == "append"
        reads = first.opname.startswith(("LOAD_", "IMPORT_")) and not (sets_item or appends)
        if isinstance(first.argval, CodeType):
            yield from _names_read(first.argval)
        elif reads and type(first.argval) is str:
            yield first.argval, first.opname
