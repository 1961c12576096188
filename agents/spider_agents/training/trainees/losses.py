"""What follows from a network's outputs for one table: its choices, and the gradient of a loss."""

import math
from typing import Any, NamedTuple

import numpy as np

from spider_agents.models.networks import ADVANTAGE_SCALE
from spider_gym.kernels import Struct, inner, kernel
from spider_gym.support import Array

SAMPLE = -1  # as a lesson's action: one is drawn from the policy

LESSON = np.dtype(
    [
        ("action", "i4"),
        ("dice", "f4"),  # from 0 to below 1, for what is drawn
        ("advantage", "f4"),
        ("log_prob", "f4"),  # of the action, when it was played
        ("target", "f4"),  # for the value, or for the action's Q-value
    ]
)
VERDICT = np.dtype(
    [
        ("action", "i4"),  # the lesson's, or the drawn one
        ("log_prob", "f4"),  # of that action
        ("q_value", "f4"),  # of that action
        ("best", "i4"),
        ("random", "i4"),  # each legal action is as likely
        ("entropy", "f4"),
        ("value", "f4"),
    ]
)

_NEGLIGIBLE = 1e-12  # products with less would be subnormal, which some processors take ages for


class Loss(NamedTuple):
    """The weights of its terms. Each is a mean over the batch."""

    policy: float = 0.0  # -advantage * log_prob
    clip_range: float = 0.0  # if not 0, the policy's term is PPO's clipped one
    entropy: float = 0.0  # its negative
    value: float = 0.0  # the squared error
    q_value: float = 0.0  # the Huber loss
    max_gradient_norm: float = 0.5


def lessons_of(shape: int | tuple[int, ...], action: Any = SAMPLE, **fields: Any) -> Array:
    lessons = np.zeros(shape, LESSON)
    for name, values in {"action": action, **fields}.items():
        lessons[name] = values
    return lessons


@inner
def judge(actions: Array, scores: Array, value: float, lesson: Struct, verdict: Struct, odds: Array) -> int:
    """Of a table's legal actions. `odds` become their probabilities. Returns the place of the verdict's."""
    verdict.value = verdict.q_value = value
    if not len(actions):
        return -1
    best = 0
    for i in range(len(actions)):
        best = i if scores[i] > scores[best] else best
    total = weighted = 0.0
    for i in range(len(actions)):
        odds[i] = math.exp(scores[i] - scores[best])
        total += odds[i]
        weighted += odds[i] * (scores[i] - scores[best])
    chosen, left = best, lesson.dice * total
    for i in range(len(actions)):
        if actions[i] == lesson.action or (lesson.action == SAMPLE and 0 <= left < odds[i]):
            chosen = i
        left -= odds[i]
        odds[i] /= total
    gap, log_total = scores[chosen] - scores[best], math.log(total)
    verdict.action, verdict.best = actions[chosen], actions[best]
    verdict.random = actions[int(lesson.dice * len(actions))]
    verdict.log_prob, verdict.entropy = gap - log_total, log_total - weighted / total
    verdict.q_value = value + ADVANTAGE_SCALE * gap
    return chosen


@inner
def blame(
    actions: Array, chosen: int, lesson: Struct, verdict: Struct, loss: Loss, share: float, odds: Array
) -> float:
    """After `judge`. `odds` become the gradient of the scores, and that of the value is returned."""
    push = loss.policy * lesson.advantage
    if loss.clip_range:
        ratio = math.exp(verdict.log_prob - lesson.log_prob)
        push = 0.0 if (ratio - 1) * np.sign(push) > loss.clip_range else push * ratio
    error = loss.q_value * min(max(verdict.q_value - lesson.target, -1.0), 1.0)
    for i in range(len(actions)):
        surprise = math.log(max(odds[i], np.float32(_NEGLIGIBLE))) + verdict.entropy
        gradient = push * (odds[i] - (i == chosen)) + loss.entropy * odds[i] * surprise
        gradient += ADVANTAGE_SCALE * error * ((i == chosen) - (actions[i] == verdict.best))
        odds[i] = 0.0 if abs(gradient) < _NEGLIGIBLE else share * gradient
    return share * (error + 2 * loss.value * (verdict.value - lesson.target))


@kernel
def judge_all(
    starts: Array,
    actions: Array,
    scores: Array,
    values: Array,
    lessons: Array,
    loss: Loss,
    out: tuple[Array, ...],
) -> None:
    """Table i's actions begin at `starts[i]`. out: the verdicts, and the gradients of scores and values."""
    verdicts, of_scores, of_values = out
    for i in range(len(values)):
        own = slice(starts[i], starts[i + 1])
        chosen = judge(actions[own], scores[own], values[i], lessons[i], verdicts[i], of_scores[own])
        of_values[i] = blame(
            actions[own], chosen, lessons[i], verdicts[i], loss, 1 / len(values), of_scores[own]
        )
