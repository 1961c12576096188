"""A network on the observation alone. It compares the piles in torch, so it runs and exports as one graph."""

from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn
from torch.nn.functional import pad

from spider_agents.models.networks import POOLING, VALUE_SCALE, dtype_of, layer
from spider_agents.models.raw_observations import as_features
from spider_agents.models.scores import scatter
from spider_gym import layout

PILES, RANKS = 10, 13
JOKER, OTHER, PLACES = 10, 11, 12  # OTHER has no cards. It stands for an empty pile, a packet and nowhere.
PLACE_INPUTS, MOVE_INPUTS = 37, 17
COLUMN = {name: index for index, name in enumerate(layout.FEATURE_NAMES)}
TABLE = [COLUMN[f"packet{k}_left"] for k in range(5)]
TABLE += [COLUMN[name] for name in ("joker_free", "joker_used", "completed", "empty_bonuses", "undos")]
TABLE += [COLUMN["time_left"], COLUMN["last_revealed"]]


def count_equal(cards: Tensor, among: Tensor) -> Tensor:
    """Return how often each of `cards` [n, places, runs] occurs in `among` [n, places]. Zero is no card."""
    counts = among.new_zeros(among.shape[0], 5 * 16).scatter_add(1, among, (among > 0).long())
    return counts.gather(1, cards.flatten(1)).view_as(cards)


class Relational(nn.Module):
    """Compares each pile's runs with the others, and scores each legal move from its two places.

    Its layers are those of `Structured`. It takes "features" or "compact" observations, not normalised.
    """

    divisors: Tensor
    actions: Tensor

    def __init__(self, observation_space: Space[Any], width: int = 32) -> None:
        super().__init__()
        actions = [layout.ACTION_SOURCE.tolist(), layout.ACTION_TARGET.tolist(), layout.ACTION_COUNT.tolist()]
        for name, numbers in (("divisors", layout.FEATURE_DIVISORS), ("actions", actions)):
            self.register_buffer(name, torch.tensor(numbers, device="cpu").long(), persistent=False)
        self.pile = layer(PLACE_INPUTS, width)
        self.context = layer(width + PLACE_INPUTS + len(TABLE) + 2, 2 * width)
        self.value_hidden, self.value = layer(2 * width, width), layer(width, 1, 0.1)
        self.move = layer(2 * PLACE_INPUTS + MOVE_INPUTS, width)
        self.move_context = layer(2 * width, width, 0.5)
        self.move_hidden, self.score = layer(width, width // 2), layer(width // 2, 1, 0.01)

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        observations = as_features(observations)
        numbers = (observations * self.divisors).round().long()
        games, actions = masks.nonzero().unbind(1)
        places, tops = self.compare_places(numbers)
        moves = self.describe_moves(numbers, places, tops, games, actions)
        empty_piles = (tops[:, :PILES, :1] == 0).sum(1).clamp(max=3)
        cards = places[:, :PILES, :2].sum((1, 2))[:, None]  # face down and face up
        table = torch.cat([places[:, JOKER], observations[:, TABLE], empty_piles / 2, cards / 10], 1)
        piles, table, moves = (each.to(dtype_of(self)) for each in (places[:, :PILES], table, moves))

        context = self.context(torch.cat([self.pile(piles).relu().sum(1) * POOLING, table], 1)).relu()
        values = self.value(self.value_hidden(context).relu()) * VALUE_SCALE
        hidden = self.move_context(context).index_select(0, games).add_(self.move(moves)).relu_()
        scores = self.score(self.move_hidden(hidden).relu())
        return scatter(scores, games, actions, masks.shape[0]), values.squeeze(1)

    def compare_places(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Return each place's inputs, and the numbers of its top run that moves depend on."""
        piles = numbers[:, : COLUMN["packet0_left"]].unflatten(1, (PILES, -1))
        joker = numbers[:, None, COLUMN["joker_rank"] : COLUMN["joker_suit"] + 1]
        joker = pad(torch.cat([joker, joker[..., :1].sign()], 2), (5, 8, 0, 1))  # as a run of one card
        sizes, runs, _ = torch.cat([piles, joker], 1).split([5, 9, 2], 2)
        face_down, run_count = sizes[..., :1], sizes[..., 2:3]
        rank, suit, length = runs.unflatten(2, (3, 3)).unbind(3)  # of the top three runs' lowest cards
        card = 16 * suit + rank  # So `card + length` is the card that the run fits on in its suit.

        inputs = [sizes / 5, rank / RANKS, length / 6]
        for lowest in (rank, card):  # in any suit, and then in the run's own
            wanted = lowest + length
            inputs.append(count_equal(wanted, lowest[:, :PILES, 0]) > 0)  # The run fits on some pile.
            inputs.append(count_equal(lowest, wanted[..., 0]) > 0)  # Some top run fits on it.
        above = (rank + length)[..., :2]
        in_order = (above == rank[..., 1:]) & (above > 0)  # The run lies on the next higher rank.
        unordered = above[..., 0] * ~in_order[..., 0]
        inputs.append(count_equal(rank, unordered) > 0)  # A top run that is not in order fits on it.
        inputs.append(count_equal(rank, above[:, JOKER, :1]) > 0)  # The joker's card does.
        inputs += [in_order, above > RANKS, count_equal(rank[..., :1], rank[:, :PILES, 0]) > 1]
        inputs += [face_down == 0, run_count == 1, rank[..., :1] == 0]
        tops = torch.cat([rank[..., :1], card[..., :1], length[..., :1], face_down, run_count], 2)
        return torch.cat([each.float() for each in inputs], 2), tops

    def describe_moves(
        self, numbers: Tensor, places: Tensor, tops: Tensor, games: Tensor, actions: Tensor
    ) -> Tensor:
        """Return the inputs of each legal action: those of its two places, and what it does."""
        source, target, count = self.actions[:, actions]
        ends = [PLACES * games + end.where((end >= 0) & (end <= JOKER), OTHER) for end in (source, target)]
        rank, card, length, face_down, run_count = tops.flatten(0, 1).index_select(0, ends[0]).T
        onto_rank, onto_card, onto_length, _, _ = tops.flatten(0, 1).index_select(0, ends[1]).T
        last = numbers[:, COLUMN["last_source"] : COLUMN["last_count"] + 1].index_select(0, games)
        last_source, last_target, last_count = last[:, 0] - 1, last[:, 1] - 1, last[:, 2]

        onto = onto_rank > 0
        count = count.where(count > 0, (onto_rank - rank).where(onto, length))
        whole, joins = count == length, onto & (onto_card == card + count)
        joined, bares = count + joins * onto_length, whole & (run_count == 1)
        inputs = [onto, whole, joins, bares & (face_down > 0), bares & (face_down == 0), joined == RANKS]
        inputs += [count / 6, joined / 6, (joined - length) / 6, rank + count > RANKS]
        inputs += [source == JOKER, target == JOKER, source > JOKER, source == layout.NOWHERE]
        inputs += [source == last_source, target == last_source]
        inputs.append((source == last_target) & (count == last_count))  # These cards have just moved.
        own = torch.stack([each.float() for each in inputs], 1)
        return torch.cat([*(places.flatten(0, 1).index_select(0, end) for end in ends), own], 1)
