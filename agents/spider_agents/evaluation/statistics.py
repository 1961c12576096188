"""95% confidence intervals for win rates and mean scores."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)


def rate_interval(successes: int, trials: int) -> Interval:
    """Return Wilson's interval, which keeps its coverage near 0% and 100%."""
    middle = successes + _Z**2 / 2
    reach = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = ((middle + sign * reach) / (trials + _Z**2) for sign in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0


def paired_rate_interval(only_first: int, only_second: int, pairs: int) -> Interval:
    """Return the interval of the first rate minus the second, on the same deals (Agresti and Min, 2005)."""
    gains, losses, pairs = only_first + 0.5, only_second + 0.5, pairs + 2
    middle = (gains - losses) / pairs
    reach = _Z * math.sqrt(gains + losses - (gains - losses) ** 2 / pairs) / pairs
    return max(middle - reach, -1.0), min(middle + reach, 1.0)


def unpaired_rate_interval(first: tuple[int, int], second: tuple[int, int]) -> Interval:
    """Return the interval of the first rate minus the second, each (successes, trials) (Newcombe, 1998)."""
    (rate, (low, high)), (other, (others_low, others_high)) = (
        (successes / trials, rate_interval(successes, trials)) for successes, trials in (first, second)
    )
    gap = rate - other
    return gap - math.hypot(rate - low, others_high - other), gap + math.hypot(
        high - rate, other - others_low
    )


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Return the normal interval, which is too narrow below some thirty values, or None for one value."""
    if len(values) < 2:
        return None
    middle, reach = fmean(values), _Z * stdev(values) / math.sqrt(len(values))
    return middle - reach, middle + reach


def with_interval(value: float, interval: Sequence[float] | None, style: str) -> str:
    return f"{value:{style}}" + (f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else "")
