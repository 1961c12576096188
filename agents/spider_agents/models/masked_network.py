"""A model as a plain torch module, and a plain torch module as a model."""

from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from spider_agents.models import WIDTHS
from spider_agents.models.any_network import check_same, dense_scores, initial_state
from spider_agents.models.devices import weights_of
from spider_agents.models.model import Model, ModelAgent, rebuilt
from spider_agents.players.agent import Agent
from spider_gym import Rules


class MaskedNetwork(nn.Module):
    """`network` with the masks applied. `load_model` returns one, and an `Algorithm` trains one."""

    __module__ = "spider_agents"

    def __init__(self, model: Model, critic: Any = None) -> None:
        """A privileged `critic` calls the network for its scores, and gives its own values."""
        super().__init__()
        self.network, self._critic, self._about = model.network, critic, model[1:]
        self.train(model.network.training)

    def forward(self, observations: Any, masks: Any, *state: Tensor) -> tuple[Tensor, ...]:
        """Scores [n, 236], of which the illegal ones are -1e8, and values [n]; with memory, the state too."""
        return dense_scores(self._critic or self.network, observations, masks, *state)

    def initial_state(self, count: int) -> Tensor:
        """For a network with memory: its state at the start of so many games."""
        return self._critic.first_states(count) if self._critic else initial_state(self.network, count)

    @property
    def observation(self) -> str:
        return model_of(self).observation

    @property
    def prune(self) -> bool:
        """Whether it learned with pruned masks."""
        return model_of(self).prune

    @property
    def rules(self) -> Rules:
        return model_of(self).rules

    def agent(self) -> Agent:
        """It plays a copy of the weights as they are now."""
        return ModelAgent(model_of(self)._replace(network=deepcopy(self.network).eval()))


def model_of(masked: MaskedNetwork) -> Model:
    return Model(masked.network, *masked._about)  # noqa: SLF001 (a method would be public)


def trained_module(masked: MaskedNetwork) -> nn.Module:
    return masked._critic or masked.network  # noqa: SLF001


def check_rebuilds(model: Model) -> None:
    """A file that could not be loaded is better refused while its model is still there."""
    weights = weights_of(model.network)
    copy = rebuilt(model.policy, model.width, model.observation, model.policy_kwargs, weights, "this model")
    if model.policy not in WIDTHS:  # a built-in one holds only its weights, though perhaps in half precision
        check_same(model.network, copy, model.observation)
