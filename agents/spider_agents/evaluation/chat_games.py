"""A language model's games, several of which may wait on a server at once."""

import time
from collections.abc import Generator, Sequence
from queue import SimpleQueue
from threading import Event, Thread

from spider_agents.evaluation.playing import Played, new_game, play_deals, play_one
from spider_agents.players.chat import ChatAgent
from spider_agents.support.stopping import Interrupted
from spider_gym import Game, Rules
from spider_gym.kernels import Messages
from spider_gym.support.files import notify


def play_at_once(
    agent: ChatAgent, rules: Rules, deals: Sequence[int | Game]
) -> Generator[tuple[int, Played], None, None]:
    """Yield each game with its index as soon as it ends.

    After an error no game starts, but those in progress go on, since their moves have been paid for.
    Once the generator is closed, no further request is made.
    """
    if agent.concurrency == 1:  # A local model may need the thread that made it.
        yield from enumerate(play_deals(agent, rules, deals))
        return
    waiting, closed, errors = enumerate(deals), Event(), list[BaseException]()
    ended: SimpleQueue[tuple[int, Played] | None] = SimpleQueue()

    def ask(messages: Messages) -> str:
        if closed.is_set():
            raise Interrupted
        return agent.function(messages)

    def work() -> None:
        own = ChatAgent(ask, agent.conversation.legal_moves, 1)
        try:
            while not errors and (game := next(waiting, None)):
                ended.put((game[0], play_one(own, new_game(rules, game[1]), time.thread_time)))
        except BaseException as error:
            errors.append(error)
            if error is errors[0] and not closed.is_set():
                notify(f"a game failed with {type(error).__name__}, so only those in progress go on")
        finally:
            ended.put(None)

    # Unlike those of an executor, these threads do not hold up Ctrl-C until the server answers.
    threads = [Thread(target=work, daemon=True) for _ in deals[: agent.concurrency]]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            yield from iter(ended.get, None)
    finally:
        closed.set()
    if errors:
        raise errors[0]
