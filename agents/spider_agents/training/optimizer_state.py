"""An optimiser's moments as named arrays, as the search's fits and earlier checkpoints hold them."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from spider_agents.models.devices import to_array
from spider_agents.models.tensor_file import under
from spider_gym.support import Array


def tensors_under(prefix: str, arrays: dict[str, Array]) -> dict[str, Tensor]:
    """Return the arrays whose names start with `prefix` as new tensors, by the rest of their names."""
    return {name: torch.tensor(array) for name, array in under(prefix, arrays).items()}


def optimizer_state(network: nn.Module, optimizer: Optimizer) -> dict[str, Array]:
    return {
        f"optimizer.{name}.{moment}": to_array(values)
        for name, weights in network.named_parameters()
        for moment, values in optimizer.state.get(weights, {}).items()
    }


def restore_optimizer(network: nn.Module, optimizer: Optimizer, arrays: dict[str, Array]) -> None:
    """Load the moments into an optimiser that holds the network's parameters first, and in their order."""
    moments = (tensors_under(f"optimizer.{name}.", arrays) for name, _ in network.named_parameters())
    optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(enumerate(moments))})
