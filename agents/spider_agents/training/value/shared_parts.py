"""Embedding rows share parameters, so that what is learned for one rank or length reaches its neighbours."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

OWN_SCALE = 0.3  # A row's own parameters have this scale, so they learn more slowly than the shared ones.


class SharedParts:
    """This fixed sparse matrix maps the shared parameters to embedding rows.

    The rows of each case share an intercept and a slope. In a block with several cases, all rows share
    another intercept and slope, and the rows for the same value share an offset.
    """

    def __init__(self, blocks: Iterable[tuple[int, int]]) -> None:
        parts = []
        for cases, numbers in blocks:
            line = torch.stack([torch.ones(numbers), torch.linspace(-1, 1, numbers)], 1)
            shared = [torch.kron(torch.eye(cases), line)]
            if cases > 1:
                shared += [line.repeat(cases, 1), OWN_SCALE * torch.eye(numbers).repeat(cases, 1)]
            parts.append(torch.cat(shared, 1))
        matrix = torch.block_diag(*parts)
        self.count, self._bags = matrix.shape[1], (_as_bags(matrix), _as_bags(matrix.T))

    def rows(self, parts: Tensor) -> Tensor:
        """Return each row's shared term, [rows, WIDTH], given the shared parameters, [count, WIDTH]."""
        return _Product.apply(parts, *self._bags)


def _as_bags(matrix: Tensor) -> dict[str, Tensor]:
    """Return a sparse matrix as the arguments of `embedding_bag`."""
    rows, columns = matrix.nonzero().T
    offsets = torch.searchsorted(rows.contiguous(), torch.arange(len(matrix)))
    return {"input": columns.contiguous(), "offsets": offsets, "per_sample_weights": matrix[rows, columns]}


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, parts: Tensor, matrix: dict[str, Any], transposed: dict[str, Any]) -> Tensor:
        context.transposed = transposed
        return functional.embedding_bag(weight=parts.detach(), mode="sum", **matrix)

    @staticmethod
    def backward(context: Any, rows: Tensor) -> tuple[Tensor, None, None]:
        return (
            functional.embedding_bag(weight=rows.contiguous(), mode="sum", **context.transposed),
            None,
            None,
        )
