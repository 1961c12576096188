"""The built-in networks. Each scores the legal actions of a batch of positions, and values them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from spider_agents.models.move_features import move_features
from spider_agents.models.move_features.kernels import COMPACT, FEATURES, MOVE_ROW
from spider_gym import layout
from spider_gym.kernels import ACTIONS, PILES, observation_space

VALUE_SCALE = 4.0  # returns are of about this size, so the last layer's weights can stay small
POOLING = 0.25  # of the sum over the piles


class Scores(NamedTuple):
    """The first three have an entry for each legal action, in the masks' order. `values` is [games, 1]."""

    games: Tensor
    actions: Tensor
    scores: Tensor
    values: Tensor

    def dense(self, illegal: float) -> Tensor:
        """Return the scores of all actions, [games, 236], with this score for the illegal ones."""
        dense = self.scores.new_full((len(self.values) * ACTIONS,), illegal)
        return dense.scatter_(0, self.games * ACTIONS + self.actions, self.scores).view(-1, ACTIONS)


def check_untraced() -> None:
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        raise RuntimeError(
            "SpiderPolicy's networks cannot be traced or exported: they pick the legal moves and their "
            "features outside torch, so the graph would ignore its input"
        )


def legal_moves(masks: Tensor) -> tuple[Tensor, ...]:
    """Return the game and the action of each legal move."""
    check_untraced()
    return masks.nonzero().unbind(1)


def as_features(observations: Tensor) -> Tensor:
    """Return "features" for a batch of "features" or "compact" observations, which may be revealed ones."""
    if observations.dtype != torch.uint8 and observations.shape[-1] != COMPACT:
        return observations.float()
    compact, device = observations.float(), observations.device
    with torch.autocast(device.type, enabled=False):  # Half precision cannot hold the score.
        numbers = compact[:, :COMPACT] @ torch.tensor(
            layout.COMPACT_TABLE, dtype=torch.float32, device=device
        )
    features = numbers * torch.tensor(layout.FEATURE_SCALES, device=device)
    if compact.shape[1] == COMPACT:
        return features
    highest = torch.tensor(observation_space("compact", True).high[COMPACT:], device=device)
    return torch.cat([features, compact[:, COMPACT:] / highest], 1)


def layer(inputs: int, outputs: int, gain: float = 2**0.5) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class BuiltIn(nn.Module):
    """A network whose `forward` returns `Scores`."""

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

    def forward(self, observations: Tensor, masks: Tensor) -> Scores:
        check_untraced()
        if observations.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                "the structured network decodes its observation to whole numbers, so no gradient can reach "
                "one with requires_grad: detach it, or use network='mlp'"
            )
        piles, table, counts, moves, actions = move_features(observations, masks)
        piles, table, moves = (each.to(self.pile.weight.dtype) for each in (piles, table, moves))
        games = torch.repeat_interleave(counts, output_size=len(actions))

        pooled = self.pile(piles.flatten(0, 1)).relu_().unflatten(0, (-1, PILES)).sum(1) * POOLING
        context = self.context(torch.cat([pooled, table], 1)).relu_()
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

    def forward(self, observations: Tensor, masks: Tensor) -> Scores:
        games, actions = legal_moves(masks)
        observations = as_features(observations).to(self.dtype)
        scores, values = self.score(observations)[games, actions], self.value(observations) * VALUE_SCALE
        return Scores(games, actions, at_least_float32(scores), at_least_float32(values))
