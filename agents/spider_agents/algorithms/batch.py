"""Steps of play as named tensors, with a row for each step."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from spider_agents.models.feature_extractor import (
    Features,
    cache_features,
    cached_features,
    concatenate,
    select,
)

# These observations may carry a network's features, which follow their rows.
_MASKS_OF = {"observations": "masks", "next_observations": "next_masks"}


class Batch(SimpleNamespace):
    """Tensors of one length, as attributes. Set an attribute to add one, and index the batch to take rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values()), ()))

    def __getitem__(self, rows: Any) -> "Batch":
        device = next(iter(vars(self).values())).device
        rows = torch.arange(len(self), device=device)[rows].flatten()
        batch = Batch(**{name: column.index_select(0, rows) for name, column in vars(self).items()})
        for name, features in self._features().items():
            batch._cache(name, select(features, rows))
        return batch

    @staticmethod
    def concatenate(batches: Sequence["Batch"]) -> "Batch":
        """Return the rows of all these batches, in order."""
        if not all(isinstance(batch, Batch) for batch in batches):
            raise ValueError("each step must be a Batch: does your `step` return it?")
        columns = [vars(batch) for batch in batches]
        for each, size in zip(columns, map(len, batches), strict=True):
            for name in each.keys() | columns[0].keys():
                column = each.get(name)
                if name not in columns[0] or not isinstance(column, Tensor) or column.shape[:1] != (size,):
                    raise ValueError(f"{name} must be a tensor with a row for each game, in every step")
        whole = Batch(**{name: torch.cat([each[name] for each in columns]) for name in columns[0]})
        features = [batch._features() for batch in batches]  # noqa: SLF001
        for name in _MASKS_OF:
            if all(name in each for each in features):
                whole._cache(name, concatenate([each[name] for each in features]))
        return whole

    def minibatches(self, size: int, generator: torch.Generator | None = None) -> Iterator["Batch"]:
        """Yield all rows once, shuffled, in batches of this size."""
        return (self[rows] for rows in torch.randperm(len(self), generator=generator).split(size))

    def _features(self) -> dict[str, Features]:
        columns = vars(self)
        pairs = {name: masks for name, masks in _MASKS_OF.items() if name in columns and masks in columns}
        found = {name: cached_features(columns[name], columns[masks]) for name, masks in pairs.items()}
        return {name: features for name, features in found.items() if features}

    def _cache(self, name: str, features: Features) -> None:
        setattr(self, name, cache_features(getattr(self, name), getattr(self, _MASKS_OF[name]), features))
