"""This is a best-first search from a view to its chance nodes, where a move reveals unseen cards.

The game is deterministic up to a chance node, so a plan is a plain list of actions. A win also ends a plan,
and is treated as a chance node that reveals nothing.
"""

import math

from spider_agents.players.search.features import blank_unseen, known_packets
from spider_agents.players.search.heap import pop, push
from spider_agents.players.search.networks import evaluate_large
from spider_agents.players.search.screening import (
    PROGRESS_GROUP,
    evaluate_in_group,
    needs_large_network,
    odds_ratio,
    scale_odds,
)
from spider_agents.players.search.small_network import evaluate_small, hash_piles, pile_distance
from spider_agents.players.search.tree import (
    CHANCE_GOAL,
    DISTANCE_GOAL,
    EXTENSION,
    MAX_DEPTH,
    NODE_BITS,
    PROGRESS_GOAL,
    QUEUES,
    SLACK,
    Tree,
    add_node,
    clear,
    make_room,
)
from spider_gym.kernels import (
    ACTIONS,
    ALL_PILES,
    DEAL,
    LANES,
    PILES,
    PLAYING,
    TIMEOUT,
    UNDO,
    UNSEEN,
    WON,
    Struct,
    can_undo,
    count_bits,
    in_range,
    inlined,
    inner,
    is_trapped,
    joker_is_free,
    kernel,
    lowest_bit,
    play,
    progress,
    struct_of,
    wide,
    write_mask,
)
from spider_gym.support import Array

_WIN_BONUS = 5000.0  # A plan's utility is its win probability * (this bonus + the score if it wins).
# A deal must be clearly better than the other chance nodes. Otherwise self-play learns to deal early, and
# never meets the states that would correct it. The second penalty applies with a large value network.
_DEAL_PENALTY, _LARGE_DEAL_PENALTY = 0.5, 0.06
# An undo must be clearly better too, or the agent spends its score on noise in the value.
_UNDO_PENALTY, _UNDO_MARGIN = 0.1, 0.02

# Rearranging cards fills free places (empty piles and the joker) before it wins them back. So there is a
# queue for each number of free places, and the queues take turns. Every other turn goes to a queue that
# favours digging into one pile. The value hardly changes along reversible moves, so the priority also counts
# the heuristic distance to a win.
_LOGIT_WEIGHT, _DISTANCE_WEIGHT, _DEPTH_WEIGHT, _DIGGING_WEIGHT = 0.5, 0.15, 0.02, 1.0

# A search is extended while its best plan has less than this fraction of the root's utility. It may add
# EXTENSION times its budget, scaled by the root's win probability.
_ASPIRATION = 0.93
# With a large value network, the budget goes where it gains most: to the long combinations of the last deals,
# and to a search whose best plan still improves. These factors of `nodes` are indexed by the packets left.
_BUDGET_FACTORS = (3.0, 2.0, 0.8, 0.4, 0.25, 0.2)
_IMPROVEMENT = 1.002  # A plan that beats the best utility by this factor renews the budget.
_SCREENED_CAP = 0.99  # A goal that was screened out gets at most this fraction of the best utility.


@inlined
def _update_goal(goal: Struct, node: int, utility: float, win_probability: float, score: float) -> None:
    """Make this node the goal of its kind, if it has a higher utility."""
    if utility > goal.utility:
        goal.utility, goal.win_probability, goal.score, goal.node = utility, win_probability, score, node


@inlined
def _best_utility(stats: Struct) -> float:
    return max(stats.goals[CHANCE_GOAL].utility, stats.goals[PROGRESS_GOAL].utility)


@inlined
def _enqueue(tree: Tree, node: int, priority: float) -> None:
    """Push the scratch state's node on the queue for its free places, and on those of piles to dig into."""
    g = tree.states[0]
    free_places = count_bits(g.empty) + joker_is_free(g)
    if not g.stock:  # Beyond three, free places matter only for a deal, which needs every pile filled.
        free_places = min(free_places, 3)
    push(tree.queues[free_places], (int(priority * 2**24) << NODE_BITS) | node)
    piles = (tree.stats[0].digging | (1 << g.history[g.latest].source)) & ALL_PILES
    while piles:
        pile = lowest_bit(piles)
        piles &= piles - 1
        if g.cards[pile, 0] & UNSEEN:
            digging = priority - _DIGGING_WEIGHT * pile_distance(g, pile)
            push(tree.queues[QUEUES + pile], (int(digging * 2**24) << NODE_BITS) | node)


@inlined
def utility_of(nets: Struct, node: Struct, win_probability: float, score: float) -> float:
    """Return the utility of the plan that ends at `node`, with the penalties for undos and for a deal."""
    utility = win_probability * (_WIN_BONUS + score)
    utility *= 1 - node.undos * (_UNDO_MARGIN + _UNDO_PENALTY * (1 - win_probability))
    if node.action >= DEAL:
        penalty = _LARGE_DEAL_PENALTY if nets.has_large else _DEAL_PENALTY
        utility *= 1 - penalty * (1 - win_probability)
    return utility


@inlined
def _evaluate_goal(
    tree: Tree, nets: Struct, kind: int, node: int, win_probability: float, score: float
) -> float:
    """Consider the scratch state as a goal of this kind, and return its utility.

    `win_probability` and `score` come from the small network. The large one evaluates promising goals again.
    """
    stats, g = tree.stats[0], tree.states[0]
    utility = utility_of(nets, tree.nodes[node], win_probability, score)
    if nets.has_large:
        pile = min(g.history[g.latest].source, PILES)
        group = stats.groups[pile if kind == CHANCE_GOAL else PROGRESS_GROUP]
        payoff = utility / win_probability
        if not needs_large_network(group, win_probability, payoff, stats.goals[kind].utility):
            utility = scale_odds(win_probability, group.bias) * payoff
            tree.nodes[node].utility = min(utility, _SCREENED_CAP * stats.goals[kind].utility)
            return utility
        win_probability = evaluate_in_group(nets, g, group, win_probability, payoff)
        utility = utility_of(nets, tree.nodes[node], win_probability, score)
        if utility > _IMPROVEMENT * _best_utility(stats):
            stats.improved = stats.nodes
    tree.nodes[node].utility = utility
    _update_goal(stats.goals[kind], node, utility, win_probability, score)
    return utility


@inlined
def _add_child(tree: Tree, nets: Struct, parent: int, action: int) -> float:
    """Add the child of an expanded node. Return its utility, or 0 if it is lost, won or not new."""
    stats = tree.stats[0]
    tree.states[0] = tree.states[tree.nodes[parent].state]
    g = tree.states[0]
    play(g, action)
    if g.outcome == TIMEOUT or is_trapped(g, wide(g.runs)):
        return 0.0
    node = add_node(tree, parent, action)
    if node < 0:
        return 0.0
    tree.nodes[node].is_chance = g.outcome == WON or g.history[g.latest].revealed
    if g.outcome == WON:
        tree.nodes[node].utility = _WIN_BONUS + g.score
        _update_goal(stats.goals[CHANCE_GOAL], node, _WIN_BONUS + g.score, 1.0, float(g.score))
        return 0.0
    win_probability, score, distance = evaluate_small(nets.small, g, stats.hashes[1])
    tree.nodes[node].estimate = win_probability
    if g.history[g.latest].revealed:  # A stuck state counts too, since the revealed card may fit.
        return _evaluate_goal(tree, nets, wide(CHANCE_GOAL), node, win_probability, score)
    if g.outcome == PLAYING:
        depth, reached = tree.nodes[node].depth, progress(g)
        # The offset keeps every priority positive.
        priority = 1000 + _LOGIT_WEIGHT * math.log(win_probability / (1.0001 - win_probability))
        priority -= _DISTANCE_WEIGHT * distance + _DEPTH_WEIGHT * depth
        if reached > stats.progress:
            _evaluate_goal(tree, nets, wide(PROGRESS_GOAL), node, win_probability, score)
        elif reached == stats.progress and distance < stats.distance:
            _update_goal(stats.goals[DISTANCE_GOAL], node, priority, win_probability, score)
        if depth < MAX_DEPTH:
            _enqueue(tree, node, priority)
    return utility_of(nets, tree.nodes[node], win_probability, score)


@inner
def _expand(tree: Tree, nets: Struct, node: int) -> None:
    """Add a node's children for all actions but undo.

    The roots are not pruned, since it may be right to reverse the move that led to them.
    """
    stats, g = tree.stats[0], tree.states[tree.nodes[node].state]
    make_room(tree)
    g.stale = 0
    hash_piles(g, stats.hashes[0])
    write_mask(g, tree.nodes[node].action != UNDO, stats.mask)
    stats.mask[UNDO] = 0
    for start in range(0, ACTIONS, LANES):
        legal = in_range(stats.mask[start:], 1, 1)
        while legal:
            action = start + lowest_bit(legal)
            legal &= legal - 1
            utility = _add_child(tree, nets, node, action)
            # Unseen packets differ in one card, so if one is far from the best, so are the rest.
            if action >= DEAL and utility < 0.8 * _best_utility(stats) and not known_packets(g):
                return


@inner
def _add_roots(tree: Tree, nets: Struct, view: Struct, nodes: int) -> tuple[float, int]:
    """Start a search from the view and from the states that undos lead back to. No other node undoes.

    Return the utility that the search aspires to, and the most nodes that it may use.
    """
    stats = tree.stats[0]
    clear(tree)
    tree.states[0] = view
    g = tree.states[0]
    blank_unseen(g)
    hash_piles(g, stats.hashes[0])
    win_probability, score, stats.distance = evaluate_small(nets.small, g, stats.hashes[0])
    estimate = win_probability
    if nets.has_large:
        win_probability = evaluate_large(nets, g)
        for group in range(len(stats.groups)):
            stats.groups[group].best, stats.groups[group].bias = 0.0, odds_ratio(win_probability, estimate)
    limit = min(int(nodes * (1 + EXTENSION * win_probability)), len(tree.nodes) - SLACK)
    stats.progress, stats.digging = progress(g), ALL_PILES

    roots = wide(0)
    while g.outcome == PLAYING:
        g.stale = ALL_PILES
        if add_node(tree, roots - 1, wide(UNDO)) < 0:
            break
        tree.states[roots + 1], tree.nodes[roots].state = g, roots + 1
        roots += 1
        if not can_undo(g):
            break
        play(g, UNDO)
    stats.states, tree.nodes[0].estimate = roots + 1, estimate
    for root in range(roots):
        _expand(tree, nets, root)
    return _ASPIRATION * win_probability * (_WIN_BONUS + score), limit


@inner
def _expand_next(tree: Tree, nets: Struct, first: int, count: int, latest: int) -> int:
    """Expand the best node of the next non-empty queue, and return that queue, or -1 if all are empty.

    The `count` queues from `first` on take turns, and `latest` had the last turn.
    """
    stats = tree.stats[0]
    for turn in range(1, count + 1):
        queue = first + (latest - first + turn) % count
        while tree.queues[queue, 0]:
            node = pop(tree.queues[queue]) & ((1 << NODE_BITS) - 1)
            if not tree.nodes[node].state:
                tree.nodes[node].state = stats.states
                tree.states[stats.states] = tree.states[tree.nodes[tree.nodes[node].parent].state]
                play(tree.states[stats.states], wide(tree.nodes[node].action))
                stats.states += 1
                stats.digging = (1 << queue) >> QUEUES
                _expand(tree, nets, node)
                return queue
    return -1


@inlined
def write_plan(tree: Tree, node: int, plan: Array) -> int:
    """Write the actions that lead to a node into `plan`, and return their number."""
    length = wide(tree.nodes[node].depth)
    for i in range(length - 1, -1, -1):
        plan[i], node = tree.nodes[node].action, wide(tree.nodes[node].parent)
    return length


@kernel
def search(
    tree: Tree, networks: Array, state: Array, nodes: int, plan: Array
) -> tuple[int, float, float, float]:
    """Search a game in progress, and write the best plan into `plan`, an int64[MAX_DEPTH + 1].

    Return the plan's length (0 if there is none), its win probability, its score if it wins, and its utility.
    """
    stats, nets, view = tree.stats[0], networks[0], struct_of(state)
    if nets.has_large:
        nodes = math.ceil(nodes * _BUDGET_FACTORS[count_bits(view.stock)])
    aspiration, limit = _add_roots(tree, nets, view, nodes)
    queue, pile_queue = wide(0), wide(QUEUES)
    while queue >= 0 and stats.states + 3 <= len(tree.states):
        budget = min(nodes + stats.improved, limit) if _best_utility(stats) > aspiration else limit
        if stats.nodes >= budget:
            break
        queue = _expand_next(tree, nets, wide(0), wide(QUEUES), queue)
        for _ in range(1 if _best_utility(stats) else 2):
            pile_queue = max(_expand_next(tree, nets, wide(QUEUES), wide(PILES), pile_queue), QUEUES)

    goal, stats.exhausted = stats.goals[CHANCE_GOAL], queue < 0
    if queue >= 0:  # Only a search that was cut short needs a goal before a chance node.
        if stats.goals[PROGRESS_GOAL].utility > goal.utility:
            goal = stats.goals[PROGRESS_GOAL]
        if not goal.utility:
            goal = stats.goals[DISTANCE_GOAL]
    length = write_plan(tree, goal.node, plan) if goal.utility else 0
    utility = utility_of(nets, tree.nodes[goal.node], goal.win_probability, goal.score)
    return length, goal.win_probability, goal.score, utility
