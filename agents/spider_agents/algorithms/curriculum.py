"""Rules that change at given shares of a run's budget."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spider_agents.variants import rules_of
from spider_gym import Rules
from spider_gym.support.checks import real_number

Curriculum = dict[str, dict[str, Any]]  # by share, in order; as text, which is all that JSON has for a key

MAX_STAGES = 1000
_FORM = (
    'shares of the budget, each with changes to the rules, such as {"0": {"suits": 1}, "0.5": {"suits": 2}}'
)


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
        rules = rules_of(Rules(), changes)
        stages[share] = {rule: getattr(rules, rule) for rule in changes}
    return {repr(share): stages[share] for share in sorted(stages)}


def stage_at(curriculum: Curriculum | None, share_done: float) -> int:
    """Return how many stages have begun."""
    return sum(float(share) <= share_done for share in curriculum or ())


def stage_rules(rules: Rules, curriculum: Curriculum | None, stage: int) -> Rules:
    return replace(rules, **[{}, *(curriculum or {}).values()][stage])
