"""These kernels compute one layer of the solver's beam search. They read every card, unseen ones too."""

import numpy as np

from spider_agents.players.bounds import ideal_score
from spider_agents.players.transpositions import find_slot, pile_hash, tray_hash
from spider_gym.kernels import (
    ALL_PILES,
    FACE,
    PACKETS,
    PILES,
    PLAYING,
    RANK,
    RANKS,
    UNDO,
    WON,
    Struct,
    count_bits,
    inlined,
    is_trapped,
    kernel,
    lowest_bit,
    play,
    wide,
    write_legal,
)
from spider_gym.support import Array

# States compete only within a group, which has the same number of packets left and the same use of the joker.
GROUPS = 2 * (PACKETS + 1)
STEP = np.dtype([("key", "u8"), ("parent", "i4"), ("action", "u1"), ("group", "u1")], align=True)

# These weights make up the heuristic distance to a win, in tenths of a move.
_MOVE = 10
_OUT_OF_ORDER = 4
_BURIES_LOWER = 2
_FACE_DOWN = 2
_FULL_PILE = 8
_ON_JOKER = 16


@inlined
def _read_pile(g: Struct, pile: int, ordered: bool) -> tuple[np.uint64, int]:
    """Return a pile's hash, which covers its index if `ordered`, and its part of the distance to a win."""
    distance, under = _FACE_DOWN * g.down[pile], 0
    for i in range(g.height[pile]):
        card = g.cards[pile, i] & FACE
        step = (under & RANK) - (card & RANK)
        if i:
            distance += _MOVE * (under != card + 1) + _OUT_OF_ORDER * (step != 1) + _BURIES_LOWER * (step < 0)
        else:
            distance += _FULL_PILE + _MOVE * ((card & RANK) != RANKS)
        under = card
    return pile_hash(g, pile, pile * ordered), distance


@kernel
def expand(
    states: Array,
    seen: Array,
    limits: tuple[bool, int, int],
    scratch: tuple[Array, ...],
    out: tuple[Array, Array],
) -> tuple[int, int, int]:
    """Write into `out` each step from `states` to a state that is not in `seen`, and its distance.

    `limits` holds whether the order of the piles counts while packets remain, the index of the state that may
    undo (or -1), and the score to beat. Return the number of steps, the index of the best winning step (or
    -1), and the best score.
    """
    exact, may_undo, best = limits
    child, mask, keys, pile_distances = scratch
    steps, distances = out
    count, win = 0, -1
    for parent in range(len(states)):
        state, g = states[parent], child[0]
        state.stale = 0
        for pile in range(PILES):
            keys[pile], pile_distances[pile] = _read_pile(state, pile, exact and state.stock != 0)
        write_legal(state, mask)
        for action in range(UNDO + (parent == may_undo)):
            if not mask[action]:
                continue
            child[0] = state
            play(g, action)
            step = steps[count]
            step.parent, step.action = parent, action
            step.group = 2 * count_bits(g.stock) + g.joker_used
            if g.outcome == WON and g.score > best:
                best, win, distances[count] = g.score, count, 0
                step.key = 0
                count += 1
            if g.outcome != PLAYING:
                continue
            if action != UNDO and (ideal_score(g) <= best or is_trapped(g, wide(g.runs))):
                continue
            key = tray_hash(g, g.joker_used)
            distance = _ON_JOKER * (g.joker != 0)
            for pile in range(PILES):
                key, distance = key + keys[pile], distance + pile_distances[pile]
            changed = g.stale & ALL_PILES
            while changed:
                pile = lowest_bit(changed)
                pile_key, pile_distance = _read_pile(g, pile, exact and g.stock != 0)
                key, distance = key + pile_key - keys[pile], distance + pile_distance - pile_distances[pile]
                changed &= changed - 1
            if action == UNDO or not seen[find_slot(seen, key)]:
                step.key, distances[count] = key, 0 if action == UNDO else distance + 1
                count += 1
    return count, win, best


@kernel
def select(
    states: Array, seen: Array, steps: Array, order: Array, room: Array, out: tuple[Array, Array]
) -> tuple[int, bool]:
    """Choose the next layer: take the steps to new states in `order`, while their group has `room`.

    The states and their steps' indices go to `out`. Return their number, and whether any state was left out.
    """
    chosen, taken = out
    count, left_out = 0, False
    for i in order:
        step = steps[i]
        if not step.key or (left_out and not room[step.group]):
            continue
        slot = find_slot(seen, step.key)
        if seen[slot] and step.action != UNDO:
            continue
        if not room[step.group]:
            left_out = True
            continue
        seen[slot] = step.key
        room[step.group] -= 1
        chosen[count], taken[count] = states[step.parent], i
        play(chosen[count], wide(step.action))
        count += 1
    return count, left_out
