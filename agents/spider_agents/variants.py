"""An env id with changed rules, as commands take them and reports name them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spider_gym import RULES, Rules
from spider_gym.kernels import RULE_NAMES, nearest_id
from spider_gym.support.checks import one_of

DEFAULT_ENV = "SpiderLight-v0"


def env_id(env: str) -> str:
    return one_of("env", env.removeprefix("spider_gym:") if isinstance(env, str) else env, RULES)


def rules_of(env: str | Rules, changes: Mapping[str, Any]) -> Rules:
    for name in changes:
        one_of("rule", name, RULE_NAMES)
    return replace(env if isinstance(env, Rules) else RULES[env_id(env)], **changes)


def chosen_env(
    env: str | Rules | None, models: Mapping[str, Rules | None], changes: Mapping[str, Any]
) -> str | Rules:
    """Return `env` if it is given, or else the rules that these models learned under, or else the default.

    `models` holds None for an agent without rules of its own. `changes` may settle a difference between them.
    """
    if env is not None:
        return env
    own = {name: rules for name, rules in models.items() if rules is not None}
    if len({rules_of(rules, changes) for rules in own.values()}) > 1:
        listed = "; ".join(f"{name}: {name_of(rules)}" for name, rules in own.items())
        raise ValueError(f"the models learned under different rules ({listed}): choose one with --env")
    return next(iter(own.values()), DEFAULT_ENV)


def name_of(rules: Rules) -> str:
    """Return the nearest id, and how the rules differ from it."""
    env, changes = nearest_id(rules)
    words = ", ".join(f"{name}={value}" for name, value in changes.items())
    return f"{env} with {words}" if changes else env


def weights_name(rules: Rules) -> str:
    """Return the name of the shipped policy and search weights that suit these rules best."""
    return {1: "light", 2: "two-suit", 4: "four-suit" if rules.jokers else "classic"}[rules.suits]
