"""Checks of users' arguments, with messages that name the cause."""

import difflib
import operator
from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

SEED_RANGE = (0, 2**64 - 1)


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int within the bounds. Whole floats, such as 1e6 or JSON's 7.0, count too."""
    # A float so large that it skips whole numbers may have been rounded, and is refused.
    if isinstance(value, float | np.floating) and value.is_integer() and abs(np.spacing(value)) <= 1:
        value = int(value)
    return integer(name, value, low, high)


def integer(name: str, value: Any, low: int, high: int) -> int:
    try:
        number = None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return number


def at_most(name: str, values: Iterable[Any], limit: int) -> list[Any]:
    """Return the values as a list, or refuse more than `limit` without reading on to the end."""
    listed = list(islice(values, limit + 1))
    if len(listed) > limit:
        raise ValueError(f"{name} may hold at most {limit:,} numbers")
    return listed


def real_number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f"did you mean {nearest[0]!r}? The choices are" if nearest else "the choices are"
    raise ValueError(f"unknown {name} {value!r}: {hint} {', '.join(choices)}")


def checked_seed(seed: Any) -> int:
    return whole_number("seed", seed, *SEED_RANGE)
