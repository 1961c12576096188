"""What a run records of its method, beyond the settings that it was given."""

import inspect
import sys
from types import FrameType
from typing import Any

from spider_agents.algorithms import built_in_base
from spider_agents.benchmarking.entry import Entry
from spider_agents.players.agent import Agent
from spider_agents.players.scored import ScoredAgent
from spider_agents.support.own_code import imported, plain
from spider_gym import TRAINING_DEALS, Game, Rules, move_features


def method_of(entry: Entry, agent: Agent, rules: Rules) -> dict[str, Any]:
    """Return the `base` algorithm or a generator's `defaults`, and what the agent reads, if that is known."""
    code = {"base": built_in_base(entry.algo)} if entry.uses_train else {"defaults": _defaults(entry.algo)}
    return code | (_inputs(agent, rules) if isinstance(agent, ScoredAgent) else {})


def _defaults(generator: str) -> dict[str, Any]:
    parameters = inspect.signature(imported(generator)).parameters.values()
    return {
        each.name: _as_json(each.default)
        for each in parameters
        if each.default is not each.empty and each.name not in ("env", "steps", "seed", "folder")
    }


def _as_json(value: Any) -> Any:
    try:
        return plain("a default", value)
    except ValueError:
        return getattr(value, "__name__", None) or str(value)


def _inputs(agent: ScoredAgent, rules: Rules) -> dict[str, Any]:
    """Watch the calls of one decision, since a user's function can hide any network."""
    called, modules = set(), []

    def watch(frame: FrameType, event: str, _: Any) -> None:
        called.add(frame.f_code)
        if event == "call" and frame.f_code.co_name == "forward":
            modules.append(frame.f_locals.get("self"))

    agent.reset()
    view, profiler = Game(rules, TRAINING_DEALS[0]).view(), sys.getprofile()
    sys.setprofile(watch)
    try:
        agent.appraise(view)
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
    return {
        "observation": agent.observation,
        "prune": agent.prune,
        "network": _built_in_among(modules) if modules else None,
        "move_features": move_features.__code__ in called,
    }


def _built_in_among(modules: list[Any]) -> str | None:
    from spider_agents.models.any_network import built_in_name  # It needs torch, which a generator may not.

    return next(filter(None, map(built_in_name, modules)), None)
