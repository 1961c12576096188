"""The interface of an agent, and of one that plays many games at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

from spider_gym import Rules, View
from spider_gym.kernels import OBSERVATIONS, state_of
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of

RESIGN = -1  # In an array of actions, this stands for None.

# `policy(views, games)` returns a legal action or `RESIGN` for each game in progress. `views` holds the bytes
# of their views, a row for each, and `games` their indices in the batch. A game that ends is left out.
BatchPolicy = Callable[[Array, Array], Array]


class Agent(Protocol):
    """Any object with these two methods can play."""

    def reset(self) -> None:
        """Prepare for a new game."""

    def act(self, view: View) -> int | None:
        """Return an action, or None to resign."""


class BatchedAgent(ABC):
    """An agent that can also play many games side by side, with the same choices as its `act`."""

    @abstractmethod
    def batch_policy(self, rules: Rules, count: int) -> BatchPolicy:
        """Return a policy for `count` new games. It leaves the game that `act` is playing untouched."""


def act_alone(policy: BatchPolicy, view: View) -> int | None:
    """Return the action of a policy whose batch is one game, in the form that `act` returns it."""
    action = RESIGN if view.outcome else int(policy(state_of(view)[None], np.zeros(1, np.int64))[0])
    return None if action == RESIGN else action


def own_rules(agent: Agent | None) -> Rules | None:
    """Return the rules that a model, or a search's own weights, learned under. Other agents have none."""
    return getattr(agent, "_own_rules", None)


def reduced(name: str, state: dict[str, Any]) -> tuple[Any, ...]:
    """Return what pickles a built-in agent as a call of `make`, so that no pickle names its private class."""
    return resolve_name("spider_agents:make"), (name,), state


class _FunctionAgent:
    def __init__(self, policy: Callable[[Array, Array], Any], observation: str, prune: bool) -> None:
        self._policy, self._observation, self._prune = policy, observation, prune

    def __reduce__(self) -> tuple[Any, ...]:
        return from_policy, (self._policy,), vars(self)

    def reset(self) -> None:
        pass

    def act(self, view: View) -> Any:
        return self._policy(view.observation(self._observation), view.action_mask(self._prune))


def is_stateless(agent: Agent) -> bool:
    """Return whether the agent is known to remember nothing of its game, so that threads may share it."""
    return isinstance(agent, _FunctionAgent)


def from_policy(
    policy: Callable[[Array, Array], Any], *, observation: str = "features", prune: bool = False
) -> Agent:
    """Return an agent that plays `policy(observation, mask)`, given as by an env with these keywords."""
    if not callable(policy):
        raise ValueError(f"policy must be a function of an observation and a mask, not {policy!r}")
    return _FunctionAgent(policy, one_of("observation", observation, OBSERVATIONS), flag("prune", prune))
