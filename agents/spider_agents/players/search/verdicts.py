"""Which exits are worth the judge's time: those that the guide, less its error, puts near the best."""

import numpy as np

from spider_agents.players.search.value import judged
from spider_gym.kernels import PILES, Struct, inlined, inner

# Exits come in groups: those that turn a card in one pile, the other exits, and further tables.
# The guide ranks well within a group, and errs by about one factor for all of it.
FURTHER_GROUP = PILES + 1
GROUP = np.dtype(
    [("best", "f8"), ("error", "f8")]
)  # the guide's best utility; the judge's odds over the guide's

# Factors of the odds, by which the guide may underrate an exit.
_DOUBT_IN_GROUP, _DOUBT_OF_ERROR, _DOUBT_OF_NEW_GROUP = 1.16, 1.2, 2.5
_PACE = 0.3  # at which a group's error follows the verdicts


@inlined
def odds_ratio(first: float, second: float) -> float:
    return first * (1.000001 - second) / ((1.000001 - first) * second)


@inlined
def raised(win_probability: float, factor: float) -> float:
    """With its odds multiplied."""
    return win_probability * factor / (1 - win_probability + win_probability * factor)


@inlined
def deserves_verdict(group: Struct, guess: float, worth: float, to_beat: float) -> bool:
    """`guess` is the guide's win probability, and `worth` the utility of a sure win after this exit."""
    doubt = _DOUBT_OF_ERROR if group.best else _DOUBT_OF_NEW_GROUP
    return (
        raised(guess, _DOUBT_IN_GROUP) * worth > group.best
        and raised(guess, group.error * doubt) * worth > to_beat
    )


@inner
def verdict(value: Struct, g: Struct, group: Struct, guess: float, worth: float) -> float:
    """The judge's win probability."""
    win_probability = judged(value, g)
    group.error += (_PACE if group.best else 1) * (odds_ratio(win_probability, guess) - group.error)
    group.best = max(group.best, guess * worth)
    return win_probability
