"""A learner's state as the arrays and the description of a checkpoint, and back."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau, SequentialLR

from spider_agents.algorithms import ALGORITHMS
from spider_agents.algorithms.settings import DEALS
from spider_agents.models.model import Model, rebuilt, weights_in
from spider_agents.models.object_graph.graph import Graph
from spider_agents.models.object_graph.module_globals import global_contents
from spider_agents.models.object_graph.names import Names
from spider_agents.models.object_graph.restoring import restore
from spider_agents.models.tensor_file import under
from spider_agents.training.format_3 import TREE, Format3, labelled
from spider_agents.training.learner import Learner
from spider_agents.training.old_checkpoints import restore_built_in
from spider_agents.training.run_folder import steps_in
from spider_gym.support import Array
from spider_gym.support.files import notify

FORMAT = 4

_GRAPH = "objects"
_PLAN = ("steps", "minutes", "threads", "device", "dataset")  # the settings that may change on resuming


class Checkpoints:
    """Make this right after the learner, while its algorithm is as `setup` has left it."""

    def __init__(self, learner: Learner, start: Model | None = None) -> None:
        self._learner, algorithm = learner, learner.algorithm
        self._names = Names([type(algorithm), type(learner.model.network)])
        self._roots = {"self": algorithm, "self.network": learner.network}
        left_out = ("games", "settings", *algorithm.transient)
        owned = {f"self.{name}": getattr(algorithm, name, None) for name in left_out}
        self._baseline = Graph(self._roots, owned, self._names, learner.device)
        self._globals = global_contents(self._baseline)
        self._schedules = _Schedules(self._baseline.objects)
        self._start = {f"start.{name}": array for name, array in start.arrays().items()} if start else {}
        plan = {name: str(getattr(learner.settings, name, None)) for name in _PLAN}
        self.description: dict[str, Any] = {
            "format": FORMAT,
            "plan": plan,
            "schedules": self._schedules.description,
        }

    def state(self) -> dict[str, Array]:
        """Return the arrays of a checkpoint, or raise a `ValueError` that names what cannot be stored."""
        learner = self._learner
        graph = self._baseline.stored(self._roots, _GRAPH, "a checkpoint")
        steps = [learner.steps_before, learner.steps]
        counts = {"rollouts": learner.updates, "steps": steps, "stage": learner.stage}
        arrays = {name: np.array(count) for name, count in counts.items()}
        # The graph has the weights too. These tell whether a model file belongs to this checkpoint.
        arrays |= {f"network.{name}": array for name, array in learner.model.arrays().items()}
        self._warn_of_globals()
        return arrays | graph | self._start | (learner.envs.state() if learner.envs else {})

    def _warn_of_globals(self) -> None:
        """A global may be a mere log, and restoring it would change the caller's program, so only say so."""
        now = global_contents(self._baseline) if self._globals else {}
        if changed := [name for name, content in self._globals.items() if now.get(name) != content]:
            self._globals = {}
            notify(
                f"the global {', '.join(changed)} has changed, and checkpoints hold no globals: "
                "keep on `self` whatever training depends on"
            )

    def restore(self, arrays: dict[str, Array], description: dict[str, Any]) -> None:
        learner = self._learner
        algorithm, learner.updates = learner.algorithm, int(arrays["rollouts"])
        learner.steps_before, algorithm.steps = steps_in(arrays, learner.settings)
        learner.model.network.load_state_dict(weights_in(under("network.", arrays)))
        learner.enter_stage(int(arrays.get("stage", 0)))
        if learner.envs:
            learner.envs.restore(arrays, learner.settings.seed_for(DEALS, learner.updates))
        if description["format"] < FORMAT:
            self._restore_older(arrays)
            return
        replanned = description["plan"] != self.description["plan"]
        restore(arrays, _GRAPH, self._baseline, replanned=replanned)
        if any(description["plan"][name] != self.description["plan"][name] for name in ("steps", "minutes")):
            self._schedules.replay(description["schedules"])

    def _restore_older(self, arrays: dict[str, Array]) -> None:
        """Restore the algorithm from a checkpoint of format 1 to 3."""
        learner, algorithm = self._learner, self._learner.algorithm
        if learner.critic:
            learner.critic.load_state_dict(weights_in(under("critic.", arrays)))
        if learner.settings.algo in ALGORITHMS:
            # A built-in algorithm's state is a flat dict, which up to format 2 lay among the other arrays.
            flat = Format3(arrays, {}, self._names, learner.device).state() if TREE in arrays else arrays
            restore_built_in(learner, flat)
            return
        owned = {"self": algorithm, "games": algorithm.games, "settings": learner.settings}
        owned |= {f"network.{name}": module for name, module in learner.network.named_modules()}
        state = {"parameters": dict(learner.network.named_parameters()), "self": algorithm.state_dict()}
        algorithm.load_state_dict(
            Format3(arrays, labelled(state, owned), self._names, learner.device).state()
        )


def stored_start(arrays: dict[str, Array], settings: Any) -> Model | None:
    """Return the model of `init`, so that `setup` meets the same weights again when a run resumes."""
    if not (weights := under("start.", arrays)):
        return None
    design = settings.policy, settings.width, settings.observation, settings.policy_kwargs
    network = rebuilt(*design, weights, "the model that the run started from")
    return Model(network, settings.policy, settings.width, settings.game_rules, False, False, *design[2:])


class _Schedules:
    """Torch's learning-rate schedulers, as `setup` has left them.

    Most derive each rate from the one before, so a rate that has reached zero would stay there under a
    larger budget. They are therefore stepped again from their start.
    """

    def __init__(self, objects: list[Any]) -> None:
        every = [each for each in objects if isinstance(each, LRScheduler) and hasattr(each, "last_epoch")]
        inner = [part for each in every if isinstance(each, SequentialLR) for part in each._schedulers]  # noqa: SLF001
        by_results = [each.optimizer for each in every if isinstance(each, ReduceLROnPlateau)]
        self._schedulers = [each for each in every if each not in inner and each.optimizer not in by_results]
        self._states = [deepcopy(each.state_dict()) for each in self._schedulers]
        self._groups = [[deepcopy(g["lr"]) for g in each.optimizer.param_groups] for each in self._schedulers]
        self.description = repr(self._states)

    def replay(self, earlier_description: str) -> None:
        """Bring the restored schedulers to their present step under the new budget, if it changes them."""
        # Whether a function reads the budget cannot be seen.
        if earlier_description == self.description and "lr_lambdas" not in self.description:
            return
        epochs = [each.last_epoch for each in self._schedulers]
        for scheduler, state, rates in zip(self._schedulers, self._states, self._groups, strict=True):
            if len(rates) != len(scheduler.optimizer.param_groups):
                raise ValueError(f"a {type(scheduler).__name__} with added groups cannot follow a new budget")
            scheduler.load_state_dict(deepcopy(state))
            for group, rate in zip(scheduler.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate
        with warnings.catch_warnings(action="ignore"):  # torch expects a step of the optimiser before each
            for scheduler, epoch in zip(self._schedulers, epochs, strict=True):
                for _ in range(epoch - scheduler.last_epoch):
                    scheduler.step()
