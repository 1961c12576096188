"""A step of torch's Adam with clipped gradients, as one kernel: torch's own takes as long as a minibatch."""

import math
from typing import Any

import numpy as np

from spider_agents.training.trainees.matrices import dot
from spider_gym.kernels import inner, kernel
from spider_gym.support import Array

_TINY = np.float32(1e-30)  # an idle unit's moments would sink to subnormal numbers, which are slow


@inner
def _gather(shards: Array, count: int) -> float:
    """Into the first shard, and always in the same order. Returns the sum of its squares."""
    total = shards[0]
    for shard in range(1, count):
        part = shards[shard]
        for i in range(len(total)):
            total[i] += part[i]
            part[i] = 0
    return dot(total, total)


@inner
def _move(weights: Array, gradient: Array, means: Array, squares: Array, numbers: tuple[Any, ...]) -> None:
    scale, rate, forget, forget_squares, correction, epsilon = numbers
    for i in range(len(weights)):
        clipped, gradient[i] = scale * gradient[i], 0
        mean = means[i] + forget * (clipped - means[i])
        square = squares[i] + forget_squares * (clipped * clipped - squares[i])
        means[i] = np.float32(0) if abs(mean) < _TINY else mean
        squares[i] = np.float32(0) if square < _TINY else square
        weights[i] -= rate * mean / (np.sqrt(square) * correction + epsilon)


@kernel
def step(
    state: tuple[tuple[Array, ...], ...],
    shards: int,
    number: int,
    max_norm: float,
    settings: tuple[float, ...],
) -> None:
    """state: each layer's weights, means and squares, all flat, and its shards, which end as zeros.

    `number` counts the steps from 1. settings: the learning rate, both betas and epsilon.
    """
    (weights, means, squares, gradients), (rate, beta, beta_squares, epsilon) = state, settings
    norm = 0.0
    for layer in range(len(weights)):
        norm += _gather(gradients[layer], shards)
    numbers = (
        np.float32(min(max_norm / (math.sqrt(norm) + 1e-6), 1.0)),
        np.float32(rate / (1 - beta**number)),
        np.float32(1 - beta),
        np.float32(1 - beta_squares),
        np.float32((1 - beta_squares**number) ** -0.5),
        np.float32(epsilon),
    )
    for layer in range(len(weights)):
        _move(weights[layer], gradients[layer][0], means[layer], squares[layer], numbers)
