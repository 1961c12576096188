"""A trained model as Stable-Baselines3's `model.zip`, for playing with its tools."""

from dataclasses import asdict
from io import BytesIO
from typing import Any

from gymnasium.spaces import Discrete
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN

from spider_agents.models.devices import device_of, on_cpu
from spider_agents.models.model import Model
from spider_agents.sb3.policy import SpiderPolicy
from spider_gym.kernels import ACTIONS, observation_space

# MaskablePPO's names for the settings of PPO, so that its `learn` goes on with them.
_PPO_NAMES = {"rollout_steps": "n_steps", "epochs": "n_epochs", "entropy_weight": "ent_coef"}
_PPO_NAMES |= {"value_weight": "vf_coef", "final_learning_rate": "learning_rate"}
_PPO_NAMES |= {name: name for name in ("batch_size", "gamma", "gae_lambda", "clip_range", "max_grad_norm")}


def sb3_archive(model: Model, steps: int, settings: dict[str, Any]) -> bytes:
    """Return the archive of a new MaskablePPO, or for Q-values a DQN, that holds the model.

    MaskablePPO gets those of `settings` that it has too.
    """
    kind: Any = DQN if model.q_values else MaskablePPO
    sb3 = kind(SpiderPolicy, None, _init_setup_model=False, **({"buffer_size": 1} if model.q_values else {}))
    # This is how SB3's `load` sets a model up without an env.
    sb3.device, sb3.n_envs = device_of(model.network), 1
    sb3.observation_space, sb3.action_space = observation_space(model.observation), Discrete(ACTIONS)
    sb3.policy_kwargs = {"network": model.network, "q_values": model.q_values, "optimizer_kwargs": {}}
    sb3._setup_model()

    sb3.policy_kwargs = {"network": model.policy, "width": model.width, "network_kwargs": model.policy_kwargs}
    sb3.policy_kwargs["q_values"], sb3.num_timesteps = model.q_values, steps
    sb3.spider_run = {"rules": asdict(model.rules), "prune": model.prune, "steps": steps}  # for `sb3_agent`
    if kind is MaskablePPO:
        vars(sb3).update({theirs: settings[ours] for ours, theirs in _PPO_NAMES.items() if ours in settings})
    parameters = on_cpu(sb3.get_parameters())  # Torch cannot save from every device, nor load without it.
    sb3.get_parameters = lambda: parameters
    sb3.save(archive := BytesIO(), exclude=["get_parameters", "batch_norm_stats", "batch_norm_stats_target"])
    return archive.getvalue()
