"""Noticing that a user's code changes a global variable, which belongs to the program and not to a run."""

import inspect
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from spider_agents.models.object_graph.graph import Graph
from spider_agents.models.object_graph.names import nested_code


def global_contents(baseline: Graph) -> dict[str, Any]:
    """Return the content of each global that the user's classes and functions in a graph refer to."""
    contents, seen = {}, set()
    pending = [each for each in baseline.objects if isinstance(each, type | FunctionType)]
    while pending:
        code = pending.pop()
        if id(code) in seen or not baseline.names.is_own(code.__module__ or ""):
            continue
        seen.add(id(code))
        for name, value in _referred_to(code):
            if isinstance(value, type | FunctionType):
                pending.append(value)
            elif name and name not in contents and not isinstance(value, ModuleType):
                # What the run itself keeps is restored in place, so the global follows it.
                contents[name] = None if baseline.holds(value) else baseline.content_of(value)
    return contents


def _referred_to(code: Any) -> Iterable[tuple[str, Any]]:
    """Return a class's methods, without names, or the globals that a function reads or sets."""
    if isinstance(code, type):
        return [("", getattr(member, "__func__", member)) for member in vars(code).values()]
    function = inspect.unwrap(code)
    if not isinstance(function, FunctionType):
        return []
    names = [name for each in (function.__code__, *nested_code(function.__code__)) for name in each.co_names]
    variables = function.__globals__
    return [(f"{code.__module__}.{name}", variables[name]) for name in names if name in variables]
