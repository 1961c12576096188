"""The setting `deals`: a pool of training deals, given by its size, as a range or as a list."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from spider_gym import TEST_DEALS, TRAINING_DEALS
from spider_gym.kernels import deal_number
from spider_gym.support.checks import at_most, whole_number

Deals = int | str | list[int]  # This is how JSON holds a pool. A range is the string "A:B".

MAX_LISTED = 100_000


def training_deal(name: str, value: Any) -> int:
    """Return a deal's number, or refuse one that models are measured on."""
    if (deal := deal_number(value)) not in TRAINING_DEALS:
        raise ValueError(
            f"{name} must be from the training deals, which begin at {TRAINING_DEALS.start}: {deal} is a "
            f"{'test' if deal in TEST_DEALS else 'validation'} deal, and no policy may learn from it"
        )
    return deal


def checked_deals(name: str, value: Any) -> Deals:
    if isinstance(value, str) and (ends := re.fullmatch(r"(\d+):(\d+)", value)):
        value = range(int(ends[1]), int(ends[2]))
    if isinstance(value, str | bytes | Mapping):
        raise ValueError(f"{name} must be a count, a list of deals, or a range as A:B, not {value!r}")
    if not isinstance(value, Iterable):
        return whole_number(name, value, 1, len(TRAINING_DEALS))
    if isinstance(value, range) and value and value.step == 1:
        return f"{training_deal(name, value[0])}:{training_deal(name, value[-1]) + 1}"
    if not (deals := [training_deal(name, deal) for deal in at_most(f"a list of {name}", value, MAX_LISTED)]):
        raise ValueError(f"{name} is empty")
    return deals


def pool_of(deals: Any) -> Sequence[int]:
    """Return the deals that a value of the setting stands for. None stands for all training deals."""
    if deals is None:
        return TRAINING_DEALS
    deals = checked_deals("deals", deals)
    if isinstance(deals, str):
        return range(*map(int, deals.split(":")))
    return TRAINING_DEALS[:deals] if isinstance(deals, int) else deals


def searchable(pool: Sequence[int]) -> Collection[int]:
    """Return the pool in a form in which `in` is quick."""
    return pool if isinstance(pool, range) else set(pool)


def lies_within(pool: Sequence[int], other: Sequence[int]) -> bool:
    if isinstance(pool, range) and isinstance(other, range):
        return pool[0] in other and pool[-1] in other
    return all(map(searchable(other).__contains__, pool))
