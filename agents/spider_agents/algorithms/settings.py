"""Everything that decides a training run. Each algorithm extends a class here with its own settings.

A setting is a field, and its `Annotated` type names its check. To change only a default, repeat the field
with a plain type.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box

from spider_agents.algorithms.curriculum import Curriculum, checked_curriculum, stage_at, stage_rules
from spider_agents.models import MAX_WIDTH, WIDTHS
from spider_agents.support.own_code import built_in_or_own, keywords, names_code
from spider_agents.variants import DEFAULT_ENV, env_id, rules_of
from spider_gym import RULES, TEST_DEALS, TRAINING_DEALS, Rules
from spider_gym.kernels import OBSERVATIONS, REWARDS, batch_bytes, cores, nearest_id, observation_space
from spider_gym.support.checks import SEED_RANGE, flag, one_of, real_number, whole_number
from spider_gym.support.extras import require
from spider_gym.support.memory import check_memory

if TYPE_CHECKING:
    from spider_agents.offline.examples import Dataset

NETWORK, DEALS, ROLLOUT, ORDER, DICE = range(5)  # what a seed is for
DEFAULT_MINUTES = 5.0

# Bytes at a run's peak, from measurements.
_LIBRARIES = 500_000_000
_WEIGHT = 40  # with its gradient, Adam's moments, and their copies in a checkpoint and in model.zip
_ROLLOUT_STEP = 500  # and the observation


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
Critic = Annotated[str, partial(one_of, choices=("ordinary", "privileged"))]


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Those that are the same for every algorithm."""

    env: Annotated[str, lambda _, env: env_id(env)] = DEFAULT_ENV
    rules: dict[str, Any] = field(default_factory=dict)  # changes to the id's rules
    algo: str = "ppo"
    policy: Annotated[str, partial(built_in_or_own, built_in=WIDTHS)] = "structured"
    policy_kwargs: Annotated[dict[str, Any] | None, lambda name, value: keywords(name, value) or None] = None
    observation: Annotated[str, partial(one_of, choices=OBSERVATIONS)] = "features"
    width: Annotated[int | None, Whole(2, MAX_WIDTH)] = None  # by default, `usual_width`
    init: Annotated[str | None, lambda _, path: str(path)] = None  # a model; it decides the network
    seed: Annotated[int, Whole(*SEED_RANGE)] = 0
    steps: Annotated[int | None, Whole(1, 10**13)] = None  # rounded up to whole rollouts
    minutes: Annotated[float | None, real(1e-3, 1e6)] = None
    threads: Annotated[int, Whole(1, 256)] = min(2, cores())
    device: Annotated[str, lambda _, device: str(device)] = "cpu"  # a stored one may not be at hand
    eval_games: Annotated[int, Whole(0, len(TEST_DEALS))] = 1000


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    EXTRA: ClassVar[str] = "train"  # that the algorithm needs

    @classmethod
    def checks(cls) -> dict[str, Callable[[str, Any], Any]]:
        hints = (hint for base in reversed(cls.__mro__) for hint in inspect.get_annotations(base).items())
        return {name: kind.__metadata__[0] for name, kind in hints if hasattr(kind, "__metadata__")}

    @classmethod
    def may_be_none(cls, name: str) -> bool:
        return any(vars(base).get(name, True) is None for base in cls.__mro__)

    def __post_init__(self) -> None:
        values = vars(self)
        for name, check in self.checks().items():
            if values[name] is not None or not self.may_be_none(name):
                values[name] = check(name, values[name])
        values["rules"] = {name: getattr(self.game_rules, name) for name in self.rules}
        if self.steps and self.minutes:
            raise ValueError("give steps or minutes, not both")
        if not self.steps and not self.minutes:
            values["minutes"] = DEFAULT_MINUTES
        if self.policy_kwargs and self.policy in WIDTHS:
            raise ValueError(f"policy_kwargs are for a network of your own: {self.policy} takes only width")
        values["width"] = self.width or self.usual_width

    @property
    def usual_width(self) -> int | None:
        return WIDTHS.get(self.policy)

    @property
    def own_code(self) -> bool:
        """Whether the algorithm or the network is a user's."""
        return names_code(self.algo) or names_code(self.policy)

    @property
    def game_rules(self) -> Rules:
        return rules_of(self.env, self.rules)

    def stage(self, share_done: float) -> int:
        return stage_at(getattr(self, "curriculum", None), share_done)

    def stage_rules(self, stage: int) -> Rules:
        return stage_rules(self.game_rules, getattr(self, "curriculum", None), stage)

    @property
    def privileged(self) -> bool:
        return getattr(self, "critic", None) == "privileged"

    @property
    def training_space(self) -> Box:
        """For a privileged critic, the revealed observation follows the plain one."""
        parts = [
            observation_space(self.observation, reveal) for reveal in (False, True)[: 1 + self.privileged]
        ]
        high = np.concatenate([part.high for part in parts])
        return Box(np.zeros_like(high), high, dtype=high.dtype.type)

    def seed_for(self, *purpose: int) -> int:
        """Return a 64-bit seed that is independent of those of other runs and other purposes."""
        return int(np.random.SeedSequence(self.seed, spawn_key=purpose).generate_state(1, np.uint64)[0])

    def share_done(self, steps: int, seconds: float) -> float:
        """How much of the budget is spent, from 0 to 1."""
        return min(1.0, steps / self.steps if self.steps else seconds / 60 / (self.minutes or math.inf))

    def for_new_run(self, given: Mapping[str, Any]) -> Self:
        """With whatever the run's inputs decide, unless it was `given`."""
        return self

    def under(self, rules: Rules, env: str | None = None) -> Self:
        """Return these settings with `rules` in place of the default env's. The given changes still apply."""
        env = env or nearest_id(rules)[0]
        changes = {name: value for name, value in asdict(rules).items() if value != getattr(RULES[env], name)}
        return replace(self, env=env, rules=changes | self.rules)

    @property
    def _known_width(self) -> int:
        """What a user's network takes is not known."""
        return self.width if self.width and self.policy in WIDTHS else 0

    @property
    def example_bytes(self) -> int:
        """Of one table in a batch, with its gradients."""
        width = self._known_width
        size = 6000 + 190 * width if self.policy == "structured" else 3000 + 20 * width
        return (size + 25_000 * (self.observation == "cards")) * (1 + self.privileged)

    def memory(self) -> dict[str, int]:
        """The bytes that the run takes at its peak, by the settings that each part grows with."""
        width = self._known_width
        weights = 7 * width**2 + 224 * width if self.policy == "structured" else 2 * width**2 + 620 * width
        return {"width": _WEIGHT * weights}


@dataclass(frozen=True, kw_only=True)
class PlayingSettings(Settings):
    """Of an algorithm that learns from its own games."""

    reward: Annotated[str, partial(one_of, choices=REWARDS)] = "shaped"
    prune: Annotated[bool, flag] = True
    stall_limit: Annotated[int, Whole(0, 10**6)] = 40  # or lost games would fill the rollouts
    num_envs: Annotated[int, Whole(1, 65_536)] = 128
    deals: Annotated[int | None, Whole(1, len(TRAINING_DEALS))] = None  # the first so many training deals
    curriculum: Annotated[Curriculum | None, checked_curriculum] = None

    def memory(self) -> dict[str, int]:
        games = batch_bytes(self.num_envs, self.observation) + self.num_envs * self.example_bytes // 2
        return super().memory() | {"num_envs": games}


@dataclass(frozen=True, kw_only=True)
class OwnSettings(PlayingSettings):
    """Of a user's algorithm, before its `defaults`: only those that the run itself carries out."""

    critic: Critic = "ordinary"


@dataclass(frozen=True, kw_only=True)
class BuiltInSettings(Settings):
    learning_rate: Annotated[float, real(1e-9, 1)] = 2e-3
    final_learning_rate: Share = 5e-5
    gamma: Share = 0.995

    @property
    def rollout_size(self) -> int:
        """The steps between two rows of the log."""
        raise NotImplementedError

    def memory(self) -> dict[str, int]:
        return super().memory() | {"batch_size": getattr(self, "batch_size", 0) * self.example_bytes}


@dataclass(frozen=True, kw_only=True)
class OnlineSettings(PlayingSettings, BuiltInSettings):
    rollout_steps: Annotated[int, Whole(2, 65_536)] = 16

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.rollout_steps


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(OnlineSettings):
    """Of an actor-critic. Without a `batch_size`, a rollout is one batch."""

    critic: Critic = "ordinary"
    gae_lambda: Share = 0.9
    entropy_weight: Annotated[float, real(0, 10)] = 0.005
    value_weight: LossWeight = 0.1

    def memory(self) -> dict[str, int]:
        step = (
            _ROLLOUT_STEP
            + self.training_space.high.nbytes
            + (0 if hasattr(self, "batch_size") else self.example_bytes)
        )
        return super().memory() | {"num_envs or rollout_steps": self.rollout_size * step}


@dataclass(frozen=True, kw_only=True)
class OfflineSettings(BuiltInSettings):
    """Of an algorithm that learns from a dataset. A benchmark records one for it, if none is named."""

    EXTRA = "offline"

    dataset: Annotated[str | None, lambda _, name: str(name)] = None
    batch_size: BatchSize = 256

    @property
    def rollout_size(self) -> int:
        return 16 * self.batch_size

    def open_dataset(self, any_observation: bool = False) -> "Dataset":
        if not self.dataset:
            raise ValueError(
                f"{self.algo} learns from a dataset: name one with --dataset. `spider-gym dataset` makes one"
            )
        require(self.EXTRA, self.algo)
        from spider_agents.offline.examples import Dataset

        dataset = Dataset(self.dataset)
        if dataset.observation != self.observation and not any_observation:
            raise ValueError(
                f"the dataset {self.dataset} holds {dataset.observation!r}, not {self.observation!r}: "
                f"`spider-gym dataset --observation {self.observation}` makes one that does"
            )
        return dataset

    def for_new_run(self, given: Mapping[str, Any]) -> Self:
        dataset = self.open_dataset(any_observation="observation" not in given)
        chosen = replace(self, observation=dataset.observation)
        return chosen if "env" in given else chosen.under(dataset.rules, dataset.env)


def check_fits(*runs: Settings) -> None:
    """That these runs fit in memory at once."""
    parts = [run.memory() for run in runs]
    largest = max((size, name) for each in parts for name, size in each.items())[1]
    total = sum(_LIBRARIES + sum(each.values()) for each in parts)
    if len(runs) > 1:
        check_memory(f"{len(runs)} runs at once", total, f"lower jobs, or {largest}")
    else:
        check_memory("this run", total, f"lower {largest}")
