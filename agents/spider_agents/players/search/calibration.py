"""Calibration maps the value of a plan to the probability that the game is won.

The value is too high for a probability: it gives partial credit for a loss, and the maximum over many chance
nodes is biased upwards. The method is beta calibration (Kull and others, 2017), with an intercept for each
number of packets left.
"""

import numpy as np

from spider_gym.kernels import PACKETS
from spider_gym.support import Array

IDENTITY = np.array([1, 1, 0] + [0] * (PACKETS + 1), np.float32)
# The penalty pulls towards the identity. The plans of a game share its outcome, so the intercepts for the
# packets would overfit without a strong one.
_L2_PENALTY = np.array([1, 1, 1] + [100] * (PACKETS + 1))
_STEPS = 50


def _regressors(values: Array, packets: Array) -> Array:
    values = np.clip(values.astype(np.float64), 1e-5, 1 - 1e-5)
    return np.column_stack(
        [np.log(values), -np.log1p(-values), np.ones(len(values)), np.eye(PACKETS + 1)[packets]]
    )


def _sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def calibrated(calibration: Array, value: float, packets: int) -> float:
    """Return the probability of a win, given a plan's value and the number of packets left."""
    return float(_sigmoid(_regressors(np.array([value]), np.array([packets])) @ calibration)[0])


def fit_calibration(values: Array, packets: Array, won: Array) -> Array:
    """Fit the coefficients, so that a higher value never has a lower probability.

    Each argument has the shape [plans]. `won` may be any unbiased estimate of the outcome.
    """
    terms, used = _regressors(values, packets), np.ones(len(IDENTITY), bool)
    # As in the paper, a term with a negative slope is left out, and the others are fitted again.
    while (calibration := used * _logistic_regression(used * terms, won))[:2].min() < 0:
        used[calibration[:2].argmin()] = False
    return calibration


def _logistic_regression(terms: Array, won: Array) -> Array:
    """Return the coefficients that damped Newton steps find."""
    calibration = IDENTITY.astype(np.float64)
    for _ in range(_STEPS):
        expected = _sigmoid(terms @ calibration)
        gradient = terms.T @ (expected - won) + _L2_PENALTY * (calibration - IDENTITY)
        step = np.linalg.solve((terms.T * expected * (1 - expected)) @ terms + np.diag(_L2_PENALTY), gradient)
        calibration -= step / max(1, 2 * np.abs(step).max())
    return calibration.astype(np.float32)
