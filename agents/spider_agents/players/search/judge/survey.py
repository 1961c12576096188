"""What a careful player works out before judging a table: its runs, what frees each, and what is unseen.

A *host* is a card that a run could go on. A *free place* is an empty pile or the free joker.
"""

import numpy as np

from spider_agents.players.search.features import BLANK
from spider_gym.kernels import (
    DECK,
    FACE,
    PACKETS,
    PILES,
    RANK,
    RANKS,
    RUNS,
    UNSEEN,
    Struct,
    count_bits,
    inlined,
    inner,
    joker_is_free,
    unsigned,
    wide,
)

LINKS = 4  # what a run lies on
ON_FACE_DOWN, ON_TABLE, IN_ORDER, BREAK = range(LINKS)
TURNED, DEALT = 1, 2  # a pile's blank
DEPTHS = 8  # steps of the effort that it takes to uncover a run; 0 is on top
ABSENT = 15  # as a depth
CARDS = 64  # codes

_DEPTH_OF_EFFORT = np.array([0, 1, 2, 3, 3, 4, 4, 5, 5, 5, 6, 6, 6, 6, 7], np.int8)
_PLACES_TO_PARK = np.array(
    [0, 1, 2, 2, 3], np.int8
)  # so many runs that lie in order, as in the Towers of Hanoi

# What it takes to move all the runs above a place.
_DIG = np.dtype([("effort", "i2"), ("depth", "i1"), ("needed", "i1"), ("spent", "i1")], align=True)
_RUN = np.dtype(
    [
        ("low", "i1"),
        ("high", "i1"),
        ("under", "i1"),  # the face-up card under it, or 0
        ("link", "i1"),
        ("open", "?"),  # no card lies on it in order, so its lowest card is a host to be
        ("pile", "i1"),
        ("dig", _DIG),
    ],
    align=True,
)
SURVEY = np.dtype(
    [
        ("runs", _RUN, DECK),  # pile by pile, each from its top
        ("first", "i8", PILES + 1),  # of each pile's runs
        ("blank", "i1", PILES),
        ("cleared", _DIG, PILES),
        ("unseen", "i1", CARDS),  # copies of each card; blanks are among them
        ("unseen_ranks", "i1", 16),
        ("tops", "i8"),  # four bits for each rank: how many piles show it
        ("free_places", "i8"),
    ],
    align=True,
)


@inlined
def tally(counts: int, rank: int) -> int:
    """One of the four-bit counts."""
    return (counts >> (4 * rank)) & 15


@inlined
def _list_runs(g: Struct, s: Struct) -> None:
    count = tops = 0
    for pile in range(PILES):
        cards, end, down = g.cards[pile], wide(g.height[pile]), wide(g.down[pile])
        s.first[pile], s.blank[pile], link = count, 0, BREAK
        if end and cards[end - 1] == BLANK:
            end -= 1
            s.blank[pile] = TURNED if end == down else DEALT
        if end > down:
            tops += 1 << (4 * (cards[end - 1] & RANK))
        while end > down:
            start = end - 1
            while start > down and cards[unsigned(start - 1)] == cards[unsigned(start)] + 1:
                start -= 1
            run = s.runs[unsigned(count)]
            run.low, run.high, run.open, run.pile = cards[end - 1], cards[start], link == BREAK, pile
            run.under = cards[start - 1] if start > down else 0
            if start == down:
                link = ON_FACE_DOWN if down else ON_TABLE
            else:
                link = IN_ORDER if (run.under - run.high) & RANK == 1 else BREAK
            run.link, count, end = link, count + 1, start
    s.first[PILES], s.tops = count, tops


@inlined
def count_unseen(g: Struct, unseen: Struct) -> None:
    """unseen: int8[CARDS]. Codes that are no card get 0."""
    for suit in range(4):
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
def _note(dig: Struct, effort: int, needed: int, spent: int) -> None:
    dig.effort, dig.needed, dig.spent = effort, needed, spent
    dig.depth = _DEPTH_OF_EFFORT[unsigned(min(effort, len(_DEPTH_OF_EFFORT) - 1))]


@inlined
def _dig(s: Struct, pile: int) -> None:
    """Take a pile apart in thought, by ranks alone. A run goes on a host that shows, or to a free place.

    `needed` is the most free places in use at once, and `spent` those that stay filled.
    """
    hosts, effort, needed, spent, parked, lowest = s.tops, 0, 0, 0, 0, 0
    for i in range(s.first[pile], s.first[pile + 1]):
        run = s.runs[unsigned(i)]
        _note(run.dig, effort, needed, spent)
        if i == s.first[pile]:
            hosts -= 1 << (4 * (run.low & RANK))
        if run.open:
            lowest = run.low & RANK
        wanted = (run.high & RANK) + 1
        hosted = tally(hosts, wanted) > 0
        if run.link == IN_ORDER:  # it goes back on the run below, once that has moved
            parked += not hosted
            effort += 2 - hosted
            needed = max(needed, spent + _PLACES_TO_PARK[min(parked, 4)])
        else:
            spent += not hosted
            effort += 1 if hosted else 3 + (s.unseen_ranks[wanted] <= 2) + (wanted > RANKS)
            needed = max(needed, spent + _PLACES_TO_PARK[min(parked, 4)])
            hosts += (1 << (4 * lowest)) - (hosted << (4 * wanted))
            parked = 0
    _note(s.cleared[pile], effort, needed, spent)


@inner
def survey(g: Struct, s: Struct) -> None:
    """Fill in a SURVEY. Blanks on top are left out, so a table that was just dealt on reads as before."""
    _list_runs(g, s)
    count_unseen(g, s.unseen)
    for rank in range(16):
        s.unseen_ranks[rank] = (
            s.unseen[rank] + s.unseen[16 + rank] + s.unseen[32 + rank] + s.unseen[48 + rank]
        )
    s.free_places = count_bits(g.empty) + joker_is_free(g)
    for pile in range(PILES):
        _dig(s, pile)
