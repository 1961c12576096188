"""A player of rules of thumb, with no look-ahead."""

from enum import IntEnum, auto
from typing import Any

from spider_agents.players.agent import reduced
from spider_agents.players.cycle_guard import CycleGuard
from spider_gym import Card, View
from spider_gym.kernels import DEAL, PILES, RANKS, cannot_deal_again, run_length
from spider_gym.layout import ACTION_COUNT, ACTION_SOURCE, ACTION_TARGET, EMPTY_PILE, JOKER
from spider_gym.support.pickles import renamed


class Purpose(IntEnum):
    """Why a move is worth playing, the best reason first."""

    JOIN_SUIT = auto()
    FREE_JOKER = auto()
    STACK = auto()
    LENGTHEN_RUN = auto()
    DIG_WITH_GAP = auto()
    DIG_WITH_JOKER = auto()
    FILL_GAP = auto()
    DEAL = auto()


def _follows(under: Card, card: Card) -> bool:
    return under.face_up and under.rank == card.rank + 1


class _Table:
    def __init__(self, view: View) -> None:
        self.piles = [*view.piles, (view.joker,) if view.joker else ()]  # the joker is place 10
        self.runs = [run_length(pile) for pile in self.piles]
        self.packets = sum(map(bool, view.packets))

    def purpose(self, action: int) -> Purpose | None:
        if action >= DEAL:
            return Purpose.DEAL if ACTION_COUNT[action] else None  # it never undoes
        source, target = ACTION_SOURCE[action], ACTION_TARGET[action]
        pile, run = self.piles[source], self.runs[source]
        if target == JOKER:
            return Purpose.DIG_WITH_JOKER if run == 1 else None
        if target == EMPTY_PILE or not self.piles[target]:
            whole_run = target != EMPTY_PILE
            if whole_run and (source == JOKER or (run < len(pile) and not self._lies_in_order(source))):
                return Purpose.DIG_WITH_GAP
            leaves_a_card = not whole_run or run < len(pile)
            return Purpose.FILL_GAP if self.packets and leaves_a_card else None

        onto = self.piles[target][-1]
        count = onto.rank - pile[-1].rank
        joined = count + self.runs[target] if onto.suit == pile[-1].suit else 0
        if joined == RANKS and cannot_deal_again(self.packets, sum(map(len, self.piles)) - RANKS):
            return None
        if count < run:
            return Purpose.LENGTHEN_RUN if joined > run else None
        if joined:
            return Purpose.JOIN_SUIT
        if source == JOKER:
            return Purpose.FREE_JOKER
        return None if self._lies_in_order(source) else Purpose.STACK

    def _lies_in_order(self, place: int) -> bool:
        pile, run = self.piles[place], self.runs[place]
        return run < len(pile) and _follows(pile[-run - 1], pile[-run])

    def urgency(self, action: int) -> tuple[int, int]:
        """Among moves of one purpose: high cards first, then the pile that is nearest to empty."""
        if action >= DEAL:
            return 0, 0
        source = ACTION_SOURCE[action]
        pile, run = self.piles[source], self.runs[source]
        onto_a_card = ACTION_TARGET[action] < PILES and bool(self.piles[ACTION_TARGET[action]])
        return -pile[-run].rank * onto_a_card, len(pile) - run


class GreedyAgent:
    """Plays the move with the best `Purpose`, never back to a table that it has seen."""

    def __init__(self) -> None:
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("greedy", vars(self) | {"_guard": vars(self._guard)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = renamed(state)
        vars(self).update(state, _guard=CycleGuard.restored(state["_guard"]))

    def reset(self) -> None:
        self._guard = CycleGuard()
        self._dealing = False  # it has begun to fill the gaps for a deal, and must not open them again

    def act(self, view: View) -> int | None:
        table = _Table(view)
        purposes = {action: why for action in view.legal_actions() if (why := table.purpose(action))}
        ranked = sorted(
            purposes,
            key=lambda action: (
                self._dealing and purposes[action] < Purpose.FILL_GAP,
                purposes[action],
                table.urgency(action),
            ),
        )
        action = self._guard.choose(view, ranked, retrace=self._dealing)
        self._dealing = action is not None and purposes[action] is Purpose.FILL_GAP
        return action
