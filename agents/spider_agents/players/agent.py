"""What an agent is."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Protocol

from spider_gym import Rules, View
from spider_gym.kernels import OBSERVATIONS
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of


class Agent(Protocol):
    def reset(self) -> None:
        """Called before each game."""

    def act(self, view: View) -> int | None:
        """An action, or None to resign."""


def own_rules(agent: Agent | None) -> Rules | None:
    """Return the rules that a model, or a search's own weights, learned under. Other agents have none."""
    return getattr(agent, "_own_rules", None)


def reduced(name: str, state: dict[str, Any]) -> tuple[Any, ...]:
    """Return what pickles a built-in agent as a call of `make`, so that no pickle names its private class."""
    return resolve_name("spider_agents:make"), (name,), state


class _FunctionAgent:
    keeps_nothing = True  # of a game, so threads may share it

    def __init__(self, policy: Callable[[Array, Array], Any], observation: str, prune: bool) -> None:
        self._policy, self._observation, self._prune = policy, observation, prune

    def __reduce__(self) -> tuple[Any, ...]:
        return from_policy, (self._policy,), vars(self)

    def reset(self) -> None:
        pass

    def act(self, view: View) -> Any:
        return self._policy(view.observation(self._observation), view.action_mask(self._prune))


def from_policy(
    policy: Callable[[Array, Array], Any], *, observation: str = "features", prune: bool = False
) -> Agent:
    """An agent that plays `policy(observation, mask)`, both as an env with these keywords gives them."""
    if not callable(policy):
        raise ValueError(f"policy must be a function of an observation and a mask, not {policy!r}")
    return _FunctionAgent(policy, one_of("observation", observation, OBSERVATIONS), flag("prune", prune))
