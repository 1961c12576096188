"""What the built-in algorithms share: Stable-Baselines3 holds their policy and optimiser."""

from io import BytesIO
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, update_learning_rate
from torch import nn

from spider_agents.algorithms.base import Algorithm
from spider_agents.algorithms.settings import DICE, Settings
from spider_agents.models.any_network import has_memory
from spider_agents.models.devices import device_of, on_cpu
from spider_agents.models.masked_network import trained_module
from spider_agents.models.model import Model
from spider_agents.sb3.policy import SpiderPolicy
from spider_agents.training.optimizer_state import optimizer_state, restore_optimizer
from spider_agents.training.trainees import trainee_of
from spider_gym.kernels import ACTIONS, StepThreads, observation_space

Metrics = dict[str, float]


def _set_up(sb3: Any, network: nn.Module, space: Box, num_envs: int) -> Any:
    """As SB3's `load` does it, without an env."""
    sb3.device = device_of(network)
    fused = sb3.device.type in ("cpu", "cuda")
    sb3.policy_kwargs = {"network": network, "optimizer_kwargs": {"eps": 1e-5, "fused": fused}}
    sb3.policy_kwargs["q_values"] = isinstance(sb3, DQN)
    sb3.observation_space, sb3.action_space, sb3.n_envs = space, Discrete(ACTIONS), num_envs
    sb3._setup_model()
    sb3.set_logger(Logger(None, []))
    return sb3


class BuiltInAlgorithm(Algorithm):
    SETTINGS: ClassVar[type[Settings]]
    Q_VALUES: ClassVar[bool] = False
    # For one that plays no games, two metrics to plot instead, with their labels: a share, and a loss.
    CURVES: ClassVar[tuple[tuple[str, str], ...]] = ()

    def make_sb3(self, **shared: Any) -> Any:
        """The SB3 algorithm, given the keywords that all take."""
        return MaskablePPO(SpiderPolicy, **shared)

    def learn(self) -> Metrics:
        """Spend `settings.rollout_size` steps."""
        raise NotImplementedError

    def setup(self) -> None:
        settings, self.module = self.settings, trained_module(self.network)
        if has_memory(self.network.network):
            raise ValueError(
                f"{settings.policy} has memory, which {settings.algo} does not carry from step to step: "
                "examples/recurrent_ppo.py has an algorithm that does"
            )
        if not any(weights.requires_grad for weights in self.module.parameters()):
            raise ValueError(f"{settings.policy} has no parameters to learn")
        shared = {"env": None, "learning_rate": settings.learning_rate, "gamma": settings.gamma}
        sb3 = self.make_sb3(**shared, _init_setup_model=False)
        self.sb3 = _set_up(sb3, self.module, settings.training_space, getattr(settings, "num_envs", 1))
        self.threads = StepThreads(settings.threads)
        self.trainee = trainee_of(self.module, self.sb3.policy.optimizer, self.threads)

    def update(self) -> Metrics:
        first, last = self.settings.learning_rate, self.settings.final_learning_rate
        rate = first + (last - first) * self.share_done
        self.sb3.lr_schedule = ConstantSchedule(rate)
        update_learning_rate(self.sb3.policy.optimizer, rate)
        self.rng = np.random.default_rng(self.settings.seed_for(DICE, self.steps))
        with self.trainee.at_work():
            return {"learning_rate": rate, **self.learn()}

    def state_dict(self) -> dict[str, Any]:
        return optimizer_state(self.module, self.sb3.policy.optimizer)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_optimizer(self.module, self.sb3.policy.optimizer, state)


def sb3_archive(algorithm: Algorithm, model: Model) -> bytes:
    """`model.zip`. Where SB3 did not hold the model alone, a new MaskablePPO does."""
    if isinstance(algorithm, BuiltInAlgorithm) and not algorithm.settings.privileged:
        sb3 = algorithm.sb3
    else:
        holder = MaskablePPO(SpiderPolicy, None, _init_setup_model=False)  # type: ignore[arg-type]
        sb3 = _set_up(holder, model.network, observation_space(model.observation), 1)
    sb3.policy_kwargs = {"network": model.policy, "width": model.width, "network_kwargs": model.policy_kwargs}
    sb3.policy_kwargs["q_values"] = isinstance(sb3, DQN)
    sb3.num_timesteps, archive = algorithm.steps, BytesIO()
    parameters = on_cpu(sb3.get_parameters())  # torch cannot save from every device, nor load without it
    sb3.get_parameters = lambda: parameters
    private = "replay_buffer_class"  # an archive names public classes only
    sb3.save(archive, exclude=["get_parameters", "batch_norm_stats", "batch_norm_stats_target", private])
    return archive.getvalue()
