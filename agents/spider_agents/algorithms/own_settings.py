"""The settings of a user's algorithm, made from its `defaults`."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import field, make_dataclass
from functools import cache, partial
from os import PathLike
from typing import Annotated, Any

from spider_agents.algorithms.settings import OwnSettings, Settings, Whole, real
from spider_agents.models import WIDTHS
from spider_agents.support.own_code import built_in_or_own, plain
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import flag

# They would be taken for arguments of `train`, keys of a benchmark, or rules; or they are the user's to give.
_RESERVED = ("out", "resume", "progress", "callback", "trust_code", "name", "algo", "rules", *RULE_NAMES)
_RESERVED += ("env", "steps", "minutes", "seed", "eval_games", "init")


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | PathLike):
        raise ValueError(f"{name} must be a text, not {value!r}")
    return str(value)


def _check_like(default: Any) -> Callable[[str, Any], Any]:
    """None always passes: it is how people switch a feature off."""
    checks: dict[type, Any] = {
        bool: flag,
        int: Whole(-(2**63), 2**63),
        float: real(-1e300, 1e300),
        str: _text,
    }
    check = checks.get(type(default), plain)
    return lambda name, value: None if value is None else check(name, value)


def with_own_defaults(settings: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The default `policy_kwargs` belong to the default policy, and the given ones add to them."""
    usual = settings()
    if built_in_or_own("policy", given.get("policy", usual.policy), WIDTHS) != usual.policy:
        return {"policy_kwargs": None, "width": None} | given
    if usual.policy_kwargs and isinstance(given.get("policy_kwargs"), dict):
        return given | {"policy_kwargs": usual.policy_kwargs | given["policy_kwargs"]}
    return given


@cache
def own_settings(algorithm: Any) -> type[Settings]:
    defaults = {
        name: value
        for base in reversed(algorithm.__mro__)
        for name, value in vars(base).get("defaults", {}).items()
    }
    known, columns = OwnSettings.checks(), []
    for name, default in defaults.items():
        if (
            name in _RESERVED
            or not str(name).isidentifier()
            or (name not in known and hasattr(OwnSettings, name))
        ):
            raise ValueError(f"{algorithm.__name__}.defaults cannot set {name!r}: choose another name")
        kind = Any if name in known else Annotated[Any, _check_like(default)]
        if isinstance(default, float) and not math.isfinite(default):
            raise ValueError(f"{algorithm.__name__}.defaults must give {name} a finite number, or None")
        changeable = isinstance(default, list | dict)
        column = field(default_factory=partial(deepcopy, default)) if changeable else field(default=default)
        columns.append((name, kind, column))
    return make_dataclass(
        f"{algorithm.__name__}Settings", columns, bases=(OwnSettings,), frozen=True, kw_only=True
    )
