"""This kernel bounds what can still be reached from a state."""

from spider_gym import EVENT_POINTS
from spider_gym.kernels import MAX_BONUSES, RUNS, Struct, face_down, inlined

_TURNED, _COMPLETED, _EMPTIED, _WON, _NO_JOKER, _SECOND_LEFT, _ = EVENT_POINTS


@inlined
def ideal_score(g: Struct) -> int:
    """Return the final score if the game were won without spending another second, an undo or the joker."""
    to_come = _TURNED * face_down(g) + _COMPLETED * (RUNS - g.runs) + _EMPTIED * (MAX_BONUSES - g.bonuses)
    to_come += _WON + _NO_JOKER * (not g.joker_used) + _SECOND_LEFT * (g.rules.time_limit - g.time)
    return g.score + to_come
