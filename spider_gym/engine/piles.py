"""Putting cards on a pile and taking them off, with the fields that describe the pile kept up to date.

`g.starts[pile]` holds two sets of the face-up cards, with bit 0 for the top one: the cards at the bottom of a
run, and those at the bottom of a *chain*, which may mix suits. They spare a move all loops over cards, whose
branches would cost more than the rest of the step.
"""

from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.lanes import count_bits, lowest_bit, unsigned, wide
from spider_gym.engine.state import RANK, Struct

WINDOW = 31  # face-up cards that `g.starts` can describe


@inlined
def _breaks(under: int, card: int) -> tuple[bool, bool]:
    """Return whether `card`, lying on the face-up card `under`, starts a new run, and a new chain."""
    return under - card != 1, ((under - card) & RANK) != 1


@inlined
def first_length(starts: int) -> int:
    """Return the length of the uppermost run or chain, or 0 if there is none."""
    return lowest_bit(starts * 2) & 63


@inlined
def _set_top(g: Struct, pile: int, card: int, runs: int, chains: int) -> int:
    g.starts[pile, 0], g.starts[pile, 1] = runs, chains
    g.top[pile], g.run[pile] = card & RANK, first_length(runs)
    g.empty = (g.empty & ~(1 << pile)) | ((card == 0) << pile)
    g.stale |= 1 << pile
    return first_length(runs)


@inner
def survey(g: Struct, pile: int) -> tuple[int, int, int, int]:
    """Return a pile's run starts and chain starts (top 62 cards), and its numbers of runs and chains."""
    runs = chains = all_runs = all_chains = 0
    for i in range(g.down[pile], g.height[pile]):
        run, chain = _breaks(wide(g.cards[pile, max(i - 1, 0)]), wide(g.cards[pile, i]))
        run, chain = run | (i == g.down[pile]), chain | (i == g.down[pile])
        runs, chains = ((runs << 1) | run) & ((1 << 62) - 1), ((chains << 1) | chain) & ((1 << 62) - 1)
        all_runs, all_chains = all_runs + run, all_chains + chain
    return runs, chains, all_runs, all_chains


@inner
def measure(g: Struct, pile: int) -> int:
    """Recompute a pile's fields from its cards alone, and return its top run's length."""
    runs, chains, _, _ = survey(g, pile)
    return _set_top(g, pile, g.cards[pile, g.height[pile] - 1] if g.height[pile] else 0, runs, chains)


@inlined
def run_count(g: Struct, pile: int) -> int:
    if g.height[pile] - g.down[pile] > WINDOW:
        return survey(g, pile)[2]
    return count_bits(g.starts[pile, 0])


@inlined
def shrink(g: Struct, pile: int, count: int) -> int:
    """Lower a pile by `count` face-up cards, which the caller erases. Return the top run's length."""
    tall, height = g.height[pile] - g.down[pile] > WINDOW, g.height[pile] - count
    g.height[pile] = height
    if tall:
        return measure(g, pile)
    card = g.cards[pile, max(height - 1, 0)] & -(height > 0)
    return _set_top(g, pile, card, g.starts[pile, 0] >> count, g.starts[pile, 1] >> count)


@inlined
def grow(g: Struct, pile: int, low: int, count: int) -> int:
    """Raise a pile by a run with lowest card `low`, which the caller writes. Return the top run's length."""
    height, runs, chains = unsigned(g.height[pile]), g.starts[pile, 0], g.starts[pile, 1]
    run, chain = _breaks(wide(g.cards[pile, max(height - 1, 0)]), low + count - 1)
    bare = runs == 0
    g.height[pile] = height + count
    return _set_top(
        g, pile, low, (runs * 2 + (run | bare)) << (count - 1), (chains * 2 + (chain | bare)) << (count - 1)
    )
