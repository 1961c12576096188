"""Resuming a built-in algorithm from a checkpoint of format 1 to 3, which held its state as named arrays."""

from typing import Any

from spider_agents.algorithms.settings import UPDATE
from spider_agents.training.learner import Learner
from spider_agents.training.optimizer_state import restore_optimizer, tensors_under
from spider_gym.support import Array


def restore_built_in(learner: Learner, arrays: dict[str, Array]) -> None:
    """Give the algorithm its optimiser's moments, and a DQN its target network and replay buffer."""
    algorithm: Any = learner.algorithm
    algo, trained = learner.settings.algo, learner.critic or learner.model.network
    restore_optimizer(trained, algorithm.optimizer, arrays)
    if algo == "bc":
        algorithm.load_state_dict({"checksum": arrays["examples"].tobytes().hex()})
        return
    algorithm.generator.manual_seed(learner.settings.seed_for(UPDATE, learner.updates))
    if algo == "dqn":
        algorithm.target.network.load_state_dict(tensors_under("target.", arrays))
        columns = {
            name: column.to(learner.device) for name, column in tensors_under("replay.", arrays).items()
        }
        ended, games = columns.pop("ended"), len(algorithm.games)
        columns |= {"truncated": ended & ~columns["terminated"], "starts": ended.roll(games)}
        vars(algorithm.replay).update(columns=columns, steps_added=learner.steps // games, _num_envs=games)
