"""Choosing deals, and an agent playing them."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from spider_agents.evaluation.results import GameResult
from spider_agents.players.agent import Agent
from spider_agents.players.scored import ScoredAgent
from spider_agents.support.clock import cpu_time
from spider_gym import TEST_DEALS, Event, Game
from spider_gym.kernels import deal_number
from spider_gym.support.checks import at_most, whole_number

Played = tuple[GameResult, bytes]  # and the actions

DEFAULT_GAMES = 1000

_turns: WeakValueDictionary[int, Any] = WeakValueDictionary()
_turns_lock = RLock()


def chosen_deals(games: int | None, deals: Iterable[int] | None) -> Sequence[int]:
    """The first `games` test deals, or `deals`."""
    if deals is None:
        return range(whole_number("games", DEFAULT_GAMES if games is None else games, 1, len(TEST_DEALS)))
    if games is not None:
        raise ValueError("give games or deals, not both")
    if isinstance(deals, str) or not isinstance(deals, Iterable):
        raise ValueError(f"deals must be deal numbers, such as range(1000), not {deals!r}")
    numbers = [deal_number(deal) for deal in at_most("deals", deals, len(TEST_DEALS))]
    if not numbers:
        raise ValueError("deals is empty")
    return numbers


class _Tally:
    def __init__(self, game: Game) -> None:
        self.game, self.over = game, bool(game.outcome)
        self._actions, self._undos, self._illegal = bytearray(), 0, 0

    def play(self, action: Any) -> None:
        if action is None:
            self.over = True
            return
        try:
            step = self.game.step(action)
        except ValueError as error:
            raise ValueError(f"the agent chose no action, on deal {self.game.deal}: {error}") from None
        self._actions.append(int(action))
        self._undos += int(step.events[Event.UNDO])
        self._illegal += step.illegal
        self.over = bool(step.outcome)

    def played(self, cpu_seconds: float) -> Played:
        game = self.game
        ending = game.outcome.name.lower() if game.outcome else "resigned"
        counts = game.score, game.time, game.joker_used, self._undos, self._illegal
        return GameResult(game.deal, ending, *counts, cpu_seconds), bytes(self._actions)


def _turn(agent: Agent) -> Any:
    """An agent remembers its game, so threads that share one take turns, a game at a time."""
    with _turns_lock:
        return (
            nullcontext() if getattr(agent, "keeps_nothing", False) else _turns.setdefault(id(agent), RLock())
        )


def play(agent: Agent, game: Game) -> Played:
    with _turn(agent):
        started, tally = cpu_time(), _Tally(game)
        agent.reset()
        while not tally.over:
            tally.play(agent.act(game.view()))
        return tally.played(cpu_time() - started)


def play_all(agent: Agent, games: Sequence[Game]) -> list[Played]:
    """Side by side, if the agent can. The games then share the time equally."""
    if not isinstance(agent, ScoredAgent):
        return [play(agent, game) for game in games]
    started, tallies = cpu_time(), [_Tally(game) for game in games]
    going = {tally: agent.for_another_game() for tally in tallies}
    while going := {tally: player for tally, player in going.items() if not tally.over}:
        actions = agent.act_on_all([tally.game.view() for tally in going], list(going.values()))
        for tally, action in zip(going, actions, strict=True):
            tally.play(action)
    seconds = (cpu_time() - started) / len(games)
    return [tally.played(seconds) for tally in tallies]
