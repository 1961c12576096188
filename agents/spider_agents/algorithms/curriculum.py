"""Rules and deals that change at given shares of a run's budget."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spider_agents.algorithms.pools import checked_deals, lies_within, pool_of
from spider_agents.variants import rules_of
from spider_gym import Rules
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import one_of, real_number

Curriculum = dict[str, dict[str, Any]]  # by share, in order; as text, which is all that JSON has for a key

MAX_STAGES = 1000
_FORM = 'shares of the budget, each with rules or deals, such as {"0": {"suits": 1}, "0.5": {"suits": 2}}'


def checked_curriculum(name: str, value: Any) -> Curriculum:
    if not isinstance(value, Mapping) or not value or not all(isinstance(v, Mapping) for v in value.values()):
        raise ValueError(f"{name} must map {_FORM}, not {value!r}")
    if len(value) > MAX_STAGES:
        raise ValueError(f"{name} may have at most {MAX_STAGES:,} stages")
    stages = {}
    for key, changes in value.items():
        if any(str(rule).isdigit() for rule in changes):  # TOML reads 0.5 = ... as a table 0 with a key 5
            raise ValueError(f'a share of {name} needs quotes in TOML, as in "0.5" = {{suits = 2}}')
        with suppress(ValueError):
            key = float(key) if isinstance(key, str) else key
        share = abs(real_number(f"a share of {name}", key, 0, 1))
        if share == 1 or share in stages:
            why = "would begin when the run ends" if share == 1 else "is given twice"
            raise ValueError(f"the stage of {name} at {share:g} {why}")
        for setting in changes:
            one_of("setting of a stage", setting, (*RULE_NAMES, "deals"))
        checked = vars(rules_of(Rules(), _rules_in(changes))) | {"deals": None}
        if changes.get("deals") is not None:
            checked["deals"] = checked_deals("a stage's deals", changes["deals"])
        stages[share] = {setting: checked[setting] for setting in changes}
    return {repr(share): stages[share] for share in sorted(stages)}


def _rules_in(changes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if name != "deals"}


def stage_at(curriculum: Curriculum | None, share_done: float) -> int:
    """Return how many stages have begun."""
    return sum(float(share) <= share_done for share in curriculum or ())


def _changes(curriculum: Curriculum | None, stage: int) -> dict[str, Any]:
    return [{}, *(curriculum or {}).values()][stage]


def stage_rules(rules: Rules, curriculum: Curriculum | None, stage: int) -> Rules:
    return replace(rules, **_rules_in(_changes(curriculum, stage)))


def stage_deals(settings: Mapping[str, Any], stage: int) -> Any:
    """Return the value that the setting `deals` has in a stage."""
    return _changes(settings.get("curriculum"), stage).get("deals", settings.get("deals"))


def leaves_pool(deals: Any, curriculum: Any) -> bool:
    """Return whether a stage has deals that are not among `deals`. A generator's curriculum has any form."""
    stages = curriculum.values() if isinstance(curriculum, Mapping) else ()
    pools = (pool_of(each["deals"]) for each in stages if isinstance(each, Mapping) and "deals" in each)
    return not all(lies_within(pool, pool_of(deals)) for pool in pools)
