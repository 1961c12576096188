"""Behaviour cloning: learning the actions of a dataset, and its returns, without playing."""

from dataclasses import dataclass
from typing import Annotated, Any

from torch import Tensor
from torch.nn.functional import mse_loss

from spider_agents import Algorithm, Batch, Between, MaskedCategorical, OfflineData, RunSettings


class BC(Algorithm):
    """Masked behaviour cloning. To change it, subclass it and replace `loss` or any other method."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(RunSettings):
        dataset: str | None = None  # Without one, a benchmark records a teacher's games.
        batch_size: Annotated[int, Between(2, 2**24)] = 256
        learning_rate: Annotated[float, Between(1e-9, 1.0)] = 3e-3
        final_learning_rate: Annotated[float, Between(0.0, 1.0)] = 5e-5
        gamma: Annotated[float, Between(0.0, 1.0)] = 0.995
        value_weight: Annotated[float, Between(0.0, 100.0)] = 0.02
        max_grad_norm: Annotated[float, Between(1e-6, 1e9)] = 0.5

    supports_recurrent = False
    transient = ("data",)

    def setup(self) -> None:
        self.data = OfflineData(self.settings.dataset, self.network, self.settings.gamma, self.settings.seed)
        self.optimizer = self.make_optimizer()

    def update(self) -> None:
        """Take a gradient step on each of the next 16 batches."""
        settings = self.settings
        examples = self.data.read(self.steps, 16 * settings.batch_size)
        self.anneal(self.optimizer, settings.final_learning_rate)
        for start in range(0, len(examples), settings.batch_size):
            batch = examples[start : start + settings.batch_size]
            self.minimize(self.loss(batch), self.optimizer, settings.max_grad_norm)
        self.steps += len(examples)

    def loss(self, batch: Batch) -> Tensor:
        """Return the scalar to minimise. The batch has `observations`, `masks`, `actions` and `returns`."""
        logits, values = self.network(batch.observations, batch.masks)
        policy = MaskedCategorical(logits, batch.masks)
        imitation_loss = -policy.log_prob(batch.actions).mean()
        value_loss = mse_loss(values, batch.returns)
        self.log(imitation_loss=imitation_loss, value_loss=value_loss, agreement=policy.mode == batch.actions)
        return imitation_loss + self.settings.value_weight * value_loss

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"checksum": self.data.checksum()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.pop("checksum") != self.data.checksum():
            raise ValueError(f"it learned from other games than those now in {self.settings.dataset}")
        super().load_state_dict(state)
