"""Choosing deals, and letting an agent play them one at a time or in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from spider_agents.evaluation.results import GameResult
from spider_agents.players.agent import RESIGN, Agent, BatchedAgent, is_stateless
from spider_agents.players.chat import ChatAgent
from spider_agents.players.random import RandomAgent
from spider_agents.support.clock import cpu_time
from spider_gym import TEST_DEALS, Event, Game, Outcome, Rules
from spider_gym.kernels import GAME, PLAYING, UNDO, conceal, deal_number, kernel, play, state_of, struct_of
from spider_gym.support import Array
from spider_gym.support.checks import at_most, whole_number

Played = tuple[GameResult, bytes]  # a game's result and its actions
OnMove = Callable[[int], None]  # It gets the number of games that have ended.

DEFAULT_GAMES = 1000
DEFAULT_BATCH_SIZE = 500
MAX_BATCH_SIZE = 10_000
SMALLEST_CHUNK = 10

_STATE_BYTES = GAME.itemsize
_ENDINGS = [outcome.name.lower() if outcome else "resigned" for outcome in Outcome]

_agent_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_agent_locks_lock = RLock()


def chosen_deals(games: int | None, deals: Iterable[int] | None) -> Sequence[int]:
    """Return the first `games` test deals, or `deals`."""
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


def checked_batch_size(batch_size: int) -> int:
    return whole_number("batch_size", batch_size, 1, MAX_BATCH_SIZE)


def chunk_size(agent: Agent, batch_size: int) -> int:
    """Return the number of games in a chunk: ten, or for a batched agent the whole batches that cover ten.

    A chunk is the unit of work of a job, and gets a new agent with a seed of its own. Its size does not
    depend on the number of jobs, so neither does any game.
    """
    size = batch_size if isinstance(agent, BatchedAgent) else 1
    return size * -(-SMALLEST_CHUNK // size)


def play_deals(
    agent: Agent,
    rules: Rules,
    deals: Sequence[int | Game],
    batch_size: int = DEFAULT_BATCH_SIZE,
    on_move: OnMove = lambda ended: None,
) -> Iterator[Played]:
    """Yield the agent's game on each deal, or from a copy of each `Game`, in order.

    A batched agent plays `batch_size` games side by side, and `on_move` is called before each of its moves.
    A batch is only yielded whole, because the games that end first are no fair sample of it.
    """
    if not isinstance(agent, BatchedAgent):
        for deal in deals:
            with _lock_of(agent):
                played = play_one(agent, new_game(rules, deal))
            yield played
        return
    for start in range(0, len(deals), batch_size):
        with _lock_of(agent):
            batch = _play_batch(agent, rules, deals[start : start + batch_size], start, on_move)
        yield from batch


def new_game(rules: Rules, start: int | Game) -> Game:
    return start.copy() if isinstance(start, Game) else Game(rules, start)


def _lock_of(agent: Any) -> Any:
    """Return the lock by which threads that share an agent take turns, a game or a batch at a time."""
    with _agent_locks_lock:
        return nullcontext() if is_stateless(agent) else _agent_locks.setdefault(id(agent), RLock())


def play_one(agent: Agent, game: Game, clock: Callable[[], float] = cpu_time) -> Played:
    started = clock()
    if isinstance(agent, RandomAgent):
        actions = agent.play_to_end(game)
        undos, illegal = actions.count(UNDO), 0
    else:
        actions, undos, illegal = _step_to_end(agent, game)
    counts = game.score, len(actions), game.joker_used, undos, illegal
    unreadable = agent.conversation.unreadable if isinstance(agent, ChatAgent) else 0
    return GameResult(game.deal, _ENDINGS[game.outcome], *counts, clock() - started, unreadable), actions


def _step_to_end(agent: Agent, game: Game) -> tuple[bytes, int, int]:
    """Play until the game ends or the agent resigns. Return the actions, the undos and the illegal ones."""
    actions, undos, illegal, outcome = bytearray(), 0, 0, game.outcome
    agent.reset()
    while not outcome and (action := agent.act(game.view())) is not None:
        try:
            step = game.step(action)
        except ValueError as error:
            raise ValueError(f"the agent chose no action, on deal {game.deal}: {error}") from None
        actions.append(int(action))
        undos, illegal, outcome = undos + int(step.events[Event.UNDO]), illegal + step.illegal, step.outcome
    return bytes(actions), undos, illegal


@kernel
def _write_views(states: Array, games: Array, views: Array) -> None:
    """Copy these games to `views` without their unseen cards and their deals' numbers."""
    for i, game in enumerate(games):
        state, view = states[game], views[i]
        for at in range(_STATE_BYTES):
            view[at] = state[at]
        conceal(struct_of(view))


@kernel
def _step_games(states: Array, games: Array, actions: Array, played: Array) -> int:
    """Play and record the actions. Move the games that go on to the front of `games`, and count them."""
    count = 0
    for i, game in enumerate(games):
        if actions[i] != RESIGN:
            g = struct_of(states[game])
            play(g, actions[i])
            played[game], games[count] = actions[i], game
            count += g.outcome == PLAYING
    return count


def _play_batch(
    agent: BatchedAgent, rules: Rules, deals: Sequence[int | Game], ended_before: int, on_move: OnMove
) -> list[Played]:
    """Play these deals side by side. The games share the CPU time equally."""
    policy = agent.batch_policy(rules, len(deals))
    started = cpu_time()
    states = np.array([state_of(new_game(rules, deal)) for deal in deals])
    clocks = states.view(GAME)["time"][:, 0].tolist()
    games, buffer, steps = np.arange(len(deals), dtype=np.int64), np.empty_like(states), []
    while len(games):
        on_move(ended_before + len(deals) - len(games))
        _write_views(states, games, views := buffer[: len(games)])
        steps.append(np.zeros(len(deals), np.uint8))
        games = games[: _step_games(states, games, policy(views, games), steps[-1])]

    ends = states.view(GAME)[:, 0][["deal", "outcome", "score", "time", "joker_used"]].tolist()
    all_actions, seconds = np.stack(steps, 1), (cpu_time() - started) / len(deals)
    results = []
    for clock, (deal, outcome, score, time, joker_used), row in zip(clocks, ends, all_actions, strict=True):
        actions = row[: time - clock].tobytes()
        counts = score, len(actions), joker_used, actions.count(UNDO), 0
        results.append((GameResult(deal, _ENDINGS[outcome], *counts, seconds), actions))
    return results
