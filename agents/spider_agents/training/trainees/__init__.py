"""A network as the built-in algorithms use it: it judges tables, and learns from lessons about them."""

import torch
from torch import nn
from torch.optim import Optimizer

from spider_agents.models.devices import device_of
from spider_agents.models.networks import Structured
from spider_agents.training.trainees.autograd import Trainee
from spider_agents.training.trainees.compiled import CompiledTrainee
from spider_gym.kernels import StepThreads

_WIDEST = 256  # beyond that, torch's matrix products make up for its overhead


def trainee_of(network: nn.Module, optimizer: Optimizer | None, threads: StepThreads) -> Trainee:
    """Without an optimiser it only judges."""
    if type(network) is Structured and device_of(network) == torch.device("cpu") and network.width <= _WIDEST:
        return CompiledTrainee(network, optimizer, threads)
    return Trainee(network, optimizer)
