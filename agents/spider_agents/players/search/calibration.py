"""From the value of a plan to the share of such games that are won.

The value is no such share: it counts a tidy loss as part of a win, and the best of many exits is overrated.
This is beta calibration (Kull and others, 2017), with an intercept for each number of packets left.
"""

import numpy as np

from spider_gym.kernels import PACKETS
from spider_gym.support import Array

IDENTITY = np.array([1, 1, 0] + [0] * (PACKETS + 1), np.float32)
# Toward the identity. The plans of a game share its outcome, so the packets' intercepts are held firmly.
_PULL = np.array([1, 1, 1] + [100] * (PACKETS + 1))
_STEPS = 50


def _terms(values: Array, packets: Array) -> Array:
    values = np.clip(values.astype(np.float64), 1e-5, 1 - 1e-5)
    return np.column_stack(
        [np.log(values), -np.log1p(-values), np.ones(len(values)), np.eye(PACKETS + 1)[packets]]
    )


def _sigmoid(odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(odds / 2)


def calibrated(calibration: Array, value: float, packets: int) -> float:
    return float(_sigmoid(_terms(np.array([value]), np.array([packets])) @ calibration)[0])


def fit_calibration(values: Array, packets: Array, won: Array) -> Array:
    """Logistic regression, by Newton's method in short steps. `won` need only be right in the mean."""
    terms, calibration = _terms(values, packets), IDENTITY.astype(np.float64)
    for _ in range(_STEPS):
        expected = _sigmoid(terms @ calibration)
        gradient = terms.T @ (expected - won) + _PULL * (calibration - IDENTITY)
        step = np.linalg.solve((terms.T * expected * (1 - expected)) @ terms + np.diag(_PULL), gradient)
        calibration -= step / max(1, 2 * np.abs(step).max())
    return calibration.astype(np.float32)
