"""An agent that follows rules of thumb, with no look-ahead."""

from enum import IntEnum, auto
from functools import partial
from typing import Any

import numpy as np

from spider_agents.players.agent import RESIGN, BatchedAgent, BatchPolicy, act_alone, reduced
from spider_agents.players.cycle_guard import CycleGuard
from spider_agents.players.ranking import rank_actions
from spider_gym import Rules, View
from spider_gym.kernels import (
    ACTIONS,
    DEAL,
    DECK,
    PILES,
    RANK,
    RANKS,
    UNDO,
    Struct,
    cannot_deal_again,
    count_bits,
    inlined,
    kernel,
    masks_of,
    struct_of,
)
from spider_gym.layout import ACTION_SOURCE, ACTION_TARGET, EMPTY_PILE, JOKER
from spider_gym.support import Array
from spider_gym.support.pickles import renamed


class Purpose(IntEnum):
    """Why a move is worth playing, with the best reason first. A move with `NONE` is never played."""

    JOIN_SUIT = auto()
    FREE_JOKER = auto()
    STACK = auto()
    LENGTHEN_RUN = auto()
    DIG_WITH_GAP = auto()
    DIG_WITH_JOKER = auto()
    FILL_GAP = auto()
    DEAL = auto()
    NONE = auto()


@inlined
def _top(g: Struct, place: int) -> tuple[int, int, int, int]:
    """Return the rank and suit of the top card, the length of its run, and the number of cards under that."""
    if place == JOKER:
        return g.joker & RANK, g.joker >> 4, 1, 0
    card, run = g.cards[place, g.height[place] - 1], np.int64(g.run[place])
    return card & RANK, card >> 4, run, g.height[place] - run  # type: ignore[return-value]


@inlined
def _lies_in_order(g: Struct, place: int) -> bool:
    """Return whether the top run lies on a face-up card of the next rank."""
    rank, _, run, under = _top(g, place)
    return under > 0 and under > g.down[place] and g.cards[place, under - 1] & RANK == rank + run


@inlined
def _cards_on_table(g: Struct) -> int:
    cards = int(g.joker != 0)
    for pile in range(PILES):
        cards += g.height[pile]
    return cards


@inlined
def _purpose(g: Struct, action: int) -> Purpose:
    """Return the purpose of a legal action."""
    if action >= DEAL:
        return Purpose.NONE if action == UNDO else Purpose.DEAL
    source, target, packets = ACTION_SOURCE[action], ACTION_TARGET[action], count_bits(g.stock)
    rank, suit, run, under = _top(g, source)
    if target == JOKER:
        return Purpose.DIG_WITH_JOKER if run == 1 else Purpose.NONE
    if target == EMPTY_PILE or g.height[target] == 0:
        whole_run = target != EMPTY_PILE
        if whole_run and (source == JOKER or (under > 0 and not _lies_in_order(g, source))):
            return Purpose.DIG_WITH_GAP
        leaves_a_card = not whole_run or under > 0
        return Purpose.FILL_GAP if packets > 0 and leaves_a_card else Purpose.NONE

    target_rank, target_suit, target_run, _ = _top(g, target)
    count = target_rank - rank
    joined = count + target_run if target_suit == suit else 0
    if joined == RANKS and cannot_deal_again(packets, _cards_on_table(g) - RANKS):
        return Purpose.NONE
    if count < run:
        return Purpose.LENGTHEN_RUN if joined > run else Purpose.NONE
    if joined:
        return Purpose.JOIN_SUIT
    if source == JOKER:
        return Purpose.FREE_JOKER
    return Purpose.NONE if _lies_in_order(g, source) else Purpose.STACK


@inlined
def _urgency(g: Struct, action: int) -> int:
    """Among moves of one purpose, prefer high cards, and then the pile that is nearest to empty."""
    if action >= DEAL:
        return 0
    rank, _, run, under = _top(g, ACTION_SOURCE[action])
    onto_a_card = ACTION_TARGET[action] < PILES and g.height[ACTION_TARGET[action]] > 0
    highest_rank = rank + run - 1 if onto_a_card else 0
    return DECK * highest_rank - under


_PURPOSE_WEIGHT = DECK * (RANKS + 1)  # This outweighs any difference in urgency.


@kernel
def _score(views: Array, dealing: Array, masks: Array, purposes: Array, scores: Array) -> None:
    """Write the purpose and the score of each action in `masks`, and mask out those without a purpose."""
    for i in range(len(views)):
        g = struct_of(views[i])
        for action in range(ACTIONS):
            if masks[i, action]:
                purpose = _purpose(g, action)
                postponed = dealing[i] and purpose.value < Purpose.FILL_GAP.value
                order = purpose.value + Purpose.NONE.value * postponed
                masks[i, action], purposes[i, action] = purpose != Purpose.NONE, purpose.value
                scores[i, action] = _urgency(g, action) - _PURPOSE_WEIGHT * order


def _choose(guard: CycleGuard, dealing: Array, views: Array, games: Array) -> Array:
    """Return each game's action, and update `dealing`.

    A game is dealing once it has begun to fill its empty piles for a deal, which it must not empty again.
    """
    masks = masks_of(views).view(np.bool_)
    purposes, scores = np.zeros(masks.shape, np.int8), np.empty(masks.shape)
    _score(views, dealing[games], masks, purposes, scores)
    actions = guard.choose(views, games, rank_actions(scores, masks), retrace=dealing[games])
    dealing[games] = (actions != RESIGN) & (
        purposes[np.arange(len(games)), actions] == Purpose.FILL_GAP.value
    )
    return actions


class GreedyAgent(BatchedAgent):
    """Plays the move with the best `Purpose` that does not lead back to an earlier position."""

    def __init__(self) -> None:
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("greedy", vars(self) | {"_guard": vars(self._guard)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = renamed(state)
        vars(self).update(state, _guard=CycleGuard.restored(state["_guard"]))

    def reset(self) -> None:
        self._guard, self._dealing = CycleGuard(), False

    def act(self, view: View) -> int | None:
        dealing = np.array([self._dealing])
        action = act_alone(partial(_choose, self._guard, dealing), view)
        self._dealing = bool(dealing[0])
        return action

    def batch_policy(self, rules: Rules, count: int) -> BatchPolicy:
        return partial(_choose, CycleGuard(count), np.zeros(count, np.bool_))
