"""An algorithm with its network and envs, run one seeded update at a time."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
from torch import nn

from spider_agents.algorithms import ALGORITHMS, algorithm_class
from spider_agents.algorithms.base import Algorithm, pop_logged
from spider_agents.algorithms.envs import EnvControl, TrainingEnvs
from spider_agents.algorithms.offline_data import open_dataset
from spider_agents.algorithms.settings import DEALS, NETWORK, UPDATE, is_offline
from spider_agents.models import WIDTHS
from spider_agents.models.any_network import BrokenNetwork, build_network, is_recurrent
from spider_agents.models.devices import torch_threads, usable_device
from spider_agents.models.masked_network import MaskedNetwork
from spider_agents.models.model import Model
from spider_agents.models.seeding import OwnGenerator, seeded
from spider_agents.training.curve import Recent
from spider_agents.training.privileged import PrivilegedCritic
from spider_agents.training.validation import METRICS
from spider_gym.kernels import WON
from spider_gym.support import Array

Row = dict[str, float]  # of the log

_OF_GAMES = ("win_rate", "mean_score", "mean_moves")
_RESERVED = ("steps", "seconds", "games", "stage", *_OF_GAMES)


def _episode_statistics(ended: list[Array]) -> Row:
    if not ended:
        return {"games": 0, **dict.fromkeys(_OF_GAMES, math.nan)}
    scores, times, _, outcomes = np.hstack(ended)
    means = (float(each.mean()) for each in (outcomes == WON, scores, times))
    return {"games": len(scores), **dict(zip(_OF_GAMES, means, strict=True))}


class Learner:
    def __init__(self, settings: Any, start: Model | None = None) -> None:
        self.settings, self.device = settings, usable_device(settings.device)
        self.updates = self.steps_before = 0
        self._recent, kind = Recent(), algorithm_class(settings.algo)
        with self._seeded(NETWORK):
            with nullcontext() if settings.own_code else OwnGenerator(settings.seed_for(NETWORK) % 2**32):
                policy = self._build_networks(start)
            self._set_up(kind, policy)

    def _seeded(self, *purpose: int) -> AbstractContextManager[None]:
        """Seed the global generators for a user's code. Built-in code does not draw from them."""
        seed = self.settings.seed_for(*purpose) % 2**32
        return seeded(seed, self.device) if self.settings.own_code else nullcontext()

    def _build_networks(self, start: Model | None) -> nn.Module:
        """Return the policy, and keep the privileged critic if there is one."""
        settings = self.settings
        design = settings.policy, settings.width, settings.observation, settings.policy_kwargs
        with torch_threads(1):  # more would round an orthogonal matrix otherwise
            policy, *twin = networks = [build_network(*design) for _ in range(1 + settings.privileged)]
        if start:  # a copy also has what the network holds beside its weights
            policy, *twin = [deepcopy(start.network) for _ in networks]
        weight = getattr(settings, "value_weight", 0.1)
        self.critic = PrivilegedCritic(policy, twin[0], settings.observation, weight) if twin else None
        return policy

    def _set_up(self, kind: Any, policy: nn.Module) -> None:
        settings = self.settings
        if is_recurrent(policy) and not kind.supports_recurrent:
            raise ValueError(
                f"{settings.policy} is recurrent, and {settings.algo} carries no state from step to step: "
                "examples/recurrent_ppo.py has an algorithm that does"
            )
        may_reveal = settings.privileged or "unseen cards" in kind.uses
        games = None if is_offline(settings) else TrainingEnvs(settings, self.device, may_reveal)
        self.envs = None if games is None else EnvControl(games)
        learns_from = settings if self.envs else open_dataset(settings)
        self.model = Model(
            policy,
            settings.policy,
            settings.width,
            settings.game_rules if self.envs else learns_from.rules,
            learns_from.prune,
            kind.learns_q_values,
            settings.observation,
            settings.policy_kwargs,
        )
        self.enter_stage(settings.stage(0))
        if self.envs:
            self.envs.reset(settings.seed_for(DEALS))
        self.network = MaskedNetwork(self.model, self.critic).to(self.device)
        self.algorithm: Algorithm = kind(settings, self.network, games)
        self.algorithm.setup()
        self._count_steps()  # it may have filled a buffer

    def _count_steps(self) -> list[Array]:
        """Add the envs' steps to the count, and return the numbers of the games that ended in them."""
        steps, ended = self.envs.pop_counts() if self.envs else (0, [])
        self.algorithm.steps += steps
        return ended

    @property
    def steps(self) -> int:
        return self.algorithm.steps

    def enter_stage(self, stage: int) -> None:
        self.stage = stage
        if self.envs:
            self.model = self.model._replace(rules=self.settings.stage_rules(stage))
            self.envs.enter_stage(stage)

    def update(self, share_done: float) -> Row:
        """Run one update. Return statistics of the games that ended in it, and the algorithm's metrics."""
        if (stage := self.settings.stage(share_done)) != self.stage:
            self.enter_stage(stage)
        algorithm = self.algorithm
        algorithm.share_done, self.steps_before = share_done, self.steps
        self.network.train()
        # Seeded afresh each time, so that a checkpoint needs no global generator's state.
        with self._seeded(UPDATE, self.updates):
            try:
                metrics = algorithm.update()
            except AttributeError as error:
                if error.obj is algorithm:
                    error.add_note("If your class has its own `setup`, does that call `super().setup()`?")
                raise
            except BrokenNetwork:
                self.check_finite()  # If an earlier step has spoilt the weights, that is the cause to name.
                raise
        self.network.eval()
        ended = self._count_steps()
        algorithm.steps, self.updates = int(algorithm.steps), self.updates + 1
        if self.steps <= self.steps_before:
            raise ValueError(
                f"an update of {self.settings.algo} took no step, so the run would never end: "
                "call self.games.step, or add to self.steps"
            )
        if algorithm.network is not self.network:
            raise ValueError(
                f"{self.settings.algo} replaced self.network: name a network with `policy` instead"
            )
        staged = {"stage": stage} if getattr(self.settings, "curriculum", None) else {}
        return {**_episode_statistics(ended), **staged, **self._numbers(metrics)}

    def _numbers(self, metrics: Any) -> Row:
        algo, numbers = self.settings.algo, {}
        reserved = _RESERVED + METRICS * bool(self.settings.validate_every)
        if not isinstance(metrics, Mapping | None):
            raise ValueError(f"an update of {algo} must return a dict of numbers or None, not {metrics!r}")
        for name, value in {**pop_logged(self.algorithm), **(metrics or {})}.items():
            if name in reserved or not isinstance(name, str) or not name.isprintable():
                raise ValueError(
                    f"{algo} cannot log {name!r}: a name is a string, and none of {', '.join(reserved)}"
                )
            try:
                numbers[name] = float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError, RuntimeError):
                raise ValueError(f"{algo} logs {name}, which must be one number, not {value!r}") from None
        return numbers

    def check_finite(self) -> None:
        """Check the weights. A buffer may be infinite on purpose, as an attention mask is."""
        network = self.network
        if any(not each.isfinite().all() for each in network.parameters()) or any(
            each.isnan().any() for each in network.buffers()
        ):
            cause = (
                ""
                if self.settings.policy in WIDTHS
                else f", and {self.settings.policy} holds NaN or infinity"
            )
            check = "" if self.settings.algo in ALGORITHMS else "check that your loss is finite, or "
            raise ValueError(f"training diverged{cause}: {check}start a new run with a lower learning_rate")

    def describe(self, row: Row) -> str:
        """Return a line on the progress, given each new row of the log."""
        if not self.envs:
            matched = f", {row['agreement']:.0%} of their moves matched" if "agreement" in row else ""
            return f"{row['steps']:,} examples{matched}"
        self._recent.add(row)
        won = f", {self._recent.mean('win_rate'):.0%} won" if self._recent.games else ""
        return f"{row['steps']:,} steps{won}"
