"""What a few seeds can say: the estimates of Agarwal et al. (2021), with 95% bootstrap intervals.

Each function takes one sample of runs for each env, and resamples every sample apart from the others.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from spider_gym.support import Array

RESAMPLES = 2000
_PERMUTATIONS = 20_000  # all of them, for up to eight seeds each

Samples = Sequence[Sequence[float]]


class Estimate(NamedTuple):
    value: float
    low: float | None  # a single seed gives no interval
    high: float | None


def interquartile_mean(samples: Samples) -> Estimate:
    """The mean of the middle half of an env's runs, averaged over the envs, whose scores differ in size."""

    def statistic(*drawn: Array, axis: int = -1) -> Array:
        return np.asarray(np.mean([stats.trim_mean(runs, 0.25, axis) for runs in drawn], 0))

    return _estimate(samples, statistic)


def probability_of_improvement(first: Samples, second: Samples) -> Estimate:
    """That a run of the first scores above one of the second, averaged over the envs. A tie counts half."""

    def statistic(*drawn: Array, axis: int = -1) -> Array:
        pairs = zip(drawn[: len(first)], drawn[len(first) :], strict=True)
        signs = [np.sign(a[..., :, None] - b[..., None, :]).mean((-1, -2)) for a, b in pairs]
        return np.asarray((np.mean(signs, 0) + 1) / 2)

    return _estimate([*first, *second], statistic)


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Of Mann and Whitney's two-sided test. Unlike the bootstrap, it knows how few the seeds are."""
    return _p_value(*sorted((tuple(first), tuple(second))))


@lru_cache(maxsize=1024)
def _p_value(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    # With ties, SciPy's own choice is a normal approximation, which is far too small for a few seeds.
    permutations = stats.PermutationMethod(n_resamples=_PERMUTATIONS, batch=1000, random_state=0)
    method = permutations if min(len(first), len(second)) > 1 else "exact"  # it permutes no single seed
    return float(stats.mannwhitneyu(first, second, method=method).pvalue)


def _estimate(samples: Samples, statistic: Callable[..., Any]) -> Estimate:
    arrays = [np.asarray(sample, float) for sample in samples]
    value = float(statistic(*arrays))
    if min(map(len, arrays)) < 2:
        return Estimate(value, None, None)
    found = stats.bootstrap(
        arrays,
        statistic,
        n_resamples=RESAMPLES,
        batch=500,
        vectorized=True,
        method="percentile",
        random_state=0,
    )
    return Estimate(value, *map(float, found.confidence_interval))
