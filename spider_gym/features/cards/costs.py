"""These estimates say what it costs to uncover a run, to clear a pile, and to join a run to its suit.

They follow fixed rules in one pass over the runs, and try no moves. Unlike a dig, they also use buried hosts
that can be uncovered for free, and they count a free place as regained when its cards can leave it again.
"""

import numpy as np

from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.lanes import count_bits, unsigned, wide
from spider_gym.engine.legal import joker_is_free
from spider_gym.engine.state import DECK, PILES, RANK, Struct
from spider_gym.features.cards.analysis import CARDS, IN_ORDER, ON_TABLE, PLACES_TO_PARK, count_of

NEVER = 99  # This number of moves means that the run has nothing to join.

_COST = np.dtype(
    [
        ("moves", "i2"),
        ("lacking", "i1"),  # This many more free places are needed. With some to spare, it is negative.
        ("spent", "i1"),  # This many free places stay filled.
        ("parked", "i1"),  # This many runs lie on the run in rank order, and have no host to wait on.
        ("joins", "i1"),  # This many runs land on their own suit.
    ],
    align=True,
)
COSTS = np.dtype(
    [
        ("uncover", _COST, DECK),  # These two are indexed like the runs of an ANALYSIS.
        ("join", _COST, DECK),
        ("clear", _COST, PILES),
        ("regainable", "i8"),  # This many piles can be emptied without filling a free place.
        ("top_cards", "i8"),  # Each card on top of a pile has a bit here.
        ("buried_hosts", "i1", 16),  # For each rank, this is the nearest run that a free dig uncovers, or -1.
        ("ending", "i1", CARDS),  # This is a run whose lowest card is this one, or -1.
        ("next_ending", "i1", DECK),  # This is another run with the same lowest card, or -1.
    ],
    align=True,
)


@inlined
def _places_to_park(runs: int) -> int:
    return wide(PLACES_TO_PARK[unsigned(min(runs, len(PLACES_TO_PARK) - 1))])


@inlined
def _index_hosts(analysis: Struct, costs: Struct) -> None:
    costs.top_cards = 0
    for card in range(CARDS):
        costs.ending[card] = costs.buried_hosts[card & RANK] = -1
    for i in range(analysis.first[PILES]):
        run = analysis.runs[i]
        costs.next_ending[i], costs.ending[unsigned(run.low)] = costs.ending[unsigned(run.low)], i
        if not run.dig.effort:
            costs.top_cards |= 1 << run.low
        elif run.open and not run.dig.spent and run.dig.needed <= analysis.free_places:
            other = costs.buried_hosts[run.low & RANK]
            if other < 0 or run.dig.effort < analysis.runs[other].dig.effort:
                costs.buried_hosts[run.low & RANK] = i


@inlined
def _take_apart(g: Struct, analysis: Struct, costs: Struct, pile: int) -> None:
    """Estimate the cost of uncovering each run of a pile, and of clearing it."""
    places, joker = count_bits(g.empty), joker_is_free(g)
    hosts, first = analysis.tops, analysis.first[pile]
    moves = needed = spent = parked = joins = lowest = used = waiting = 0
    for i in range(first, analysis.first[pile + 1] + 1):
        cost = costs.uncover[unsigned(i)] if i < analysis.first[pile + 1] else costs.clear[pile]
        cost.moves, cost.lacking, cost.spent = moves, needed - places, spent
        cost.parked, cost.joins = parked, joins
        if i == analysis.first[pile + 1]:
            break
        run = analysis.runs[unsigned(i)]
        hosts -= (i == first) << (4 * (run.low & RANK))
        if run.open:
            lowest = run.low & RANK
        wanted = (run.high & RANK) + 1
        hosted = count_of(hosts, wanted) > 0
        if joker and not hosted and run.low == run.high:  # The joker holds only a single card.
            places, joker = places + 1, False
        if run.link == IN_ORDER:  # It goes back on the run below, once that one has moved.
            moves, parked = moves + 2, parked + (not hosted)
            needed = max(needed, spent + _places_to_park(parked))
            continue
        buried = costs.buried_hosts[wanted]
        if hosted:
            hosts, joins = hosts - (1 << (4 * wanted)), joins + ((costs.top_cards >> (run.high + 1)) & 1)
        elif buried >= 0 and analysis.runs[buried].pile != pile and not (used >> wanted) & 1:
            host, used = analysis.runs[buried], used | (1 << wanted)
            moves, needed = moves + host.dig.effort, max(needed, spent + host.dig.needed)
            joins += host.low == run.high + 1
        elif parked == 2 and spent + 3 > places:  # Three runs fit in two places, if they need not be stacked.
            spent, parked = spent + 2, 0
        else:
            spent, waiting = spent + 1, waiting + (1 << (4 * wanted))
        moves, needed, parked = moves + 1, max(needed, spent + _places_to_park(parked)), 0
        if count_of(waiting, lowest):  # A run in a free place can go on the one that has just moved.
            moves, spent, waiting = moves + 1, spent - 1, waiting - (1 << (4 * lowest))
        else:
            hosts += 1 << (4 * lowest)


@inlined
def _join(analysis: Struct, costs: Struct, i: int, j: int) -> tuple[int, int, int]:
    """Return the moves, the free places lacking and those spent, to put run i on run j."""
    run, host, own, other = analysis.runs[i], analysis.runs[j], costs.uncover[i], costs.uncover[j]
    if run.pile == host.pile:
        deeper = costs.uncover[max(i, j)]
        return deeper.moves + 1, wide(deeper.lacking), deeper.spent - (run.link == ON_TABLE)
    parking = max(_places_to_park(other.parked), (other.parked > 0) + _places_to_park(own.parked))
    spent = own.spent + other.spent
    lacking = max(wide(own.lacking), wide(other.lacking), spent + parking - analysis.free_places)
    # The runs that lie on the host in rank order take the run's old host, or else they need one.
    lacks_host = not host.open and run.link != IN_ORDER and not count_of(analysis.tops, host.low & RANK)
    return own.moves + other.moves + 1, lacking, spent + lacks_host - (run.link == ON_TABLE)


@inlined
def _cheapest_join(analysis: Struct, costs: Struct, i: int) -> None:
    best, j, least = costs.join[i], wide(costs.ending[analysis.runs[i].high + 1]), 1 << 30
    best.moves, best.lacking, best.spent = NEVER, NEVER, 0
    while j >= 0:
        moves, lacking, spent = _join(analysis, costs, i, j)
        price = moves + 8 * spent + 16 * max(lacking, 0)
        if price < least:
            least, best.moves, best.lacking, best.spent = price, moves, lacking, spent
        j = wide(costs.next_ending[j])


@inner
def estimate_costs(g: Struct, analysis: Struct, costs: Struct) -> None:
    """Fill in a COSTS, given the position's ANALYSIS."""
    _index_hosts(analysis, costs)
    costs.regainable = 0
    for pile in range(PILES):
        _take_apart(g, analysis, costs, pile)
        clear = costs.clear[pile]
        costs.regainable += clear.moves > 0 and not g.down[pile] and not clear.spent and clear.lacking <= 0
    for i in range(analysis.first[PILES]):
        _cheapest_join(analysis, costs, i)
