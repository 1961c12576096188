"""The memory of a search: its nodes, their queues, and the set that tells a new table from a known one."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.search.verdicts import FURTHER_GROUP, GROUP
from spider_agents.players.transpositions import pile_hash, tray_hash
from spider_gym.kernels import (
    ACTIONS,
    ALL_PILES,
    GAME,
    LANES,
    MAX_UNDOS,
    PILES,
    UNDO,
    Struct,
    inlined,
    inner,
    lowest_bit,
    unsigned,
    wide,
)
from spider_gym.support import Array

MAX_DEPTH = 250
MAX_NODES = 2_000_000
NODE_BITS = 24  # the low part of an entry in a queue, which names its node
QUEUES = PILES + 2  # one for each number of free places; those for digging into each pile follow
OVERTIME, _MOST_OVERTIME = 20, 500_000  # what a search may add to its nodes: a multiple, and the most in all
SLACK = (MAX_UNDOS + 2) * ACTIONS  # nodes beyond a limit: the roots are always expanded in full
_SPARSENESS, _FIRST_SLOTS = 4, 4096  # of `seen`: slots for each node, and to begin with

# The best node of each kind is kept. Two kinds lead through a long endgame without showing a card: a table
# with more progress, and as a last resort one at a shorter distance. Neither can lead round in a circle.
EXIT, FURTHER, NEARER, _KINDS = range(4)

_NODE = np.dtype(
    [
        ("key", "u8"),
        ("parent", "i4"),
        ("table", "i4"),
        ("guess", "f4"),  # the guide's win probability
        ("utility", "f4"),  # if it is a goal
        ("action", "u1"),
        ("depth", "u1"),
        ("undos", "u1"),
        ("is_exit", "?"),
    ],
    align=True,
)
_LINK = np.dtype([("parent", "i4"), ("node", "i4"), ("action", "i4")])  # a move to a table reached before
_GOAL = np.dtype([("utility", "f8"), ("win_probability", "f8"), ("score", "f8"), ("node", "i8")])
_TALLY = np.dtype(
    [
        ("goals", _GOAL, _KINDS),
        ("groups", GROUP, FURTHER_GROUP + 1),
        ("nodes", "i8"),
        ("improved", "i8"),  # the number of nodes when the judge last found a better plan
        ("tables", "i8"),
        ("links", "i8"),
        ("saw_all", "?"),  # every table that the view leads to
        ("slots", "i8"),  # of `seen`, in use
        ("digging", "i8"),  # a bit for each pile whose queue takes the next children
        ("progress", "i8"),  # of the root
        ("distance", "i8"),  # of the root
        ("hashes", "u8", (2, PILES)),  # of the piles of the table being expanded, and of its child
        ("mask", "i1", ACTIONS + LANES),
    ],
    align=True,
)


class Tree(NamedTuple):
    """Memory for searches of up to a number of nodes. Pages that a search never reaches cost nothing."""

    tally: Array
    nodes: Array
    tables: Array  # of the nodes that were expanded; the first one is scratch space
    queues: Array
    seen: Array  # an open hash set of the nodes, each plus one
    links: Array


def new_tree(nodes: int) -> Tree:
    most = max(min(nodes * (1 + OVERTIME), _MOST_OVERTIME), nodes) + SLACK
    return Tree(
        np.zeros(1, _TALLY),
        np.zeros(most, _NODE),
        np.zeros(min(most, 250_000), GAME),
        np.zeros((QUEUES + PILES, most + 2), np.int64),
        np.zeros(_SPARSENESS << most.bit_length(), np.int32),
        np.zeros(most, _LINK),
    )


@inlined
def table_key(g: Struct, hashes: Array) -> np.uint64:
    key = tray_hash(g, g.joker_used)
    for pile in range(PILES):
        key += hashes[pile]
    return key


@inlined
def _slot(tree: Tree, key: np.uint64) -> int:
    """Where `seen` holds the key's node, or would."""
    last = tree.tally[0].slots - 1
    slot = unsigned(np.int64(key >> np.uint64(1)) & last)
    while tree.seen[slot] and tree.nodes[unsigned(tree.seen[slot] - 1)].key != key:
        slot = (slot + 1) & last
    return slot


@inner
def _resize(tree: Tree, slots: int) -> None:
    """`seen` grows with the search, so that a short one stays in the fast caches."""
    tree.tally[0].slots = slots
    for slot in range(slots):
        tree.seen[slot] = 0
    for node in range(tree.tally[0].nodes):
        tree.seen[_slot(tree, tree.nodes[node].key)] = node + 1


@inlined
def clear(tree: Tree) -> None:
    tally = tree.tally[0]
    tally.nodes = tally.links = tally.improved = 0
    for kind in range(_KINDS):
        tally.goals[kind].utility = 0.0
    tree.queues[:, 0] = 0
    _resize(tree, wide(_FIRST_SLOTS))


@inlined
def make_room(tree: Tree) -> None:
    """For the children of one more node."""
    if _SPARSENESS * tree.tally[0].nodes > tree.tally[0].slots:
        _resize(tree, 2 * tree.tally[0].slots)


@inlined
def add_node(tree: Tree, parent: int, action: int) -> int:
    """A node for the scratch table, or -1 if the same piles were reached before, in any order."""
    tally, g = tree.tally[0], tree.tables[0]
    for pile in range(PILES):
        tally.hashes[1, pile] = tally.hashes[0, pile]
    changed = g.stale & ALL_PILES
    while changed:
        tally.hashes[1, lowest_bit(changed)] = pile_hash(g, lowest_bit(changed))
        changed &= changed - 1
    key = table_key(g, tally.hashes[1])
    slot = _slot(tree, key)
    if tree.seen[slot]:
        link = tree.links[tally.links]
        link.parent, link.node, link.action = parent, tree.seen[slot] - 1, action
        tally.links = min(tally.links + 1, len(tree.links) - 1)
        return -1
    node = tree.nodes[tally.nodes]
    node.key, node.parent, node.action = key, parent, action
    node.table, node.guess, node.utility, node.is_exit = 0, 0.0, 0.0, False
    node.depth = tree.nodes[parent].depth + 1 if parent >= 0 else 0
    node.undos = tree.nodes[parent].undos + (action == UNDO) if parent >= 0 else 0
    tally.nodes += 1
    tree.seen[slot] = tally.nodes
    return tally.nodes - 1
