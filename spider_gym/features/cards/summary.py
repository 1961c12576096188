"""The summary describes a whole position in a few numbers. A move's features say how it changes them."""

import numpy as np

from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.lanes import count_bits, unsigned
from spider_gym.engine.legal import joker_is_free
from spider_gym.engine.state import GAME, PILES, RANK, RANKS, Struct, face_down, ranks_in
from spider_gym.features.cards.analysis import (
    ABSENT,
    ANALYSIS,
    BREAK,
    CARDS,
    IN_ORDER,
    NEAREST,
    ON_TABLE,
    SUITS,
    count_of,
    helpful_cards,
    update_nearest,
)
from spider_gym.features.cards.costs import COSTS, NEVER, estimate_costs
from spider_gym.features.kernels import write
from spider_gym.layout import SUMMARY_COLUMNS

POSITION = np.dtype(
    [
        ("game", GAME, (1,)),
        ("analysis", ANALYSIS),
        ("costs", COSTS),
        ("guests", NEAREST, 16),  # The runs that are not in order are indexed by the rank that they want.
        ("surplus", "i8", 16),  # For each rank, this is its open runs less the runs that want it.
        ("joins", "i2", CARDS),  # These are the moves of a free join in reach, by the run's highest card.
        ("order", "i8", SUITS),  # This lists the suits, the one that is nearest to completion first.
        ("summary", "f4", len(SUMMARY_COLUMNS)),
    ],
    align=True,
)
_NEAR = 5  # A run is near the top if its depth is less than this.
_NEARNESS = np.array([2 / (2 + moves) for moves in range(NEVER)] + [0])


@inlined
def nearness(moves: int) -> float:
    """Return 1 for no move, less for more, and 0 for `NEVER`."""
    return float(_NEARNESS[unsigned(min(moves, NEVER))])


@inlined
def nearness_of_depth(depth: int) -> float:
    return nearness(depth) * (depth != ABSENT)


@inlined
def is_free(cost: Struct) -> bool:
    """Return whether there are enough free places for this, and none stays filled."""
    return bool((cost.lacking <= 0) & (cost.spent <= 0))


@inlined
def in_reach(cost: Struct, costs: Struct) -> bool:
    """Return whether there are enough free places for this, counting those that can be regained."""
    return bool(cost.lacking <= costs.regainable)


@inlined
def _summarise_runs(position: Struct, at: int) -> int:
    analysis, costs = position.analysis, position.costs
    for rank in range(16):
        guest, position.surplus[rank] = position.guests[rank], 0
        guest.depth, guest.pile, guest.second = ABSENT, -1, ABSENT
    # `near_hosts` and `near_guests` pack four bits for each rank.
    breaks = squares = kings = loose_kings = free_hosts = effort = orderings = near_hosts = near_guests = 0
    nearest_ordering = NEVER
    for i in range(analysis.first[PILES]):
        run, cost = analysis.runs[i], costs.uncover[i]
        wanted, wants = (run.high & RANK) + 1, run.link != IN_ORDER
        breaks, squares = breaks + (run.link == BREAK), squares + (run.high - run.low) ** 2
        kings += (wanted > RANKS) & (run.link == ON_TABLE)
        loose_kings += (wanted > RANKS) & (run.link != ON_TABLE)
        free_hosts |= (run.open & is_free(cost)) << (run.low & RANK)
        effort += run.dig.depth * run.open
        position.surplus[run.low & RANK] += run.open
        position.surplus[wanted] -= wants
        near_hosts += (run.open & (run.dig.depth < _NEAR)) << (4 * (run.low & RANK))
        near_guests += (wants & (run.dig.depth < _NEAR)) << (4 * wanted)
        if wants:
            update_nearest(position.guests[wanted], run.dig.depth, run.pile)
        if run.link == BREAK and is_free(cost) and count_of(analysis.tops, wanted):
            orderings, nearest_ordering = orderings + 1, min(nearest_ordering, cost.moves + 1)
    missing_hosts = movable = 0
    for rank in range(1, RANKS + 1):
        missing_hosts += max(count_of(near_guests, rank) - count_of(near_hosts, rank), 0)
        movable += analysis.unseen_ranks[rank] * ((free_hosts >> (rank + 1)) & 1)
    move, host, join, unseen = helpful_cards(analysis)
    counts = (analysis.first[PILES] / 20, breaks / 10, squares / 100, kings / 2, loose_kings / 3, effort / 50)
    hosts = (count_bits(ranks_in(costs.top_cards)) / 5, count_bits(free_hosts) / 5, missing_hosts / 5)
    chances = (move / unseen, movable / unseen, host / unseen, join / unseen)
    return write(position.summary, at, (*counts, *hosts, *chances, orderings / 3, nearness(nearest_ordering)))


@inlined
def _summarise_piles(position: Struct, at: int) -> int:
    g, analysis, costs = position.game[0], position.analysis, position.costs
    bare = ordered = effort = free_turns = turns = later_turns = exchangeable = 0
    nearest_free_turn = nearest_turn = nearest_emptying = NEVER
    total_nearness = bare_nearness = 0.0
    for pile in range(PILES):
        clear, covers, own_effort = costs.clear[pile], g.down[pile] > 0, analysis.cleared[pile].effort
        bare, effort = bare + (not covers), effort + own_effort
        total_nearness += nearness(own_effort + 3 * g.down[pile])
        bare_nearness += nearness(own_effort) * (not covers)
        if not clear.moves:
            continue
        ordered += count_bits(g.starts[pile, 1]) == 1
        if covers:
            free_turns, turns = free_turns + is_free(clear), turns + (clear.lacking <= 0)
            later_turns += in_reach(clear, costs) and clear.spent <= 0
            nearest_free_turn = min(nearest_free_turn, clear.moves if is_free(clear) else NEVER)
            nearest_turn = min(nearest_turn, clear.moves if clear.lacking <= 0 else NEVER)
        else:
            exchangeable += clear.lacking <= 0 and clear.spent == 1
            nearest_emptying = min(nearest_emptying, clear.moves if is_free(clear) else NEVER)
    empty = count_bits(g.empty)
    places = (empty / 2, joker_is_free(g) / 1, costs.regainable / 2, (empty + costs.regainable > 0) / 1)
    piles = (face_down(g) / 20, bare / 3, ordered / 5, effort / 60, total_nearness / 2, bare_nearness / 2)
    counts = (free_turns / 3, turns / 3, later_turns / 3, exchangeable / 3)
    nearest = (nearness(nearest_free_turn), nearness(nearest_turn), nearness(nearest_emptying))
    return write(position.summary, at, (*places, *piles, *counts, *nearest))


@inlined
def _summarise_joins(position: Struct, at: int) -> int:
    analysis, costs = position.analysis, position.costs
    for card in range(CARDS):
        position.joins[card] = NEVER
    free = later = costly = 0
    nearest, total_nearness = NEVER, 0.0
    for i in range(analysis.first[PILES]):
        join, high = costs.join[i], unsigned(analysis.runs[i].high)
        free, costly = free + is_free(join), costly + (join.lacking <= 0 and join.spent > 0)
        nearest = min(nearest, join.moves if is_free(join) else NEVER)
        total_nearness += nearness(join.moves + 4 * max(join.spent, 0))
        if in_reach(join, costs) and join.spent <= 0:
            later, position.joins[high] = later + 1, min(position.joins[high], join.moves)
    return write(
        position.summary, at, (free / 3, later / 3, costly / 3, nearness(nearest), total_nearness / 2)
    )


@inlined
def _distance(suit: Struct) -> int:
    return int(12 * suit.missing + 2 * suit.pieces + suit.effort)


@inlined
def _summarise_suits(position: Struct, at: int) -> int:
    suits, order = position.analysis.suits, position.order
    for suit in range(SUITS):  # This is an insertion sort.
        place = suit
        while place and _distance(suits[suit]) < _distance(suits[order[place - 1]]):
            order[place], place = order[place - 1], place - 1
        order[place] = suit
    total_nearness = 0.0
    for suit in range(SUITS):
        total_nearness += nearness(_distance(suits[suit]) // 4)
    best = suits[order[0]]
    whole = best.missing == 0
    numbers = (best.pieces / 5, best.effort / 20, best.short / 3, best.from_king / 6, total_nearness)
    nearest = (whole * nearness(best.pieces + best.effort), (whole and best.short <= 1) / 1)
    return write(position.summary, at, (position.game[0].runs / 4, *numbers, *nearest))


@inner
def summarise(position: Struct) -> None:
    """Fill in a POSITION from its game and its analysis."""
    estimate_costs(position.game[0], position.analysis, position.costs)
    at = _summarise_piles(position, _summarise_runs(position, 0))
    _summarise_suits(position, _summarise_joins(position, at))
