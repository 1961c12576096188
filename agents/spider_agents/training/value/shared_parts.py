"""Rows of weights that learn together: what is learned about one rank or length reaches its neighbours."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

OWN_PACE = 0.3  # of a row's own part, beside the parts that it shares


class SharedParts:
    """Rows of a block share a level and a slope in each case, and a part for each number."""

    def __init__(self, blocks: Iterable[tuple[int, int]]) -> None:
        parts = []
        for cases, numbers in blocks:
            line = torch.stack([torch.ones(numbers), torch.linspace(-1, 1, numbers)], 1)
            shared = [torch.kron(torch.eye(cases), line)]
            if cases > 1:
                shared += [line.repeat(cases, 1), OWN_PACE * torch.eye(numbers).repeat(cases, 1)]
            parts.append(torch.cat(shared, 1))
        matrix = torch.block_diag(*parts)
        self.count, self._bags = matrix.shape[1], (_as_bags(matrix), _as_bags(matrix.T))

    def rows(self, parts: Tensor) -> Tensor:
        return _Product.apply(parts, *self._bags)


def _as_bags(matrix: Tensor) -> dict[str, Tensor]:
    """A sparse matrix, as `embedding_bag` takes it."""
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
