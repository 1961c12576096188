"""Any network as a trainee, through torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from spider_agents.models.any_network import legal_scores
from spider_agents.models.devices import device_of
from spider_agents.training.trainees.losses import VERDICT, Loss, judge_all
from spider_gym.support import Array


class Trainee:
    """Its methods take NumPy arrays, and return a VERDICT for each LESSON. Call them inside `at_work`."""

    def __init__(self, network: nn.Module, optimizer: Optimizer | None) -> None:
        self.network, self.optimizer = network, optimizer

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Before and after it, the network and the optimiser hold all that has been learned."""
        yield

    @torch.no_grad()
    def assess(self, observations: Array, masks: Array, lessons: Array) -> Array:
        """Dropout and batch norm act as they do in play."""
        if self.network.training:
            self.network.eval()
        return self._judge(observations, masks, lessons, Loss())[0]

    def descend(self, observations: Array, masks: Array, rows: Array, lessons: Array, loss: Loss) -> Array:
        """One step of the optimiser, on these rows of the observations and masks."""
        assert self.optimizer
        self.network.train()
        verdicts, parts = self._judge(observations[rows], masks[rows], lessons, loss)
        self.optimizer.zero_grad()
        terms = [(part * torch.from_numpy(gradient).to(part.device)).sum() for part, gradient in parts]
        (terms[0] + terms[1]).backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), loss.max_gradient_norm)
        self.optimizer.step()
        return verdicts

    def _judge(
        self, observations: Array, masks: Array, lessons: Array, loss: Loss
    ) -> tuple[Array, list[tuple[Tensor, Array]]]:
        """The verdicts; and the scores and the values, each with its gradient."""
        out = legal_scores(self.network, torch.from_numpy(observations).to(device_of(self.network)), masks)
        parts = out.scores, out.values.flatten()
        scores, values = (np.ascontiguousarray(part.numpy(force=True)) for part in parts)
        starts = np.searchsorted(out.games.numpy(force=True), np.arange(len(masks) + 1))
        verdicts, gradients = np.zeros(len(masks), VERDICT), (np.empty_like(scores), np.empty_like(values))
        judge_all(
            starts, out.actions.numpy(force=True), scores, values, lessons, loss, (verdicts, *gradients)
        )
        return verdicts, list(zip(parts, gradients, strict=True))
