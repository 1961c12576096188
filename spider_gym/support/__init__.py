"""Utilities for both packages: checks of arguments, files and extras. They are not public."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
