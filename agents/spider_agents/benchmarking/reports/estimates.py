"""The estimates of Agarwal et al. (2021), with intervals and tests that keep their level.

`Samples` has the runs of each env. `benchmarks/simulation.py` measures those levels.
"""

import math
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from spider_gym.support import Array

ALPHA = 0.05
RESAMPLES = 5000
# Fewer runs too often miss all failures of an algorithm that fails one time in three, as some here do.
FEWEST_RUNS = 8  # on each env, for any interval
MOST_SEEDS = 1000  # that `seeds_needed` considers
_POWER = 0.8
_PERMUTATIONS = 20_000  # enough for an exact test with up to eight seeds each
_MOST_EXACT = 100  # the most runs, in both samples together, for the exact formula without ties

Samples = Sequence[Sequence[float]]


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Difference(NamedTuple):
    """A difference of interquartile means. Its interval decides, or without one its p-value."""

    value: float
    low: float | None
    high: float | None
    p_value: float | None

    @property
    def significant(self) -> bool:
        if self.low is None or self.high is None:
            return self.p_value is not None and self.p_value < ALPHA
        return self.low > 0 or self.high < 0


def interquartile_mean(samples: Samples) -> Estimate:
    """Return the mean of the middle half of all envs' runs together, as rliable's `aggregate_iqm` does."""
    value, runs = _iqm(samples), min(map(len, samples))
    if runs < FEWEST_RUNS:
        return Estimate(value)
    if len(samples) == 1:
        return Estimate(value, *_expanded_percentiles(_bootstrap(samples, 0), runs))
    # A rare failure on the easier env falls into the middle half, so each end allows for a run yet unseen.
    low, high = (
        float(np.quantile(_bootstrap([[*each, extreme(map(extreme, samples))] for each in samples], 0), tail))
        for extreme, tail in ((min, ALPHA / 2), (max, 1 - ALPHA / 2))
    )
    return Estimate(value, low, high)


def difference(first: Sequence[float], second: Sequence[float], comparisons: int = 1) -> Difference:
    """Return the first interquartile mean less the second, corrected for so many comparisons (Bonferroni)."""
    value, runs = _iqm([first]) - _iqm([second]), min(len(first), len(second))
    if runs >= FEWEST_RUNS and can_differ(len(first), len(second), comparisons):
        ends = _expanded_percentiles(_bootstrap([first], 0) - _bootstrap([second], 1), runs)
        # Percentiles further out would stop at the most extreme runs, so the ends move as Student's do.
        stretch = _t(runs, comparisons) / _t(runs)
        # With two modes they would move far beyond any two runs, to differences that no score allows.
        widest = min(first) - max(second), max(first) - min(second)
        low, high = np.clip(value + stretch * (np.array(ends) - value), *widest).tolist()
        return Difference(value, low, high, None)
    if runs == 1:
        return Difference(value, None, None, None)
    # The rank test is exact for equal algorithms. Welch's holds when the few runs vary more than the many.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All runs may score the same.
        larger = np.fmax(p_value(first, second), stats.ttest_ind(first, second, equal_var=False).pvalue)
    return Difference(value, None, None, min(1.0, comparisons * float(larger)))


def can_differ(first_runs: int, second_runs: int, comparisons: int = 1) -> bool:
    """Return whether so many runs could give a verdict at all, even if the two lay far apart."""
    runs, least_p = min(first_runs, second_runs), 2 / math.comb(first_runs + second_runs, first_runs)
    return runs > 1 and comparisons * least_p < ALPHA


def seeds_needed(first: Sequence[float], second: Sequence[float], comparisons: int = 1) -> int | None:
    """Return the seeds of each that would show the observed difference four times in five, or None."""
    if (runs := min(len(first), len(second))) == 1:
        return None
    seeds = np.arange(max(runs + 1, FEWEST_RUNS), MOST_SEEDS + 1)
    seeds = seeds[(seeds < 100) | (seeds % 50 == 0)]  # The estimate is rough, and should look it.
    variance = sum(
        _bootstrap([each], 0).var() * len(each) ** 2 / (len(each) - 1) / np.maximum(seeds, len(each))
        for each in (first, second)
    )
    reach = (_t(seeds, comparisons) + special.ndtri(_POWER)) * np.sqrt(variance)
    enough = seeds[reach < abs(_iqm([first]) - _iqm([second]))]
    return int(enough[0]) if len(enough) else None


def probability_of_improvement(first: Samples, second: Samples) -> Estimate:
    """Return the probability that a run of `first` beats one of `second`, averaged over the envs.

    A tie counts half. It varies no more than a share of as many trials as the smaller sample has runs.
    """
    pairs = list(zip(first, second, strict=True))
    signs = np.mean([np.sign(np.subtract.outer(*pair)).mean() for pair in pairs])
    return _shares(np.array([(signs + 1) / 2]), [min(map(len, pair)) for pair in pairs])[0]


def performance_profile(samples: Samples, thresholds: Sequence[float]) -> list[Estimate]:
    """Return, for each threshold, the fraction of runs that score above it, averaged over the envs."""
    shares = np.mean([np.less.outer(thresholds, runs).mean(-1) for runs in samples], 0)
    return _shares(shares, list(map(len, samples)))


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the two-sided Mann-Whitney p-value."""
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


def _iqm(samples: Samples) -> float:
    return float(_weighted_iqms(samples, np.ones((sum(map(len, samples)), 1)))[0])


def _bootstrap(samples: Samples, seed: int) -> Array:
    """Return the interquartile means of resamples, each drawn from every env's own runs."""
    return _weighted_iqms(samples, _resampled(tuple(map(len, samples)), seed))


@lru_cache(maxsize=16)
def _resampled(sizes: tuple[int, ...], seed: int) -> Array:
    """Return how often each run is in each resample: [runs, RESAMPLES]."""
    rng = np.random.default_rng(seed)
    return np.hstack([rng.multinomial(size, [1 / size] * size, RESAMPLES) for size in sizes]).T.astype(
        "i2", "C"
    )


def _weighted_iqms(samples: Samples, counts: Array) -> Array:
    """Return an interquartile mean for each column of `counts`. An env with more runs gets no more weight."""
    runs, sizes = np.concatenate([np.sort(each) for each in samples]), np.array(list(map(len, samples)))
    order, cut = runs.argsort(kind="stable"), len(runs) // 4
    weights = counts[order] * np.repeat(sizes.mean() / sizes, sizes)[order, None]
    above = (len(runs) - cut - weights.cumsum(0)[:-1]).clip(0, len(runs) - 2 * cut)
    # A sum of the steps between runs is exact where they all score the same.
    return np.asarray(runs.min() + np.diff(runs[order]) @ above / (len(runs) - 2 * cut))


def _t(runs: int | Array, comparisons: int = 1) -> Array:
    return np.asarray(special.stdtrit(runs - 1, 1 - ALPHA / 2 / comparisons))


def _expanded_percentiles(draws: Array, runs: int) -> list[float]:
    """Return Hesterberg's (2014) expanded percentile interval: the plain one is too narrow for few runs."""
    tail = special.ndtr(-_t(runs) * np.sqrt(runs / (runs - 1)))
    return list(np.quantile(draws, [tail, 1 - tail]).tolist())


def _shares(shares: Array, runs: Sequence[int]) -> list[Estimate]:
    """Add Clopper and Pearson's intervals to shares that are means over envs with so many runs."""
    if min(runs) < FEWEST_RUNS:
        return [Estimate(share) for share in shares.tolist()]
    trials = len(runs) * stats.hmean(runs)
    hits, misses = trials * shares, trials * (1 - shares)
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, ALPHA / 2), 0)
    high = np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - ALPHA / 2), 1)
    return [Estimate(*each) for each in np.column_stack([shares, low, high]).tolist()]
