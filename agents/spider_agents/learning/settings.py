"""Everything that decides a training run. Importing this needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from spider_agents.variants import DEFAULT_ENV, env_id, rules_of
from spider_gym import TEST_DEALS, Rules
from spider_gym.batch import RULE_NAMES
from spider_gym.checks import SEED_RANGE, flag, one_of, real_number, whole_number
from spider_gym.engine.episode import REWARDS

WIDTHS = {"structured": 64, "mlp": 256}
MAX_WIDTH = 4096
DEFAULT_MINUTES = 5.0

# Lost games would fill the rollouts until their clock runs out, but for the stall limit.
_PLAYING = {"reward": "shaped", "prune": True, "stall_limit": 40}
# The settings that each algorithm uses, beside those of every run, with its defaults.
DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": {
        **_PLAYING,
        "num_envs": 256,
        "rollout_steps": 32,
        "epochs": 1,
        "batch_size": 512,
        "learning_rate": 2e-3,
        "final_learning_rate": 5e-5,
        "gamma": 0.995,
        "gae_lambda": 0.9,
        "clip_range": 0.2,
        "entropy_weight": 0.005,
        "value_weight": 0.1,
    },
    "a2c": {
        **_PLAYING,
        "num_envs": 128,
        "rollout_steps": 16,
        "learning_rate": 4e-3,
        "final_learning_rate": 5e-5,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "entropy_weight": 0.03,
        "value_weight": 0.1,
    },
    "dqn": {
        **_PLAYING,
        "num_envs": 128,
        "rollout_steps": 16,
        "batch_size": 256,
        "learning_rate": 2e-3,
        "final_learning_rate": 5e-5,
        "gamma": 0.97,
        "buffer_size": 32_768,
        "replay_ratio": 1.0,
        "return_steps": 5,
        "target_interval": 4096,
        "exploration": 0.5,
        "final_exploration": 0.02,
        "exploration_share": 0.1,
    },
    "bc": {
        "dataset": None,
        "batch_size": 256,
        "learning_rate": 3e-3,
        "final_learning_rate": 5e-5,
        "gamma": 0.995,
        "value_weight": 0.02,
    },
}
ALGORITHMS = tuple(DEFAULTS)
_BY_ALGORITHM = {name for defaults in DEFAULTS.values() for name in defaults}
_BC_BATCHES = 16  # between two rows of the log

WHOLE_NUMBERS = {
    "seed": SEED_RANGE,
    "steps": (1, 10**13),
    "stall_limit": (0, 10**6),
    "width": (2, MAX_WIDTH),
    "num_envs": (1, 65_536),
    "rollout_steps": (2, 65_536),
    "epochs": (1, 1000),
    "batch_size": (2, 2**24),
    "buffer_size": (1, 2**22),
    "return_steps": (1, 1000),
    "target_interval": (1, 10**13),
    "threads": (1, 256),
    "eval_games": (0, len(TEST_DEALS)),
}
_NUMBERS = {
    "minutes": (1e-3, 1e6),
    "learning_rate": (1e-9, 1),
    "final_learning_rate": (0, 1),
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "clip_range": (1e-3, 10),
    "entropy_weight": (0, 10),
    "value_weight": (0, 100),
    "replay_ratio": (1e-3, 1000),
    "exploration": (0, 1),
    "final_exploration": (0, 1),
    "exploration_share": (1e-6, 1),
}
_OPTIONAL = ("steps", "minutes", "width", *_BY_ALGORITHM)
_ALGORITHMS_OWN: Any = (
    None  # becomes the algorithm's default, and stays None if it has no use for the setting
)


@dataclass(frozen=True)
class Settings:
    env: str = DEFAULT_ENV
    rules: dict[str, Any] = field(default_factory=dict)  # changes to the id's rules
    algo: str = "ppo"
    policy: str = "structured"
    width: int | None = None  # by default, the policy's in WIDTHS
    init: str | None = None  # a model to start from, which then decides `policy` and `width`
    seed: int = 0

    steps: int | None = None  # rounded up to whole rollouts
    minutes: float | None = None
    threads: int = 1
    eval_games: int = 1000

    dataset: str | None = _ALGORITHMS_OWN
    reward: str = _ALGORITHMS_OWN
    prune: bool = _ALGORITHMS_OWN
    stall_limit: int = _ALGORITHMS_OWN
    num_envs: int = _ALGORITHMS_OWN
    rollout_steps: int = _ALGORITHMS_OWN
    epochs: int = _ALGORITHMS_OWN
    batch_size: int = _ALGORITHMS_OWN
    learning_rate: float = _ALGORITHMS_OWN
    final_learning_rate: float = _ALGORITHMS_OWN
    gamma: float = _ALGORITHMS_OWN
    gae_lambda: float = _ALGORITHMS_OWN
    clip_range: float = _ALGORITHMS_OWN
    entropy_weight: float = _ALGORITHMS_OWN
    value_weight: float = _ALGORITHMS_OWN
    buffer_size: int = _ALGORITHMS_OWN
    replay_ratio: float = _ALGORITHMS_OWN
    return_steps: int = _ALGORITHMS_OWN
    target_interval: int = _ALGORITHMS_OWN
    exploration: float = _ALGORITHMS_OWN
    final_exploration: float = _ALGORITHMS_OWN
    exploration_share: float = _ALGORITHMS_OWN

    def __post_init__(self) -> None:
        values = vars(self)
        self._fill_defaults()
        for name, value in values.items():
            if value is None and name in _OPTIONAL:
                continue
            if name in WHOLE_NUMBERS:
                values[name] = whole_number(name, value, *WHOLE_NUMBERS[name])
            elif name in _NUMBERS:
                values[name] = real_number(name, value, *_NUMBERS[name])
        values["env"] = env_id(self.env)
        values["rules"] = {name: getattr(self.game_rules, name) for name in self.rules}
        values.update({name: str(values[name]) for name in ("init", "dataset") if values[name] is not None})
        one_of("policy", self.policy, WIDTHS)
        if self.algo != "bc":
            one_of("reward", self.reward, REWARDS)
            values["prune"] = flag("prune", self.prune)
        if self.steps and self.minutes:
            raise ValueError("give steps or minutes, not both")
        if not self.steps and not self.minutes:
            values["minutes"] = DEFAULT_MINUTES
        values["width"] = self.width or WIDTHS[self.policy]
        if self.algo == "ppo" and self.rollout_size % self.batch_size:
            raise ValueError(
                f"batch_size ({self.batch_size}) must divide num_envs * rollout_steps ({self.rollout_size})"
            )
        if self.algo == "dqn" and self.buffer_size < self.rollout_size:
            raise ValueError(
                f"buffer_size ({self.buffer_size}) must hold num_envs * rollout_steps ({self.rollout_size})"
            )

    def _fill_defaults(self) -> None:
        values, defaults = vars(self), DEFAULTS[one_of("algo", self.algo, ALGORITHMS)]
        for name, value in values.items():
            if value is None:
                values[name] = defaults.get(name)
            elif name in _BY_ALGORITHM and name not in defaults:
                users = ", ".join(algo for algo in ALGORITHMS if name in DEFAULTS[algo])
                raise ValueError(f"{self.algo} does not use {name}: that is a setting of {users}")

    @property
    def game_rules(self) -> Rules:
        return rules_of(self.env, self.rules)

    @property
    def rollout_size(self) -> int:
        """The steps between two rows of the log."""
        return _BC_BATCHES * self.batch_size if self.algo == "bc" else self.num_envs * self.rollout_steps

    def share_done(self, steps: int, seconds: float) -> float:
        """How much of the budget is spent, from 0 to 1."""
        return min(1.0, steps / self.steps if self.steps else seconds / 60 / (self.minutes or math.inf))

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """With these settings or rules. A new budget replaces the old one, of either kind."""
        values = asdict(self)
        if "steps" in changes or "minutes" in changes:
            values.update(steps=None, minutes=None)
        if changes.get("policy", self.policy) != self.policy:
            values["width"] = None
        if changes.get("algo", self.algo) != self.algo:
            values |= {name: None for name, value in DEFAULTS[self.algo].items() if values[name] == value}
        for name, value in changes.items():
            one_of("setting", name, NAMES)
            (values["rules"] if name in RULE_NAMES else values)[name] = value
        return Settings(**values)


NAMES = (*(setting.name for setting in fields(Settings) if setting.name != "rules"), *RULE_NAMES)
