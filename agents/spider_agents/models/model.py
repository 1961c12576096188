"""A trained policy: its file, `policy.safetensors`, and how it plays."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from spider_agents.models import MAX_WIDTH
from spider_agents.models.networks import NETWORKS, Scores
from spider_agents.models.tensor_file import read_tensors, write_tensors
from spider_agents.models.threads import torch_threads
from spider_agents.players.scored import ScoredAgent, best_first
from spider_gym import Rules, View
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of, whole_number
from spider_gym.support.files import Snapshot

FORMAT = 2


class Model(NamedTuple):
    network: nn.Module
    policy: str
    width: int
    rules: Rules  # that it learned under
    prune: bool
    q_values: bool = False  # DQN's scores are no logits

    def forward(self, observations: Array, masks: Array) -> Scores:
        with torch.inference_mode(), torch_threads(1):  # on a few tables, more threads only wait
            out: Scores = self.network(torch.from_numpy(observations), masks)
            return out

    def scores(self, observations: Array, masks: Array) -> Array:
        dense = np.zeros(masks.shape)  # in NumPy: `Scores.dense` would add a tenth to this call
        dense[masks] = self.forward(observations, masks).scores.numpy()
        return dense

    def save(self, path: Path) -> None:
        description = {"format": FORMAT, **self._asdict(), "rules": asdict(self.rules)}
        del description["network"]
        write_tensors(
            path, {name: weights.numpy() for name, weights in self.network.state_dict().items()}, description
        )

    @classmethod
    def load(cls, path: Path | Snapshot) -> "Model":
        arrays, description = read_tensors(path, FORMAT)
        try:
            policy = one_of("policy", description["policy"], NETWORKS)
            width = whole_number("width", description["width"], 2, MAX_WIDTH)
            with torch.device("meta"):  # so that loading draws none of the caller's random numbers
                network = NETWORKS[policy](width)
            network.load_state_dict(
                {name: torch.tensor(array) for name, array in arrays.items()}, assign=True
            )
            flags = flag("prune", description["prune"]), flag("q_values", description.get("q_values", False))
            return cls(network, policy, width, Rules(**description["rules"]), *flags)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{path} holds no policy that this release can load ({error!r})") from None


class Appraisal(NamedTuple):
    """What a model makes of a table."""

    actions: list[int]  # the best first
    scores: list[float]  # of those actions: logits, or Q-values
    value: float  # the return that it expects
    are_logits: bool = True


class ModelAgent(ScoredAgent):
    """Chooses by the model's scores, as any agent of `from_scores` does."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.scores, "features", model.prune)
        self._model = model

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(vars(ModelAgent(state["_model"])) | state)  # old pickles lack the scores

    def trained_on(self, rules: Rules) -> Rules:
        return self._model.rules

    def appraise(self, view: View) -> Appraisal:
        out = self._model.forward(
            view.observation()[None], view.action_mask(self._prune).view(np.bool_)[None]
        )
        scores = (out.q_values() if self._model.q_values else out.scores).numpy()
        order = best_first(out.scores.numpy())
        actions = out.actions.numpy()[order].tolist()
        return Appraisal(actions, scores[order].tolist(), out.values.item(), not self._model.q_values)
