"""A shortcut for replay buffers: a long list or deque of like tuples is stored column by column.

Its tuples and tensors then need no node each. Their memory is still shared as it was.
"""

from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from torch import Tensor

_LONG = 1000


class Column(list[Any]):
    """One field of all the tuples."""


class Rows(NamedTuple):
    """The content of a list or deque, in place of its items."""

    row_class: type
    columns: tuple[Sequence[Any], ...]

    def rows(self) -> list[Any]:
        return [tuple.__new__(self.row_class, row) for row in zip(*self.columns, strict=True)]


def is_bare_tuple(cls: type) -> bool:
    """Return whether objects of this class are tuples, named or not, that can hold no attributes."""
    return cls is tuple or (issubclass(cls, tuple) and hasattr(cls, "_make") and not cls.__dictoffset__)


def as_rows(items: Sequence[Any]) -> Rows | None:
    """Return the items by columns, if they are many tuples of one class and length."""
    if len(items) < _LONG or not is_bare_tuple(cls := type(items[0])) or set(map(type, items)) != {cls}:
        return None
    if not (length := len(items[0])) or set(map(len, items)) != {length}:
        return None
    return Rows(cls, tuple(Column(map(itemgetter(i), items)) for i in range(length)))


def are_like_tensors(column: Column) -> bool:
    """Return whether a column holds tensors without gradients that differ only in their memory."""
    if set(map(type, column)) != {Tensor} or column[0].requires_grad or column[0].grad is not None:
        return False
    traits = attrgetter("dtype", "shape", "device", "requires_grad", "grad")
    return all(len(set(map(trait, column))) == 1 for trait in (traits, Tensor.stride, Tensor.is_conj))
