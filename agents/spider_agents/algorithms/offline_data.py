"""A dataset's steps as batches, in one shuffled pass after another."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from spider_agents.algorithms.batch import Batch
from spider_agents.models.devices import device_of
from spider_agents.models.masked_network import MaskedNetwork
from spider_agents.models.packing import unpacked
from spider_gym.support import Array
from spider_gym.support.extras import require

if TYPE_CHECKING:
    from spider_agents.offline.examples import Dataset


def open_dataset(settings: Any, any_observation: bool = False) -> "Dataset":
    """Return the dataset that a run's settings name, which must hold the run's kind of observation."""
    if not settings.dataset:
        raise ValueError(
            f"{settings.algo} learns from a dataset: name one with --dataset. `spider-gym dataset` makes one"
        )
    require("offline", settings.algo)
    from spider_agents.offline.examples import Dataset

    dataset = Dataset(str(settings.dataset))
    if dataset.observation != settings.observation and not any_observation:
        raise ValueError(
            f"the dataset {settings.dataset} holds {dataset.observation!r}, not {settings.observation!r}: "
            f"`spider-gym dataset --observation {settings.observation}` makes one that does"
        )
    return dataset


class OfflineData:
    """The legal steps of a Minari dataset, for `network`, with returns that `gamma` discounts."""

    def __init__(self, dataset: str, network: MaskedNetwork, gamma: float, seed: int) -> None:
        require("offline", "A dataset")
        from spider_agents.offline.examples import Dataset, Examples

        self._examples, self._network, self._seed = Examples(Dataset(str(dataset)), gamma), network, seed
        self._shuffled = lru_cache(1)(self._shuffle)

    def checksum(self) -> str:
        return self._examples.digest.hex()

    def read(self, start: int, count: int) -> Batch:
        """Return `count` examples of the endless sequence, from its place `start` on."""
        epochs, places = np.divmod(np.arange(start, start + count), len(self._examples))
        indices = [self._shuffled(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs).tolist()]
        examples, network, batch = self._examples.read(np.concatenate(indices)), self._network, Batch()
        for name in ("observations", "masks", "actions", "returns"):
            column = torch.from_numpy(examples[name].copy()).to(device_of(network))
            setattr(batch, name, unpacked(name, column, network.observation))
        batch.actions = batch.actions.long()
        batch.observations = network.with_features(batch.observations, batch.masks)
        return batch

    def _shuffle(self, epoch: int) -> Array:
        return np.random.default_rng([self._seed, epoch]).permutation(len(self._examples))
