"""The built-in networks for the "cards" observation."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from spider_agents.models.feature_extractor import FeatureExtractor
from spider_agents.models.networks import POOLING, VALUE_SCALE, Mlp, dtype_of, layer
from spider_agents.models.raw_observations import check_raw
from spider_agents.models.scores import scatter
from spider_gym import layout
from spider_gym.kernels import PACKETS, PILES, RANKS, observation_space

_DEPTH, _RUNS = 20, 4  # cards read from the top of each pile, and the runs among them that are described
_PILE = 9 * _RUNS + 3 + 2 * PACKETS
_TABLE = PACKETS + 2 + len(layout.CARDS_COUNTERS)
_DIVISORS = [layout.FEATURE_DIVISORS[layout.FEATURE_NAMES.index(name)] for name in layout.CARDS_COUNTERS]
_OTHER_PLACES = layout.EMPTY_PILE + 2 - PILES  # the last is NOWHERE
_CARDS_SHAPE = observation_space("cards").shape
# Each game has a row for each pile, and a last one for any other source or target.
_SOURCE_ROWS, _TARGET_ROWS = (
    np.where((places >= 0) & (places < PILES), places, PILES)
    for places in (layout.ACTION_SOURCE, layout.ACTION_TARGET)
)


def _rank_and_suit(codes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ranks and suits of cards, with zeros for no card or an unknown one."""
    known = (codes > 0) & (codes < layout.UNKNOWN)
    return ((codes - 1) % RANKS + 1) * known, ((codes - 1) // RANKS % 4 + 1) * known


def _read(observations: Tensor) -> tuple[Tensor, Tensor]:
    """Return features of each pile, with the cards that deals will put on it, and of the table."""
    check_raw(observations[:1])
    piles = observations[:, layout.CARDS_PILES].unflatten(1, (PILES, -1))
    packets = observations[:, layout.CARDS_PACKETS].unflatten(1, (PACKETS, PILES)).transpose(1, 2)
    heights, face_down = (piles > 0).sum(2, keepdim=True), (piles > layout.REMEMBERED).sum(2, keepdim=True)
    at = heights - 1 - torch.arange(_DEPTH, device=piles.device)
    cards = piles.gather(2, at.clamp(min=0)) * (at >= 0)
    (rank, suit), (coming, _) = _rank_and_suit(cards), _rank_and_suit(packets)
    up = (cards > 0) & (cards <= layout.REMEMBERED)
    holds = (rank == rank.roll(1, 2) + 1) & up & (at < heights - 1)  # the card above it
    begins = ~(holds & (suit == suit.roll(1, 2)))  # a run; each face-down card counts as one
    in_run = begins.cumsum(2)[:, :, None] == torch.arange(1, _RUNS + 1, device=piles.device)[:, None]
    first = torch.stack(
        [up, cards > layout.REMEMBERED, holds, rank / RANKS, *(suit == n for n in range(1, 5))], 3
    )
    runs = in_run.float() @ torch.cat([first * begins[..., None], up[..., None] / 5], 3)
    columns = [runs.flatten(2), (begins & up).sum(2, keepdim=True) / 3, heights / RANKS, face_down / 3]
    columns += [coming / RANKS, (coming > 0) & (coming + 1 == rank[..., :1])]

    joker, counters = observations[:, layout.CARDS_JOKER, None], observations[:, layout.CARDS_JOKER + 1 :]
    rest = [packets[:, 0] > 0, joker > 0, _rank_and_suit(joker)[0] / RANKS]
    rest.append(counters / torch.tensor(_DIVISORS, device=piles.device))
    return torch.cat([each.float() for each in columns], 2), torch.cat([each.float() for each in rest], 1)


class StructuredCards(nn.Module):
    """Embeds all piles with one layer, and scores each legal move from its two places and the table."""

    __module__ = "spider_agents"

    def __init__(self, observation_space: Space[Any], width: int = 64) -> None:
        super().__init__()
        self.pile, self.context = layer(_PILE, width), layer(width + _TABLE, width)
        self.other_places = nn.Parameter(0.5 * torch.randn(_OTHER_PLACES, width))
        self.value = nn.Sequential(layer(width, width), nn.ReLU(), layer(width, 1, 0.1))
        self.score = nn.Sequential(layer(3 * width + 1, width), nn.ReLU(), layer(width, 1, 0.01))

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        games, actions = masks.nonzero().unbind(1)
        piles, table = (each.to(dtype_of(self)) for each in _read(observations))
        piles = self.pile(piles).relu()
        context = self.context(torch.cat([piles.sum(1) * 0.25, table], 1)).relu()
        places = torch.cat([piles, self.other_places.expand(piles.shape[0], -1, -1)], 1)
        source, target, count = (
            torch.tensor(column, device=actions.device)[actions]
            for column in (layout.ACTION_SOURCE, layout.ACTION_TARGET, layout.ACTION_COUNT)
        )
        moves = torch.cat(
            [places[games, source], places[games, target], context[games], count[:, None] / 5], 1
        )
        scores = scatter(self.score(moves.to(dtype_of(self))), games, actions, masks.shape[0])
        return scores, self.value(context).squeeze(1) * VALUE_SCALE


class MlpCards(Mlp):
    """Two ordinary towers on what `StructuredCards` reads of each pile."""

    __module__ = "spider_agents"
    INPUTS = PILES * _PILE + _TABLE

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        piles, table = _read(observations)
        return super().forward(torch.cat([piles.flatten(1), table], 1), masks)


class Afterstate(nn.Module):
    """Scores each legal move from its two piles, the whole position, and the position that it leads to.

    It reads `spider_gym.move_features`, and is strongest with those of "cards".
    """

    def __init__(self, observation_space: Space[Any], width: int = 128) -> None:
        super().__init__()
        columns: Sequence[Sized] = layout.PILE_COLUMNS, layout.TABLE_COLUMNS, layout.MOVE_COLUMNS
        if observation_space.shape == _CARDS_SHAPE:
            columns = layout.CARDS_PILE_COLUMNS, layout.CARDS_TABLE_COLUMNS, layout.CARDS_MOVE_COLUMNS
        pile, table, move = map(len, columns)
        self.extractor = FeatureExtractor()
        self.pile = layer(pile, width)
        self.context = nn.Sequential(
            layer(width + table, 2 * width, 1), nn.ReLU(), layer(2 * width, width), nn.ReLU()
        )
        self.value = nn.Sequential(layer(width, width), nn.ReLU(), layer(width, 1, 0.1))
        self.source, self.target = layer(width, width, 0.5), layer(width, width, 0.5)
        self.move, self.move_context = layer(move, width, 1), layer(width, width, 0.5)
        self.score = nn.Sequential(nn.ReLU(True), layer(width, width), nn.ReLU(True), layer(width, 1, 0.01))

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        features = self.extractor(observations, masks)
        if features.moves.shape[1] != self.move.in_features:
            raise ValueError(
                f"this network was not built for observations of the shape {list(observations.shape[1:])}: "
                "make the env with observation=model.observation"
            )
        piles, table, moves = (each.to(dtype_of(self)) for each in features[:3])
        piles = self.pile(piles).relu_()
        context = self.context(torch.cat([piles.sum(1) * POOLING, table], 1))

        shared = self.move_context(context)[:, None]
        sources = torch.cat([self.source(piles) + shared, shared], 1)
        targets = nn.functional.pad(self.target(piles), (0, 0, 0, 1))
        hidden = self.move(moves)
        for rows, by_action in ((sources, _SOURCE_ROWS), (targets, _TARGET_ROWS)):
            row = torch.tensor(by_action, device=hidden.device)[features.actions]
            hidden += rows.flatten(0, 1).index_select(0, features.games * (PILES + 1) + row)
        return features.scatter(self.score(hidden)), self.value(context).squeeze(1) * VALUE_SCALE
