"""An agent plays a game, or many."""

from collections.abc import Sequence
from contextlib import nullcontext
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from spider_agents.clock import cpu_time
from spider_agents.experiments.results import GameResult
from spider_agents.players.agent import Agent
from spider_agents.players.scored import ScoredAgent
from spider_agents.players.trail import Trail
from spider_gym import Event, Game

Played = tuple[GameResult, bytes]  # and the actions

_turns: WeakValueDictionary[int, Any] = WeakValueDictionary()
_turns_lock = RLock()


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
    going = {tally: Trail() for tally in tallies}
    while going := {tally: trail for tally, trail in going.items() if not tally.over}:
        actions = agent.act_on_all([tally.game.view() for tally in going], list(going.values()))
        for tally, action in zip(going, actions, strict=True):
            tally.play(action)
    seconds = (cpu_time() - started) / len(games)
    return [tally.played(seconds) for tally in tallies]
