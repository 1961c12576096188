"""The algorithms by name, and their settings. Each is imported when it is asked for, since it needs torch."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import field, fields, make_dataclass
from difflib import get_close_matches
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from spider_agents.algorithms.settings import EnvSettings, RunSettings, may_be_none
from spider_agents.models import WIDTHS
from spider_agents.support.own_code import built_in_or_own, imported
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import one_of
from spider_gym.support.extras import require

ALGORITHMS = {name: f"spider_agents:{name.upper()}" for name in ("ppo", "a2c", "dqn", "bc")}

# These would be taken for arguments of `train`, keys of a benchmark or rules, or are for the user to give.
_RESERVED = ("out", "resume", "progress", "callback", "trust_code", "name", "algo", "rules", *RULE_NAMES)
_RESERVED += ("env", "steps", "minutes", "seed", "eval_games", "init")


def algo_name(algo: Any) -> str:
    """Return the name of an algorithm that is given by a name or as a class. This imports nothing."""
    name = built_in_or_own("algo", algo, ALGORITHMS)
    built_in = {f"{__name__}.{short}:{short.upper()}": short for short in ALGORITHMS}
    return (built_in | {full: short for short, full in ALGORITHMS.items()}).get(name, name)


def is_algorithm(code: Any) -> bool:
    from spider_agents.algorithms.base import Algorithm

    return isinstance(code, type) and issubclass(code, Algorithm)


def algorithm_class(algo: str) -> Any:
    require("train", "Training")
    from spider_agents.algorithms.base import Algorithm

    if (name := algo_name(algo)) in ALGORITHMS:
        return resolve_name(ALGORITHMS[name])
    kind: Any = imported(name)
    if not is_algorithm(kind):
        raise ValueError(f"{algo} is no algorithm: that is a subclass of spider_agents.Algorithm")
    if kind.update is Algorithm.update:
        raise ValueError(f"{algo} needs a method update(), which plays some steps and learns from them")
    return kind


def built_in_base(algo: str) -> str | None:
    """Return the name of the built-in algorithm that this one is, or derives from."""
    return next(
        (name for name in ALGORITHMS if issubclass(algorithm_class(algo), algorithm_class(name))), None
    )


def check_spelling(algo: str, names_read: set[str]) -> None:
    """Refuse a new setting that no code reads, if the baseline has one that is spelt nearly the same."""
    if base := built_in_base(algo):
        inherited = setting_names(base)
        for name in sorted({*setting_names(algo)} - {*inherited} - names_read):
            for similar in get_close_matches(name, inherited, 1, 0.85):
                raise ValueError(f"{algo} never reads its new setting {name}: did you mean {similar}?")


def settings_class(algo: str) -> Any:
    return _with_defaults(algorithm_class(algo))


@cache
def _with_defaults(algorithm: Any) -> Any:
    """Return the algorithm's `Settings`, with what the `defaults` of all its classes add and change."""
    base, columns = algorithm.Settings, []
    if not (issubclass(base, RunSettings) and "__dataclass_fields__" in vars(base)):
        raise ValueError(
            f"{algorithm.__name__}.Settings must derive from its base class's Settings, and have the "
            "decorator @dataclass(frozen=True, kw_only=True)"
        )
    defaults = {
        name: value
        for each in reversed(algorithm.__mro__)
        for name, value in vars(each).get("defaults", {}).items()
    }
    known = {each.name for each in fields(base)}
    for name, default in defaults.items():
        if (
            name in _RESERVED
            or not str(name).isidentifier()
            or (name not in known and hasattr(EnvSettings, name))
        ):
            raise ValueError(f"{algorithm.__name__}.defaults cannot set {name!r}: choose another name")
        if isinstance(default, float) and not math.isfinite(default):
            raise ValueError(f"{algorithm.__name__}.defaults must give {name} a finite number, or None")
        mutable = isinstance(default, list | dict)
        column = field(default_factory=partial(deepcopy, default)) if mutable else field(default=default)
        columns.append((name, Any, column))
    name = f"{algorithm.__name__}Settings"
    return make_dataclass(name, columns, bases=(base,), frozen=True, kw_only=True) if columns else base


def setting_names(*algos: str) -> list[str]:
    """Return the names of these algorithms' settings, or of all built-in ones', and those of the rules."""
    names = (each.name for algo in algos or ALGORITHMS for each in fields(settings_class(algo)))
    return [name for name in dict.fromkeys((*names, *RULE_NAMES)) if name != "rules"]


def make_settings(given: Mapping[str, Any]) -> Any:
    """Return checked settings from names and values. Where None cannot switch one off, it is the default."""
    algo = algo_name(given.get("algo", RunSettings.algo))
    kind, names = settings_class(algo), setting_names(algo)
    for name, value in given.items():
        if (
            name not in names
            and one_of("setting", name, setting_names(algo, *ALGORITHMS))
            and value is not None
        ):
            users = ", ".join(other for other in ALGORITHMS if name in setting_names(other))
            raise ValueError(f"{algo} does not use {name}: that is a setting of {users}")
    rules = {name: value for name, value in given.items() if name in RULE_NAMES}
    values = {
        name: value
        for name, value in given.items()
        if name in names and name not in rules
        if value is not None or hasattr(RunSettings, name) or may_be_none(kind, name)
    }
    # The default `policy_kwargs` and `width` belong to the default policy, and given arguments add to them.
    usual = kind()
    if built_in_or_own("policy", values.get("policy", usual.policy), WIDTHS) != usual.policy:
        values = {"policy_kwargs": None, "width": None} | values
    elif usual.policy_kwargs and isinstance(values.get("policy_kwargs"), dict):
        values["policy_kwargs"] = usual.policy_kwargs | values["policy_kwargs"]
    # The built-in rates are for new networks. One update at such a rate can ruin a trained one.
    base = values.get("init") and built_in_base(algo)
    if base and usual.learning_rate == settings_class(base).learning_rate:
        values.setdefault("learning_rate", round(usual.learning_rate / 10, 9))
    return kind(rules=rules, **values | {"algo": algo})
