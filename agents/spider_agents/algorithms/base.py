"""The base class of every algorithm, built in or not."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from spider_agents.algorithms.envs import TrainingEnvs
from spider_agents.algorithms.settings import EnvSettings, RunSettings
from spider_agents.models.devices import device_of
from spider_agents.models.masked_network import MaskedNetwork


class Algorithm:
    """Write `setup` and `update`. The run around them seeds, logs, stores checkpoints and evaluates.

    All that you set on `self` goes into each checkpoint, and is put back after `setup` when a run resumes.

    Attributes:
        settings: the run's settings, as an instance of `Settings` with the changes of `defaults`.
        network: the policy to train: `scores, values = self.network(observations, masks)`.
        games: the training envs, a `TrainingEnvs`.
        share_done: how much of the budget is spent, from 0 to 1, for schedules.
        steps: the budget spent before this update. The steps of `games` count by themselves; add any others.
        defaults: New settings, and other defaults for inherited ones.
        transient: The names of attributes to leave out of checkpoints, such as an open file.
        uses: Any of "search", "teacher" and "unseen cards" that it trains with. A benchmark ranks it apart.
        learns_q_values: Whether the network's scores stand for Q-values, or else for logits.
        supports_recurrent: Whether it carries a recurrent network's state from step to step.
    """

    Settings: ClassVar[type[RunSettings]] = EnvSettings
    defaults: ClassVar[Mapping[str, Any]] = {}
    transient: ClassVar[tuple[str, ...]] = ()
    uses: ClassVar[tuple[str, ...]] = ()
    learns_q_values: ClassVar[bool] = False
    supports_recurrent: ClassVar[bool] = True

    def __init__(self, settings: Any, network: MaskedNetwork, games: TrainingEnvs) -> None:
        self.settings, self.network, self.games = settings, network, games
        self.share_done, self.steps = 0.0, 0
        self._logged: dict[str, list[Any]] = {}

    def setup(self) -> None:
        """Make the optimiser, and whatever else lasts between updates. It runs again before a run resumes."""

    def update(self) -> Mapping[str, Any] | None:
        """Play some steps and learn from them. It may return numbers for the log, besides those of `log`."""
        raise NotImplementedError

    def log(self, **metrics: Any) -> None:
        """Log numbers or tensors. The log's row gets the mean of each, over all calls in this update."""
        for name, value in metrics.items():
            if isinstance(value, Tensor) and not value.numel():  # Its NaN would hide the other calls.
                continue
            mean = value.detach().mean(dtype=torch.float32) if isinstance(value, Tensor) else value
            self._logged.setdefault(name, []).append(mean)

    def make_optimizer(self) -> Optimizer:
        """Return Adam for the network, with the setting `learning_rate`."""
        if not any(each.requires_grad for each in self.network.parameters()):
            raise ValueError(f"{self.settings.policy} has no parameters to learn")
        fused = device_of(self.network).type in ("cpu", "cuda")
        return torch.optim.Adam(self.network.parameters(), self.settings.learning_rate, eps=1e-5, fused=fused)

    def anneal(self, optimizer: Optimizer, final_learning_rate: float) -> None:
        """Lower the learning rate in a straight line over the budget, and other groups' in proportion."""
        first = optimizer.defaults["lr"]
        learning_rate = first + (final_learning_rate - first) * self.share_done
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) / first * learning_rate
        self.log(learning_rate=learning_rate)

    def minimize(self, loss: Tensor, optimizer: Optimizer, max_grad_norm: float) -> None:
        """Take one step of the optimiser, with the gradient of `loss` clipped to this norm."""
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            given = f"one of shape {list(loss.shape)}" if isinstance(loss, Tensor) and loss.dim() else loss
            raise ValueError(f"a loss must be one number, as a tensor with a gradient, not {given}")
        optimizer.zero_grad()
        loss.backward()
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        nn.utils.clip_grad_norm_(parameters, max_grad_norm)
        optimizer.step()

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint needs, beside the network and the games."""
        left_out = ("settings", "network", "games", "share_done", "steps", "_logged", *self.transient)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def pop_logged(algorithm: Algorithm) -> dict[str, Any]:
    """Return the means of what `log` got since the last call."""
    logged, algorithm._logged = algorithm._logged, {}  # noqa: SLF001 (a method would be public)
    return {name: sum(values) / len(values) for name, values in logged.items()}
