"""The algorithms by name, and their settings. Each is imported when it is asked for, since it needs torch."""

from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from spider_agents.algorithms.own_settings import own_settings, with_own_defaults
from spider_agents.algorithms.settings import RunSettings, Settings
from spider_agents.support.own_code import built_in_or_own, imported
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import one_of
from spider_gym.support.extras import require

ALGORITHMS = {  # the module in this folder, and its `Algorithm`
    "ppo": "ppo:Ppo",
    "a2c": "a2c:A2c",
    "dqn": "dqn:Dqn",
    "bc": "bc:Bc",
}


def algo_name(algo: Any) -> str:
    return built_in_or_own("algo", algo, ALGORITHMS)


def is_algorithm(code: Any) -> bool:
    from spider_agents.algorithms.base import Algorithm

    return isinstance(code, type) and issubclass(code, Algorithm)


def algorithm_class(algo: str) -> Any:
    require("train", "Training")
    if algo_name(algo) in ALGORITHMS:
        return resolve_name(f"{__name__}.{ALGORITHMS[algo]}")
    from spider_agents.algorithms.base import Algorithm

    kind: Any = imported(algo)
    if not is_algorithm(kind):
        raise ValueError(f"{algo} is no algorithm: that is a subclass of spider_agents.Algorithm")
    if kind.update is Algorithm.update:
        raise ValueError(f"{algo} needs a method update(), which plays some steps and learns from them")
    return kind


def settings_class(algo: str) -> type[Settings]:
    return algorithm_class(algo).SETTINGS if algo in ALGORITHMS else own_settings(algorithm_class(algo))


def setting_names(*algos: str) -> list[str]:
    """Of these algorithms, or of all built-in ones, and the rules."""
    names = (field.name for algo in algos or ALGORITHMS for field in fields(settings_class(algo)))
    return [name for name in dict.fromkeys((*names, *RULE_NAMES)) if name != "rules"]


def make_settings(given: Mapping[str, Any]) -> Settings:
    """From settings and rules by name. For a setting of a built-in algorithm, None stands for its default."""
    algo = algo_name(given.get("algo", RunSettings.algo))
    own = setting_names(algo)
    for name, value in given.items():
        if (
            name not in own
            and one_of("setting", name, setting_names(algo, *ALGORITHMS))
            and value is not None
        ):
            users = ", ".join(other for other in ALGORITHMS if name in setting_names(other))
            raise ValueError(f"{algo} does not use {name}: that is a setting of {users}")
    rules = {name: value for name, value in given.items() if name in RULE_NAMES}
    values = {name: value for name, value in given.items() if name in own and name not in rules}
    kind = settings_class(algo)
    if algo in ALGORITHMS:
        values = {
            name: value for name, value in values.items() if value is not None or hasattr(RunSettings, name)
        }
    else:
        values = with_own_defaults(kind, values)
    values["algo"] = algo
    return kind(rules=rules, **values)
