"""The cycle guard keeps an agent from returning to positions that it has already been in."""

from typing import Any

import numpy as np

from spider_agents.players.agent import RESIGN
from spider_agents.players.ranking import END
from spider_agents.players.transpositions import pile_hash, tray_hash
from spider_gym.kernels import GAME, PILES, Struct, inlined, inner, kernel, play, progress, struct_of
from spider_gym.support import Array

PATIENCE = 100  # An agent resigns after so many moves that turn no card, complete no run and deal no packet.

_STATE_BYTES = GAME.itemsize
_NO_PROGRESS_YET = -(2**31)
_FIRST_CAPACITY = 128  # moves


@inner
def _position_key(g: Struct) -> np.uint64:
    key = tray_hash(g, False)
    for pile in range(PILES):
        key += pile_hash(g, pile)
    return key


@inlined
def _key_after(view: Array, action: int, scratch: Array) -> np.uint64:
    """Return the key of the next position. An unseen card comes up blank, so its position counts as new."""
    for at in range(_STATE_BYTES):
        scratch[at] = view[at]
    play(struct_of(scratch), action)
    return _position_key(struct_of(scratch))


@inlined
def _first_allowed(
    view: Array,
    here: np.uint64,
    ranking: Array,
    retrace: bool,
    sources: Array,
    targets: Array,
    scratch: Array,
) -> tuple[int, np.uint64]:
    """Return one game's action, and the key of the position that it leads to."""
    fallback, fallback_key = RESIGN, here
    for action in ranking:
        if action == END:
            break
        there = _key_after(view, np.int64(action), scratch)  # type: ignore[arg-type]
        visited = tried = there == here
        for move in range(len(sources)):
            visited |= sources[move] == there
            tried |= (sources[move] == here) & (targets[move] == there)
        if not (visited or tried):
            return action, there
        if retrace and not tried and fallback == RESIGN:
            fallback, fallback_key = action, there
    return fallback, fallback_key


@kernel
def _choose(
    views: Array,
    games: Array,
    rankings: Array,
    retrace: Array,
    moves: int,
    history: Array,
    best_progress: Array,
    stalled: Array,
    scratch: Array,
    actions: Array,
) -> None:
    for i, game in enumerate(games):
        g, sources, targets = struct_of(views[i]), history[game, 0], history[game, 1]
        if progress(g) > best_progress[game]:
            best_progress[game], stalled[game] = progress(g), 0
        here = _position_key(g)
        action, there = RESIGN, here
        if stalled[game] < PATIENCE:
            action, there = _first_allowed(
                views[i], here, rankings[i], retrace[i], sources[:moves], targets[:moves], scratch
            )
        actions[i], sources[moves], targets[moves] = action, here, there
        stalled[game] += action != RESIGN


class CycleGuard:
    """Remembers the moves of `count` games that advance in step, and chooses moves that repeat none."""

    def __init__(self, count: int = 1) -> None:
        self._moves = 0
        # For each game, these are the keys of the positions before each move, and then of those after it.
        self._history = np.zeros((count, 2, _FIRST_CAPACITY), np.uint64)
        self._best_progress = np.full(count, _NO_PROGRESS_YET, np.int64)
        self._stalled = np.zeros(count, np.int64)

    @classmethod
    def restored(cls, state: Any) -> "CycleGuard":
        """Return the guard of an agent's pickle, which holds its attributes, or up to 0.2.0 the guard."""
        guard, state = cls(), state if isinstance(state, dict) else vars(state)
        if "_tried" in state:  # Up to 0.2.0, a dict held the positions reached from each position.
            moves = [(here, there) for here, reached in state["_tried"].items() for there in reached]
            state = {
                "_moves": len(moves),
                "_history": np.array(moves, np.uint64).reshape(1, -1, 2).transpose(0, 2, 1),
                "_best_progress": [_NO_PROGRESS_YET if state["_best"] is None else state["_best"]],
                "_stalled": [state["_idle"]],
            }
        guard._moves = state["_moves"]
        for name in ("_history", "_best_progress", "_stalled"):  # A pickle's buffers may be read-only.
            setattr(guard, name, np.array(state[name], getattr(guard, name).dtype, order="C"))
        return guard

    def choose(self, views: Array, games: Array, rankings: Array, retrace: Array | None = None) -> Array:
        """Return each game's best-ranked action that leads to a new position.

        If there is none, return the best that has not been tried from this position, or else `RESIGN`.
        A game whose entry in `retrace` is False only accepts a new position.
        `views` and `games` are as for a `BatchPolicy`, and `rankings` come from `rank_actions`.
        """
        moves, history = self._moves, self._history
        if moves >= history.shape[2]:
            history = self._history = np.pad(history, [(0, 0), (0, 0), (0, max(moves, _FIRST_CAPACITY))])
        retrace = np.ones(len(games), np.bool_) if retrace is None else retrace
        memory = moves, history, self._best_progress, self._stalled
        scratch, actions = np.empty(_STATE_BYTES, np.uint8), np.empty(len(games), np.int64)
        _choose(views, games, rankings, retrace, *memory, scratch, actions)
        self._moves = moves + 1
        return actions
