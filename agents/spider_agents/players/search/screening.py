"""Screening chooses the chance nodes that the large value network evaluates.

It takes those that the small network, corrected for its bias, puts near the best.
"""

import numpy as np

from spider_agents.players.search.networks import evaluate_large
from spider_gym.kernels import PILES, Struct, inlined, inner

# Goals are grouped: one group for each pile in which a card is turned, one for the other chance nodes, and
# one for progress goals. The small network ranks well within a group, and its odds are off by about the same
# factor for the whole group.
PROGRESS_GROUP = PILES + 1
# `best` is the small network's best utility in the group. `bias` is the factor by which its odds are off.
GROUP = np.dtype([("best", "f8"), ("bias", "f8")])

# The small network may underestimate a goal's odds by these factors.
_MARGIN_IN_GROUP, _MARGIN_OF_BIAS, _MARGIN_OF_NEW_GROUP = 1.16, 1.2, 2.5
_BIAS_STEP = 0.3  # This is the step size of the moving average of a group's bias.


@inlined
def odds_ratio(first: float, second: float) -> float:
    """Return the ratio of the odds of two probabilities."""
    return first * (1.000001 - second) / ((1.000001 - first) * second)


@inlined
def scale_odds(win_probability: float, factor: float) -> float:
    """Return the probability whose odds are `factor` times those of `win_probability`."""
    return win_probability * factor / (1 - win_probability + win_probability * factor)


@inlined
def needs_large_network(group: Struct, estimate: float, payoff: float, to_beat: float) -> bool:
    """Return whether a goal could be the best of its group, and could exceed the utility `to_beat`.

    `estimate` is the small network's win probability, and `payoff` the utility for each unit of it.
    """
    margin = _MARGIN_OF_BIAS if group.best else _MARGIN_OF_NEW_GROUP
    return (
        scale_odds(estimate, _MARGIN_IN_GROUP) * payoff > group.best
        and scale_odds(estimate, group.bias * margin) * payoff > to_beat
    )


@inner
def evaluate_in_group(nets: Struct, g: Struct, group: Struct, estimate: float, payoff: float) -> float:
    """Return the large network's win probability, and update the group's bias and best utility."""
    win_probability = evaluate_large(nets, g)
    group.bias += (_BIAS_STEP if group.best else 1) * (odds_ratio(win_probability, estimate) - group.bias)
    group.best = max(group.best, estimate * payoff)
    return win_probability
