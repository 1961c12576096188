"""What an agent is."""

from collections.abc import Callable
from typing import Any, Protocol

from spider_gym import View
from spider_gym.kernels import OBSERVATIONS
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of


class Agent(Protocol):
    def reset(self) -> None:
        """Called before each game."""

    def act(self, view: View) -> int | None:
        """An action, or None to resign."""


class _FunctionAgent:
    keeps_nothing = True  # of a game, so threads may share it

    def __init__(self, policy: Callable[[Array, Array], Any], observation: str, prune: bool) -> None:
        self._policy, self._observation, self._prune = policy, observation, prune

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
