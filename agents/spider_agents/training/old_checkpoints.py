"""Resuming a built-in algorithm from a checkpoint of format 1 to 3, which held its state as named arrays."""

from typing import Any

import torch
from torch import Tensor

from spider_agents.algorithms.settings import UPDATE
from spider_agents.training.learner import Learner
from spider_gym.support import Array


def restore_built_in(learner: Learner, arrays: dict[str, Array]) -> None:
    algorithm: Any = learner.algorithm
    algo, trained = learner.settings.algo, learner.critic or learner.model.network

    def under(prefix: str) -> dict[str, Tensor]:
        return {
            key.removeprefix(prefix): torch.tensor(arrays[key]) for key in arrays if key.startswith(prefix)
        }

    names = {parameter: name for name, parameter in trained.named_parameters()}
    moments = [under(f"optimizer.{names[each]}.") for each in algorithm.optimizer.param_groups[0]["params"]]
    algorithm.optimizer.load_state_dict(
        algorithm.optimizer.state_dict() | {"state": dict(enumerate(moments))}
    )
    if algo == "bc":
        algorithm.load_state_dict({"checksum": arrays["examples"].tobytes().hex()})
        return
    algorithm.generator.manual_seed(learner.settings.seed_for(UPDATE, learner.updates))
    if algo == "dqn":
        algorithm.target.network.load_state_dict(under("target."))
        columns = {name: column.to(learner.device) for name, column in under("replay.").items()}
        ended, games = columns.pop("ended"), len(algorithm.games)
        columns |= {"truncated": ended & ~columns["terminated"], "starts": ended.roll(games)}
        vars(algorithm.replay).update(columns=columns, steps_added=learner.steps // games, _num_envs=games)
