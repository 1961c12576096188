"""Planning runs the search, and then looks past its best chance nodes at the cards that they may reveal."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.search.best_first import search, utility_of, write_plan
from spider_agents.players.search.chance import (
    CHANCE_NODE,
    draw,
    mean_value,
    reveal,
    set_chance_node,
    value_after,
)
from spider_agents.players.search.heap import pop, push
from spider_agents.players.search.screening import scale_odds
from spider_agents.players.search.small_network import evaluate_small, hash_piles
from spider_agents.players.search.tree import CHANCE_GOAL, MAX_DEPTH, NODE_BITS, Tree, new_tree
from spider_gym.kernels import DEAL, GAME, PILES, RANK, WON, Struct, inlined, inner, kernel, wide
from spider_gym.support import Array

MIN_NODES = 8000  # The look-ahead needs this budget, so that each subsearch gets about 100 nodes.
_NODES_PER_SUBTREE_NODE, _NODES_PER_SAMPLE = 75, 100
_UNDECIDED = (0.02, 0.985)  # The look-ahead is worth its time only between these win probabilities.
# The large network evaluates up to 48 candidates again. The look-ahead then takes 5 of them if they turn a
# card, and 12 if they deal.
_CANDIDATES, _TURNS, _DEALS = 48, 5, 12
_MARGIN = 0.75  # A candidate needs at least this fraction of the best chance node's odds.
# Candidates of one pile are much alike, so each one taken scales the odds of the others by this factor.
_SAME_PILE_DISCOUNT = 0.95
# These weigh the look-ahead's estimate. The rest of the weight goes to the value of the afterstate.
_TURN_WEIGHT, _DEAL_WEIGHT = 0.75, 0.6

_CANDIDATE = np.dtype(
    [("node", "i8"), ("pile", "i8"), ("value", "f8"), ("score", "f8"), ("priority", "f8")], align=True
)


class Planner(NamedTuple):
    """A planner holds the preallocated memory for plans of up to a given number of nodes."""

    tree: Tree
    subtree: Tree  # A subsearch is a short search from one outcome of a chance node.
    substate: Array  # This is a subsearch's root state, as bytes.
    subplan: Array
    chance: Array
    candidates: Array


def new_planner(nodes: int) -> Planner:
    return Planner(
        new_tree(nodes),
        new_tree(nodes // _NODES_PER_SUBTREE_NODE),
        np.zeros(GAME.itemsize, np.uint8),
        np.zeros(MAX_DEPTH + 1, np.int64),
        np.zeros(1, CHANCE_NODE),
        np.zeros(_CANDIDATES, _CANDIDATE),
    )


@inlined
def _load_chance_node(planner: Planner, node: int) -> None:
    """Set up `planner.chance` for a node of the tree.

    All chance nodes of a view get the same seed. These common random numbers keep luck out of the comparison.
    """
    tree, leaf = planner.tree, planner.tree.nodes[node]
    before = tree.states[tree.nodes[leaf.parent].state]
    set_chance_node(planner.chance[0], before, wide(leaf.action), tree.nodes[0].key)


@inner
def _list_candidates(planner: Planner, nets: Struct, best: Struct) -> int:
    """List the best chance nodes of the same kind as `best`, deals or turns, and return their number."""
    tree, chance, heap = planner.tree, planner.chance[0], planner.tree.queues[0]
    deals, count = tree.nodes[best.node].action >= DEAL, 0
    threshold = best.utility * scale_odds(best.win_probability, _MARGIN) / best.win_probability
    heap[0] = 0
    for i in range(tree.stats[0].nodes):
        node = tree.nodes[i]
        if node.is_chance and node.utility > threshold and (node.action >= DEAL) == deals:
            push(heap, (int(node.utility * 2**16) << NODE_BITS) | i)
    for _ in range(min(heap[0], _CANDIDATES)):
        new = planner.candidates[count]
        new.node = pop(heap) & ((1 << NODE_BITS) - 1)
        _load_chance_node(planner, new.node)
        g = chance.after[0]
        if g.outcome == WON:
            return 0
        hash_piles(g, chance.hashes)
        new.score, new.value = evaluate_small(nets.small, g, chance.hashes)[1], value_after(nets, chance)
        new.pile, new.priority = min(g.history[g.latest].source, PILES), new.value
        is_new = chance.blanks > 0
        for i in range(count):  # Equal values mean equivalent states, such as with suits swapped.
            is_new &= abs(planner.candidates[i].value - new.value) > 1e-6
        count += is_new
    return count


@inlined
def _take_candidate(planner: Planner, nets: Struct, count: int) -> int:
    """Return the index of the best candidate left, and mark it as taken."""
    candidates, chosen, most = planner.candidates, 0, 0.0
    for i in range(count):
        each = candidates[i]
        utility = utility_of(nets, planner.tree.nodes[each.node], each.priority, each.score)
        if utility > most:
            chosen, most = i, utility
    candidates[chosen].priority = 0.0
    for i in range(count):
        if candidates[i].pile == candidates[chosen].pile:
            candidates[i].priority = scale_odds(candidates[i].priority, _SAME_PILE_DISCOUNT)
    return chosen


@inner
def _gain_of_subsearches(planner: Planner, networks: Array, nodes: int) -> float:
    """Return the expected gain of a short search after the revealed card, over that state's own value.

    One sampled card of each rank stands for all the unseen cards of that rank.
    """
    chance, first, gain = planner.chance[0], 0, 0.0
    for end in range(1, chance.size + 1):
        if end == chance.size or (chance.pool[end] ^ chance.pool[first]) & RANK:
            reveal(chance, first + draw(chance, end - first))
            planner.substate.view(GAME)[0] = chance.after[0]
            length, found, _, _ = search(planner.subtree, networks, planner.substate, nodes, planner.subplan)
            gain += (end - first) * (found * (length > 0) - value_after(networks[0], chance))
            first = end
    return gain / chance.size


@inlined
def _look_ahead(planner: Planner, networks: Array, candidate: Struct, nodes: int) -> float:
    """Return a candidate's win probability, estimated from the outcomes of its chance node.

    Only a single revealed card is followed by subsearches. A deal has too many outcomes for that.
    """
    _load_chance_node(planner, candidate.node)
    chance, weight = planner.chance[0], _DEAL_WEIGHT
    found = mean_value(networks[0], chance, nodes // _NODES_PER_SAMPLE)
    if chance.blanks == 1:
        found += _gain_of_subsearches(planner, networks, nodes // _NODES_PER_SUBTREE_NODE)
        weight = _TURN_WEIGHT
    return min(max(weight * found + (1 - weight) * candidate.value, 1e-9), 1 - 1e-9)


@kernel
def make_plan(
    planner: Planner, networks: Array, state: Array, nodes: int, plan: Array
) -> tuple[int, float, float, float]:
    """Write the best plan into `plan`, and return the same tuple as `search`.

    With a large value network and enough nodes, a look-ahead chooses again among the best chance nodes.
    """
    tree, nets = planner.tree, networks[0]
    found = _, win_probability, _, utility = search(tree, networks, state, nodes, plan)
    best = tree.stats[0].goals[CHANCE_GOAL]
    if not (nets.has_large and nodes >= MIN_NODES and _UNDECIDED[0] < win_probability < _UNDECIDED[1]):
        return found
    if not found[0] or best.utility != utility:  # The plan ends before a chance node.
        return found
    count = _list_candidates(planner, nets, best)
    if count < 2:
        return found
    best.utility = 0.0
    for _ in range(min(count, _DEALS if tree.nodes[best.node].action >= DEAL else _TURNS)):
        candidate = planner.candidates[_take_candidate(planner, nets, count)]
        node, win_probability = tree.nodes[candidate.node], _look_ahead(planner, networks, candidate, nodes)
        node.utility = utility = utility_of(nets, node, win_probability, candidate.score)
        if utility > best.utility:
            best.utility, best.win_probability = utility, win_probability
            best.score, best.node = candidate.score, candidate.node
    return write_plan(tree, best.node, plan), best.win_probability, best.score, best.utility
