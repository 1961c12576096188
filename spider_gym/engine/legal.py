"""Which actions the rules allow, and which of those `prune` hides."""

import numpy as np

from spider_gym.engine.fits import any_pair_fits, fitting_piles, write_pairs, write_splits
from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import LANES, count_bits, in_range, lowest_bit, unpack_bits, unsigned, wide
from spider_gym.engine.state import (
    ACTIONS,
    ALL_PILES,
    DEAL,
    EMPTY_PILE,
    FIRST_PACKET,
    FROM_JOKER,
    JOKER,
    MAX_BONUSES,
    MAX_UNDOS,
    NOWHERE,
    PACKETS,
    PILES,
    PLAYING,
    POINTS,
    RANK,
    RANKS,
    RUNS,
    SPLIT,
    SPLITS,
    TO_JOKER,
    UNDO,
    UNDONE,
    Struct,
)
from spider_gym.support import Array

# Each action's source, target and number of cards (0 where the position decides it).
SOURCE, TARGET, COUNT = (
    np.array(column, np.int8)
    for column in zip(
        *((source, target, 0) for source in range(PILES) for target in range(PILES)),
        *((source, EMPTY_PILE, count) for source in range(PILES) for count in range(1, SPLITS + 1)),
        *((source, JOKER, 1) for source in range(PILES)),
        *((JOKER, target, 1) for target in range(PILES)),
        *((FIRST_PACKET + packet, NOWHERE, PILES) for packet in range(PACKETS)),
        (NOWHERE, NOWHERE, 0),
        strict=True,
    )
)


@inlined
def _joker_fits(g: Struct) -> int:
    return fitting_piles(g.top, g.joker & RANK, g.joker != 0)


@inlined
def joker_is_free(g: Struct) -> bool:
    return (g.rules.jokers > 0) & (g.joker == 0)


@inlined
def dealable(g: Struct) -> int:
    """Return a bit for each packet that may be dealt."""
    return (g.stock if g.rules.open_stock else g.stock & -g.stock) * (g.empty == 0)


@kernel
def cannot_deal_again(packets: int, cards: int) -> bool:
    """Return whether packets are left, but too few cards (the joker's included) to fill every pile."""
    return packets > 0 and cards < PILES


@inlined
def is_trapped(g: Struct, runs: int) -> bool:
    """Return whether too few cards would be left ever to deal again, once `runs` runs are complete."""
    packets = count_bits(g.stock)
    return cannot_deal_again(packets, RANKS * (RUNS - runs) - PILES * packets)


@inlined
def can_undo(g: Struct) -> bool:
    return (g.undos > 0) & (g.score - g.history[unsigned(g.latest)].points + POINTS[UNDONE] >= 0)


@inlined
def is_legal(g: Struct, action: int) -> bool:
    source, target = wide(SOURCE[action]), TARGET[action] & 15
    if action < SPLIT:
        source = unsigned(source)
        return ((fitting_piles(g.top, g.top[source], g.run[source]) >> target) & 1) != 0
    if action < TO_JOKER:
        return COUNT[action] < g.run[source] and g.empty != 0
    if action < FROM_JOKER:
        return joker_is_free(g) and g.height[source] > 0
    if action < DEAL:
        return ((_joker_fits(g) >> target) & 1) != 0
    if action < UNDO:
        return ((dealable(g) >> (action - DEAL)) & 1) != 0
    return can_undo(g)


@inlined
def has_legal_action(g: Struct) -> bool:
    """Return whether any action is legal, in a game that has cards left."""
    # Most moves can be reversed, and the two piles of the latest one are much quicker to check than all.
    move = g.history[unsigned(g.latest)]
    low, onto = g.top[move.target & 15], g.top[move.source & 15]
    if (low < onto) & (onto <= low + g.run[move.target & 15]) or any_pair_fits(g.top, g.run):
        return True
    parks = joker_is_free(g) & (g.empty != ALL_PILES)
    return parks | (_joker_fits(g) != 0) | (dealable(g) != 0) | can_undo(g)


@inlined
def write_legal(g: Struct, mask: Array) -> None:
    """Write the legal actions to int8[ACTIONS]. Each part spills into the next, so the order matters."""
    empty = g.empty
    parks = (empty ^ ALL_PILES) * joker_is_free(g)
    rest = _joker_fits(g) | (dealable(g) << (DEAL - FROM_JOKER)) | (can_undo(g) << (UNDO - FROM_JOKER))
    write_pairs(mask, g.top, g.run)
    write_splits(mask, SPLIT, g.run, empty != 0)
    unpack_bits(mask, TO_JOKER, parks)
    unpack_bits(mask, FROM_JOKER, rest)


@inlined
def first_empty(g: Struct) -> int:
    """Return the leftmost empty pile. There must be one."""
    return lowest_bit(wide(g.empty))


@inlined
def resolve(g: Struct, action: int) -> tuple[int, int, int]:
    """Return the source, target and number of cards of a legal action in this position."""
    source, target, count = wide(SOURCE[action]), wide(TARGET[action]), wide(COUNT[action])
    if action < SPLIT:
        # On an empty pile the difference is negative, and so more than any run once it has no sign.
        count = min((g.top[unsigned(target)] - g.top[unsigned(source)]) & 127, g.run[unsigned(source)])
    elif target == EMPTY_PILE:
        target = first_empty(g)
    return source, target, count


@inner
def _is_pointless(g: Struct, action: int) -> bool:
    if action == UNDO:
        for back in range(g.undos):  # noqa: SIM110 (Numba has no generator expressions)
            if g.history[(g.latest - back) % MAX_UNDOS].revealed:
                return False
        return True
    if action >= DEAL:
        return False
    source, target, count = resolve(g, action)
    if target != JOKER and g.height[target] == 0:
        if target != first_empty(g):
            return True
        if source != JOKER and count == g.height[source] and g.bonuses == MAX_BONUSES:
            return True
    last = g.history[g.latest]
    if g.kept == 0 or last.turned or last.completed:
        return False
    return source == last.target and target == last.source and count == last.count


@inner
def _prune(g: Struct, mask: Array) -> None:
    useful = False
    for lane in range(0, ACTIONS, LANES):
        start = min(lane, ACTIONS - LANES)
        legal = in_range(mask[start:], 1, 1)
        while legal:
            action = start + lowest_bit(legal)
            legal &= legal - 1
            mask[action] = not _is_pointless(g, action)
            useful |= mask[action] != 0
    if not useful:
        write_legal(g, mask)


@inlined
def write_mask(g: Struct, prune: bool, mask: Array) -> None:
    """Write the mask that agents get to int8[ACTIONS]. It is all ones once the game has ended."""
    if g.outcome != PLAYING:
        for action in range(ACTIONS):
            mask[action] = 1
        return
    write_legal(g, mask)
    if prune:
        _prune(g, mask)
