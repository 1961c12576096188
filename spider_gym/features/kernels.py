"""The kernels that compute the features of the piles, the table and each legal move.

`layout` names the columns, in the order in which they are written here. Stored models need them to stay as
they are.
"""

import numpy as np

from spider_gym import layout
from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import LANES, copy_lanes, count_bits, in_range, lowest_bit, unsigned, wide
from spider_gym.engine.legal import cannot_deal_again
from spider_gym.engine.state import ACTIONS, DEAL, MAX_BONUSES, PACKETS, PILES, RANK, RANKS, UNDO, ranks_in
from spider_gym.features.openings import COVERS, LENGTH, LOW, OPENINGS, UNDER, count_openings, top_cards
from spider_gym.layout import ACTION_COUNT, ACTION_SOURCE, ACTION_TARGET, EMPTY_PILE, JOKER
from spider_gym.support import Array

FEATURES = len(layout.PILE_COLUMNS)  # of a pile, of the table, and of a move
MOVE_ROW = 3 * FEATURES  # the source's features, the target's, and the move's own
COMPACT = len(layout.COMPACT_TABLE)  # bytes of that observation

_PER_PILE = len(layout.PILE_FEATURE_NAMES)
_DIVISORS = np.array(layout.FEATURE_DIVISORS)
_BYTE_OF, _BYTE_WORTH = layout.COMPACT_TABLE.argmax(1), layout.COMPACT_TABLE.max(1).astype(np.int64)
_FACE_DOWN, _FACE_UP, _RUNS, _BREAKS, _CHAIN, _RUN0, _REMEMBERED = (
    layout.PILE_FEATURE_NAMES.index(name)
    for name in ("face_down", "face_up", "runs", "breaks", "chain", "run0_rank", "remembered_rank")
)
_PACKET0, _JOKER_FREE, _JOKER_CARD, _JOKER_USED, _COMPLETED, _BONUSES, _UNDOS, _TIME_LEFT, _SUITS = (
    layout.FEATURE_NAMES.index(name)
    for name in (
        *("packet0_left", "joker_free", "joker_rank", "joker_used", "completed"),
        *("empty_bonuses", "undos", "time_left", "suits"),
    )
)
_LAST_SOURCE, _LAST_TARGET, _LAST_COUNT, _LAST_POINTS, _LAST_REVEALED = (
    layout.FEATURE_NAMES.index(f"last_{name}") for name in ("source", "target", "count", "points", "revealed")
)


@inlined
def _card(numbers: Array, at: int) -> int:
    return (16 * (numbers[at + 1] - 1) + numbers[at]) * (numbers[at] > 0)


@inlined
def _run(numbers: Array, pile: int, n: int) -> tuple[int, int]:
    """Return the lowest card and the length of a pile's n-th run from the top."""
    at = _PER_PILE * pile + _RUN0 + 3 * n
    return _card(numbers, at), numbers[at + 2]


@inlined
def _bit(card: int) -> int:
    return (card > 0) << (card & 63)


@inlined
def _has(cards: int, card: int) -> int:
    return (cards >> (card & 63)) & 1


@inlined
def _fits(tops: int, low: int, length: int) -> tuple[int, int]:
    """Return whether a run can move onto one of these cards: of its own suit, and of any suit."""
    return _has(tops, low + length), _has(ranks_in(tops), (low & RANK) + length)


@inlined
def _in_order(low: int, length: int, under: int) -> int:
    return (under > 0) & ((under & RANK) == (low & RANK) + length)


@inlined
def write(out: Array, at: int, features: tuple[float, ...]) -> int:
    """Write numbers of one type from `out[at]` on, and return the index after the last."""
    for i in range(len(features)):
        out[unsigned(at + i)] = features[i]
    return at + len(features)


@inner
def _read(observation: Array, numbers: Array, tops: Array) -> bool:
    """Decode an observation to `numbers` and `tops`. Return whether it holds whole numbers."""
    whole = True
    if len(observation) == COMPACT:
        for i in range(len(_DIVISORS)):
            numbers[i] = observation[i]
        for i in range(len(_DIVISORS), COMPACT):
            numbers[_BYTE_OF[i]] += observation[i] * _BYTE_WORTH[i]
    else:
        for i in range(len(_DIVISORS)):
            number = observation[i] * _DIVISORS[i]
            nearest = np.rint(number)
            numbers[i] = np.int32(nearest)
            # The tolerance is for half precision. No negative number passes, and no NaN.
            whole &= abs(number - nearest) <= np.float32(0.01) * number
    for pile in range(PILES):
        tops[LOW, pile], tops[LENGTH, pile] = _run(numbers, pile, 0)
        tops[UNDER, pile] = _run(numbers, pile, 1)[0]
        tops[COVERS, pile] = numbers[_PER_PILE * pile + _FACE_DOWN] > 0
    tops[LOW, JOKER] = _card(numbers, _JOKER_CARD)
    tops[LENGTH, JOKER], tops[UNDER, JOKER], tops[COVERS, JOKER] = tops[LOW, JOKER] > 0, 0, 0
    return whole


@inner
def _describe_piles(numbers: Array, tops: Array, out: Array) -> None:
    """Write the piles' features to `out`, which is float32[PILES, FEATURES]."""
    cards, joker = top_cards(tops[LOW]), tops[LOW, JOKER]
    wanted = needed = in_runs = ranks = twins = 0
    for place in range(JOKER + 1):
        low, length = tops[LOW, place], tops[LENGTH, place]
        wanted |= _bit(low + length)
        needed |= _bit(low + length) * (1 - _in_order(low, length, tops[UNDER, place]))
        in_runs |= _bit(low + length) - _bit(low)
        twins |= ranks & (_bit(low & RANK) * (place < PILES))
        ranks |= _bit(low & RANK)
    for pile in range(PILES):
        at = _PER_PILE * pile
        (low, length), (low1, length1) = _run(numbers, pile, 0), _run(numbers, pile, 1)
        low2, length2 = _run(numbers, pile, 2)
        rank, remembered = low & RANK, _card(numbers, at + _REMEMBERED)
        fits0, fits1, fits2 = (
            _fits(cards, low, length),
            _fits(cards, low1, length1),
            _fits(cards, low2, length2),
        )
        sizes = (
            numbers[at + _FACE_DOWN] / 3,
            numbers[at + _FACE_UP] / RANKS,
            numbers[at + _RUNS] / 4,
            numbers[at + _BREAKS] / 3,
            numbers[at + _CHAIN] / 8,
            rank / RANKS,
            length / 6,
            (low1 & RANK) / RANKS,
            length1 / 6,
            (low2 & RANK) / RANKS,
            length2 / 6,
            count_bits((in_runs >> (low & 48)) & 0xFFFF) * (low > 0) / RANKS,
        )
        flags = (
            wide(low == 0),
            1 - tops[COVERS, pile],
            wide(numbers[at + _RUNS] == 1),
            wide(rank + length > RANKS),
            wide((low1 & RANK) + length1 > RANKS),
            wide(rank == 1),
            wide(_in_order(low, length, low1)),
            wide(_in_order(low1, length1, low2)),
            *fits0,
            *fits1,
            *fits2,
            _has(wanted, low),
            _has(ranks_in(needed), rank),
            _has(twins, rank),
            _in_order(joker, 1, low) * (joker > 0),
            wide(remembered > 0),
            _fits(cards, remembered, remembered > 0)[1],
        )
        write(out[pile], 0, sizes)
        write(out[pile], len(sizes), flags)


@inlined
def _total(numbers: Array, first: int, step: int, count: int) -> int:
    total = 0
    for i in range(count):
        total += numbers[first + step * i]
    return total


@inner
def _describe_table(numbers: Array, tops: Array, openings: tuple[int, ...], out: Array) -> bool:
    """Write the table's features. Return whether completing a run would leave too few cards to deal on."""
    packets, joker = _total(numbers, _PACKET0, 3, PACKETS), tops[LOW, JOKER]
    face_down = _total(numbers, _FACE_DOWN, _PER_PILE, PILES)
    cards = face_down + _total(numbers, _FACE_UP, _PER_PILE, PILES) + (joker > 0)
    trap = cannot_deal_again(packets, cards - RANKS)
    gaps = 0
    for pile in range(PILES):
        gaps += tops[LOW, pile] == 0
    sizes = (
        packets / 3,
        (joker & RANK) / RANKS,
        numbers[_COMPLETED] / 4,
        numbers[_BONUSES] / MAX_BONUSES,
        numbers[_UNDOS] / 5,
        min(numbers[_TIME_LEFT], 400) / 400,
        gaps / 3,
        cards / 50,
        face_down / 20,
        _total(numbers, _RUNS, _PER_PILE, PILES) / 20,
        _total(numbers, _BREAKS, _PER_PILE, PILES) / 10,
    )
    flags = (
        packets == 0,
        packets == 1,
        trap,
        cannot_deal_again(packets, cards),
        face_down == 0,
        gaps > 0,
        gaps > 1,
        numbers[_SUITS] > 1,
        numbers[_SUITS] > 2,
        numbers[_JOKER_FREE] > 0,
        joker > 0,
        (joker & RANK) == RANKS,
        numbers[_JOKER_USED] > 0,
        numbers[_LAST_REVEALED] > 0,
    )
    write(out, 0, sizes)
    write(out, len(sizes), flags)
    for i in range(OPENINGS):
        out[FEATURES - OPENINGS + i] = openings[i] / 3
    return trap


@inlined
def _copy_pile(out: Array, at: int, piles: Array, pile: int) -> None:
    if 0 <= pile < PILES:
        for lane in range(0, FEATURES, LANES):
            copy_lanes(out, at + lane, piles, FEATURES * pile + lane)


@inlined
def _describe_move(
    numbers: Array, tops: Array, before: tuple[int, ...], trap: bool, action: int, out: Array
) -> None:
    """Write the features of a move of cards to `out`. This changes `tops`, and then restores it."""
    source, target = ACTION_SOURCE[action], ACTION_TARGET[action]
    if target == EMPTY_PILE:
        target = 0
        while target < PILES - 1 and tops[LOW, target]:
            target += 1
    old_source = low, length, under = tops[LOW, source], tops[LENGTH, source], tops[UNDER, source]
    old_target = onto, onto_length, _ = tops[LOW, target], tops[LENGTH, target], tops[UNDER, target]
    count = ACTION_COUNT[action] or ((onto & RANK) - (low & RANK) if onto else length)
    whole, joins = count == length, onto == low + count
    joined = count + joins * onto_length
    bares = whole and under == 0 and source != JOKER
    turns, empties = bares and tops[COVERS, source] > 0, bares and tops[COVERS, source] == 0

    if not whole:
        tops[LOW, source], tops[LENGTH, source] = low + count, length - count
    elif source == JOKER:
        tops[LOW, source], tops[LENGTH, source] = 0, 0
    else:
        tops[LOW, source], tops[LENGTH, source] = _run(numbers, source, 1)
        tops[UNDER, source] = _run(numbers, source, 2)[0]
    tops[LOW, target], tops[LENGTH, target] = low, joined
    if not joins:
        tops[UNDER, target] = onto
    after = count_openings(tops)
    tops[LOW, source], tops[LENGTH, source], tops[UNDER, source] = old_source
    tops[LOW, target], tops[LENGTH, target], tops[UNDER, target] = old_target

    last_source, last_target = numbers[_LAST_SOURCE] - 1, numbers[_LAST_TARGET] - 1
    again = source == last_target and count == numbers[_LAST_COUNT]
    flags = (
        onto > 0,
        (onto == 0) & (target != JOKER),
        target == JOKER,
        source == JOKER,
        whole,
        turns,
        empties,
        joins,
        joined == RANKS,
        (joined == RANKS) & trap,
        (low & RANK) + count > RANKS,
        again,
        again & (target == last_source),
        source == last_source,
        target == last_source,
        (target == JOKER) & (numbers[_JOKER_USED] == 0),
        empties & (numbers[_BONUSES] < MAX_BONUSES),
    )
    sizes = (count / 6, joined / 6, (joined - length) / 6, ((low & RANK) + count - 1) / RANKS)
    write(out, 0, flags)
    write(out, len(flags), sizes)
    for i in range(OPENINGS):
        out[len(flags) + len(sizes) + i] = after[i] - before[i]


@inlined
def _describe_action(
    numbers: Array, tops: Array, before: tuple[int, ...], trap: bool, action: int, piles: Array, out: Array
) -> None:
    """Write the features of an action's source, its target and the action itself to `out`."""
    source, target = ACTION_SOURCE[action], ACTION_TARGET[action]
    for i in range(MOVE_ROW):
        out[i] = 0
    if action < DEAL:
        _describe_move(numbers, tops, before, trap, action, out[2 * FEATURES :])
        if target < PILES and tops[LOW, target] == 0:
            target = -1  # all empty piles read alike, also as the target of a split
    elif action < UNDO:
        # The one card that a packet shows goes to pile 0.
        card, target = _card(numbers, _PACKET0 + 3 * (action - DEAL) + 1), 0
        lands = _in_order(card, 1, tops[LOW, 0]) * (card > 0)
        features = (1.0, 0.0, lands + 0.5 * (tops[LOW, 0] == card + 1), (card & RANK) / RANKS)
        write(out, MOVE_ROW - 4, features)
    else:
        source, target = numbers[_LAST_TARGET] - 1, numbers[_LAST_SOURCE] - 1
        write(out, MOVE_ROW - 4, (0.0, 1.0, numbers[_LAST_REVEALED] / 1, numbers[_LAST_POINTS] / 100))
    _copy_pile(out, 0, piles, source)
    _copy_pile(out, FEATURES, piles, target)


@inner
def _describe_game(mask: Array, numbers: Array, tops: Array, out: tuple[Array, ...]) -> int:
    """Write the piles, the table, and the legal moves with their actions. Return the number of moves."""
    piles, table, moves, actions = out
    _describe_piles(numbers, tops, piles)
    before, count = count_openings(tops), 0
    trap = _describe_table(numbers, tops, before, table)
    for lane in range(0, ACTIONS, LANES):
        start = min(lane, ACTIONS - LANES)
        legal = (in_range(mask[start:], 0, 1) ^ (2**LANES - 1)) >> (lane - start)
        while legal:
            actions[count] = lane + lowest_bit(legal)
            legal &= legal - 1
            count += 1
    for i in range(count):
        _describe_action(numbers, tops, before, trap, actions[i], piles, moves[i])
    return count


@kernel
def describe(observations: Array, masks: Array, numbers: Array, tops: Array, out: tuple[Array, ...]) -> bool:
    """Write the fields of `MoveFeatures`. Return False as soon as an observation is of no game."""
    piles, tables, moves, games, actions = out
    row = 0
    for game in range(len(observations)):
        if not _read(observations[game], numbers, tops):
            return False
        own = piles[game], tables[game], moves[row:], actions[row:]
        for _ in range(_describe_game(masks[game], numbers, tops, own)):
            games[row] = game
            row += 1
    return True
