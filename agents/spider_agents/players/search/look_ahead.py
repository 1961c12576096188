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
from spider_gym.kernels import (
    DEAL,
    FACE,
    GAME,
    PILES,
    RANK,
    WON,
    Struct,
    inlined,
    inner,
    kernel,
    struct_of,
    wide,
)
from spider_gym.support import Array

MIN_NODES = 8000  # The look-ahead needs this budget, so that each subsearch gets about 100 nodes.
# The budget is divided by these to give the nodes of a subsearch, and the sampled packets of a deal.
_NODES_PER_SUBTREE_NODE, _NODES_PER_SAMPLE = 75, 50
_UNDECIDED = (0.02, 0.985)  # The look-ahead is worth its time only between these win probabilities.
# The look-ahead has rounds, and each looks further at fewer candidates. These are their numbers for chance
# nodes that turn a card, and for those that deal. Only turns after the last deal have a third round.
_TURNS, _DEALS = (48, 8, 3), (256, 16, 0)
_FEW_SAMPLES, _SUBSEARCH_SAMPLES = 100, 26
_FEW_CARDS = 20  # With so few cards unseen, each gets its own subsearch. Otherwise each rank gets one.
_MARGIN = 0.75  # A candidate needs at least this fraction of the best chance node's odds.
# Candidates of one pile are much alike, so each one taken scales the odds of the others by this factor.
_SAME_PILE_DISCOUNT = 0.95
# These weigh the look-ahead's estimate. The rest of the weight goes to the value of the afterstate.
_TURN_WEIGHT, _DEAL_WEIGHT = 0.85, 0.75

_CANDIDATE = np.dtype(
    [
        ("node", "i8"),
        ("pile", "i8"),
        ("round", "i8"),  # This is the last round that the candidate took part in.
        ("value", "f8"),  # This is the value of its afterstate.
        ("estimate", "f8"),  # This is its win probability by that round.
        ("priority", "f8"),
        ("score", "f8"),
    ],
    align=True,
)


class Planner(NamedTuple):
    """A planner holds the preallocated memory for plans of up to a given number of nodes."""

    tree: Tree
    subtree: Tree  # A subsearch is a short search from one outcome of a chance node.
    substate: Array  # This is a subsearch's root state, as bytes.
    subplan: Array
    chance: Array  # These are a candidate's chance node, and the two that may follow it.
    candidates: Array


def new_planner(nodes: int) -> Planner:
    return Planner(
        new_tree(nodes),
        new_tree(nodes // _NODES_PER_SUBTREE_NODE),
        np.zeros(GAME.itemsize, np.uint8),
        np.zeros(MAX_DEPTH + 1, np.int64),
        np.zeros(3, CHANCE_NODE),
        np.zeros(_DEALS[0], _CANDIDATE),
    )


@inlined
def _load_chance_node(chance: Struct, tree: Tree, node: int, rng: np.uint64) -> None:
    """Set up the chance node that is this node of the tree.

    All chance nodes of a view get the same seed. These common random numbers keep luck out of the comparison.
    """
    leaf = tree.nodes[node]
    set_chance_node(chance, tree.states[tree.nodes[leaf.parent].state], wide(leaf.action), rng)


@inner
def _list_candidates(planner: Planner, nets: Struct, best: Struct, most: int) -> int:
    """List the best chance nodes of the same kind as `best`, deals or turns, and return their number."""
    tree, chance, heap = planner.tree, planner.chance[0], planner.tree.queues[0]
    deals, count = tree.nodes[best.node].action >= DEAL, 0
    threshold = best.utility * scale_odds(best.win_probability, _MARGIN) / best.win_probability
    heap[0] = 0
    for i in range(tree.stats[0].nodes):
        node = tree.nodes[i]
        if node.is_chance and node.utility > threshold and (node.action >= DEAL) == deals:
            push(heap, (int(node.utility * 2**16) << NODE_BITS) | i)
    for _ in range(min(heap[0], most)):
        new = planner.candidates[count]
        new.node = pop(heap) & ((1 << NODE_BITS) - 1)
        _load_chance_node(chance, tree, new.node, tree.nodes[0].key)
        g = chance.after[0]
        if g.outcome == WON:
            return 0
        hash_piles(g, chance.hashes)
        new.score, new.value = evaluate_small(nets.small, g, chance.hashes)[1], value_after(nets, chance)
        new.pile, new.round, new.estimate = min(g.history[g.latest].source, PILES), -1, new.value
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


@inlined
def _reveal_next(chance: Struct, first: int) -> int:
    """Reveal one of the pool's cards from index `first` on, and return how many of them it stands for."""
    alike, end = FACE if chance.size <= _FEW_CARDS else RANK, first + 1
    while end < chance.size and not (chance.pool[end] ^ chance.pool[first]) & alike:
        end += 1
    reveal(chance, first + draw(chance, end - first))
    return end - first


@inner
def _subsearch(planner: Planner, networks: Array, level: int, nodes: int) -> float:
    """Search from the outcome in `planner.chance[level]`, and return the gain over that state's own value.

    The chance node that the search finds goes to the next level. It counts with the mean value of its
    outcomes, since the value of its afterstate was chosen for being high.
    """
    nets, chance, following = networks[0], planner.chance[level], planner.chance[level + 1]
    planner.substate.view(GAME)[0] = chance.after[0]
    length, found, _, utility = search(planner.subtree, networks, planner.substate, nodes, planner.subplan)
    goal, following.blanks = planner.subtree.stats[0].goals[CHANCE_GOAL], 0
    if length and goal.utility == utility:
        _load_chance_node(following, planner.subtree, goal.node, chance.rng)
    if following.blanks:
        found = mean_value(nets, following, wide(_SUBSEARCH_SAMPLES))
    return found * (length > 0) - value_after(nets, chance)


@inner
def _gain_of_second_card(planner: Planner, networks: Array, nodes: int) -> float:
    """Return the expected gain of subsearches after the card that the latest subsearch turns, if any."""
    chance, first, gain = planner.chance[1], wide(0), 0.0
    while chance.blanks == 1 and first < chance.size:
        cards = _reveal_next(chance, first)
        first, gain = (
            first + cards,
            gain + cards / chance.size * _subsearch(planner, networks, wide(1), nodes),
        )
    return gain


@inner
def _look_ahead(planner: Planner, networks: Array, candidate: Struct, this_round: int, nodes: int) -> None:
    """Estimate a candidate's win probability from the outcomes of its chance node.

    The first round takes their mean value. After a single card, the second adds a subsearch from each
    outcome, and the third does so again after the next card. A deal gets more samples instead.
    """
    chance, tree = planner.chance[0], planner.tree
    _load_chance_node(chance, tree, candidate.node, tree.nodes[0].key)
    found = mean_value(networks[0], chance, nodes // _NODES_PER_SAMPLE if this_round else _FEW_SAMPLES)
    first, subtree_nodes = wide(0), nodes // _NODES_PER_SUBTREE_NODE
    while this_round and chance.blanks == 1 and first < chance.size:
        cards = _reveal_next(chance, first)
        gain = _subsearch(planner, networks, wide(0), subtree_nodes)
        if this_round == 2:
            gain += _gain_of_second_card(planner, networks, subtree_nodes // 4)
        first, found = first + cards, found + gain * cards / chance.size
    weight = _TURN_WEIGHT if chance.blanks == 1 else _DEAL_WEIGHT
    candidate.round = this_round
    candidate.estimate = min(max(weight * found + (1 - weight) * candidate.value, 1e-9), 1 - 1e-9)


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
    sizes = _DEALS if tree.nodes[best.node].action >= DEAL else _TURNS
    count = left = _list_candidates(planner, nets, best, sizes[0])
    if count < 2:
        return found
    for this_round in range(2 if struct_of(state).stock else 3):
        for i in range(count):
            each = planner.candidates[i]
            each.priority = each.estimate * (each.round == this_round - 1)
        left, best.utility = min(left, sizes[this_round]), 0.0
        for _ in range(left):
            candidate = planner.candidates[_take_candidate(planner, nets, count)]
            _look_ahead(planner, networks, candidate, this_round, nodes)
            node = tree.nodes[candidate.node]
            node.utility = utility = utility_of(nets, node, candidate.estimate, candidate.score)
            if utility > best.utility:
                best.utility, best.win_probability = utility, candidate.estimate
                best.score, best.node = candidate.score, candidate.node
    return write_plan(tree, best.node, plan), best.win_probability, best.score, best.utility
