"""A trained policy: its file, `policy.safetensors`, and how it plays."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from spider_agents.learning.networks import NETWORKS
from spider_agents.learning.settings import MAX_WIDTH
from spider_agents.learning.tensor_file import read_tensors, write_tensors
from spider_agents.learning.threads import torch_threads
from spider_agents.players.scored import best_first
from spider_agents.players.trail import Trail
from spider_gym import Rules, View
from spider_gym.checks import flag, one_of, whole_number
from spider_gym.files import Snapshot

FORMAT = 2


class Model(NamedTuple):
    network: nn.Module
    policy: str
    width: int
    rules: Rules  # that it learned under
    prune: bool
    q_values: bool = False  # DQN's scores are no logits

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


class ModelAgent:
    """Plays the model's best action, passing over those that lead back to an earlier table."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.reset()

    def trained_on(self, rules: Rules) -> Rules:
        return self._model.rules

    def reset(self) -> None:
        self._trail = Trail()

    def act(self, view: View) -> int | None:
        return None if view.outcome else self._trail.choose(view, self.appraise(view).actions)

    def appraise(self, view: View) -> Appraisal:
        mask = view.action_mask(self._model.prune).view(np.bool_)
        with torch.inference_mode(), torch_threads(1):  # on one table, more threads only wait
            out = self._model.network(torch.from_numpy(view.observation()[None]), mask[None])
            scores = (out.q_values() if self._model.q_values else out.scores).numpy()
        order = best_first(out.scores.numpy())
        actions = out.actions.numpy()[order].tolist()
        return Appraisal(actions, scores[order].tolist(), out.values.item(), not self._model.q_values)
