"""A user's function that gets each row of the log, and may stop the run."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from spider_agents.algorithms.settings import RunSettings
from spider_agents.support.own_code import imported, names_code

Callback = Callable[..., Any] | str | None
Stops = Callable[[Mapping[str, float]], bool]


def checked_callback(callback: Callback, settings: RunSettings) -> Stops:
    """Return a function that gives the callback a row, and says whether to stop."""
    if callback is None:
        return lambda row: False
    function: Any = imported(str(callback)) if names_code(callback) else callback
    if not callable(function):
        raise ValueError(f"callback must be a function, or name one as module:function, not {callback!r}")
    signature = None
    with suppress(ValueError):  # some built-in functions have none
        signature = inspect.signature(function)
    own = {"settings": asdict(settings)} if signature and "settings" in signature.parameters else {}
    try:
        if signature:
            signature.bind({}, **own)
    except TypeError as error:
        raise ValueError(f"callback must take a row of the log, as a dict: {error}") from None
    return partial(_stops, partial(function, **own))


def _stops(function: Callable[..., Any], row: Mapping[str, float]) -> bool:
    answer = function(dict(row))
    return isinstance(answer, bool | np.bool_) and not answer  # a tracker's `log` returns None
