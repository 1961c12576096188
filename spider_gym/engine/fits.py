"""Which cards fit on which pile, for all piles at once. `tops` and `runs` are the fields of a game."""

from typing import Any

from spider_gym.engine.lanes import LANES, WORD, Code, operation
from spider_gym.engine.state import PILES, SPLITS

# Ids are written in whole vectors. The lanes beyond the last id read the padding after the last pile.
_IDS = range(8 * LANES)


def _fit(code: Code, onto: Any, low: Any, length: Any) -> Any:
    """Return, for each lane, whether part of the run fits on `onto`: one rank higher, or no card."""
    builder, zeros, ones = code.builder, *(code.constant([n] * onto.type.count) for n in (0, 1))
    below_part = builder.sub(builder.sub(onto, low), ones)
    below_part = builder.select(builder.icmp_unsigned("==", onto, zeros), zeros, below_part)
    return builder.icmp_unsigned("<", below_part, length)


def _pairs(code: Code, tops: Any, runs: Any) -> Any:
    tops, runs = code.load(tops, WORD(0)), code.load(runs, WORD(0))
    sources, targets = [i // PILES for i in _IDS], [i % PILES for i in _IDS]
    return _fit(code, code.pick(tops, targets), code.pick(tops, sources), code.pick(runs, sources))


@operation
def fitting_piles(code: Code, tops: Any, low: Any, length: Any) -> Any:
    """Return a bit for each pile that takes part of the run with lowest rank `low`, never its own."""
    fits = code.bits(_fit(code, code.load(tops, WORD(0)), code.spread(low), code.spread(length)))
    return code.builder.and_(fits, WORD((1 << PILES) - 1))


@operation
def any_pair_fits(code: Code, tops: Any, runs: Any) -> Any:
    pairs = _pairs(code, tops, runs)
    return code.builder.or_(*(code.bits(code.pick(pairs, half)) for half in (_IDS[:64], _IDS[64:])))


@operation
def write_pairs(code: Code, mask: Any, tops: Any, runs: Any) -> None:
    """Write `mask[PILES * source + target]` for all pairs of piles, padded with zeros to 128 entries."""
    code.store_flags(mask, WORD(0), _pairs(code, tops, runs))


@operation
def write_splits(code: Code, mask: Any, at: Any, runs: Any, allowed: Any) -> None:
    """Write `mask[at + SPLITS * source + count - 1]` for parts of runs, padded with zeros to 128."""
    runs = code.builder.and_(code.load(runs, WORD(0)), code.spread(code.builder.neg(allowed)))
    counts = code.constant([i % SPLITS + 1 for i in _IDS])
    lengths = code.pick(runs, [i // SPLITS for i in _IDS])
    code.store_flags(mask, at, code.builder.icmp_unsigned("<", counts, lengths))
