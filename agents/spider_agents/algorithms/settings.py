"""The settings that every run has. Each algorithm adds its own in one dataclass on `RunSettings`."""

import inspect
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, partial
from os import PathLike
from typing import Annotated, Any, Self, cast

import numpy as np

from spider_agents.algorithms.curriculum import Curriculum, checked_curriculum, stage_at, stage_rules
from spider_agents.algorithms.pools import Deals, checked_deals
from spider_agents.models import MAX_WIDTH, WIDTHS
from spider_agents.support.own_code import built_in_or_own, keywords, names_code, plain
from spider_agents.variants import DEFAULT_ENV, env_id, rules_of
from spider_gym import RULES, TEST_DEALS, Rules
from spider_gym.kernels import OBSERVATIONS, REWARDS, nearest_id
from spider_gym.support.checks import SEED_RANGE, flag, one_of, real_number, whole_number

NETWORK, DEALS, UPDATE = range(3)  # what a seed is for
DEFAULT_MINUTES = 5.0
VALIDATION = ("validate_every", "validation_games")  # These settings change no weight.

Check = Callable[[str, Any], Any]  # It gets a setting's name and value, and returns the value to keep.


@dataclass(frozen=True)
class Between:
    """The range of a setting, as in `Annotated[float, Between(0.0, 1.0)]`. Integer ends ask for integers."""

    low: float
    high: float

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def __call__(self, name: str, value: Any) -> Any:
        check: Any = whole_number if self.whole else real_number
        return check(name, value, self.low, self.high)


def _string(name: str, value: Any) -> str:
    if not isinstance(value, str | PathLike):
        raise ValueError(f"{name} must be a string, not {value!r}")
    return str(value)


_CHECKS_BY_TYPE: dict[type, Check] = {
    bool: flag,
    int: Between(-(2**63), 2**63),
    float: Between(-1e300, 1e300),
    str: _string,
}


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The settings of every run. A field is checked by its `Annotated` check, or by its default's type."""

    env: Annotated[str, lambda _, env: env_id(env)] = DEFAULT_ENV
    rules: dict[str, Any] = field(default_factory=dict)  # changes to the id's rules
    algo: str = "ppo"
    policy: Annotated[str, partial(built_in_or_own, built_in=WIDTHS)] = "structured"
    policy_kwargs: Annotated[dict[str, Any] | None, lambda name, value: keywords(name, value) or None] = None
    observation: Annotated[str, partial(one_of, choices=OBSERVATIONS)] = "features"
    width: Annotated[int | None, Between(2, MAX_WIDTH)] = None  # by default, the network's own
    init: Annotated[str | None, lambda _, path: str(path)] = None  # a model to start from
    seed: Annotated[int, Between(*SEED_RANGE)] = 0
    steps: Annotated[int | None, Between(1, 10**13)] = None  # rounded up to whole updates
    minutes: Annotated[float | None, Between(1e-3, 1e6)] = None
    threads: Annotated[int, Between(1, 256)] = 1
    device: Annotated[str, lambda _, device: str(device)] = "cpu"  # A stored one may not be at hand.
    eval_games: Annotated[int, Between(0, len(TEST_DEALS))] = 1000
    validate_every: Annotated[int | None, Between(1, 10**13)] = None  # steps
    validation_games: Annotated[int, Between(1, len(TEST_DEALS))] = 100

    def __post_init__(self) -> None:
        values, kind = vars(self), cast(Any, type(self))
        for name, check in checks_of(kind).items():
            if values[name] is not None or not may_be_none(kind, name):
                values[name] = check(name, values[name])
        values["rules"] = {name: getattr(self.game_rules, name) for name in self.rules}
        if self.steps and self.minutes:
            raise ValueError("give steps or minutes, not both")
        if not self.steps and not self.minutes:
            values["minutes"] = DEFAULT_MINUTES
        if self.policy_kwargs and self.policy in WIDTHS:
            raise ValueError(f"policy_kwargs are for a network of your own: {self.policy} takes only width")
        if (self.policy, self.observation) == ("relational", "cards"):
            raise ValueError('policy=relational takes the observation "features" or "compact", not "cards"')
        values["width"] = self.width or WIDTHS.get(self.policy)

    @property
    def game_rules(self) -> Rules:
        return rules_of(self.env, self.rules)

    @property
    def own_code(self) -> bool:
        """Whether the algorithm or the network is a user's."""
        return names_code(self.algo) or names_code(self.policy)

    @property
    def privileged(self) -> bool:
        return getattr(self, "critic", None) == "privileged"

    def stage(self, share_done: float) -> int:
        return stage_at(getattr(self, "curriculum", None), share_done)

    def stage_rules(self, stage: int) -> Rules:
        return stage_rules(self.game_rules, getattr(self, "curriculum", None), stage)

    @property
    def final_rules(self) -> Rules:
        """The rules that the model is measured under."""
        return self.stage_rules(self.stage(1))

    def seed_for(self, *purpose: int) -> int:
        """Return a 64-bit seed that is independent of those of other runs and other purposes."""
        return int(np.random.SeedSequence(self.seed, spawn_key=purpose).generate_state(1, np.uint64)[0])

    def share_done(self, steps: int, seconds: float) -> float:
        """Return how much of the budget is spent, from 0 to 1."""
        return min(1.0, steps / self.steps if self.steps else seconds / 60 / (self.minutes or math.inf))

    def under(self, rules: Rules, env: str | None = None) -> Self:
        """Return these settings with `rules` in place of the default env's. The given changes still apply."""
        env = env or nearest_id(rules)[0]
        changes = {name: value for name, value in asdict(rules).items() if value != getattr(RULES[env], name)}
        return replace(self, env=env, rules=changes | self.rules)


@dataclass(frozen=True, kw_only=True)
class EnvSettings(RunSettings):
    """The settings that the run carries out for an algorithm that plays. Their checks hold in any class."""

    num_envs: Annotated[int, Between(1, 65_536)] = 128
    reward: Annotated[str, partial(one_of, choices=REWARDS)] = "shaped"
    prune: Annotated[bool, flag] = True
    stall_limit: Annotated[int, Between(0, 10**6)] = 40  # Without it, lost games would fill the rollouts.
    stall_is_loss: Annotated[bool, flag] = False
    deals: Annotated[Deals | None, checked_deals] = None
    curriculum: Annotated[Curriculum | None, checked_curriculum] = None
    critic: Annotated[str, partial(one_of, choices=("ordinary", "privileged"))] = "ordinary"


def is_offline(settings: Any) -> bool:
    """Return whether these settings, or their class, are for learning from a dataset without playing."""
    return not hasattr(settings, "num_envs")


@cache
def checks_of(kind: Any) -> dict[str, Check]:
    """Return the check of each field. One that only repeats a field, for another default, keeps its check."""
    bases = (EnvSettings, *reversed(kind.__mro__))
    hints = (hint for base in bases for hint in inspect.get_annotations(base, eval_str=True).items())
    named = {name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")}
    return {
        each.name: named.get(each.name) or _CHECKS_BY_TYPE.get(type(each.default), plain)
        for each in fields(kind)
        if each.name != "rules"
    }


def may_be_none(kind: Any, name: str) -> bool:
    """Return whether None switches a setting off: if it is a default, or the setting has no range."""
    is_default = any(vars(base).get(name, True) is None for base in kind.__mro__)
    return is_default or (name != "algo" and checks_of(kind)[name] in (*_CHECKS_BY_TYPE.values(), plain))
