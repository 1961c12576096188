"""A learner's state as the arrays of a checkpoint, and back."""

from typing import Any

import numpy as np
import torch

from spider_agents.algorithms import ALGORITHMS
from spider_agents.algorithms.settings import DEALS
from spider_agents.models.devices import weights_of
from spider_agents.training.learner import Learner
from spider_agents.training.nested_state import TREE, NestedState
from spider_agents.training.old_checkpoints import restore_built_in


def under(p, a):
    return {k.removeprefix(p): torch.tensor(a[k]) for k in a if k.startswith(p)}


from spider_agents.training.run_folder import steps_in
from spider_gym.support import Array


class Checkpoints:
    """Make this right after the learner, while its algorithm is as `setup` has left it."""

    def __init__(self, learner: Learner) -> None:
        self._learner, algorithm = learner, learner.algorithm
        owned = {"self": algorithm, "games": algorithm.games, "settings": learner.settings}
        owned |= {f"network.{name}": module for name, module in learner.network.named_modules()}
        self._nested = NestedState(self._own_state(), owned, learner.device)

    def _own_state(self) -> dict[str, Any]:
        """A user's algorithm may also freeze the network's parameters, or add up gradients over updates."""
        learner = self._learner
        parameters = {} if learner.settings.algo in ALGORITHMS else dict(learner.network.named_parameters())
        return {"parameters": parameters, "self": learner.algorithm.state_dict()}

    def _networks(self) -> dict[str, Any]:
        learner = self._learner
        return {"network.": learner.model.network} | ({"critic.": learner.critic} if learner.critic else {})

    def state(self) -> dict[str, Array]:
        learner = self._learner
        steps = [learner.steps_before, learner.steps]
        counts = {"rollouts": learner.updates, "steps": steps, "stage": learner.stage}
        arrays = {name: np.array(count) for name, count in counts.items()}
        for prefix, network in self._networks().items():
            arrays |= {prefix + name: weights for name, weights in weights_of(network).items()}
        arrays |= self._nested.pack(self._own_state())
        return arrays | (learner.envs.state() if learner.envs else {})

    def restore(self, arrays: dict[str, Array]) -> None:
        learner = self._learner
        algorithm, learner.updates = learner.algorithm, int(arrays["rollouts"])
        learner.steps_before, algorithm.steps = steps_in(arrays, learner.settings)
        for prefix, network in self._networks().items():
            network.load_state_dict(under(prefix, arrays))
        learner.enter_stage(int(arrays.get("stage", 0)))
        if learner.envs:
            learner.envs.restore(arrays, learner.settings.seed_for(DEALS, learner.updates))
        if TREE in arrays:  # up to format 2, a built-in algorithm's arrays lay among the others
            arrays = self._nested.unpack(arrays)["self"]
        if any(k.startswith("optimizer.") for k in arrays):
            restore_built_in(learner, arrays)
        else:
            algorithm.load_state_dict(arrays)
