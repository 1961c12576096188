"""The networks that algorithms share. Each scores the legal actions of a batch, and values its tables."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.models.move_features.kernels import COMPACT, FEATURES, MOVE_ROW, describe
from spider_gym import layout
from spider_gym.kernels import ACTIONS, PILES
from spider_gym.support import Array

VALUE_SCALE = 4.0  # returns are of about this size, so the last layer's weights can stay small
ADVANTAGE_SCALE = 0.1  # so that scores are of one size as logits and as advantages, and `init` carries over
POOLING = 0.25  # of the sum over the piles


class Scores(NamedTuple):
    """One entry for each legal action, in the order of the masks; and a value for each game."""

    games: Tensor
    actions: Tensor
    scores: Tensor
    values: Tensor

    def dense(self, illegal: float) -> Tensor:
        """[games, 236]"""
        dense = self.scores.new_full((len(self.values), ACTIONS), illegal)
        return dense.index_put_((self.games, self.actions), self.scores)

    def best(self) -> Tensor:
        """The legal action of each game with the highest score."""
        return self.dense(-torch.inf).argmax(1)

    def q_values(self) -> Tensor:
        """The scores read as advantages: a game's best action is worth the game's value."""
        largest = self.scores.new_zeros(len(self.values)).scatter_reduce(
            0, self.games, self.scores, "amax", include_self=False
        )
        offsets = self.values.flatten() - ADVANTAGE_SCALE * largest
        return offsets.index_select(0, self.games) + ADVANTAGE_SCALE * self.scores


def check_untraced() -> None:
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        raise RuntimeError(
            "SpiderPolicy's networks cannot be traced or exported: they pick the legal moves and their "
            "features outside torch, so the graph would ignore its input"
        )


def legal_moves(masks: Array, device: torch.device) -> tuple[Tensor, Tensor]:
    check_untraced()
    games, actions = np.divmod(np.flatnonzero(masks), ACTIONS)
    return torch.as_tensor(games, device=device), torch.as_tensor(actions, device=device)


def as_features(observations: Tensor) -> Tensor:
    """From "features" or "compact"."""
    if observations.dtype != torch.uint8 and observations.shape[-1] != COMPACT:
        return observations.float()
    compact = observations.to(torch.uint8).numpy(force=True)
    return torch.from_numpy(layout.expand_compact(compact)).to(observations.device)


def layer(inputs: int, outputs: int, gain: float = 2**0.5) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class BuiltIn(nn.Module):
    """Its `forward` takes the masks as a NumPy array, and returns `Scores`."""

    @property
    def dtype(self) -> torch.dtype:
        """The precision of its weights, which `half` and `double` change."""
        return next(self.parameters()).dtype


def at_least_float32(outputs: Tensor) -> Tensor:
    """Return these in float32 at least, since half precision cannot hold the score of an illegal action."""
    return outputs if outputs.dtype == torch.float64 else outputs.float()


class Structured(BuiltIn):
    """Embeds all piles with one layer, pools them into a context, and scores only the legal moves."""

    __module__ = "spider_agents"

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pile = layer(FEATURES, width)
        self.context = layer(width + FEATURES, 2 * width)
        self.value_hidden, self.value = layer(2 * width, width), layer(width, 1, 0.1)
        self.move, self.move_context = layer(MOVE_ROW, width), layer(2 * width, width, 0.5)
        self.move_hidden, self.score = layer(width, width // 2), layer(width // 2, 1, 0.01)

    @property
    def width(self) -> int:
        return self.pile.out_features

    def forward(self, observations: Tensor, masks: Array) -> Scores:
        """masks: bool[n, 236]"""
        check_untraced()
        if observations.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "the structured network decodes its observation to whole numbers, so no gradient can reach "
                "one with requires_grad: detach it, or use network='mlp'"
            )
        dtype = torch.uint8 if observations.shape[-1] == COMPACT else torch.float32
        features = describe(np.ascontiguousarray(observations.detach().cpu().to(dtype)), masks)
        place = observations.device, self.pile.weight.dtype
        piles, tables, moves = (torch.from_numpy(array).to(*place) for array in features)
        games, actions = legal_moves(masks, observations.device)

        pooled = self.pile(piles.flatten(0, 1)).relu_().unflatten(0, (-1, PILES)).sum(1) * POOLING
        context = self.context(torch.cat([pooled, tables], 1)).relu_()
        values = self.value(self.value_hidden(context).relu_()) * VALUE_SCALE
        hidden = self.move(moves).add_(self.move_context(context).index_select(0, games)).relu_()
        scores = self.score(self.move_hidden(hidden).relu_()).squeeze(1)
        return Scores(games, actions, at_least_float32(scores), at_least_float32(values))


class Mlp(BuiltIn):
    """Two ordinary towers on the flat observation, with one output for each action id."""

    __module__ = "spider_agents"
    INPUTS = len(layout.FEATURE_NAMES)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score, self.value = (
            nn.Sequential(layer(self.INPUTS, width), nn.ReLU(), layer(width, width), nn.ReLU(), head)
            for head in (layer(width, ACTIONS, 0.01), layer(width, 1, 0.1))
        )

    def forward(self, observations: Tensor, masks: Array) -> Scores:
        games, actions = legal_moves(masks, observations.device)
        observations = as_features(observations).to(self.dtype)
        scores, values = self.score(observations)[games, actions], self.value(observations) * VALUE_SCALE
        return Scores(games, actions, at_least_float32(scores), at_least_float32(values))
