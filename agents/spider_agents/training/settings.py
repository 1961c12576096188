"""Everything that decides a training run. Each algorithm extends a class here with its own settings.

A setting is a field, and its `Annotated` type names its check. To change only a default, repeat the field
with a plain type.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from spider_agents.models import MAX_WIDTH, WIDTHS
from spider_agents.variants import DEFAULT_ENV, env_id, rules_of
from spider_gym import RULES, TEST_DEALS, Rules
from spider_gym.kernels import REWARDS, batch_bytes
from spider_gym.support.checks import SEED_RANGE, flag, one_of, real_number, whole_number
from spider_gym.support.extras import require
from spider_gym.support.memory import check_memory

DEFAULT_MINUTES = 5.0

# Bytes at a run's peak, from measurements.
_LIBRARIES = 500_000_000
_WEIGHT = 40  # with its gradient, Adam's moments, and their copies in a checkpoint and in model.zip
_ROLLOUT_STEP = 3000  # SB3 keeps observation and mask as floats, and copies them to shuffle them


class Whole(NamedTuple):
    low: int
    high: int

    def __call__(self, name: str, value: Any) -> int:
        return whole_number(name, value, *self)


def real(low: float, high: float) -> Callable[[str, Any], float]:
    return partial(real_number, low=low, high=high)


Share = Annotated[float, real(0, 1)]
BatchSize = Annotated[int, Whole(2, 2**24)]
LossWeight = Annotated[float, real(0, 100)]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Those that are the same for every algorithm."""

    env: Annotated[str, lambda _, env: env_id(env)] = DEFAULT_ENV
    rules: dict[str, Any] = field(default_factory=dict)  # changes to the id's rules
    algo: str = "ppo"
    policy: Annotated[str, partial(one_of, choices=WIDTHS)] = "structured"
    width: Annotated[int | None, Whole(2, MAX_WIDTH)] = None  # by default, the policy's in WIDTHS
    init: Annotated[str | None, lambda _, path: str(path)] = None  # a model; it decides policy and width
    seed: Annotated[int, Whole(*SEED_RANGE)] = 0
    steps: Annotated[int | None, Whole(1, 10**13)] = None  # rounded up to whole rollouts
    minutes: Annotated[float | None, real(1e-3, 1e6)] = None
    threads: Annotated[int, Whole(1, 256)] = 1
    eval_games: Annotated[int, Whole(0, len(TEST_DEALS))] = 1000


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    EXTRA: ClassVar[str] = "train"  # that the algorithm needs

    learning_rate: Annotated[float, real(1e-9, 1)] = 2e-3
    final_learning_rate: Share = 5e-5
    gamma: Share = 0.995

    @classmethod
    def checks(cls) -> dict[str, Callable[[str, Any], Any]]:
        hints = (hint for base in reversed(cls.__mro__) for hint in inspect.get_annotations(base).items())
        return {name: kind.__metadata__[0] for name, kind in hints if hasattr(kind, "__metadata__")}

    def __post_init__(self) -> None:
        values = vars(self)
        for name, check in self.checks().items():
            if values[name] is not None or getattr(type(self), name) is not None:
                values[name] = check(name, values[name])
        values["rules"] = {name: getattr(self.game_rules, name) for name in self.rules}
        if self.steps and self.minutes:
            raise ValueError("give steps or minutes, not both")
        if not self.steps and not self.minutes:
            values["minutes"] = DEFAULT_MINUTES
        values["width"] = self.width or WIDTHS[self.policy]

    @property
    def game_rules(self) -> Rules:
        return rules_of(self.env, self.rules)

    @property
    def rollout_size(self) -> int:
        """The steps between two rows of the log."""
        raise NotImplementedError

    def share_done(self, steps: int, seconds: float) -> float:
        """How much of the budget is spent, from 0 to 1."""
        return min(1.0, steps / self.steps if self.steps else seconds / 60 / (self.minutes or math.inf))

    def for_new_run(self, given: Mapping[str, Any]) -> Self:
        """With whatever the run's inputs decide, unless it was `given`."""
        return self

    @property
    def example_bytes(self) -> int:
        """Of one table in a batch, with its gradients."""
        width = self.width or 0
        return 6000 + 190 * width if self.policy == "structured" else 3000 + 20 * width

    def memory(self) -> dict[str, int]:
        """The bytes that the run takes at its peak, by the settings that each part grows with."""
        width = self.width or 0
        weights = 7 * width**2 + 224 * width if self.policy == "structured" else 2 * width**2 + 620 * width
        return {"width": _WEIGHT * weights, "batch_size": getattr(self, "batch_size", 0) * self.example_bytes}


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(Settings):
    """Of an algorithm that learns from its own games."""

    reward: Annotated[str, partial(one_of, choices=REWARDS)] = "shaped"
    prune: Annotated[bool, flag] = True
    stall_limit: Annotated[int, Whole(0, 10**6)] = 40  # or lost games would fill the rollouts
    num_envs: Annotated[int, Whole(1, 65_536)] = 128
    rollout_steps: Annotated[int, Whole(2, 65_536)] = 16

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.rollout_steps

    def memory(self) -> dict[str, int]:
        games = batch_bytes(self.num_envs) + self.num_envs * self.example_bytes // 2
        return super().memory() | {"num_envs": games}


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(OnlineSettings):
    """Of an actor-critic on MaskablePPO's rollouts. Without a `batch_size`, a rollout is one batch."""

    gae_lambda: Share = 0.9
    entropy_weight: Annotated[float, real(0, 10)] = 0.005
    value_weight: LossWeight = 0.1

    def memory(self) -> dict[str, int]:
        step = _ROLLOUT_STEP + (0 if hasattr(self, "batch_size") else self.example_bytes)
        return super().memory() | {"num_envs or rollout_steps": self.rollout_size * step}


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(Settings):
    """Of an algorithm that learns from a dataset. A benchmark records one for it, if none is named."""

    EXTRA = "offline"

    dataset: Annotated[str | None, lambda _, name: str(name)] = None
    batch_size: BatchSize = 256

    @property
    def rollout_size(self) -> int:
        return 16 * self.batch_size

    def for_new_run(self, given: Mapping[str, Any]) -> Self:
        if not self.dataset:
            raise ValueError(
                f"{self.algo} learns from a dataset: name one with --dataset. `spider-gym dataset` makes one"
            )
        require(self.EXTRA, self.algo)
        from spider_agents.offline.examples import Dataset

        dataset = Dataset(self.dataset)
        usual = asdict(RULES[dataset.env])
        changes = {name: value for name, value in asdict(dataset.rules).items() if value != usual[name]}
        return self if "env" in given else replace(self, env=dataset.env, rules=changes | self.rules)


def check_fits(*runs: Settings) -> None:
    """That these runs fit in memory at once."""
    parts = [run.memory() for run in runs]
    largest = max((size, name) for each in parts for name, size in each.items())[1]
    total = sum(_LIBRARIES + sum(each.values()) for each in parts)
    if len(runs) > 1:
        check_memory(f"{len(runs)} runs at once", total, f"lower jobs, or {largest}")
    else:
        check_memory("this run", total, f"lower {largest}")
