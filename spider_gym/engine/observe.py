"""The observations: their layouts, and the kernels that write them from seen cards only."""

import numpy as np

from spider_gym.engine.jit import by_output, inlined, inner
from spider_gym.engine.lanes import (
    LANES,
    copy_some,
    count_bits,
    lowest_bit,
    scale_lanes,
    scale_numbers,
    store_bytes,
    store_pair,
    unsigned,
    wide,
)
from spider_gym.engine.legal import joker_is_free
from spider_gym.engine.piles import WINDOW, first_length, survey
from spider_gym.engine.state import (
    ALL_PILES,
    DECK,
    FACE,
    FIRST_PACKET,
    MAX_BONUSES,
    MAX_SCORE,
    MAX_TIME_LIMIT,
    MAX_UNDOS,
    PACKETS,
    PILE_FEATURES,
    PILES,
    RANK,
    RANKS,
    RUNS,
    STOCK_CHANGED,
    UNSEEN,
    Struct,
)
from spider_gym.support import Array

# Pickled episodes hold these numbers, so they must not change.
FEATURES, CARDS, COMPACT = 0, 1, 4
KINDS = {"features": FEATURES, "cards": CARDS, "compact": COMPACT}
OBSERVATIONS = tuple(KINDS)
REVEALED = 2  # added to a kind of observation that shows the unseen cards too

_RUNS_SHOWN = 3
_SCORE_BOUND = 2 * MAX_SCORE  # a position's score, plus all that play can add


def _card(name: str) -> list[tuple[str, int, int]]:
    return [(f"{name}_rank", RANKS, RANKS), (f"{name}_suit", 4, 4)]


# Each feature is a whole number over a divisor: (name, divisor, largest number).
PILE_COLUMNS = [
    ("face_down", 5, DECK),
    ("face_up", RANKS, DECK),
    ("runs", 5, DECK),
    ("breaks", 5, DECK),
    ("chain", RANKS, RANKS),
    *(column for n in range(_RUNS_SHOWN) for column in [*_card(f"run{n}"), (f"run{n}_length", 5, RANKS)]),
    *_card("remembered"),
]
_FACE_UP, _CHAIN, _TOP_RANK, _TOP_LENGTH = map(
    [name for name, _, _ in PILE_COLUMNS].index, ("face_up", "chain", "run0_rank", "run0_length")
)
GLOBAL_COLUMNS = [
    *(column for k in range(PACKETS) for column in [(f"packet{k}_left", 1, 1), *_card(f"packet{k}")]),
    ("joker_free", 1, 1),
    *_card("joker"),
    ("joker_used", 1, 1),
    ("completed", RUNS, RUNS),
    ("empty_bonuses", MAX_BONUSES, MAX_BONUSES),
    ("undos", MAX_UNDOS, MAX_UNDOS),
    ("score", 2500, _SCORE_BOUND),
    ("time", 600, MAX_TIME_LIMIT),
    ("time_left", 600, MAX_TIME_LIMIT),
    ("suits", 4, 4),
    ("jokers", 1, 1),
    ("last_source", 16, FIRST_PACKET + PACKETS),
    ("last_target", 16, FIRST_PACKET),
    ("last_count", RANKS, RANKS),
    ("last_points", 100, 2000),
    ("last_revealed", 1, 1),
]
COLUMNS = [
    *((f"pile{p}_{name}", divisor, largest) for p in range(PILES) for name, divisor, largest in PILE_COLUMNS),
    *GLOBAL_COLUMNS,
]
SCALE = np.array([1 / divisor for _, divisor, _ in COLUMNS], np.float32)
GLOBAL_START = PILES * PILE_FEATURES

# With `reveal`, "features" goes on with a rank and a suit for these face-down cards and each packet card.
REVEALED_DEPTH = 5
REVEALED_FEATURES = 2 * PILES * (REVEALED_DEPTH + PACKETS)

# "compact" has the lowest byte of each feature's number, and then these further bytes: (feature, shift).
UPPER_BYTES = [
    (i, shift) for i, (_, _, largest) in enumerate(COLUMNS) for shift in (8, 16) if largest >> shift
]

# In "cards", 0 is no card and a face-up card is 13 * suit + rank.
REMEMBERED = 52  # added to a card that is known but lies face down
UNKNOWN = 105
PACKETS_START = PILES * DECK
JOKER_INDEX = PACKETS_START + PACKETS * PILES
COUNTERS = [
    ("joker_used", 1),
    ("completed", RUNS),
    ("empty_bonuses", MAX_BONUSES),
    ("undos", MAX_UNDOS),
    ("score", _SCORE_BOUND),
    ("time", MAX_TIME_LIMIT),
    ("time_left", MAX_TIME_LIMIT),
    ("suits", 4),
    ("jokers", 1),
]

_FEATURES_HIGH = np.array([largest for _, _, largest in COLUMNS], np.float32) * SCALE
_CARDS_HIGH = np.array([UNKNOWN] * (JOKER_INDEX + 1) + [largest for _, largest in COUNTERS], np.int32)
_COMPACT_HIGH = np.array(
    [min(COLUMNS[i][2] >> shift, 255) for i, shift in [*((i, 0) for i in range(len(COLUMNS))), *UPPER_BYTES]],
    np.uint8,
)
# Each kind's upper bounds, which also give its size and type. The lower bounds are zero.
HIGH = {
    FEATURES: _FEATURES_HIGH,
    FEATURES + REVEALED: np.append(_FEATURES_HIGH, np.ones(REVEALED_FEATURES, np.float32)),
    CARDS: _CARDS_HIGH,
    CARDS + REVEALED: _CARDS_HIGH,
    COMPACT: _COMPACT_HIGH,
    COMPACT + REVEALED: np.append(
        _COMPACT_HIGH, np.resize(np.array([RANKS, 4], np.uint8), REVEALED_FEATURES)
    ),
}
_PLAIN_FEATURES, _PLAIN_BYTES = len(_FEATURES_HIGH), len(_COMPACT_HIGH)


# A rank (1-13) and a suit (1-4) for each card code, or zeros for no card or an unseen one.
_NAMES = np.array(
    [(card & RANK, (card >> 4) + 1) if 0 < card < UNSEEN else (0, 0) for card in range(2 * UNSEEN)], np.int8
)
# The same for any card, seen or not, scaled, and in one word: revealing a card is then one load and store.
_REVEALED_NAMES = (_NAMES[np.arange(256) & FACE] / (RANKS, 4)).astype(np.float32).view(np.uint64)[:, 0].copy()


@inlined
def _write_card(out: Array, at: int, card: int) -> None:
    out[at], out[at + 1] = _NAMES[unsigned(card), 0], _NAMES[unsigned(card), 1]


@inlined
def _summarise(g: Struct, pile: int) -> None:
    pile = unsigned(pile)
    out, at = g.summary, pile * PILE_FEATURES
    down, height = wide(g.down[pile]), wide(g.height[pile])
    starts, chain_starts = wide(g.starts[pile, 0]), wide(g.starts[pile, 1])
    runs, chains = count_bits(starts), count_bits(chain_starts)
    if height - down > WINDOW:
        starts, chain_starts, runs, chains = survey(g, pile)
    out[at], out[at + 1], out[at + 2], out[at + 3] = down, height - down, runs, max(chains - 1, 0)
    out[at + 4] = first_length(chain_starts)

    for n in range(_RUNS_SHOWN):
        length = first_length(starts)
        _write_card(out, at + 5 + 3 * n, g.cards[pile, max(height - 1, 0)] & -(starts != 0))
        out[at + 7 + 3 * n] = length
        starts, height = starts >> length, height - length
    _write_card(out, at + 14, g.cards[pile, max(down - 1, 0)] & -(down > 0))


@inlined
def _lengthen_top_run(g: Struct, pile: int, count: int) -> None:
    out, at = g.summary, pile * PILE_FEATURES
    out[at + _FACE_UP] += count
    out[at + _CHAIN] += count
    out[at + _TOP_RANK] -= count
    out[at + _TOP_LENGTH] += count
    g.stale ^= 1 << pile


@inlined
def summarise_move(g: Struct) -> None:
    """Update the summary for the latest move, which was between piles. It must have been up to date before.

    Most moves only split a run or join two. Any other change is left to the far slower `refresh_summary`.
    """
    move = g.history[unsigned(g.latest)]
    source, target, count = unsigned(move.source), unsigned(move.target), wide(move.count)
    if g.summary[source * PILE_FEATURES + _TOP_LENGTH] > count:
        _lengthen_top_run(g, source, -count)
    if g.run[target] > count and not move.completed:
        _lengthen_top_run(g, target, count)


@inlined
def _counters(g: Struct) -> tuple[int, ...]:
    """Return the game's counters, in the order of COUNTERS."""
    counts = (wide(g.joker_used), wide(g.runs), wide(g.bonuses), wide(g.undos), wide(g.score))
    return (*counts, wide(g.time), g.rules.time_limit - g.time, wide(g.rules.suits), wide(g.rules.jokers))


@inlined
def refresh_summary(g: Struct) -> None:
    stale = g.stale & ALL_PILES
    while stale:
        _summarise(g, lowest_bit(stale))
        stale &= stale - 1
    if g.stale & STOCK_CHANGED:
        for packet in range(PACKETS):
            g.summary[GLOBAL_START + 3 * packet] = (g.stock >> packet) & 1
            _write_card(g.summary, GLOBAL_START + 3 * packet + 1, g.packets[packet, 0])
    g.summary[GLOBAL_START + 3 * PACKETS], g.stale = joker_is_free(g), 0


@inlined
def _changing(g: Struct) -> tuple[int, ...]:
    """Return the last LANES features as integers. They change with most steps, and some exceed a byte."""
    last, moved, joker = g.history[unsigned(g.latest)], g.kept > 0, unsigned(g.joker)
    move = (
        last.source + moved,
        last.target + moved,
        wide(last.count),
        wide(last.points),
        wide(last.revealed),
    )
    return (wide(_NAMES[joker, 0]), wide(_NAMES[joker, 1]), *_counters(g), *move)


@inlined
def write_features(g: Struct, out: Array, uncached: bool) -> None:
    """Write the "features" observation to `out`. Call `refresh_summary` first."""
    scale_numbers(out, SCALE, GLOBAL_START + LANES, uncached, *_changing(g))
    for at in range(0, GLOBAL_START + LANES, LANES):
        scale_lanes(out, g.summary, SCALE, at, uncached)


@inlined
def _face_down(g: Struct, pile: int, depth: int) -> int:
    down = wide(g.down[pile])
    return unsigned(g.cards[pile, unsigned(max(down - 1 - depth, 0))] & -(depth < down))


@inlined
def _store_unseen(g: Struct, words: Array, uncached: bool) -> None:
    for pile in range(0, PILES, 2):
        for at in range(0, 2 * REVEALED_DEPTH, 2):
            first = _face_down(g, pile + at // REVEALED_DEPTH, at % REVEALED_DEPTH)
            second = _face_down(g, pile + (at + 1) // REVEALED_DEPTH, (at + 1) % REVEALED_DEPTH)
            store_pair(
                words, REVEALED_DEPTH * pile + at, uncached, _REVEALED_NAMES[first], _REVEALED_NAMES[second]
            )
    for packet in range(PACKETS):
        for pile in range(0, PILES, 2):
            first = _REVEALED_NAMES[unsigned(g.packets[packet, pile])]
            second = _REVEALED_NAMES[unsigned(g.packets[packet, pile + 1])]
            store_pair(words, PILES * (REVEALED_DEPTH + packet) + pile, uncached, first, second)


@inner
def append_unseen(g: Struct, out: Array, uncached: bool) -> None:
    """Write the unseen cards that `reveal` appends to the "features" observation."""
    words = out[_PLAIN_FEATURES:].view(np.uint64)
    if uncached:
        _store_unseen(g, words, True)
    else:
        _store_unseen(g, words, False)


@inner
def _append_unseen_bytes(g: Struct, out: Array) -> None:
    for pile in range(PILES):
        for depth in range(REVEALED_DEPTH):
            at = _PLAIN_BYTES + 2 * (REVEALED_DEPTH * pile + depth)
            _write_card(out, at, _face_down(g, pile, depth) & FACE)
        for packet in range(PACKETS):
            at = _PLAIN_BYTES + 2 * (PILES * (REVEALED_DEPTH + packet) + pile)
            _write_card(out, at, g.packets[packet, pile] & FACE)


@inlined
def write_compact(g: Struct, kind: int, out: Array) -> None:
    """Write the "compact" observation to `out`. Call `refresh_summary` first."""
    numbers = _changing(g)
    score, time, left, points = numbers[6], numbers[7], numbers[8], numbers[14]
    copy_some(out, g.summary, GLOBAL_START + LANES)
    store_bytes(out, GLOBAL_START + LANES, *numbers)
    store_bytes(
        out,
        _PLAIN_FEATURES,
        score >> 8,
        score >> 16,
        time >> 8,
        time >> 16,
        left >> 8,
        left >> 16,
        points >> 8,
    )
    if kind & REVEALED:
        _append_unseen_bytes(g, out)


@inlined
def _code(card: int, face_up: bool, reveal: bool) -> int:
    if card == 0:
        return 0
    if card & UNSEEN and not reveal:
        return UNKNOWN
    return RANKS * ((card & FACE) >> 4) + (card & RANK) + (0 if face_up else REMEMBERED)


@inner
def _observe_cards(g: Struct, kind: int, out: Array) -> None:
    reveal = kind & REVEALED != 0
    for i in range(PACKETS_START):
        out[i] = 0
    for pile in range(PILES):
        for i in range(g.height[pile]):
            out[DECK * pile + i] = _code(g.cards[pile, i], i >= g.down[pile], reveal)
        for packet in range(PACKETS):
            shown = pile == 0 and g.rules.open_stock
            out[PACKETS_START + PILES * packet + pile] = _code(g.packets[packet, pile], shown, reveal)
    out[JOKER_INDEX] = _code(g.joker, True, reveal)
    for i, number in enumerate(_counters(g)):
        out[JOKER_INDEX + 1 + i] = number


@inner
def _observe_features(g: Struct, kind: int, out: Array) -> None:
    refresh_summary(g)
    write_features(g, out, False)
    if kind & REVEALED:
        append_unseen(g, out, False)


@inner
def _observe_compact(g: Struct, kind: int, out: Array) -> None:
    refresh_summary(g)
    write_compact(g, kind, out)


# Call it as `write_observation(g, kind, out)`, where `out` has the shape and dtype of HIGH[kind].
write_observation = by_output(float32=_observe_features, uint8=_observe_compact, int32=_observe_cards)
