"""Keeps a player from walking in circles."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from spider_agents.players.transpositions import pile_hash, tray_hash
from spider_gym import View
from spider_gym.kernels import PILES, after, kernel, progress, state_of, struct_of
from spider_gym.support import Array

PATIENCE = 100  # moves without a new card turned, run completed or packet dealt


@kernel
def _survey(state: Array) -> tuple[np.uint64, int]:
    """The table's key, and the game's progress."""
    g = struct_of(state)
    key = tray_hash(g, False)
    for pile in range(PILES):
        key += pile_hash(g, pile)
    return key, progress(g)


class CycleGuard:
    """The tables of one game so far."""

    def __init__(self) -> None:
        self._tried: dict[np.uint64, set[np.uint64]] = {}  # the tables reached from each table
        self._best: int | None = None
        self._idle = 0

    @classmethod
    def restored(cls, state: Any) -> "CycleGuard":
        """Return the guard of an agent's pickle, which holds its attributes, or up to 0.2.0 the guard."""
        guard = cls()
        vars(guard).update(state if isinstance(state, dict) else vars(state))
        return guard

    def choose(self, view: View, ranked: Iterable[int], retrace: bool = True) -> int | None:
        """The first action that leads to a new table, or else, with `retrace`, one not yet tried here."""
        here, reached = _survey(state_of(view))
        tried = self._tried.setdefault(here, {here})
        if self._best is None or reached > self._best:
            self._best, self._idle = reached, 0
        choice = None
        for action in ranked if self._idle < PATIENCE else ():
            there = _survey(state_of(after(view, action)))[0]  # a card that this turns makes it a new table
            if there not in self._tried and there not in tried:
                choice = action, there
                break
            if retrace and choice is None and there not in tried:
                choice = action, there
        if choice is None:
            return None
        tried.add(choice[1])
        self._idle += 1
        return choice[0]
