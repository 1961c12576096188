"""What the actor-critics share: a rollout of their own play, with its advantages."""

from typing import Any, NamedTuple

import numpy as np

from spider_agents.algorithms.built_in import BuiltInAlgorithm, Metrics
from spider_agents.algorithms.games import dealer_of
from spider_agents.algorithms.settings import OnPolicySettings
from spider_agents.training.trainees.losses import VERDICT, Loss, lessons_of
from spider_gym.support import Array


class Rollout(NamedTuple):
    """A row for each step of each game."""

    observations: Array
    masks: Array
    verdicts: Array
    advantages: Array

    def lessons(self, rows: Array) -> Array:
        """rows: [minibatches, size]. Each minibatch's advantages are normalised."""
        verdicts, advantages = self.verdicts.take(rows), self.advantages[rows]
        spread = advantages.std(1, ddof=1, keepdims=True) + 1e-8
        return lessons_of(
            rows.shape,
            verdicts["action"],
            advantage=(advantages - advantages.mean(1, keepdims=True)) / spread,
            log_prob=verdicts["log_prob"],
            target=verdicts["value"] + advantages,
        )


class OnPolicyAlgorithm(BuiltInAlgorithm):
    settings: OnPolicySettings

    def make_sb3(self, **shared: Any) -> Any:
        settings = self.settings
        weights = {"ent_coef": settings.entropy_weight, "vf_coef": settings.value_weight}
        return super().make_sb3(n_steps=1, gae_lambda=settings.gae_lambda, **weights, **shared)

    def setup(self) -> None:
        super().setup()
        steps, dealer = self.settings.rollout_steps, dealer_of(self.games)
        self.sb3.n_steps = steps  # only now, so that SB3 has made no buffer of that size
        self._observations, self._masks = (
            np.empty((steps, *shown.shape), shown.dtype) for shown in (dealer.observations, dealer.masks)
        )

    def collect(self) -> Rollout:
        settings, dealer = self.settings, dealer_of(self.games)
        shape = self._masks.shape[:2]
        lessons = lessons_of(shape, dice=self.rng.random(shape, np.float32))
        verdicts, rewards, ended = (
            np.empty(shape, VERDICT),
            np.empty(shape, np.float32),
            np.empty(shape, bool),
        )
        cut_off = []
        for t in range(settings.rollout_steps):
            self._observations[t], self._masks[t] = dealer.observations, dealer.masks
            verdicts[t] = self.trainee.assess(dealer.observations, dealer.masks, lessons[t])
            step = dealer.step(verdicts[t]["action"])
            rewards[t], ended[t] = step.rewards, dealer.starts
            if len(games := step.truncated.nonzero()[0]):
                cut_off.append((t * shape[1] + games, step.next_observations[games], step.next_masks[games]))
        if cut_off:  # these games are worth what the table that they were left at is
            rows, *tables = map(np.concatenate, zip(*cut_off, strict=True))
            rewards.reshape(-1)[rows] += settings.gamma * self._values(*tables)

        values = np.vstack([verdicts["value"], self._values(dealer.observations, dealer.masks)])
        discounts = np.float32(settings.gamma) * ~ended
        advantages, carried = rewards + discounts * values[1:] - values[:-1], settings.gae_lambda * discounts
        for t in reversed(range(settings.rollout_steps - 1)):
            advantages[t] += carried[t] * advantages[t + 1]
        columns = self._observations, self._masks, verdicts, advantages
        return Rollout(*(column.reshape(-1, *column.shape[2:]) for column in columns))

    def _values(self, observations: Array, masks: Array) -> Array:
        size = self.settings.num_envs  # as many as memory was planned for
        parts = [(observations[at : at + size], masks[at : at + size]) for at in range(0, len(masks), size)]
        return np.concatenate(
            [self.trainee.assess(*part, lessons_of(len(part[1])))["value"] for part in parts]
        )

    def study(self, rollout: Rollout, rows: Array, clip_range: float = 0.0) -> tuple[Array, Array]:
        """A gradient step for each row of `rows`. Returns the lessons, and the verdicts before each step."""
        loss = Loss(1.0, clip_range, self.settings.entropy_weight, self.settings.value_weight)
        lessons, verdicts = rollout.lessons(rows), np.empty(rows.shape, VERDICT)
        for i, batch in enumerate(rows):
            verdicts[i] = self.trainee.descend(rollout.observations, rollout.masks, batch, lessons[i], loss)
        return lessons, verdicts


def critic_metrics(rollout: Rollout, lessons: Array, verdicts: Array) -> Metrics:
    variance = lessons["target"].var()
    return {
        "value_loss": np.square(verdicts["value"] - lessons["target"]).mean(),
        "entropy_loss": -verdicts["entropy"].mean(),
        "explained_variance": 1 - rollout.advantages.var() / variance if variance else np.nan,
    }
