"""A model as a plain torch module, and a plain torch module as a model."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from spider_agents.models import WIDTHS
from spider_agents.models.any_network import (
    check_same,
    dense_scores,
    initial_state,
    is_recurrent,
    legal_policy,
    q_values,
)
from spider_agents.models.categorical import MaskedCategorical
from spider_agents.models.devices import device_of
from spider_agents.models.feature_extractor import cache_features, extract, has_extractor
from spider_agents.models.model import Model, ModelAgent, rebuilt
from spider_agents.players.agent import Agent
from spider_gym import Rules
from spider_gym.kernels import observation_space


class MaskedNetwork(nn.Module):
    """`network` with the masks applied. `load_model` returns one, and an `Algorithm` trains one."""

    __module__ = "spider_agents"

    def __init__(self, model: Model, critic: Any = None) -> None:
        """A privileged `critic` calls the network for its scores, and gives its own values."""
        super().__init__()
        self.network, self._critic, self._about = model.network, critic, model[1:]
        self.train(model.network.training)

    def forward(self, observations: Any, masks: Any, *state: Tensor) -> tuple[Tensor, ...]:
        """Return scores [n, 236], with -1e8 for illegal actions, values [n], and any recurrent state."""
        if self._critic:
            return self._critic(torch.as_tensor(observations, device=device_of(self)), masks, *state)
        return dense_scores(self.network, observations, masks, *state)

    def policy(self, observations: Tensor, masks: Tensor, *state: Tensor) -> tuple[Any, ...]:
        """Return the distribution over the legal actions in place of the scores that `forward` returns."""
        if not self._critic:
            return legal_policy(self.network, observations, masks, *state)
        scores, *others = self(observations, masks, *state)
        return MaskedCategorical(scores, masks), *others

    def q_values(self, observations: Any, masks: Any) -> Tensor:
        """Return the Q-values [n, 236] that DQN reads from the scores and values."""
        return q_values(*self(observations, masks))

    def with_features(self, observations: Tensor, masks: Tensor) -> Tensor:
        """Return the observations, with their move features if the network reads them and they are costly.

        A `Batch` keeps them. They are costly for "cards", and on any device but the CPU. Otherwise it is
        quicker to compute them again for each minibatch.
        """
        cheap = observations.device == torch.device("cpu") and self.observation != "cards"
        if cheap or not has_extractor(self.network):
            return observations
        plain = observations[:, : observation_space(self.observation).shape[0]]
        return cache_features(observations, masks, extract(plain, masks))

    @property
    def is_recurrent(self) -> bool:
        return is_recurrent(self.network)

    def initial_state(self, count: int) -> Tensor:
        """Return a recurrent network's state at the start of so many games."""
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
        """Return an agent that plays a copy of the weights as they are now."""
        return ModelAgent(model_of(self)._replace(network=deepcopy(self.network).eval()))


def model_of(masked: MaskedNetwork) -> Model:
    return Model(masked.network, *masked._about)  # noqa: SLF001 (a method would be public)


def check_rebuilds(model: Model) -> None:
    """Check that the model's file would load, while the model is still there to be mended."""
    weights = model.arrays()
    copy = rebuilt(model.policy, model.width, model.observation, model.policy_kwargs, weights, "this model")
    if model.policy not in WIDTHS:  # a built-in one holds only its weights, though perhaps in half precision
        check_same(model.network, copy, model.observation)
