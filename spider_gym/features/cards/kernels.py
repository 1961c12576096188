"""These kernels write the move features of "cards". Stored models need the columns to stay as they are."""

import numpy as np

from spider_gym import layout
from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import count_bits, unsigned, wide
from spider_gym.engine.legal import is_legal, is_trapped, resolve
from spider_gym.engine.moves import play
from spider_gym.engine.state import (
    ACTIONS,
    COMPLETED,
    DEAL,
    EMPTIED,
    JOKER,
    MAX_BONUSES,
    PACKETS,
    PILES,
    RANK,
    RANKS,
    TURNED,
    UNDO,
    UNSEEN,
    Struct,
    ranks_in,
    struct_of,
)
from spider_gym.features.cards.analysis import (
    CARDS,
    IN_ORDER,
    ON_TABLE,
    analyse,
    analyse_piles,
    count_of,
    elsewhere,
)
from spider_gym.features.cards.costs import NEVER
from spider_gym.features.cards.decoding import decode
from spider_gym.features.cards.summary import in_reach, is_free, nearness, nearness_of_depth, summarise
from spider_gym.features.kernels import write
from spider_gym.support import Array

_PILE = len(layout.CARDS_PILE_COLUMNS)
_RUN, _CHAIN, _CLEAR = (
    sum(name.startswith(part) for name in layout.CARDS_PILE_COLUMNS)
    for part in ("run0_", "chain0_", "clear_")
)
_TOP_RUNS, _TOP_CHAINS = 4, 3
_DEAL_COLUMN, _AFTER = (layout.CARDS_MOVE_COLUMNS.index(name) for name in ("deal", "source_after_low_rank"))
_UNDOS, _SCORE, _TIME_LEFT = (layout.CARDS_COUNTERS[name] for name in ("undos", "score", "time_left"))
# One move changes most sums by little, so each change is scaled up to about the size of the other features.
_CHANGE_SCALES = np.array(list(layout.SUMMARY_COLUMNS.values()), np.float32)


@inlined
def _erase(out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0


@inlined
def _fits(position: Struct, card: int) -> tuple[bool, bool]:
    """Return whether a card fits on a top card, and on one of its suit."""
    tops = position.costs.top_cards
    return (ranks_in(tops) >> ((card & RANK) + 1)) & 1 != 0, (tops >> (card + 1)) & 1 != 0


@inlined
def _describe_host(position: Struct, run: Struct, out: Array, at: int) -> int:
    wanted, analysis = (run.high & RANK) + 1, position.analysis
    near = nearness_of_depth(elsewhere(analysis.hosts[wanted], run.pile))
    fits = _fits(position, wide(run.high))[0]
    return write(out, at, ((wanted - 1) / RANKS, fits / 1, near, analysis.unseen_ranks[wanted] / 4))


@inner
def _describe_run(position: Struct, pile: int, n: int, out: Array, at: int) -> None:
    """Write the features of a pile's n-th run from the top, if it has one."""
    analysis, i = position.analysis, position.analysis.first[pile] + n
    if i >= analysis.first[pile + 1]:
        return
    run, join, low = analysis.runs[i], position.costs.join[i], analysis.runs[i].low & RANK
    at = write(out, at, (low / RANKS, (run.high - run.low + 1) / 6))
    at = _describe_host(position, run, out, at)
    guests = (analysis.unseen_ranks[low - 1] / 4, analysis.unseen[run.low - 1] / 2)
    wanted = nearness_of_depth(elsewhere(position.guests[low], pile))
    at = write(out, at, (*guests, wanted, nearness(join.moves), analysis.suits[run.low >> 4].missing / 6))
    flags = (run.high & RANK == RANKS, run.link == IN_ORDER, i == analysis.first[pile + 1] - 1)
    costs = (position.costs.uncover[i].lacking <= 0, join.lacking <= 0, is_free(join))
    write(out, at, (*flags, _fits(position, wide(run.high))[1], *costs))


@inner
def _describe_clearing(position: Struct, pile: int, out: Array, at: int) -> None:
    clear, effort = position.costs.clear[pile], position.analysis.cleared[pile].effort
    if clear.moves:
        sizes = (effort / 10, nearness(clear.moves), min(max(clear.lacking, -2), 4) / 2, clear.spent / 2)
        at = write(out, at, (*sizes, clear.joins / 2))
        write(out, at, (clear.lacking <= 0, is_free(clear), in_reach(clear, position.costs)))


@inner
def _describe_pile(position: Struct, pile: int, out: Array) -> None:
    g, analysis = position.game[0], position.analysis
    _erase(out)
    first, down, at = analysis.first[pile], wide(g.down[pile]), _PILE - _TOP_CHAINS * _CHAIN
    runs, chains, kings, joins, start = analysis.first[pile + 1] - first, 0, 0, 0, first
    for i in range(first, first + runs):
        run = analysis.runs[unsigned(i)]
        kings += run.high & RANK == RANKS and run.link != ON_TABLE
        joins += is_free(position.costs.join[unsigned(i)])
        if run.link != IN_ORDER:
            if chains < _TOP_CHAINS:
                at = _describe_host(position, run, out, write(out, at, ((i + 1 - start) / 3,)))
            chains, start = chains + 1, i + 1
    remembered = g.cards[pile, max(down - 1, 0)] * (down > 0)
    remembered *= remembered < UNSEEN
    fits, fits_suit = _fits(position, remembered)
    sizes = (down / 3, (g.height[pile] - down) / RANKS, runs / 4, chains / 3, kings / 1, joins / 2)
    at = write(out, 0, (*sizes, (remembered & RANK) / RANKS))
    flags = (
        runs == 0,
        down == 0,
        runs == 1,
        chains == 1,
        fits and remembered > 0,
        fits_suit and remembered > 0,
    )
    at = write(out, at, flags)
    _describe_clearing(position, pile, out, at)
    for n in range(_TOP_RUNS):
        _describe_run(position, pile, n, out, at + _CLEAR + n * _RUN)


@inner
def _describe_table(position: Struct, observation: Array, out: Array) -> None:
    g, analysis, packets = position.game[0], position.analysis, count_bits(position.game[0].stock)
    _erase(out)
    out[packets] = 1
    fits, fits_suit = _fits(position, wide(g.joker))
    sizes = (packets / 3, (g.joker & RANK) / RANKS, g.bonuses / MAX_BONUSES, observation[_UNDOS] / 5)
    at = write(
        out,
        PACKETS + 1,
        (*sizes, min(observation[_SCORE], 500) / 500, min(observation[_TIME_LEFT], 400) / 400),
    )
    joker = (
        g.joker > 0,
        g.joker & RANK == RANKS,
        fits and g.joker > 0,
        fits_suit and g.joker > 0,
        g.joker_used,
    )
    rules = (g.rules.suits > 1, g.rules.suits > 2, g.rules.jokers > 0)
    at = write(out, at, (*joker, *rules, is_trapped(g, wide(g.runs)), is_trapped(g, g.runs + 1)))
    for i in range(len(position.summary)):
        out[at + i] = position.summary[i]
    at += len(position.summary)
    for rank in range(1, RANKS + 1):
        counts = (
            analysis.unseen_ranks[rank] / 4,
            count_of(analysis.tops, rank) / 2,
            position.surplus[rank] / 3,
        )
        near = (nearness_of_depth(analysis.hosts[rank].depth), nearness_of_depth(position.guests[rank].depth))
        at = write(out, at, (*counts, *near))
    for place in range(g.rules.suits):
        suit = analysis.suits[position.order[place]]
        sizes = (suit.missing / 6, suit.pieces / 5, suit.effort / 20, suit.longest / 6)
        at = write(out, at, (*sizes, (suit.missing == 0) / 1))


@inlined
def _describe_progress(before: Struct, after: Struct, out: Array, at: int) -> None:
    """Write how near the move brings the turns, empty piles and joins that it is a step towards."""
    free_turn = turn = emptying = shallow = joining = 0.0
    for pile in range(PILES):
        old, new, down = before.costs.clear[pile], after.costs.clear[pile], before.game[0].down[pile]
        if new.moves < old.moves and in_reach(old, before.costs) and in_reach(new, after.costs):
            near = nearness(new.moves)
            if down:
                free_turn, turn = max(free_turn, near * (old.spent <= 0)), max(turn, near)
                shallow, joining = max(shallow, 1 / down), max(joining, old.joins / 2)
            else:
                emptying = max(emptying, near * (old.spent <= 0))
    advanced = spoiled = 0
    nearest = NEVER
    for card in range(CARDS):
        old_moves, new_moves = before.joins[card], after.joins[card]
        advanced, spoiled = advanced + (new_moves < old_moves), spoiled + (new_moves > old_moves)
        nearest = min(nearest, new_moves if new_moves < old_moves < NEVER else NEVER)
    write(
        out, at, (free_turn, turn, shallow, joining, emptying, nearness(nearest), advanced / 2, spoiled / 2)
    )


@inlined
def _describe_cards_moved(g: Struct, then: Struct, action: int, out: Array) -> tuple[int, int]:
    """Write what a move of cards does, given the game before and after it. Return its source and target."""
    source, target, count = resolve(g, action)
    from_pile, onto_card = source != JOKER, target != JOKER and g.height[target] > 0
    high = g.cards[source, g.height[source] - count] if from_pile else g.joker
    length, joins = (
        g.run[source] if from_pile else 1,
        onto_card and g.cards[target, g.height[target] - 1] == high + 1,
    )
    joined = count + (g.run[target] if joins else 0)
    in_order = from_pile and not (g.starts[source, 1] >> (count - 1)) & 1
    places = (onto_card, not onto_card and target != JOKER, target == JOKER, not from_pile)
    cards = (count == length, in_order, high & RANK == RANKS, joins)
    events = (then.events[TURNED] > 0, count_bits(then.empty & ~g.empty) > 0, then.events[EMPTIED] > 0)
    others = (then.events[COMPLETED] > 0, is_trapped(then, wide(then.runs)), then.joker_used > g.joker_used)
    at = write(out, 0, (*places, *cards, *events, *others))
    write(out, at, (count / 6, joined / 6, (joined - length) / 6, (high & RANK) / RANKS))
    return source, target


@inlined
def _describe_action(before: Struct, after: Struct, action: int, out: Array) -> None:
    g, then, at = before.game[0], after.game[0], _AFTER
    _erase(out)
    write(out, _DEAL_COLUMN, (DEAL <= action < UNDO, action == UNDO))
    if action == UNDO or not is_legal(g, action):  # The observation does not say what an undo takes back.
        return
    after.game[0] = g
    play(then, action)
    analyse_piles(then, after.analysis)  # No move changes which cards are unseen.
    summarise(after)
    source, target = _describe_cards_moved(g, then, action, out) if action < DEAL else (JOKER, 0)
    _describe_progress(before, after, out, _DEAL_COLUMN + 2)
    for pile in (source, target):
        if pile != JOKER:
            _describe_run(after, pile, 0, out, at)
            _describe_clearing(after, pile, out, at + _RUN)
        at += _RUN + _CLEAR
    for i in range(len(_CHANGE_SCALES)):
        out[unsigned(at + i)] = (after.summary[i] - before.summary[i]) * _CHANGE_SCALES[i]


@kernel
def describe(
    observations: Array, masks: Array, blank: Array, positions: Array, out: tuple[Array, ...]
) -> bool:
    """Write the fields of `MoveFeatures`. Return False if an observation is of no game.

    `blank` holds the zeroed bytes of a game, and `positions` is scratch space, a POSITION[2].
    """
    piles, tables, moves, games, actions = out
    before, after, row = positions[0], positions[1], 0
    for game in range(len(observations)):
        before.game[0] = struct_of(blank)
        if not decode(observations[game], before.game[0], before.analysis.unseen):
            return False
        analyse(before.game[0], before.analysis)
        summarise(before)
        positions[1] = before
        for pile in range(PILES):
            _describe_pile(before, pile, piles[game, pile])
        _describe_table(before, observations[game], tables[game])
        for action in range(ACTIONS):
            if masks[game, action]:
                _describe_action(before, after, action, moves[row])
                games[row], actions[row], row = game, action, row + 1
    return True
