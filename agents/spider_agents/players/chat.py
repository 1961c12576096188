"""A language model as an agent."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from spider_agents.players.agent import Agent
from spider_gym import View
from spider_gym.kernels import Conversation, Messages
from spider_gym.support.checks import flag, whole_number

MAX_CONCURRENCY = 1024


class ChatAgent:
    def __init__(self, function: Callable[[Messages], str], legal_moves: bool, concurrency: int) -> None:
        self.function, self.concurrency = function, concurrency
        self.conversation = Conversation(legal_moves)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_chat, (self.function,), vars(self) | {"conversation": asdict(self.conversation)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, conversation=Conversation(**state["conversation"]))

    def reset(self) -> None:
        self.conversation = Conversation(self.conversation.legal_moves)

    def act(self, view: View) -> int | None:
        if view.outcome or self.conversation.lost:
            return None
        return self.conversation.read(view, self.function(self.conversation.messages(view)))


def from_chat(
    function: Callable[[Messages], str], *, legal_moves: bool = True, concurrency: int = 1
) -> Agent:
    """Return an agent that plays the replies of `function(messages)`, read as `TextEnv` reads them.

    The messages are the rules, with the role "system", and one observation, with the role "user". After ten
    illegal or unreadable replies in a row the agent resigns. `evaluate` plays `concurrency` games at once,
    and then calls the function from as many threads.
    """
    if not callable(function):
        raise ValueError(f"function must be a function from chat messages to a reply, not {function!r}")
    concurrency = whole_number("concurrency", concurrency, 1, MAX_CONCURRENCY)
    return ChatAgent(function, flag("legal_moves", legal_moves), concurrency)
