"""After a search, each legal action is scored by the utility of the best plan that starts with it."""

from spider_agents.players.search.small_network import hash_piles
from spider_agents.players.search.tree import Tree, state_key
from spider_gym.kernels import ACTIONS, DEAL, PLAYING, UNDO, Struct, inlined, kernel, play, write_legal
from spider_gym.support import Array

_DISCOUNT = 1 - 5 / 11_000  # A move costs 5 points, of a typical utility of 11,000.
_UNSEARCHED_CAP = 0.98  # An action that reached no goal gets at most this fraction of the best utility.
_MAX_SWEEPS = 100


@inlined
def _utility_through(tree: Tree, edge: Struct) -> float:
    """Return the utility through a transposition, adjusted for the length of the path that it takes."""
    parent, node = tree.nodes[edge.parent], tree.nodes[edge.node]
    if node.undos < parent.undos:
        return 0.0
    return float(node.utility * _DISCOUNT ** (parent.depth + 1.0 - node.depth))


@inlined
def _back_up(tree: Tree) -> None:
    """Give each node the utility of the best goal that it leads to."""
    stats = tree.stats[0]
    for i in range(stats.nodes):
        tree.nodes[i].utility *= tree.nodes[i].is_chance or not stats.exhausted
    for _ in range(_MAX_SWEEPS):
        for i in range(stats.nodes - 1, 0, -1):
            parent = tree.nodes[tree.nodes[i].parent]
            parent.utility = max(parent.utility, tree.nodes[i].utility)
        converged = True
        for i in range(stats.transpositions - 1, -1, -1):
            edge = tree.transpositions[i]
            parent, utility = tree.nodes[edge.parent], _utility_through(tree, edge)
            if utility > 1.00001 * parent.utility:
                parent.utility, converged = utility, False
        if converged:
            break


@inlined
def _is_reversible(tree: Tree, action: int) -> bool:
    """Return whether a move leads back to the root after this action. The search never tries that."""
    stats, g, moved = tree.stats[0], tree.states[0], tree.states[2]
    tree.states[2] = tree.states[1]
    play(moved, action)
    if moved.outcome != PLAYING or moved.history[moved.latest].revealed:
        return False
    write_legal(moved, stats.mask)
    for back in range(DEAL):
        if stats.mask[back]:
            tree.states[0] = moved
            play(g, back)
            hash_piles(g, stats.hashes[1])
            if g.outcome == PLAYING and state_key(g, stats.hashes[1]) == tree.nodes[0].key:
                return True
    return False


@kernel
def score_actions(tree: Tree, first: int, best: float, scores: Array) -> None:
    """Write each legal action's score into `scores`, a float64[ACTIONS] that is filled with -1.

    `first` and `best` are the first action and the utility of the chosen plan. Actions that lose at once keep
    their -1. This overwrites the utilities in the tree, so the search cannot continue afterwards.
    """
    stats = tree.stats[0]
    _back_up(tree)
    for i in range(stats.transpositions):
        if tree.transpositions[i].parent == 0:
            scores[tree.transpositions[i].action] = _utility_through(tree, tree.transpositions[i])
    for i in range(1, min(stats.nodes, 2 * ACTIONS)):
        node = tree.nodes[i]
        if node.parent == 0:
            scores[node.action] = node.utility
            if not (node.utility or stats.exhausted):
                scores[node.action] = best * min(node.estimate / tree.nodes[0].estimate, _UNSEARCHED_CAP)
    for action in range(ACTIONS):
        if action < DEAL and scores[action] >= 0 and _is_reversible(tree, action):
            scores[action] = max(scores[action], best * _DISCOUNT**2)
        elif DEAL < action < UNDO and scores[action] < 0:
            # The search skipped this packet as being like the one before.
            scores[action] = scores[action - 1]
        scores[action] = min(scores[action], best)
    scores[first] = best
