"""An optimiser's moments as named arrays, for a checkpoint."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from spider_agents.models.devices import to_array
from spider_gym.support import Array


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): torch.tensor(arrays[key]) for key in arrays if key.startswith(prefix)}


def optimizer_state(network: nn.Module, optimizer: Optimizer) -> dict[str, Array]:
    return {
        f"optimizer.{name}.{moment}": to_array(values)
        for name, weights in network.named_parameters()
        for moment, values in optimizer.state.get(weights, {}).items()
    }


def restore_optimizer(network: nn.Module, optimizer: Optimizer, arrays: dict[str, Array]) -> None:
    """The optimiser holds the network's parameters first, and in their order."""
    moments = (under(f"optimizer.{name}.", arrays) for name, _ in network.named_parameters())
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(enumerate(moments))})
