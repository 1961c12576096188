"""A network and its optimiser as named arrays, for a checkpoint."""

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from spider_gym.support import Array


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): torch.tensor(arrays[key]) for key in arrays if key.startswith(prefix)}


def optimizer_state(network: nn.Module, optimizer: Optimizer) -> dict[str, Array]:
    arrays = {}
    for name, weights in network.named_parameters():
        arrays[f"network.{name}"] = weights.detach().numpy()
        for moment, values in optimizer.state.get(weights, {}).items():
            arrays[f"optimizer.{name}.{moment}"] = values.numpy()
    return arrays


def restore_optimizer(network: nn.Module, optimizer: Optimizer, arrays: dict[str, Array]) -> None:
    network.load_state_dict(under("network.", arrays))
    for name, weights in network.named_parameters():
        optimizer.state[weights] = under(f"optimizer.{name}.", arrays)
