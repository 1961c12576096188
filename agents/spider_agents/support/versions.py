"""The versions that a result depends on."""

import platform
import sys
from functools import cache
from importlib.metadata import packages_distributions, version

import spider_gym

_LIBRARIES = ("gymnasium", "numpy", "numba", "torch", "stable-baselines3", "sb3-contrib")

_distributions, _version = cache(packages_distributions), cache(version)


def versions() -> dict[str, str]:
    """Return the versions of spider-gym, Python and the libraries that `train` needs."""
    ours = {"spider-gym": spider_gym.__version__, "python": platform.python_version()}
    return ours | {library: _version(library) for library in _LIBRARIES}


def imported_versions() -> dict[str, str]:
    """Return `versions()` and those of all other imported libraries, since a user's code may need any."""
    modules = sys.modules.keys() - {"spider_gym", "spider_agents"}
    libraries = {library for module in modules for library in _distributions().get(module, ()) if library}
    return versions() | {
        library.lower().replace("_", "-"): _version(library) for library in sorted(libraries)
    }
