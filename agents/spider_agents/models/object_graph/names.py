"""The classes and functions that a stored file may name. Only modules that are imported count."""

import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import reduce
from types import CodeType
from typing import Any

import numpy as np
import torch

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))

# These only hold data or compute. A file that could name `os.system` or `torch.load` could run any code.
_CLASSES_OF = re.compile(
    r"(collections|fractions|random|numpy\.random|spider_gym|spider_agents"
    r"|torch\.(nn\.modules|nn\.parameter|optim|distributions|utils\.hooks)"
    r"|gymnasium\.(spaces|wrappers|envs\.registration|vector\.vector_env))(\..+)?"
)
_FUNCTIONS_OF = ("math", "torch.nn.functional", "torch._C._nn")
_METHODS = ("forward", "scores", "scores_with_memory")  # an agent holds such a method of its model
_OTHERS = (abs, bool, float, int, len, max, min, str, sum, np.mean, np.sum, np.zeros)


def found(name: str) -> Any:
    """Return what "module:qualified.name" stands for among the imported modules, or None."""
    module, _, path = name.partition(":")
    return reduce(lambda holder, part: getattr(holder, part, None), path.split("."), sys.modules.get(module))


def name_of(code: Any) -> str | None:
    """Return the name under which `found` gives this class or function back, if it has one."""
    module = "numpy" if isinstance(code, np.ufunc) else getattr(code, "__module__", None) or ""
    if found(name := f"{module}:{getattr(code, '__qualname__', '')}") is code:
        return name
    members = getattr(sys.modules.get(module), "__dict__", {})  # a named tuple may be bound to another name
    return next((f"{module}:{alias}" for alias, member in members.items() if member is code), None)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield the code of all lambdas and functions that are defined inside a function."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


class Names:
    """Tells a user's code from that of libraries, given the classes that the user has named."""

    def __init__(self, classes: Iterable[type]) -> None:
        self._packages = {each.__module__.partition(".")[0] for each in classes} - {"spider_agents"}

    def is_own(self, module: str) -> bool:
        """Return whether a module lies in the package of one of those classes, or is not installed."""
        package = module.partition(".")[0]
        if package in ("spider_gym", "spider_agents") or not self._packages:
            return False
        file = getattr(sys.modules.get(module), "__file__", None)
        is_local = bool(file) and not str(file).startswith(_INSTALLED) and "-packages" not in str(file)
        return package in self._packages or is_local

    def allows(self, code: Any) -> bool:
        """Return whether a file may name this class or function although `setup` has not used it."""
        module = getattr(code, "__module__", None) or ""
        if self.is_own(module) or any(code is each for each in _OTHERS):
            return True
        name = getattr(code, "__name__", "")
        if isinstance(code, type) or name in _METHODS:
            # A policy for Stable-Baselines3 imports the network that it is told to.
            return bool(_CLASSES_OF.fullmatch(module)) and not hasattr(code, "set_training_mode")
        is_operator = code is getattr(torch._C._VariableFunctions, name, None) and name != "from_file"  # noqa: SLF001
        return is_operator or isinstance(code, np.ufunc) or module in _FUNCTIONS_OF
