"""The built-in networks. Each has the constructor and the `forward` of a user's network."""

from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from spider_agents.models.feature_extractor import FeatureExtractor
from spider_agents.models.raw_observations import as_features
from spider_gym import layout

VALUE_SCALE = 4.0  # returns are of about this size, so the last layer's weights can stay small
POOLING = 0.25  # of the sum over the piles


def layer(inputs: int, outputs: int, gain: float = 2**0.5) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def dtype_of(network: nn.Module) -> torch.dtype:
    """Return the precision of a network's weights, which `half` and `double` change."""
    return next(network.parameters()).dtype


class Structured(nn.Module):
    """Embeds all piles with one layer, pools them into a context, and scores only the legal moves.

    It reads `spider_gym.move_features`. To change it, subclass it and replace a layer or `forward`.
    """

    def __init__(self, observation_space: Space[Any], width: int = 32) -> None:
        super().__init__()
        self.extractor = FeatureExtractor()
        self.pile = layer(len(layout.PILE_COLUMNS), width)
        self.context = layer(width + len(layout.TABLE_COLUMNS), 2 * width)
        self.value_hidden, self.value = layer(2 * width, width), layer(width, 1, 0.1)
        self.move, self.move_context = layer(len(layout.MOVE_COLUMNS), width), layer(2 * width, width, 0.5)
        self.move_hidden, self.score = layer(width, width // 2), layer(width // 2, 1, 0.01)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        features = self.extractor(observations, masks)
        piles, table, moves = (each.to(dtype_of(self)) for each in features[:3])
        pooled = self.pile(piles).relu().sum(1) * POOLING
        context = self.context(torch.cat([pooled, table], 1)).relu()
        values = self.value(self.value_hidden(context).relu()) * VALUE_SCALE
        hidden = self.move_context(context).index_select(0, features.games).add_(self.move(moves)).relu_()
        return features.scatter(self.score(self.move_hidden(hidden).relu())), values.squeeze(1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._modules.setdefault("extractor", FeatureExtractor())  # Pickles of version 0.2.0 lack it.


class Mlp(nn.Module):
    """Two ordinary towers on the flat observation, with one output for each action id."""

    __module__ = "spider_agents"
    INPUTS = len(layout.FEATURE_NAMES)

    def __init__(self, observation_space: Space[Any], width: int = 256) -> None:
        super().__init__()
        self.score, self.value = (
            nn.Sequential(layer(self.INPUTS, width), nn.ReLU(), layer(width, width), nn.ReLU(), head)
            for head in (layer(width, len(layout.ACTION_SOURCE), 0.01), layer(width, 1, 0.1))
        )

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        observations = as_features(observations).to(dtype_of(self))
        return self.score(observations), self.value(observations).squeeze(1) * VALUE_SCALE
