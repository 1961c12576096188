"""Agents by name."""

import hashlib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.models import policy_file
from spider_agents.players.agent import Agent
from spider_agents.players.greedy import GreedyAgent
from spider_agents.players.random import RandomAgent
from spider_agents.players.search import SearchAgent
from spider_gym.support.checks import checked_seed, one_of
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, Snapshot, user_path


def _pretrained() -> Agent:
    require("train", "The pretrained agent")
    from spider_agents.models.pretrained import PretrainedAgent

    return PretrainedAgent()


_BUILT_IN: dict[str, Callable[..., Agent]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "search": SearchAgent,
    "pretrained": _pretrained,
}
_FACTORY = re.compile(r"\w+(?:\.\w+)*:\w+")


def make(name: PathLike, seed: int | None = None, **options: Any) -> Agent:
    """A built-in agent, a trained one (a run's folder or its policy file), or what "module:factory" returns.

    A factory gets `options`, and `seed` if it has a parameter of that name.
    """
    return _made(_source(name), None if seed is None else checked_seed(seed), options)


class Recipe(NamedTuple):
    """Gives the same agent each time, in any process, although its files may change meanwhile."""

    name: str
    options: dict[str, Any]
    source: Agent | str | Snapshot  # an agent itself, a built-in name or module:factory, or a model
    files: dict[str, Snapshot]  # in place of these options

    @classmethod
    def of(cls, agent: "Agent | PathLike | Recipe", options: Mapping[str, Any] | None = None) -> "Recipe":
        if isinstance(agent, Recipe):
            return agent
        options = dict(options or {})
        if not isinstance(agent, str | os.PathLike):
            recipe = cls(type(agent).__name__, options, checked_agent(agent, repr(agent)), {})
            recipe.check_named(bool(options))
            return recipe
        source = _source(agent)
        weights = options.get("weights") if source == "search" else None
        return cls(
            os.fspath(agent), options, source, {"weights": Snapshot(user_path(weights))} if weights else {}
        )

    def check_named(self, needed: bool) -> None:
        if needed and not isinstance(self.source, str | Snapshot):
            raise ValueError("options, several jobs and Ray need the agent's name, such as 'module:factory'")

    def make(self, seed: int) -> Agent:
        if isinstance(self.source, str | Snapshot):
            return _made(self.source, seed, self.options | self.files)
        return self.source


def _made(name: str | Snapshot, seed: int | None, options: dict[str, Any]) -> Agent:
    factory = _factory(name)
    signature = inspect.signature(factory)
    if seed is not None and "seed" in signature.parameters:
        options["seed"] = seed
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ValueError(f"cannot make the agent {name}: {error}") from None
    return checked_agent(factory(**options), str(name))


def checked_agent(agent: Any, name: str) -> Agent:
    if isinstance(agent, type) or not all(callable(getattr(agent, each, None)) for each in ("reset", "act")):
        raise ValueError(
            f"{name} is no agent: that is an object with reset() and act(view). "
            "spider_agents.from_policy makes one of a function"
        )
    return agent


def _source(name: PathLike) -> str | Snapshot:
    """A built-in name or module:factory as it is, or a model's file. A `Path` is always a path."""
    if not isinstance(name, str | os.PathLike) or name == "":
        raise ValueError(f"an agent's name is a word, a path or module:factory, not {name!r}")
    if isinstance(name, str) and not is_model(name):
        if name in _BUILT_IN or is_factory(name):
            return name
        if not re.search(r"[/\\.]", name):
            try:
                one_of("agent", name, _BUILT_IN)
            except ValueError as error:
                raise ValueError(f"{error}, a run's folder, or module:factory") from None
    return Snapshot(policy_file(name))


def _factory(source: str | Snapshot) -> Callable[..., Any]:
    if isinstance(source, str):
        return _BUILT_IN.get(source) or imported(source)
    require("train", "A trained model")
    from spider_agents.models.model import Model, ModelAgent

    return lambda: ModelAgent(Model.load(source))


def is_factory(name: str) -> bool:
    return bool(_FACTORY.fullmatch(name))


def is_model(name: str) -> bool:
    """Whether `make` takes this name for a path."""
    return name not in _BUILT_IN and user_path(name).exists()


def file_name(name: str) -> str:
    """For a user's name: safe on any system, and different for different names."""
    if re.fullmatch(r"[a-z0-9]+( [a-z_]+=[a-z0-9.-]*[a-z0-9])*", name) and len(name) <= 80:
        return name.replace(" ", ",")
    safe = re.sub(r"[^a-z0-9.=_-]+", "_", name.lower()).strip("._")[:80]
    return f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}".lstrip("-")


def imported(module_and_name: str) -> Callable[..., Any]:
    module_name, name = module_and_name.split(":")
    # Unlike `python -m`, an installed command does not look in the working folder by itself.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()  # a notebook may have written the module a moment ago
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ValueError(f"there is no module {module_name!r}, in this folder or installed") from None
    factory = getattr(module, name, None)
    if not callable(factory):
        raise ValueError(f"the module {module_name!r} has no function or class {name!r}")
    return factory
