"""Ranking actions by their scores, in a way that rounding errors do not change."""

import math

import numpy as np

from spider_gym.kernels import inlined, kernel
from spider_gym.support import Array

END = -1  # follows the last action of a ranking

# Scores tie within this share of the largest. The cap keeps one huge penalty from making all the others tie.
_TIE, _WIDEST_TIE = 1e-5, 1e-3


@inlined
def _break_ties(scores: Array, ranking: Array, count: int, tolerance: float) -> None:
    """Sort by id each group of actions whose scores are within `tolerance` of the group's best."""
    first, best = 0, math.inf
    for at in range(count):
        action = ranking[at]
        if scores[action] < best - tolerance:
            first, best = at, scores[action]
        while at > first and ranking[at - 1] > action:
            ranking[at] = ranking[at - 1]
            at -= 1
        ranking[at] = action


@kernel
def _rank(all_scores: Array, masks: Array, rankings: Array) -> bool:
    """Fill `rankings` by insertion sort. Return False if an action in a mask has the score NaN."""
    for i in range(len(masks)):
        scores, ranking = all_scores[i], rankings[i]
        count, largest = 0, 0.0
        for action in range(len(scores)):
            if masks[i, action]:
                score, at = scores[action], count
                if math.isnan(score):
                    return False
                while at > 0 and scores[ranking[at - 1]] < score:
                    ranking[at] = ranking[at - 1]
                    at -= 1
                ranking[at] = action
                count, largest = count + 1, max(largest, abs(score))
        ranking[count] = END
        _break_ties(scores, ranking, count, min(_TIE * largest, _WIDEST_TIE))
    return True


def rank_actions(scores: Array, masks: Array) -> Array:
    """Return a row for each game: the actions in its mask, the best first, and then `END`.

    Ties go to the lowest id, because the scores of equivalent moves differ only by a CPU's rounding.
    """
    scores = np.require(scores, np.float64, ["C", "A", "W"])  # The kernel then compiles only once.
    assert scores.shape == masks.shape
    rankings = np.empty((len(masks), masks.shape[1] + 1), np.int16)
    if not _rank(scores, masks, rankings):
        raise ValueError("a legal action's score is NaN: has training diverged?")
    return rankings
