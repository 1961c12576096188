"""A plan for a view: the search, and then a look past its best exits, at the cards that they may show."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.search.best_first import search, utility_of, write_plan
from spider_agents.players.search.chance import CHANCE, draw, face_exit, mean_value, show, value_after
from spider_agents.players.search.heap import pop, push
from spider_agents.players.search.nnue import appraise, hash_piles
from spider_agents.players.search.tree import EXIT, MAX_DEPTH, NODE_BITS, Tree, new_tree
from spider_agents.players.search.verdicts import raised
from spider_gym.kernels import DEAL, GAME, PILES, RANK, WON, Struct, inlined, inner, kernel, wide
from spider_gym.support import Array

LEAST_NODES = 8000  # so that a reply has about a hundred
_NODES_PER_REPLY_NODE, _NODES_PER_DEAL = 75, 100
_DOUBTFUL = (0.02, 0.985)  # the win probabilities at which the choice is worth the time
_CANDIDATES, _TURNS, _DEALS = 48, 5, 12  # exits that the judge rates again; those looked past, by kind
_MARGIN = 0.75  # an exit has a chance if its odds are this share of the best one's
_SAME_PILE = 0.95  # of its odds, for each exit of its pile before it: those are much alike
_TRUST_IN_REPLIES, _TRUST_IN_DEALS = 0.75, 0.6  # the rest goes to the judge's verdict on the afterstate

_CANDIDATE = np.dtype(
    [("node", "i8"), ("pile", "i8"), ("verdict", "f8"), ("score", "f8"), ("promise", "f8")], align=True
)


class Planner(NamedTuple):
    """Memory for plans of up to a number of nodes."""

    tree: Tree
    replies: Tree  # for the searches after an exit
    reply: Array  # the table that one starts from, as bytes
    reply_plan: Array
    chance: Array
    candidates: Array


def new_planner(nodes: int) -> Planner:
    return Planner(
        new_tree(nodes),
        new_tree(nodes // _NODES_PER_REPLY_NODE),
        np.zeros(GAME.itemsize, np.uint8),
        np.zeros(MAX_DEPTH + 1, np.int64),
        np.zeros(1, CHANCE),
        np.zeros(_CANDIDATES, _CANDIDATE),
    )


@inlined
def _face(planner: Planner, node: int) -> None:
    """All exits of a view meet the same cards, so luck does not tell them apart."""
    tree, exit = planner.tree, planner.tree.nodes[node]
    before = tree.tables[tree.nodes[exit.parent].table]
    face_exit(planner.chance[0], before, wide(exit.action), tree.nodes[0].key)


@inner
def _list_candidates(planner: Planner, value: Struct, best: Struct) -> int:
    """The best exits of the best one's kind, deals or turns. Returns how many."""
    tree, chance, heap = planner.tree, planner.chance[0], planner.tree.queues[0]
    deals, count = tree.nodes[best.node].action >= DEAL, 0
    least = best.utility * raised(best.win_probability, _MARGIN) / best.win_probability
    heap[0] = 0
    for i in range(tree.tally[0].nodes):
        node = tree.nodes[i]
        if node.is_exit and node.utility > least and (node.action >= DEAL) == deals:
            push(heap, (int(node.utility * 2**16) << NODE_BITS) | i)
    for _ in range(min(heap[0], _CANDIDATES)):
        new = planner.candidates[count]
        new.node = pop(heap) & ((1 << NODE_BITS) - 1)
        _face(planner, new.node)
        g = chance.after[0]
        if g.outcome == WON:
            return 0
        hash_piles(g, chance.hashes)
        new.score, new.verdict = appraise(value.guide, g, chance.hashes)[1], value_after(value, chance)
        new.pile, new.promise = min(g.history[g.latest].source, PILES), new.verdict
        is_new = chance.blanks > 0
        for i in range(count):  # such as the same piles, but for their suits' names
            is_new &= abs(planner.candidates[i].verdict - new.verdict) > 1e-6
        count += is_new
    return count


@inlined
def _take_candidate(planner: Planner, value: Struct, count: int) -> int:
    """The most promising of those left."""
    candidates, chosen, most = planner.candidates, 0, 0.0
    for i in range(count):
        each = candidates[i]
        utility = utility_of(value, planner.tree.nodes[each.node], each.promise, each.score)
        if utility > most:
            chosen, most = i, utility
    candidates[chosen].promise = 0.0
    for i in range(count):
        if candidates[i].pile == candidates[chosen].pile:
            candidates[i].promise = raised(candidates[i].promise, _SAME_PILE)
    return chosen


@inner
def _gain_of_replies(planner: Planner, values: Array, nodes: int) -> float:
    """What searches find beyond the judge's verdicts, in the mean. One card of each rank stands for all."""
    chance, first, gain = planner.chance[0], 0, 0.0
    for end in range(1, chance.size + 1):
        if end == chance.size or (chance.pool[end] ^ chance.pool[first]) & RANK:
            show(chance, first + draw(chance, end - first))
            planner.reply.view(GAME)[0] = chance.after[0]
            length, found, _, _ = search(planner.replies, values, planner.reply, nodes, planner.reply_plan)
            gain += (end - first) * (found * (length > 0) - value_after(values[0], chance))
            first = end
    return gain / chance.size


@inlined
def _looked_past(planner: Planner, values: Array, candidate: Struct, nodes: int) -> float:
    """Its win probability. A deal has too many outcomes for a search after each."""
    _face(planner, candidate.node)
    chance, trust = planner.chance[0], _TRUST_IN_DEALS
    found = mean_value(values[0], chance, nodes // _NODES_PER_DEAL)
    if chance.blanks == 1:
        found += _gain_of_replies(planner, values, nodes // _NODES_PER_REPLY_NODE)
        trust = _TRUST_IN_REPLIES
    return min(max(trust * found + (1 - trust) * candidate.verdict, 1e-9), 1 - 1e-9)


@kernel
def make_plan(
    planner: Planner, values: Array, state: Array, nodes: int, plan: Array
) -> tuple[int, float, float, float]:
    """As `search`. With a judge and enough nodes, it then chooses again among the best exits."""
    tree, value = planner.tree, values[0]
    found = _, win_probability, _, utility = search(tree, values, state, nodes, plan)
    best = tree.tally[0].goals[EXIT]
    if not (value.has_judge and nodes >= LEAST_NODES and _DOUBTFUL[0] < win_probability < _DOUBTFUL[1]):
        return found
    if not found[0] or best.utility != utility:  # the plan stops short of an exit
        return found
    count = _list_candidates(planner, value, best)
    if count < 2:
        return found
    best.utility = 0.0
    for _ in range(min(count, _DEALS if tree.nodes[best.node].action >= DEAL else _TURNS)):
        candidate = planner.candidates[_take_candidate(planner, value, count)]
        node, win_probability = tree.nodes[candidate.node], _looked_past(planner, values, candidate, nodes)
        node.utility = utility = utility_of(value, node, win_probability, candidate.score)
        if utility > best.utility:
            best.utility, best.win_probability = utility, win_probability
            best.score, best.node = candidate.score, candidate.node
    return write_plan(tree, best.node, plan), best.win_probability, best.score, best.utility
