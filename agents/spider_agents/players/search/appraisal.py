"""A score for each legal action, after a search: the utility of the best plan found that starts with it."""

from spider_agents.players.search.nnue import hash_piles
from spider_agents.players.search.tree import Tree, table_key
from spider_gym.kernels import ACTIONS, DEAL, PLAYING, UNDO, Struct, inlined, kernel, play, write_legal
from spider_gym.support import Array

_SECOND = 1 - 5 / 11_000  # what a second leaves of a utility: its points, of a usual stake and score
_UNSEARCHED = 0.98  # of the best utility, at most, for an action that only the guide has rated
_SWEEPS = 100


@inlined
def _through(tree: Tree, link: Struct) -> float:
    """The utility by way of a transposition, which may be longer or shorter than the way of the tree."""
    parent, node = tree.nodes[link.parent], tree.nodes[link.node]
    if node.undos < parent.undos:
        return 0.0
    return float(node.utility * _SECOND ** (parent.depth + 1.0 - node.depth))


@inlined
def _back_up(tree: Tree) -> None:
    """Give each node the utility of the best goal that it leads to."""
    tally = tree.tally[0]
    for i in range(tally.nodes):
        tree.nodes[i].utility *= tree.nodes[i].is_exit or not tally.saw_all
    for _ in range(_SWEEPS):
        for i in range(tally.nodes - 1, 0, -1):
            parent = tree.nodes[tree.nodes[i].parent]
            parent.utility = max(parent.utility, tree.nodes[i].utility)
        settled = True
        for i in range(tally.links - 1, -1, -1):
            parent, utility = tree.nodes[tree.links[i].parent], _through(tree, tree.links[i])
            if utility > 1.00001 * parent.utility:
                parent.utility, settled = utility, False
        if settled:
            break


@inlined
def _can_be_taken_back(tree: Tree, action: int) -> bool:
    """By a move. The search itself never tries that."""
    tally, g, moved = tree.tally[0], tree.tables[0], tree.tables[2]
    tree.tables[2] = tree.tables[1]
    play(moved, action)
    if moved.outcome != PLAYING or moved.history[moved.latest].revealed:
        return False
    write_legal(moved, tally.mask)
    for back in range(DEAL):
        if tally.mask[back]:
            tree.tables[0] = moved
            play(g, back)
            hash_piles(g, tally.hashes[1])
            if g.outcome == PLAYING and table_key(g, tally.hashes[1]) == tree.nodes[0].key:
                return True
    return False


@kernel
def score_actions(tree: Tree, first: int, best: float, scores: Array) -> None:
    """`first` and `best` are the action and the utility of the plan. scores: float64[ACTIONS], all -1

    Actions that lose at once keep their -1. The search cannot go on afterwards.
    """
    tally = tree.tally[0]
    _back_up(tree)
    for i in range(tally.links):
        if tree.links[i].parent == 0:
            scores[tree.links[i].action] = _through(tree, tree.links[i])
    for i in range(1, min(tally.nodes, 2 * ACTIONS)):
        node = tree.nodes[i]
        if node.parent == 0:
            scores[node.action] = node.utility
            if not (node.utility or tally.saw_all):
                scores[node.action] = best * min(node.guess / tree.nodes[0].guess, _UNSEARCHED)
    for action in range(ACTIONS):
        if action < DEAL and scores[action] >= 0 and _can_be_taken_back(tree, action):
            scores[action] = max(scores[action], best * _SECOND**2)
        elif DEAL < action < UNDO and scores[action] < 0:  # passed over, as being like the packet before
            scores[action] = scores[action - 1]
        scores[action] = min(scores[action], best)
    scores[first] = best
