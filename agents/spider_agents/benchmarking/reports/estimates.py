"""The estimates of Agarwal et al. (2021) for few seeds, with 95% bootstrap intervals.

Each function takes one sample of runs for each env, and resamples every sample apart from the others.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from spider_gym.support import Array

RESAMPLES = 2000
_PERMUTATIONS = 20_000  # enough for an exact test with up to eight seeds each
_MOST_EXACT = 100  # the most runs, in both samples together, for the exact formula without ties

Samples = Sequence[Sequence[float]]


class Estimate(NamedTuple):
    value: float
    low: float | None  # a single seed gives no interval
    high: float | None


def interquartile_mean(samples: Samples) -> Estimate:
    """Return the mean of the middle half of each env's runs, averaged over the envs."""

    def statistic(*drawn: Array, axis: int = -1) -> Array:
        return np.asarray(np.mean([stats.trim_mean(runs, 0.25, axis) for runs in drawn], 0))

    return _estimate(samples, statistic)


def probability_of_improvement(first: Samples, second: Samples) -> Estimate:
    """Return the probability that a run of `first` beats one of `second`, averaged over the envs.

    A tie counts half.
    """

    def statistic(*drawn: Array, axis: int = -1) -> Array:
        pairs = zip(drawn[: len(first)], drawn[len(first) :], strict=True)
        signs = [np.sign(a[..., :, None] - b[..., None, :]).mean((-1, -2)) for a, b in pairs]
        return np.asarray((np.mean(signs, 0) + 1) / 2)

    return _estimate([*first, *second], statistic)


def performance_profile(samples: Samples, thresholds: Sequence[float]) -> list[Estimate]:
    """Return, for each threshold, the fraction of runs that score above it, averaged over the envs."""

    def statistic(*drawn: Array, axis: int = -1) -> Array:
        return np.asarray(np.mean([np.less.outer(thresholds, runs).mean(-1) for runs in drawn], 0))

    shares = statistic(*map(np.asarray, samples)).tolist()
    ends = _interval(samples, statistic) or [[None] * len(shares)] * 2
    return [Estimate(*each) for each in zip(shares, *ends, strict=True)]


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the two-sided Mann-Whitney p-value. Unlike the bootstrap, it allows for few seeds."""
    return _p_value(*sorted((tuple(first), tuple(second))))


@lru_cache(maxsize=1024)
def _p_value(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    # With ties, SciPy's own choice is a normal approximation, which is far too small for a few seeds.
    permutations = stats.PermutationMethod(
        n_resamples=_PERMUTATIONS, batch=1000, rng=np.random.default_rng(0)
    )
    untied = len({*first, *second}) == len(first) + len(second) <= _MOST_EXACT
    method = (
        "exact" if untied or min(len(first), len(second)) == 1 else permutations
    )  # SciPy cannot permute a sample of one
    return float(stats.mannwhitneyu(first, second, method=method).pvalue)


def _estimate(samples: Samples, statistic: Callable[..., Any]) -> Estimate:
    value = float(statistic(*(np.asarray(sample, float) for sample in samples)))
    return Estimate(value, *(_interval(samples, statistic) or (None, None)))


def _interval(samples: Samples, statistic: Callable[..., Any]) -> list[Any]:
    """Return the two ends of the bootstrap interval, or an empty list if a sample has only one run."""
    if min(map(len, samples)) < 2:
        return []
    found = stats.bootstrap(
        [np.asarray(sample, float) for sample in samples],
        statistic,
        n_resamples=RESAMPLES,
        batch=500,
        vectorized=True,
        method="percentile",
        rng=0,
    )
    return [end.tolist() for end in found.confidence_interval]
