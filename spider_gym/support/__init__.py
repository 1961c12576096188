"""What both packages need, and no rule of the game: checks of arguments, files, extras. Not public."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
