"""Agents by name."""

import hashlib
import inspect
import os
import re
import reprlib
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import uuid4

from spider_agents.models import policy_file
from spider_agents.players.agent import Agent, own_rules
from spider_agents.players.greedy import GreedyAgent
from spider_agents.players.random import RandomAgent
from spider_agents.players.search import SearchAgent
from spider_agents.support.own_code import Trust, imported, names_code
from spider_gym import Rules
from spider_gym.support.checks import checked_seed, flag, one_of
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
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


def make(name: PathLike, seed: int | None = None, *, trust_code: bool = False, **options: Any) -> Agent:
    """Make a built-in agent, a trained one (from a run's folder or policy file), or call "module:factory".

    A factory gets `options`, and `seed` if it has a parameter of that name. A model takes the option
    `device`. If it has a user's network, that is imported only with `trust_code`.
    """
    seed = None if seed is None else checked_seed(seed)
    return _made(_source(name), seed, options, flag("trust_code", trust_code), {})


class _LoadedModels(dict[str, Any]):
    """A recipe's model on each device. It is pickled empty, and the jobs of one worker share one."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __reduce__(self) -> tuple[Any, ...]:
        return _models_in_worker, (self._key,)


@lru_cache(maxsize=1)
def _models_in_worker(key: str) -> _LoadedModels:
    return _LoadedModels(key)


class Recipe(NamedTuple):
    """Makes the same agent each time, in any process, even if its files change. It loads a model once."""

    name: str
    options: dict[str, Any]
    source: Agent | str | Snapshot  # an agent itself, a built-in name or module:factory, or a model
    files: dict[str, Snapshot]  # in place of these options
    trust: Trust
    models: _LoadedModels

    @classmethod
    def of(
        cls,
        agent: "Agent | PathLike | Recipe",
        options: Mapping[str, Any] | None = None,
        trust: Trust = False,
    ) -> "Recipe":
        if isinstance(agent, Recipe):
            return agent
        options, models = dict(options or {}), _LoadedModels(uuid4().hex)
        if not isinstance(agent, str | os.PathLike):
            recipe = cls(
                type(agent).__name__, options, checked_agent(agent, reprlib.repr(agent)), {}, trust, models
            )
            recipe.check_named(bool(options))
            return recipe
        source = _source(agent)
        weights = options.get("weights") if source == "search" else None
        files = {"weights": Snapshot(user_path(weights))} if weights else {}
        return cls(os.fspath(agent), options, source, files, trust, models)

    def takes(self, option: str) -> bool:
        assert isinstance(self.source, str | Snapshot)
        parameters = inspect.signature(_factory(self.source, False, {})).parameters
        return option in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())

    def code(self) -> str:
        """Return the name of its factory, or of its model's network."""
        if not isinstance(self.source, Snapshot):
            return self.name
        from spider_agents.models.model import FORMAT
        from spider_agents.models.tensor_file import read_tensors

        return str(read_tensors(self.source, FORMAT)[1].get("policy"))

    def check_named(self, needed: bool) -> None:
        if needed and not isinstance(self.source, str | Snapshot):
            raise ValueError("options, several jobs and Ray need the agent's name, such as 'module:factory'")

    def sample(self, seed: int | None, any_device: bool = False) -> Agent:
        """Make an agent to inspect before any game is played, so that a fault shows early.

        With `any_device`, a model is made on the CPU: a cluster may have a device that this machine lacks.
        """
        on_cpu = {"device": "cpu"} if any_device and isinstance(self.source, Snapshot) else {}
        return self._replace(options=self.options | on_cpu).make(seed)

    def checked_rules(self, seed: int | None, any_device: bool = False) -> Rules | None:
        """Make a sample of the agent, and return the rules that it was trained under."""
        return own_rules(self.sample(seed, any_device))

    def make(self, seed: int | None) -> Agent:
        if isinstance(self.source, str | Snapshot):
            return _made(self.source, seed, self.options | self.files, self.trust, self.models)
        return self.source


def _made(
    name: str | Snapshot, seed: int | None, options: dict[str, Any], trust: Trust, models: dict[str, Any]
) -> Agent:
    factory = _factory(name, trust, models)
    signature = inspect.signature(factory)
    if seed is not None and "seed" in signature.parameters:
        options["seed"] = seed
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ValueError(f"cannot make the agent {name}: {error}") from None
    return checked_agent(factory(**options), str(name))


def as_agent(given: Any) -> Any:
    """Return the agent of a Stable-Baselines3 model, and anything else as it is."""
    sb3 = sys.modules.get("stable_baselines3.common.base_class")  # Whoever has a model has imported it.
    if not (sb3 and isinstance(given, sb3.BaseAlgorithm)):
        return given
    from spider_agents.sb3.agent import sb3_agent

    return sb3_agent(given)


def checked_agent(agent: Any, name: str) -> Agent:
    agent = as_agent(agent)
    if isinstance(agent, type) or not all(callable(getattr(agent, each, None)) for each in ("reset", "act")):
        raise ValueError(
            f"{name} is no agent: that is an object with reset() and act(view). "
            "spider_agents.from_policy makes one of a function, and a loaded model has one as model.agent()"
        )
    return agent


def _source(name: PathLike) -> str | Snapshot:
    """Return a built-in name or module:factory as it is, or a model's file. A `Path` is always a path."""
    if not isinstance(name, str | os.PathLike) or name == "":
        raise ValueError(f"an agent's name is a word, a path or module:factory, not {name!r}")
    if isinstance(name, str) and not is_model(name):
        if name in _BUILT_IN or names_code(name):
            return name
        if not re.search(r"[/\\.]", name):
            try:
                one_of("agent", name, _BUILT_IN)
            except ValueError as error:
                raise ValueError(f"{error}, a run's folder, or module:factory") from None
    return Snapshot(policy_file(name))


def _factory(source: str | Snapshot, trust: Trust, models: dict[str, Any]) -> Callable[..., Any]:
    """Return the function that makes the agent. A model is loaded only if `models` lacks it."""
    if isinstance(source, str):
        return _BUILT_IN.get(source) or imported(source)
    require("train", "A trained model")
    from spider_agents.models.devices import usable_device
    from spider_agents.models.model import Model, ModelAgent

    def trained(device: str = "cpu") -> Agent:
        if str(device) not in models:
            model = Model.load(source, trust)
            model.network.to(usable_device(device))
            models[str(device)] = model
        return ModelAgent(models[str(device)])

    return trained


def is_model(name: str) -> bool:
    """Return whether `make` takes this name for a path."""
    return name not in _BUILT_IN and user_path(name).exists()


def file_name(name: str) -> str:
    """Return a file name that is safe on any system, and different for different names."""
    if re.fullmatch(r"[a-z0-9]+( [a-z_]+=[a-z0-9.-]*[a-z0-9])*", name) and len(name) <= 80:
        safe = name.replace(" ", ",")
    else:
        safe = re.sub(r"[^a-z0-9.=_-]+", "_", name.lower()).strip("._")[:80]
        safe = f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}".lstrip("-")
    return "_" * bool(_RESERVED_ON_WINDOWS.fullmatch(safe)) + safe
