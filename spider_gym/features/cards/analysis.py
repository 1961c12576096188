"""This analysis lists a position's runs, counts its unseen cards, and estimates how deep each run lies.

A *host* is a card that a run could go on. A *free place* is an empty pile or the free joker. A run's *effort*
estimates the work of uncovering it, and its *depth* is that effort in buckets. Stored weights depend on these
numbers, so they must not change.
"""

import numpy as np

from spider_gym.engine.jit import inlined, inner
from spider_gym.engine.lanes import count_bits, unsigned, wide
from spider_gym.engine.legal import joker_is_free
from spider_gym.engine.state import DECK, FACE, PACKETS, PILES, RANK, RANKS, RUNS, UNSEEN, Struct

BLANK = 15  # A blank stands for an unseen card. Its rank fits on nothing, and nothing fits on it.
SUITS = 4
LINKS = 4  # A run's link is what it lies on.
ON_FACE_DOWN, ON_TABLE, IN_ORDER, BREAK = range(LINKS)
TURNED, DEALT = 1, 2  # A blank on top of a pile was either turned or dealt.
DEPTHS = 8  # A run on top has depth 0.
ABSENT = 15  # This depth means that there is no such run.
CARDS = 64  # A card's code is 16 * suit + rank.

_DEPTH_OF_EFFORT = np.array([0, 1, 2, 3, 3, 4, 4, 5, 5, 5, 6, 6, 6, 6, 7], np.int8)
# Moving n runs that lie in rank order takes this many free places, as in the Towers of Hanoi.
PLACES_TO_PARK = np.array([0, 1, 2, 2, 3], np.int8)

# A dig is what it takes to move away all the runs above a place in a pile.
_DIG = np.dtype([("effort", "i2"), ("depth", "i1"), ("needed", "i1"), ("spent", "i1")], align=True)
_RUN = np.dtype(
    [
        ("low", "i1"),
        ("high", "i1"),
        ("under", "i1"),  # This is the face-up card under the run, or 0.
        ("link", "i1"),
        ("open", "?"),  # No card lies on it in rank order, so its lowest card can become a host.
        ("pile", "i1"),
        ("dig", _DIG),
    ],
    align=True,
)
# This keeps the depths of the two nearest runs that lie in different piles.
NEAREST = np.dtype([("depth", "i1"), ("pile", "i1"), ("second", "i1")])
# A suit's face-up ranks lie in `pieces` runs. `effort` and `short` are what it takes to uncover them all.
_SUIT = np.dtype([(name, "i8") for name in ("missing", "pieces", "longest", "from_king", "effort", "short")])
ANALYSIS = np.dtype(
    [
        ("runs", _RUN, DECK),  # The runs are listed pile by pile, each pile from its top.
        ("first", "i8", PILES + 1),  # Each pile's runs start at this index.
        ("blank", "i1", PILES),
        ("cleared", _DIG, PILES),
        ("unseen", "i1", CARDS),  # This counts the unseen copies of each card, blanks included.
        ("unseen_ranks", "i1", 16),
        ("tops", "i8"),  # Four bits for each rank count the piles that have it on top.
        ("free_places", "i8"),
        ("hosts", NEAREST, 16),  # The open runs are indexed by their lowest rank.
        ("ends", NEAREST, CARDS),  # All runs are indexed by their lowest card.
        ("holders", "i1", CARDS),  # This is the nearest run that holds each card, or -1.
        ("suits", _SUIT, SUITS),
        ("efforts", "i8", PILES),  # This is scratch space.
    ],
    align=True,
)


@inlined
def count_of(counts: int, rank: int) -> int:
    """Return one rank's count from an integer that packs four bits for each rank."""
    return (counts >> (4 * rank)) & 15


@inlined
def _list_runs(g: Struct, analysis: Struct) -> None:
    count = tops = 0
    for pile in range(PILES):
        cards, end, down = g.cards[pile], wide(g.height[pile]), wide(g.down[pile])
        analysis.first[pile], analysis.blank[pile], link = count, 0, BREAK
        if end and cards[end - 1] == BLANK:
            end -= 1
            analysis.blank[pile] = TURNED if end == down else DEALT
        if end > down:
            tops += 1 << (4 * (cards[end - 1] & RANK))
        while end > down:
            start = end - 1
            while start > down and cards[unsigned(start - 1)] == cards[unsigned(start)] + 1:
                start -= 1
            run = analysis.runs[unsigned(count)]
            run.low, run.high, run.open, run.pile = cards[end - 1], cards[start], link == BREAK, pile
            run.under = cards[start - 1] if start > down else 0
            if start == down:
                link = ON_FACE_DOWN if down else ON_TABLE
            else:
                link = IN_ORDER if (run.under - run.high) & RANK == 1 else BREAK
            run.link, count, end = link, count + 1, start
    analysis.first[PILES], analysis.tops = count, tops


@inlined
def count_unseen(g: Struct, unseen: Struct) -> None:
    """Write each card's number of unseen copies into `unseen`, an int8[CARDS]. Unused codes get 0."""
    for suit in range(SUITS):
        copies = (RUNS // g.rules.suits - g.foundations[suit]) * (suit < g.rules.suits)
        for rank in range(16):
            unseen[16 * suit + rank] = copies * (1 <= rank <= RANKS)
    unseen[g.joker] -= 1
    for pile in range(PILES):
        for i in range(g.height[pile]):
            unseen[g.cards[pile, i] & FACE] -= 1
        for packet in range(PACKETS):
            if 0 < g.packets[packet, pile] < UNSEEN:
                unseen[g.packets[packet, pile]] -= 1
    unseen[0] = unseen[BLANK] = 0


@inlined
def _set_dig(dig: Struct, effort: int, needed: int, spent: int) -> None:
    dig.effort, dig.needed, dig.spent = effort, needed, spent
    dig.depth = _DEPTH_OF_EFFORT[unsigned(min(effort, len(_DEPTH_OF_EFFORT) - 1))]


@inlined
def _dig(analysis: Struct, pile: int) -> None:
    """Simulate taking a pile apart, by ranks alone, and record the dig for each of its runs.

    A run goes on a host that is on top of a pile, or else to a free place. `needed` is the most free places
    in use at once, and `spent` is the number that stay filled.
    """
    hosts, effort, needed, spent, parked, lowest = analysis.tops, 0, 0, 0, 0, 0
    for i in range(analysis.first[pile], analysis.first[pile + 1]):
        run = analysis.runs[unsigned(i)]
        _set_dig(run.dig, effort, needed, spent)
        if i == analysis.first[pile]:
            hosts -= 1 << (4 * (run.low & RANK))
        if run.open:
            lowest = run.low & RANK
        wanted = (run.high & RANK) + 1
        hosted = count_of(hosts, wanted) > 0
        if run.link == IN_ORDER:  # It goes back on the run below, once that one has moved.
            parked += not hosted
            effort += 2 - hosted
            needed = max(needed, spent + PLACES_TO_PARK[min(parked, 4)])
        else:
            spent += not hosted
            effort += 1 if hosted else 3 + (analysis.unseen_ranks[wanted] <= 2) + (wanted > RANKS)
            needed = max(needed, spent + PLACES_TO_PARK[min(parked, 4)])
            hosts += (1 << (4 * lowest)) - (hosted << (4 * wanted))
            parked = 0
    _set_dig(analysis.cleared[pile], effort, needed, spent)


@inlined
def update_nearest(nearest: Struct, depth: int, pile: int) -> None:
    """Take one more run into account. Runs must come pile by pile, each pile from its top."""
    if depth < nearest.depth:
        nearest.depth, nearest.pile, nearest.second = depth, pile, nearest.depth
    elif pile != nearest.pile:
        nearest.second = min(nearest.second, depth)


@inlined
def elsewhere(nearest: Struct, pile: int) -> int:
    """Return the depth of the nearest run outside this pile."""
    return wide(nearest.second if nearest.pile == pile else nearest.depth)


@inlined
def shortfall(dig: Struct, analysis: Struct) -> int:
    """Return 0 with a free place to spare, 1 with just enough, and else 1 plus the places lacking."""
    return max(dig.needed - analysis.free_places + 1, 0)


@inlined
def _index_runs(analysis: Struct) -> None:
    """Find the nearest host for each rank, and the nearest runs that end in or hold each card."""
    for card in range(CARDS):
        analysis.ends[card].depth, analysis.ends[card].pile, analysis.ends[card].second = ABSENT, -1, ABSENT
        analysis.holders[card] = -1
    for rank in range(16):
        host = analysis.hosts[rank]
        host.depth, host.pile, host.second = ABSENT, -1, ABSENT
    for i in range(analysis.first[PILES]):
        run = analysis.runs[i]
        update_nearest(analysis.ends[unsigned(run.low)], wide(run.dig.depth), wide(run.pile))
        if run.open:
            update_nearest(analysis.hosts[run.low & RANK], wide(run.dig.depth), wide(run.pile))
        for card in range(unsigned(run.low), run.high + 1):
            other = analysis.runs[max(analysis.holders[card], 0)]
            # A long run is worth a little more digging.
            cost, others = run.dig.effort - run.high + run.low, other.dig.effort - other.high + other.low
            if analysis.holders[card] < 0 or cost < others:
                analysis.holders[card] = i


@inlined
def _gather_suit(g: Struct, analysis: Struct, suit: int) -> None:
    """Find what it takes to gather one card of each rank of a suit."""
    missing = pieces = longest = from_king = short = effort = 0
    latest = -1
    for pile in range(PILES):
        analysis.efforts[pile] = 0
    for rank in range(1, RANKS + 1):
        holder = wide(analysis.holders[16 * suit + rank])
        if holder < 0:
            missing += g.joker != 16 * suit + rank
            continue
        run = analysis.runs[holder]
        if holder != latest:
            pieces, latest, longest = pieces + 1, holder, max(longest, run.high - run.low + 1)
            short = max(short, shortfall(run.dig, analysis))
            effort += max(run.dig.effort - analysis.efforts[run.pile], 0)
            analysis.efforts[run.pile] = max(analysis.efforts[run.pile], run.dig.effort)
        if rank == RANKS:
            from_king = run.high - run.low + 1
    found = analysis.suits[suit]
    found.missing, found.pieces, found.longest, found.from_king = missing, pieces, longest, from_king
    found.effort, found.short = effort, short


@inner
def analyse_piles(g: Struct, analysis: Struct) -> None:
    """Fill in all of an ANALYSIS but the unseen cards, which must have been counted."""
    _list_runs(g, analysis)
    analysis.free_places = count_bits(g.empty) + joker_is_free(g)
    for pile in range(PILES):
        _dig(analysis, pile)
    _index_runs(analysis)
    for suit in range(SUITS):
        _gather_suit(g, analysis, suit)


@inner
def analyse(g: Struct, analysis: Struct) -> None:
    """Fill in an ANALYSIS. Blanks on top are ignored, so the afterstate of a deal keeps its runs on top."""
    count_unseen(g, analysis.unseen)
    for rank in range(16):
        analysis.unseen_ranks[rank] = (
            analysis.unseen[rank]
            + analysis.unseen[16 + rank]
            + analysis.unseen[32 + rank]
            + analysis.unseen[48 + rank]
        )
    analyse_piles(g, analysis)


@inlined
def helpful_cards(analysis: Struct) -> tuple[int, int, int, int]:
    """Count the unseen cards that would move, that would host a top run and that would join one, and all."""
    wanted = neighbours = 0
    for pile in range(PILES):
        if analysis.first[pile] < analysis.first[pile + 1]:
            run = analysis.runs[analysis.first[pile]]
            wanted |= (run.link != IN_ORDER) << ((run.high & RANK) + 1)
            neighbours |= (1 << (run.low - 1)) | (2 << run.high)
    unseen = move = host = join = 0
    for rank in range(1, RANKS + 1):
        unseen += analysis.unseen_ranks[rank]
        move += analysis.unseen_ranks[rank] * (count_of(analysis.tops, rank + 1) > 0)
        host += analysis.unseen_ranks[rank] * ((wanted >> rank) & 1)
    for card in range(CARDS):
        join += analysis.unseen[card] * ((neighbours >> card) & 1)
    return move, host, join, max(unseen, 1)
