"""Users' classes and functions, named as "module:name". A stored file gets one imported only if trusted."""

import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from spider_gym.support.checks import one_of

Trust = bool | Collection[str]  # all code, none, or that of these names

_NAME = re.compile(r"\w+(?:\.\w+)*:\w+")


def names_code(name: Any) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def code_name(code: Any) -> str:
    """Return the "module:name" by which a class or function can be imported again."""
    module, name = getattr(code, "__module__", ""), getattr(code, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is not code:
        raise ValueError(
            f"{name or code!r} cannot be found by a name: give a class or function that is defined at the "
            "top level of a module"
        )
    return f"{module}:{name}"


def built_in_or_own(setting: str, value: Any, built_in: Collection[str]) -> str:
    """Return a built-in name or a "module:Class", given a name or a class. Nothing is imported."""
    if isinstance(value, type):
        return code_name(value)
    try:
        return value if names_code(value) else one_of(setting, value, built_in)
    except ValueError as error:
        raise ValueError(f"{error}, or your own as module:Class") from None


def check_trusted(source: object, name: Any, trust: Trust) -> None:
    """Refuse untrusted code that the file `source` names. Call this before anything imports it."""
    if names_code(name) and not (trust if isinstance(trust, bool) else name in trust):
        raise ValueError(
            f"{source} needs {name}, and importing the module {name.partition(':')[0]} runs its code. "
            "If you trust it, pass --trust-code (in Python, trust_code=True)"
        )


@contextmanager
def importing_from_here() -> Iterator[None]:
    """Look for modules in the working folder too, which an installed command does not do by itself."""
    sys.path.append(here := str(Path.cwd()))
    try:
        yield
    finally:
        with suppress(ValueError):  # a user's code may have replaced the list
            del sys.path[-1 - sys.path[::-1].index(here)]


@importing_from_here()
def imported(module_and_name: str) -> Callable[..., Any]:
    module_name, name = module_and_name.split(":")
    importlib.invalidate_caches()  # a notebook may have written the module a moment ago
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ValueError(f"there is no module {module_name!r}, in this folder or installed") from None
    code = getattr(module, name, None)
    if not callable(code):
        hint = ". It was defined in a script or notebook: define it in this one too" * (
            module_name == "__main__"
        )
        raise ValueError(f"the module {module_name!r} has no function or class {name!r}{hint}")
    return code


def plain(name: str, value: Any) -> Any:
    """Return a value as it will come back from a JSON file, or refuse one that JSON cannot hold."""
    try:
        return json.loads(json.dumps(os.fspath(value) if isinstance(value, Path) else value, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be a finite number, a string, true or false, or lists and dicts of those, "
            f"not {value!r}"
        ) from None


def keywords(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise ValueError(f'{name} must hold arguments by name, such as {{"layers": 2}}, not {value!r}')
    return {key: plain(f"{name}.{key}", each) for key, each in value.items()}
