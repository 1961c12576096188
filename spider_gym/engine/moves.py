"""Playing an action: the cards, the score, the clock and the end of the game."""

import numpy as np

from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.lanes import LANES, copy_lanes, lowest_bit, unsigned, wide
from spider_gym.engine.legal import has_legal_action, is_legal, resolve
from spider_gym.engine.piles import grow, measure, shrink
from spider_gym.engine.state import (
    COMPLETED,
    DECK,
    EMPTIED,
    EVENTS,
    FACE,
    FIRST_PACKET,
    JOKER,
    MAX_BONUSES,
    MAX_UNDOS,
    NO_JOKER,
    PILES,
    PLAYING,
    POINTS,
    RANKS,
    RUNS,
    SECONDS_LEFT,
    STOCK_CHANGED,
    STUCK,
    TIMEOUT,
    TURNED,
    UNDO,
    UNDONE,
    UNSEEN,
    WIN,
    WON,
    Struct,
)

_NO_CARDS = np.zeros(LANES, np.int8)


@inlined
def _count(g: Struct, event: int, times: int) -> None:
    g.events[event] += times
    g.points += times * POINTS[event]


@inlined
def _put(g: Struct, pile: int, card: int) -> int:
    height = unsigned(g.height[pile])
    run = grow(g, pile, card, 1)
    g.cards[pile, height] = card
    return run


@inlined
def _take(g: Struct, pile: int) -> int:
    height = unsigned(g.height[pile] - 1)
    card, g.cards[pile, height] = g.cards[pile, height], 0
    shrink(g, pile, 1)
    return card


@inlined
def _carry(g: Struct, source: int, target: int, count: int) -> tuple[bool, bool]:
    """Move cards between piles or the joker. Return whether source and target each need `_follow_up`."""
    source, target = unsigned(source), unsigned(target)
    if source == JOKER:
        card, g.joker = wide(g.joker), 0
        return False, _put(g, target, card) == RANKS
    if target == JOKER:
        g.joker, g.joker_used = _take(g, source), True
        return g.run[source] == 0, False
    start, end = unsigned(g.height[source] - count), unsigned(g.height[target])
    joined = grow(g, target, wide(g.cards[source, unsigned(start + count - 1)]), count)
    left = shrink(g, source, count)
    # A run is shorter than the lanes, and above a pile's top are zeros, so whole lanes can be moved.
    if max(start, end) <= DECK - LANES:
        copy_lanes(g.cards[target], end, g.cards[source], start)
        copy_lanes(g.cards[source], start, _NO_CARDS, 0)
    else:
        for i in range(count):
            g.cards[target, end + i], g.cards[source, start + i] = g.cards[source, start + i], 0
    return left == 0, joined == RANKS


@inner
def _follow_up(g: Struct, pile: int, move: Struct) -> None:
    """Remove a completed run from a changed pile, and then turn its top card or pay the empty bonus."""
    if g.run[pile] == RANKS:
        suit = g.cards[pile, g.height[pile] - 1] >> 4
        for _ in range(RANKS):
            g.height[pile] -= 1
            g.cards[pile, g.height[pile]] = 0
        g.runs += 1
        g.foundations[suit] += 1
        _count(g, COMPLETED, 1)
        move.completed |= 1 << pile
        move.completed_suits |= suit << (2 * pile)
        measure(g, pile)
    if g.height[pile] == 0:
        if g.bonuses < MAX_BONUSES:
            g.bonuses += 1
            _count(g, EMPTIED, 1)
    elif g.height[pile] == g.down[pile]:
        g.down[pile] -= 1
        move.revealed |= g.cards[pile, g.down[pile]] >= UNSEEN
        g.cards[pile, g.down[pile]] &= FACE
        _count(g, TURNED, 1)
        move.turned |= 1 << pile
        measure(g, pile)


@inlined
def _unsettle(g: Struct, pile: int, move: Struct) -> None:
    if (move.turned >> pile) & 1:
        g.down[pile] += 1
        _count(g, TURNED, -1)
    if (move.completed >> pile) & 1:
        suit = (move.completed_suits >> (2 * pile)) & 3
        for rank in range(RANKS, 0, -1):
            g.cards[pile, g.height[pile]] = 16 * suit + rank
            g.height[pile] += 1
        g.runs -= 1
        g.foundations[suit] -= 1
        _count(g, COMPLETED, -1)
    measure(g, pile)


@inner
def _deal(g: Struct, packet: int, move: Struct) -> None:
    g.stock ^= 1 << packet
    g.stale |= STOCK_CHANGED
    for pile in range(PILES):
        card, g.packets[packet, pile] = g.packets[packet, pile], 0
        move.revealed |= card >= UNSEEN
        if _put(g, pile, card & FACE) == RANKS:
            _follow_up(g, pile, move)


@inlined
def _move(g: Struct, action: int) -> None:
    source, target, count = resolve(g, action)
    latest = unsigned(g.latest + 1) * (g.latest < MAX_UNDOS - 1)
    g.latest, g.kept, g.undos = latest, min(g.kept + 1, MAX_UNDOS), min(g.undos + 1, g.rules.undo_depth)
    move = g.history[latest]
    move.source, move.target, move.count = source, target, count
    move.bonuses, move.joker_used = g.bonuses, g.joker_used
    move.revealed, move.turned, move.completed, move.completed_suits = False, 0, 0, 0

    if source >= FIRST_PACKET:
        _deal(g, source - FIRST_PACKET, move)
    else:
        bared, completed = _carry(g, source, target, count)
        if bared:
            _follow_up(g, source, move)
        if completed:
            _follow_up(g, target, move)
    move.points = g.points


@inner
def _undo(g: Struct) -> None:
    move = g.history[g.latest]
    g.latest = (g.latest - 1) % MAX_UNDOS
    g.kept -= 1
    g.undos -= 1
    piles = move.turned | move.completed
    while piles:
        _unsettle(g, lowest_bit(piles), move)
        piles &= piles - 1
    if move.source >= FIRST_PACKET:
        packet = move.source - FIRST_PACKET
        g.stock |= 1 << packet
        g.stale |= STOCK_CHANGED
        for pile in range(PILES):
            g.packets[packet, pile] = _take(g, pile)
    else:
        _carry(g, wide(move.target), wide(move.source), wide(move.count))
    _count(g, EMPTIED, move.bonuses - g.bonuses)
    _count(g, UNDONE, 1)
    g.bonuses, g.joker_used = move.bonuses, move.joker_used
    move.source = move.target = move.count = move.points = move.revealed = 0


@inlined
def outcome_of(g: Struct) -> int:
    if g.runs == RUNS:
        return WON
    if g.time >= g.rules.time_limit:
        return TIMEOUT
    return PLAYING if has_legal_action(g) else STUCK


@inlined
def clear_events(g: Struct) -> None:
    g.illegal, g.points = False, 0
    for event in range(EVENTS):
        g.events[event] = 0


@inner
def play(g: Struct, action: int) -> None:
    """Play one step of a game in progress. The action may be any id below ACTIONS, legal or not."""
    action = unsigned(action)
    clear_events(g)
    g.time += 1
    if not is_legal(g, action):
        g.illegal = True
    elif action == UNDO:
        _undo(g)
    else:
        _move(g, action)
    if g.runs == RUNS:
        _count(g, WIN, 1)
        _count(g, NO_JOKER, not g.joker_used)
        _count(g, SECONDS_LEFT, g.rules.time_limit - g.time)
    g.score += g.points
    g.outcome = outcome_of(g)  # after scoring: an undo that the score can pay for keeps a game going
