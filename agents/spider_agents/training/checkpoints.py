"""A learner's state as the arrays and the description of a checkpoint, and back."""

import json
import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from torch import nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from spider_agents.algorithms import ALGORITHMS
from spider_agents.algorithms.settings import DEALS
from spider_agents.models.model import weights_in
from spider_agents.models.object_graph.graph import Graph
from spider_agents.models.object_graph.restoring import Restorer
from spider_agents.models.object_graph.variables import Variables
from spider_agents.models.tensor_file import under
from spider_agents.training.learner import Learner
from spider_agents.training.old_checkpoints import restore_built_in
from spider_agents.training.run_folder import CHECKPOINT_FORMAT, steps_in
from spider_gym.support import Array

_PLAN = ("steps", "minutes", "threads", "device", "dataset")  # These settings may change on resuming.


class Checkpoints:
    """Make this right after the learner, while its algorithm is as `setup` has left it."""

    def __init__(self, learner: Learner) -> None:
        self._learner, algorithm = learner, learner.algorithm
        self._roots = {"self": algorithm, "self.network": learner.network}
        left_out = ("games", "settings", *algorithm.transient)
        owned = {f"self.{name}": getattr(algorithm, name, None) for name in left_out}
        packages = {type(each).__module__.partition(".")[0] for each in (algorithm, learner.model.network)}
        self._base = Graph(self._roots, owned, packages, learner.device)
        # A new budget replays these schedulers, but none that another steps or that depends on results.
        every: list[Any] = [each for each in self._base.objects.values() if isinstance(each, LRScheduler)]
        inner = [part for each in every for part in getattr(each, "_schedulers", ())]
        by_results = [each.optimizer for each in every if isinstance(each, ReduceLROnPlateau)]
        self._schedulers = [each for each in every if each not in inner and each.optimizer not in by_results]
        self.variables = Variables(self._base, algorithm.transient)
        plan = [str(getattr(learner.settings, name, None)) for name in _PLAN]
        self.description: dict[str, Any] = {"format": CHECKPOINT_FORMAT, "plan": plan}

    def state(self) -> dict[str, Array]:
        """Return the arrays of a checkpoint, or raise a `ValueError` that names what cannot be stored."""
        learner = self._learner
        arrays = self._base.stored(self._roots | self.variables.changed(), "objects", "a checkpoint")
        steps, epochs = [learner.steps_before, learner.steps], [each.last_epoch for each in self._schedulers]
        counts = {"rollouts": learner.updates, "steps": steps, "stage": learner.stage, "epochs": epochs}
        arrays |= {name: np.array(count, int) for name, count in counts.items()}
        # The graph has the weights too. These tell whether a model file belongs to this checkpoint.
        arrays |= {f"network.{name}": array for name, array in learner.model.arrays().items()}
        return arrays | (learner.envs.state() if learner.envs else {})

    def restore(self, arrays: dict[str, Array], description: dict[str, Any], trusted: bool = False) -> None:
        """Restore the learner. Format 3 could name any code, which it still may if it is `trusted`."""
        learner, plan = self._learner, self.description["plan"]
        algorithm, learner.updates = learner.algorithm, int(arrays["rollouts"])
        learner.steps_before, algorithm.steps = steps_in(arrays, learner.settings)
        learner.enter_stage(int(arrays.get("stage", 0)))
        if learner.envs:
            learner.envs.restore(arrays, learner.settings.seed_for(DEALS, learner.updates))
        if description["format"] < 4:
            return self._restore_older(arrays, trusted)
        replayed = self._replayed(arrays["epochs"]) if description["plan"][:2] != plan[:2] else []
        roots = Restorer(arrays, self._base).roots("objects", replanned=description["plan"] != plan)
        self.variables.restore(roots)
        for scheduler, state in replayed:
            scheduler.load_state_dict(state)
            for group, rate in zip(scheduler.optimizer.param_groups, scheduler.get_last_lr(), strict=True):
                group["lr"] = rate

    def _replayed(self, epochs: Array) -> list[Any]:
        """Step the schedulers anew for a new budget, since a rate that has reached zero would stay there."""
        with warnings.catch_warnings(action="ignore"):  # Torch expects a step of the optimiser before each.
            for scheduler, epoch in zip(self._schedulers, epochs, strict=True):
                for _ in range(epoch - scheduler.last_epoch):
                    scheduler.step()
        return [(each, deepcopy(each.state_dict())) for each in self._schedulers]

    def _restore_older(self, arrays: dict[str, Array], trusted: bool) -> None:
        learner, algorithm, network = self._learner, self._learner.algorithm, self._learner.network
        learner.model.network.load_state_dict(weights_in(under("network.", arrays)))
        if learner.critic:
            learner.critic.load_state_dict(weights_in(under("critic.", arrays)))
        if "algorithm" in arrays:  # Up to format 2, a built-in algorithm's arrays lay among the others.
            owned = {"self": algorithm, "games": algorithm.games, "settings": learner.settings}
            owned |= {f"network.{name}": module for name, module in network.named_modules()}
            roots = {".parameters": dict(network.named_parameters()), ".self": algorithm.state_dict()}
            base = _Format3(roots, owned, self._base.packages, learner.device)
            arrays = Restorer(arrays, base, trusted).value(json.loads(arrays["algorithm"].tobytes()))["self"]
        if learner.settings.algo in ALGORITHMS:
            restore_built_in(learner, arrays)
        else:
            algorithm.load_state_dict(arrays)


class _Format3(Graph):
    """Labels the objects of `setup` as format 3 did, which saw modules and optimisers by `state_dict`."""

    def _object(self, value: Any, path: str, is_new: bool) -> list[Any]:
        state = value.state_dict() if hasattr(value, "load_state_dict") else getattr(value, "__dict__", None)
        state = [state, [], list(value.parameters())] if isinstance(value, nn.Module) else state
        return ["object", None, self.reference(state, f"{path}.state")]

    def _constant(self, code: Any, path: str, is_new: bool) -> list[Any]:
        return ["constant", self.reference(getattr(code, "__self__", None), f"{path}.__self__")]
