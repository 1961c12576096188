"""Models in and out of their files, as plain torch modules. Importing this needs no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spider_agents.models import policy_file
from spider_agents.support.own_code import Trust, code_name, keywords
from spider_agents.variants import DEFAULT_ENV, rules_of
from spider_gym import Rules
from spider_gym.kernels import OBSERVATIONS
from spider_gym.support.checks import flag, one_of
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, check_new_file, notify, user_path, write_output

if TYPE_CHECKING:
    from torch import nn

    from spider_agents.models.masked_network import MaskedNetwork
    from spider_agents.models.model import Model


def named_model(name: PathLike, rules: Rules, trust: Trust) -> "Model":
    from spider_agents.models.model import Model
    from spider_agents.models.pretrained import shipped_policy

    return Model.load(shipped_policy(rules) if name == "pretrained" else policy_file(name), trust)


def load_model(
    name: PathLike, env: str | Rules = DEFAULT_ENV, *, device: Any = "cpu", trust_code: bool = False
) -> "MaskedNetwork":
    """The policy of a run's folder or a file, or for "pretrained" the one that ships for `env`.

    It is a torch module in evaluation mode: `scores, values = model(observations, masks)`. A user's network
    is imported only with `trust_code`.
    """
    require("train", "A model")
    from spider_agents.models.devices import usable_device
    from spider_agents.models.masked_network import MaskedNetwork

    model = named_model(name, rules_of(env, {}), flag("trust_code", trust_code))
    return MaskedNetwork(model).to(usable_device(device))


def save_model(
    model: "nn.Module",
    path: PathLike,
    *,
    env: str | Rules | None = None,
    observation: str | None = None,
    prune: bool | None = None,
    policy_kwargs: Mapping[str, Any] | None = None,
    force: bool = False,
) -> Path:
    """Write a module of `load_model`, or a network of your own, as a file that plays and trains on.

    The keywords say what it learned on, and what its class takes after the observation space. A loaded model
    knows them. For your own they default to Light, unpruned masks, no arguments, and "features" unless only
    "cards" fit its weights.
    """
    require("train", "A model")
    from torch import nn

    from spider_agents.models.devices import weights_of
    from spider_agents.models.masked_network import MaskedNetwork, check_rebuilds, model_of
    from spider_agents.models.model import Model

    if not isinstance(model, nn.Module):
        raise ValueError(f"save_model takes a torch module and then a path, not a {type(model).__name__}")
    model = _unwrapped(model)
    if user_path(path).suffix == ".zip":
        raise ValueError(f"{path} would be taken for SB3's archive: end its name in .safetensors")
    if isinstance(model, MaskedNetwork):
        stored = model_of(model)
    else:
        stored = Model(model, code_name(type(model)), None, Rules(), False)
    stored = stored._replace(
        rules=stored.rules if env is None else rules_of(env, {}),
        observation=one_of("observation", observation or stored.observation, OBSERVATIONS),
        prune=stored.prune if prune is None else flag("prune", prune),
        policy_kwargs=keywords("policy_kwargs", policy_kwargs or stored.policy_kwargs or {}) or None,
    )
    if any(np.isnan(weights).any() for weights in weights_of(stored.network).values()):
        raise ValueError("this model's weights hold NaN: has its training diverged?")
    try:
        check_rebuilds(stored)
    except ValueError:
        stored = stored._replace(observation="cards")
        if observation is not None or not _fits(stored):
            raise
    file = check_new_file(path, flag("force", force))
    if stored.policy.startswith("__main__:"):
        notify(f"only a program that defines {stored.policy} can load {file}: move the class to a module")
    if (written := write_output(file, stored.to_bytes(), force)) != file:
        notify(f"{file} appeared meanwhile, so this model is {written}")
    return written


def _fits(model: "Model") -> bool:
    from spider_agents.models.masked_network import check_rebuilds

    try:
        check_rebuilds(model)
    except ValueError:
        return False
    return True


def _unwrapped(model: "nn.Module") -> "nn.Module":
    """Return the module that `torch.compile`, or a wrapper for several devices, holds."""
    from torch import nn

    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    inner = dict(model.named_children()).get("_orig_mod")
    return model if inner is None else _unwrapped(inner)
