"""A privileged critic: its value sees the unseen cards. It exists in training only, and never acts."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from spider_agents.models.any_network import dense_scores, initial_state
from spider_agents.models.feature_extractor import cache_features, cached_features
from spider_agents.models.networks import layer
from spider_agents.models.raw_observations import as_features
from spider_gym import layout
from spider_gym.kernels import PACKETS, PILES, observation_space

_WIDTH = 64
_PILE_FEATURES = len(layout.PILE_FEATURE_NAMES)


@dataclass
class _Batch:
    """Counts the positions of all calls that lead to one backward pass, since a sequence takes many calls."""

    size: int = 0
    done: bool = False


class _AlsoMinimise(torch.autograd.Function):
    """Gives back `values`, and adds the batch's mean of `losses` to whatever loss is made of them."""

    @staticmethod
    def forward(context: Any, values: Tensor, losses: Tensor, batch: _Batch) -> Tensor:
        context.batch = batch
        batch.size += len(values)
        return values.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        context.batch.done = True
        return gradient, torch.full_like(gradient, 1 / context.batch.size), None


class _UnseenCards(nn.Module):
    """Computes what the cards that `reveal` appends to "features" add to a value, pile by pile."""

    def __init__(self) -> None:
        super().__init__()
        plain, revealed = (observation_space("features", reveal).shape[0] for reveal in (False, True))
        in_piles, in_packets = PILES * _PILE_FEATURES, 2 * PILES * PACKETS
        self._parts = [in_piles, plain - in_piles, revealed - plain - in_packets, in_packets]
        self.pile = layer(_PILE_FEATURES + (revealed - plain) // PILES, _WIDTH)
        self.value = nn.Sequential(layer(_WIDTH + self._parts[1], _WIDTH), nn.ReLU(), layer(_WIDTH, 1, 0.1))

    def forward(self, revealed: Tensor) -> Tensor:
        piles, table, face_down, packets = as_features(revealed).split(self._parts, 1)
        dealt_on = packets.unflatten(1, (PACKETS, PILES, 2)).transpose(1, 2).flatten(2)
        piles = torch.cat([piles.unflatten(1, (PILES, -1)), face_down.unflatten(1, (PILES, -1)), dealt_on], 2)
        values: Tensor = self.value(torch.cat([self.pile(piles).relu().sum(1) * 0.25, table], 1))
        return values.flatten()


class PrivilegedCritic(nn.Module):
    """Gives the policy's scores, with the values of a second network of its kind.

    Its observations are the plain ones followed by the revealed ones. The policy gets only the first.
    """

    def __init__(self, policy: nn.Module, twin: nn.Module, observation: str, value_weight: float) -> None:
        super().__init__()
        self.policy, self.twin, self._value_weight = policy, twin, value_weight
        self._plain = observation_space(observation).shape[0]
        # Revealed "features" are longer than those that the twin was written for.
        self.unseen = _UnseenCards() if observation != "cards" else None
        self._batch = _Batch()

    def train(self, mode: bool = True) -> Self:
        self._batch = _Batch()  # or a call that led to no loss would reach into the next update
        return super().train(mode)

    def first_states(self, count: int) -> Tensor:
        return torch.stack([initial_state(self.policy, count), initial_state(self.twin, count)], 1)

    def forward(self, observations: Tensor, masks: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        plain, revealed = observations[:, : self._plain], observations[:, self._plain :]
        seen = revealed[:, : self._plain]
        if features := cached_features(observations, masks):  # They do not depend on the unseen cards.
            plain = seen = cache_features(plain, masks, features)
        scores, own_values, *own = dense_scores(self.policy, plain, masks, *(each[:, 0] for each in state))
        _, values, *twins = dense_scores(self.twin, seen, masks, *(each[:, 1] for each in state))
        values = values if self.unseen is None else values + self.unseen(revealed)
        if values.requires_grad:  # the model keeps the policy's own value, so that learns the critic's
            self._batch = _Batch() if self._batch.done else self._batch
            losses = self._value_weight * (own_values - values.detach()).square()
            values = _AlsoMinimise.apply(values, losses, self._batch)
        return scores, values, *(torch.stack(pair, 1) for pair in zip(own, twins, strict=True))
