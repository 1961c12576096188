"""The algorithms by name, and their settings. Each is imported when it is asked for, since it needs torch."""

from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from spider_agents.training.settings import RunSettings, Settings
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import one_of
from spider_gym.support.extras import require

ALGORITHMS = {  # the module in this folder, and its `Learner`
    "ppo": "ppo:PpoLearner",
    "a2c": "a2c:A2cLearner",
    "dqn": "dqn:DqnLearner",
    "bc": "bc:BcLearner",
}


def learner_class(algo: str) -> Any:
    require("train", "Training")
    return resolve_name(f"{__name__}.{ALGORITHMS[one_of('algo', algo, ALGORITHMS)]}")


def settings_class(algo: str) -> type[Settings]:
    return learner_class(algo).SETTINGS


def setting_names(*algos: str) -> list[str]:
    """Of these algorithms, or of all, and the rules."""
    names = (field.name for algo in algos or ALGORITHMS for field in fields(settings_class(algo)))
    return [name for name in dict.fromkeys((*names, *RULE_NAMES)) if name != "rules"]


def make_settings(given: Mapping[str, Any]) -> Settings:
    """From settings and rules by name. For a setting of an algorithm, None stands for its default."""
    algo = given.get("algo", RunSettings.algo)
    own = setting_names(algo)
    for name, value in given.items():
        if name not in own and one_of("setting", name, setting_names()) and value is not None:
            users = ", ".join(other for other in ALGORITHMS if name in setting_names(other))
            raise ValueError(f"{algo} does not use {name}: that is a setting of {users}")
    rules = {name: value for name, value in given.items() if name in RULE_NAMES}
    values = {name: value for name, value in given.items() if value is not None or hasattr(RunSettings, name)}
    return settings_class(algo)(rules=rules, **{name: values[name] for name in values if name not in rules})
