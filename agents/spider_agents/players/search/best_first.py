"""Best-first search from a view to its *exits*: the moves that show a new card, or win.

Up to an exit nothing is left to chance, so a plan is a plain list of actions.
"""

import math

from spider_agents.players.bounds import is_trapped
from spider_agents.players.search.features import blank_unseen, known_packets
from spider_agents.players.search.heap import pop, push
from spider_agents.players.search.nnue import appraise, hash_piles, pile_distance
from spider_agents.players.search.tree import (
    EXIT,
    FURTHER,
    MAX_DEPTH,
    NEARER,
    NODE_BITS,
    OVERTIME,
    QUEUES,
    SLACK,
    Tree,
    add_node,
    clear,
    make_room,
)
from spider_agents.players.search.value import judged
from spider_agents.players.search.verdicts import FURTHER_GROUP, deserves_verdict, odds_ratio, raised, verdict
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

_STAKE = 5000.0  # what a win brings beyond its score: utility = win probability * (stake + score)
# A deal must be clearly better than the other exits. Otherwise self-play falls into dealing early, and then
# never meets the tables that would teach it better.
_DEAL_RELUCTANCE, _JUDGES_DEAL_RELUCTANCE = 0.5, 0.06
# So must an undo, or the score is spent on the noise of the value.
_UNDO_RELUCTANCE, _UNDO_MARGIN = 0.1, 0.02

# Rearranging cards spends free places before it wins them back. So tables with 0, 1, 2 and more free places
# wait in queues of their own, which take turns. Every other turn goes to a queue that digs into one pile.
# The value hardly changes along reversible moves, so the queues also follow the distance.
_ODDS_WEIGHT, _DISTANCE_WEIGHT, _DEPTH_WEIGHT, _DIGGING_WEIGHT = 0.5, 0.15, 0.02, 1.0

# A search goes on while its best plan has less than this share of the root's utility: for up to
# OVERTIME times its nodes, by the root's win probability.
_HOPE = 0.93
# With a judge, the nodes go where they gain most: to the long combinations of the last deals, and to a search
# whose best plan still improves. These are the shares of `nodes`, by the packets left.
_EFFORTS = (3.0, 2.0, 0.8, 0.4, 0.25, 0.2)
_IMPROVEMENT = 1.002
_PASSED_OVER = 0.99  # of the best utility, at most, for a goal that the judge has not rated


@inlined
def _offer(goal: Struct, node: int, utility: float, win_probability: float, score: float) -> None:
    if utility > goal.utility:
        goal.utility, goal.win_probability, goal.score, goal.node = utility, win_probability, score, node


@inlined
def _best_utility(tally: Struct) -> float:
    return max(tally.goals[EXIT].utility, tally.goals[FURTHER].utility)


@inlined
def _queue_up(tree: Tree, node: int, urgency: float) -> None:
    g = tree.tables[0]
    free_places = count_bits(g.empty) + joker_is_free(g)
    if not g.stock:  # only a deal needs every gap filled
        free_places = min(free_places, 3)
    push(tree.queues[free_places], (int(urgency * 2**24) << NODE_BITS) | node)
    piles = (tree.tally[0].digging | (1 << g.history[g.latest].source)) & ALL_PILES
    while piles:
        pile = lowest_bit(piles)
        piles &= piles - 1
        if g.cards[pile, 0] & UNSEEN:
            digging = urgency - _DIGGING_WEIGHT * pile_distance(g, pile)
            push(tree.queues[QUEUES + pile], (int(digging * 2**24) << NODE_BITS) | node)


@inlined
def utility_of(value: Struct, node: Struct, win_probability: float, score: float) -> float:
    utility = win_probability * (_STAKE + score)
    utility *= 1 - node.undos * (_UNDO_MARGIN + _UNDO_RELUCTANCE * (1 - win_probability))
    if node.action >= DEAL:
        reluctance = _JUDGES_DEAL_RELUCTANCE if value.has_judge else _DEAL_RELUCTANCE
        utility *= 1 - reluctance * (1 - win_probability)
    return utility


@inlined
def _reach(tree: Tree, value: Struct, kind: int, node: int, win_probability: float, score: float) -> float:
    """Offer the scratch table as a goal, with the guide's figures. Returns its utility."""
    tally, g = tree.tally[0], tree.tables[0]
    utility = utility_of(value, tree.nodes[node], win_probability, score)
    if value.has_judge:
        group = tally.groups[min(g.history[g.latest].source, PILES) if kind == EXIT else FURTHER_GROUP]
        worth = utility / win_probability
        if not deserves_verdict(group, win_probability, worth, tally.goals[kind].utility):
            utility = raised(win_probability, group.error) * worth
            tree.nodes[node].utility = min(utility, _PASSED_OVER * tally.goals[kind].utility)
            return utility
        win_probability = verdict(value, g, group, win_probability, worth)
        utility = utility_of(value, tree.nodes[node], win_probability, score)
        if utility > _IMPROVEMENT * _best_utility(tally):
            tally.improved = tally.nodes
    tree.nodes[node].utility = utility
    _offer(tally.goals[kind], node, utility, win_probability, score)
    return utility


@inlined
def _try(tree: Tree, value: Struct, parent: int, action: int) -> float:
    """Play an action after an expanded node. Returns the result's utility; 0 if it is lost or not new."""
    tally = tree.tally[0]
    tree.tables[0] = tree.tables[tree.nodes[parent].table]
    g = tree.tables[0]
    play(g, action)
    if g.outcome == TIMEOUT or is_trapped(g, wide(g.runs)):
        return 0.0
    node = add_node(tree, parent, action)
    if node < 0:
        return 0.0
    tree.nodes[node].is_exit = g.outcome == WON or g.history[g.latest].revealed
    if g.outcome == WON:
        tree.nodes[node].utility = _STAKE + g.score
        _offer(tally.goals[EXIT], node, _STAKE + g.score, 1.0, float(g.score))
        return 0.0
    win_probability, score, distance = appraise(value.guide, g, tally.hashes[1])
    tree.nodes[node].guess = win_probability
    if g.history[g.latest].revealed:  # even if stuck: the blank may turn out to fit
        return _reach(tree, value, wide(EXIT), node, win_probability, score)
    if g.outcome == PLAYING:
        depth, reached = tree.nodes[node].depth, progress(g)
        urgency = 1000 + _ODDS_WEIGHT * math.log(win_probability / (1.0001 - win_probability))  # above zero
        urgency -= _DISTANCE_WEIGHT * distance + _DEPTH_WEIGHT * depth
        if reached > tally.progress:
            _reach(tree, value, wide(FURTHER), node, win_probability, score)
        elif reached == tally.progress and distance < tally.distance:
            _offer(tally.goals[NEARER], node, urgency, win_probability, score)
        if depth < MAX_DEPTH:
            _queue_up(tree, node, urgency)
    return utility_of(value, tree.nodes[node], win_probability, score)


@inner
def _expand(tree: Tree, value: Struct, node: int) -> None:
    """Try every move but undo. Pruning spares the roots: taking back the move before them may be right."""
    tally, g = tree.tally[0], tree.tables[tree.nodes[node].table]
    make_room(tree)
    g.stale = 0
    hash_piles(g, tally.hashes[0])
    write_mask(g, tree.nodes[node].action != UNDO, tally.mask)
    tally.mask[UNDO] = 0
    for start in range(0, ACTIONS, LANES):
        legal = in_range(tally.mask[start:], 1, 1)
        while legal:
            action = start + lowest_bit(legal)
            legal &= legal - 1
            utility = _try(tree, value, node, action)
            # Unseen packets differ in one card: if one is far from the best, so are the rest.
            if action >= DEAL and utility < 0.8 * _best_utility(tally) and not known_packets(g):
                return


@inner
def _plant(tree: Tree, value: Struct, view: Struct, nodes: int) -> tuple[float, int]:
    """Begin with the view and the tables that undos lead back to; nothing else undoes.

    Returns the utility that the search hopes for, and its limit of nodes.
    """
    tally = tree.tally[0]
    clear(tree)
    tree.tables[0] = view
    g = tree.tables[0]
    blank_unseen(g)
    hash_piles(g, tally.hashes[0])
    win_probability, score, tally.distance = appraise(value.guide, g, tally.hashes[0])
    guess = win_probability
    if value.has_judge:
        win_probability = judged(value, g)
        for group in range(len(tally.groups)):
            tally.groups[group].best, tally.groups[group].error = 0.0, odds_ratio(win_probability, guess)
    limit = min(int(nodes * (1 + OVERTIME * win_probability)), len(tree.nodes) - SLACK)
    tally.progress, tally.digging = progress(g), ALL_PILES

    roots = wide(0)
    while g.outcome == PLAYING:
        g.stale = ALL_PILES
        if add_node(tree, roots - 1, wide(UNDO)) < 0:
            break
        tree.tables[roots + 1], tree.nodes[roots].table = g, roots + 1
        roots += 1
        if not can_undo(g):
            break
        play(g, UNDO)
    tally.tables, tree.nodes[0].guess = roots + 1, guess
    for root in range(roots):
        _expand(tree, value, root)
    return _HOPE * win_probability * (_STAKE + score), limit


@inner
def _expand_next(tree: Tree, value: Struct, first: int, count: int, latest: int) -> int:
    """Expand a node of the next of these queues that has one. Returns that queue, or -1."""
    tally = tree.tally[0]
    for turn in range(1, count + 1):
        queue = first + (latest - first + turn) % count
        while tree.queues[queue, 0]:
            node = pop(tree.queues[queue]) & ((1 << NODE_BITS) - 1)
            if not tree.nodes[node].table:
                tree.nodes[node].table = tally.tables
                tree.tables[tally.tables] = tree.tables[tree.nodes[tree.nodes[node].parent].table]
                play(tree.tables[tally.tables], wide(tree.nodes[node].action))
                tally.tables += 1
                tally.digging = (1 << queue) >> QUEUES
                _expand(tree, value, node)
                return queue
    return -1


@inlined
def write_plan(tree: Tree, node: int, plan: Array) -> int:
    """The actions that lead to a node. Returns how many."""
    length = wide(tree.nodes[node].depth)
    for i in range(length - 1, -1, -1):
        plan[i], node = tree.nodes[node].action, wide(tree.nodes[node].parent)
    return length


@kernel
def search(
    tree: Tree, values: Array, state: Array, nodes: int, plan: Array
) -> tuple[int, float, float, float]:
    """Write the best plan for a game in progress.

    Returns its length (0 if nothing leads on), and its win probability, score if won, and utility.
    """
    tally, value, view = tree.tally[0], values[0], struct_of(state)
    if value.has_judge:
        nodes = math.ceil(nodes * _EFFORTS[count_bits(view.stock)])
    hope, limit = _plant(tree, value, view, nodes)
    queue, digger = wide(0), wide(QUEUES)
    while queue >= 0 and tally.tables + 3 <= len(tree.tables):
        if tally.nodes >= (min(nodes + tally.improved, limit) if _best_utility(tally) > hope else limit):
            break
        queue = _expand_next(tree, value, wide(0), wide(QUEUES), queue)
        for _ in range(1 if _best_utility(tally) else 2):
            digger = max(_expand_next(tree, value, wide(QUEUES), wide(PILES), digger), QUEUES)

    goal, tally.saw_all = tally.goals[EXIT], queue < 0
    if queue >= 0:  # a search that saw everything needs no stop on the way
        if tally.goals[FURTHER].utility > goal.utility:
            goal = tally.goals[FURTHER]
        if not goal.utility:
            goal = tally.goals[NEARER]
    length = write_plan(tree, goal.node, plan) if goal.utility else 0
    utility = utility_of(value, tree.nodes[goal.node], goal.win_probability, goal.score)
    return length, goal.win_probability, goal.score, utility
