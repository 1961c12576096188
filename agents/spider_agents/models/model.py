"""A trained policy: its file, `policy.safetensors`, and how it plays."""

from dataclasses import asdict
from operator import methodcaller
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.models import MAX_WIDTH, WIDTHS
from spider_agents.models.any_network import (
    build_network,
    dense_scores,
    initial_state,
    is_recurrent,
    q_values,
)
from spider_agents.models.devices import torch_threads, weights_of
from spider_agents.models.object_graph.attributes import changed_attributes, restore_attributes
from spider_agents.models.seeding import seeded
from spider_agents.models.tensor_file import read_tensors, tensor_bytes
from spider_agents.players.scored import Appraisal, ScoredAgent, best_first
from spider_agents.support.own_code import Trust, built_in_or_own, check_trusted, keywords
from spider_gym import Rules, View
from spider_gym.kernels import OBSERVATIONS
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of, whole_number
from spider_gym.support.files import Snapshot, write_atomically

FORMAT = 4  # Only a model that holds attributes needs it. Any other is written as format 3.

_ATTRIBUTES = ".attributes"  # No weight's name starts with a dot.

Memory = tuple[Tensor, float]  # of one game: the network's recurrent state, and its latest value


class Model(NamedTuple):
    network: nn.Module  # in evaluation mode, whenever it plays
    policy: str
    width: int | None
    rules: Rules  # that it learned under
    prune: bool
    q_values: bool = False  # DQN's scores are no logits
    observation: str = "features"
    policy_kwargs: dict[str, Any] | None = None

    def forward(self, observations: Array, masks: Array) -> tuple[Tensor, ...]:
        # Not inference mode: a network may keep a tensor of this call, which training could then not use.
        with torch.no_grad(), torch_threads(1):  # on a few observations, more threads only wait
            return dense_scores(self.network, observations, masks)

    def scores(self, observations: Array, masks: Array) -> Array:
        return self.forward(observations, masks)[0].numpy(force=True)

    def scores_with_memory(
        self, observations: Array, masks: Array, memories: list[Memory | None]
    ) -> tuple[Array, list[Memory]]:
        with torch.no_grad(), torch_threads(1):
            state = torch.stack([each[0] if each else initial_state(self.network, 1)[0] for each in memories])
            scores, values, state = dense_scores(self.network, observations, masks, state)
        return scores.numpy(force=True), list(zip(state, values.tolist(), strict=True))

    def arrays(self) -> dict[str, Array]:
        """Return the weights, and whatever else has changed in a user's network since it was built."""
        weights = weights_of(self.network)
        if self.policy in WIDTHS:
            return weights
        design = self.policy, self.width, self.observation, self.policy_kwargs
        return weights | changed_attributes(
            self.network, rebuilt(*design, weights, "this model"), _ATTRIBUTES
        )

    def to_bytes(self) -> bytes:
        arrays = self.arrays()
        version = FORMAT if _ATTRIBUTES in arrays else 3
        description = {"format": version, **self._asdict(), "rules": asdict(self.rules)}
        del description["network"]
        return tensor_bytes(arrays, description)

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path | Snapshot, trust: Trust = False) -> "Model":
        arrays, description = read_tensors(path, FORMAT)
        check_trusted(path, description.get("policy"), trust)
        try:
            policy, width = built_in_or_own("policy", description["policy"], WIDTHS), description["width"]
            width = None if width is None else whole_number("width", width, 2, MAX_WIDTH)
            observation = one_of("observation", description.get("observation", "features"), OBSERVATIONS)
            arguments = keywords("policy_kwargs", description.get("policy_kwargs") or {}) or None
            flags = flag("prune", description["prune"]), flag("q_values", description.get("q_values", False))
            rules = Rules(**description["rules"])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} holds no policy that this release can load ({error!r})") from None
        network = rebuilt(policy, width, observation, arguments, arrays, str(path))
        return cls(network, policy, width, rules, *flags, observation, arguments)


def weights_in(arrays: dict[str, Array]) -> dict[str, Tensor]:
    """Return the `state_dict` among the result of `Model.arrays`."""
    return {name: torch.tensor(array) for name, array in arrays.items() if not name.startswith(_ATTRIBUTES)}


def rebuilt(
    policy: str,
    width: int | None,
    observation: str,
    arguments: dict[str, Any] | None,
    arrays: dict[str, Array],
    source: str,
) -> nn.Module:
    """Build a network from the result of `Model.arrays`, drawing none of the caller's random numbers."""
    built_in = policy in WIDTHS  # and so known to hold nothing but its weights
    with torch.device("meta") if built_in else seeded(0):
        network = build_network(policy, width, observation, arguments)
    # `torch.compile` adds this to the names of the weights in a layer that it wraps.
    names = {name.replace("_orig_mod.", ""): name for name in network.state_dict()}
    tensors = {
        names.get(name.replace("_orig_mod.", ""), name): each for name, each in weights_in(arrays).items()
    }
    try:
        network.load_state_dict(tensors, assign=built_in)
    except RuntimeError as error:
        cause = " ".join(str(error).split()[6:])[:300]
        raise ValueError(
            f"the weights of {source} do not fit {policy} with policy_kwargs={arguments or {}}: {cause}"
        ) from None
    if _ATTRIBUTES in arrays and not built_in:
        try:
            restore_attributes(network, arrays, _ATTRIBUTES)
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"the attributes in {source} do not fit {policy}: {error}") from None
    return network.float() if built_in else network  # it may have been saved in half or double precision


class ModelAgent(ScoredAgent):
    """An agent that chooses by a model's scores, as any agent of `from_scores` does."""

    def __init__(self, model: Model) -> None:
        recurrent = is_recurrent(model.network)
        scores = model.scores_with_memory if recurrent else model.scores
        super().__init__(scores, model.observation, model.prune, recurrent)
        self._model = model

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it as `module.agent()`, since the module's class is public."""
        state = {name: value for name, value in vars(self).items() if name not in ("_model", "_scores")}
        module = resolve_name("spider_agents:MaskedNetwork")(self._model)
        return methodcaller("agent"), (module,), state | {"_guard": vars(self._guard)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(vars(ModelAgent(state.get("_model") or self._model)) | state)

    @property
    def _own_rules(self) -> Rules:
        return self._model.rules

    def trained_on(self, rules: Rules) -> Rules:
        return self._model.rules

    def appraise(self, view: View) -> Appraisal:
        if self._remembers:
            return super().appraise(view)._replace(value=self._state[1], are_logits=True)
        mask = view.action_mask(self._prune).view(np.bool_)
        scores, values = self._model.forward(view.observation(self._observation)[None], mask[None])
        actions = np.flatnonzero(mask)[best_first(scores.numpy(force=True)[0, mask])].tolist()
        shown = q_values(scores, values) if self._model.q_values else scores
        return Appraisal(actions, shown[0, actions].tolist(), values.item(), not self._model.q_values)
