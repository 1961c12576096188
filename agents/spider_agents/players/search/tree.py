"""The search tree holds the nodes, their priority queues and the transposition table."""

from typing import NamedTuple

import numpy as np

from spider_agents.players.search.screening import GROUP, PROGRESS_GROUP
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
NODE_BITS = 24  # The low bits of a queue's entry are the node, and the high bits its priority.
QUEUES = PILES + 2  # There is a queue for each number of free places. One for each pile follows them.
# An extended search may add this multiple of its budget, up to this many nodes in all.
EXTENSION, _MAX_EXTENDED_NODES = 20, 500_000
SLACK = (MAX_UNDOS + 2) * ACTIONS  # The roots are always expanded in full, which may exceed the limit.
_SLOTS_PER_NODE, _FIRST_SLOTS = 4, 4096  # These size the transposition table.

# A goal is a node at which a plan may end, and the best one of each kind is kept. Besides chance nodes, two
# kinds lead through a long endgame that reveals no card: a state with more progress, and as a last resort one
# at a shorter heuristic distance. Neither can lead into a cycle.
CHANCE_GOAL, PROGRESS_GOAL, DISTANCE_GOAL, _KINDS = range(4)

_NODE = np.dtype(
    [
        ("key", "u8"),
        ("parent", "i4"),
        ("state", "i4"),  # This indexes `Tree.states`, and is 0 until the node is expanded.
        ("estimate", "f4"),  # This is the small network's win probability.
        ("utility", "f4"),  # The search sets this only for goals.
        ("action", "u1"),
        ("depth", "u1"),
        ("undos", "u1"),
        ("is_chance", "?"),  # The action reveals a card or wins.
    ],
    align=True,
)
# A transposition is an edge to a state that was reached before.
_TRANSPOSITION = np.dtype([("parent", "i4"), ("node", "i4"), ("action", "i4")])
_GOAL = np.dtype([("utility", "f8"), ("win_probability", "f8"), ("score", "f8"), ("node", "i8")])
_STATS = np.dtype(
    [
        ("goals", _GOAL, _KINDS),
        ("groups", GROUP, PROGRESS_GROUP + 1),
        ("nodes", "i8"),
        ("improved", "i8"),  # The tree had this many nodes when the large network last found a better plan.
        ("states", "i8"),
        ("transpositions", "i8"),
        ("exhausted", "?"),  # The search has visited every state that it can reach.
        ("slots", "i8"),  # This many slots of `seen` are in use.
        ("digging", "i8"),  # Each pile whose queue takes the next children has a bit here.
        ("progress", "i8"),  # This and the distance are the root's.
        ("distance", "i8"),
        ("hashes", "u8", (2, PILES)),  # These hash the piles of the expanded state and of its child.
        ("mask", "i1", ACTIONS + LANES),
    ],
    align=True,
)


class Tree(NamedTuple):
    """A tree holds the preallocated memory for searches of up to a given number of nodes.

    Pages that a search never touches take no physical memory.
    """

    stats: Array
    nodes: Array
    states: Array  # Only expanded nodes keep a state. The first entry is scratch space.
    queues: Array
    seen: Array  # This transposition table uses open addressing, and holds node indices plus one.
    transpositions: Array


def new_tree(nodes: int) -> Tree:
    capacity = max(min(nodes * (1 + EXTENSION), _MAX_EXTENDED_NODES), nodes) + SLACK
    return Tree(
        np.zeros(1, _STATS),
        np.zeros(capacity, _NODE),
        np.zeros(min(capacity, 250_000), GAME),
        np.zeros((QUEUES + PILES, capacity + 2), np.int64),
        np.zeros(_SLOTS_PER_NODE << capacity.bit_length(), np.int32),
        np.zeros(capacity, _TRANSPOSITION),
    )


@inlined
def state_key(g: Struct, hashes: Array) -> np.uint64:
    """Return a hash of the state that ignores the order of its piles."""
    key = tray_hash(g, g.joker_used)
    for pile in range(PILES):
        key += hashes[pile]
    return key


@inlined
def _slot(tree: Tree, key: np.uint64) -> int:
    """Return the slot of `seen` that holds the key's node, or the empty slot where it belongs."""
    last = tree.stats[0].slots - 1
    slot = unsigned(np.int64(key >> np.uint64(1)) & last)
    while tree.seen[slot] and tree.nodes[unsigned(tree.seen[slot] - 1)].key != key:
        slot = (slot + 1) & last
    return slot


@inner
def _resize(tree: Tree, slots: int) -> None:
    """Rehash `seen` into this many slots. It starts small, so that short searches fit in the CPU cache."""
    tree.stats[0].slots = slots
    for slot in range(slots):
        tree.seen[slot] = 0
    for node in range(tree.stats[0].nodes):
        tree.seen[_slot(tree, tree.nodes[node].key)] = node + 1


@inlined
def clear(tree: Tree) -> None:
    stats = tree.stats[0]
    stats.nodes = stats.transpositions = stats.improved = 0
    for kind in range(_KINDS):
        stats.goals[kind].utility = 0.0
    tree.queues[:, 0] = 0
    _resize(tree, wide(_FIRST_SLOTS))


@inlined
def make_room(tree: Tree) -> None:
    """Grow the transposition table, if needed, for the children of one more node."""
    if _SLOTS_PER_NODE * tree.stats[0].nodes > tree.stats[0].slots:
        _resize(tree, 2 * tree.stats[0].slots)


@inlined
def add_node(tree: Tree, parent: int, action: int) -> int:
    """Add a node for the scratch state and return its index, or record a transposition and return -1."""
    stats, g = tree.stats[0], tree.states[0]
    for pile in range(PILES):
        stats.hashes[1, pile] = stats.hashes[0, pile]
    changed = g.stale & ALL_PILES
    while changed:
        stats.hashes[1, lowest_bit(changed)] = pile_hash(g, lowest_bit(changed))
        changed &= changed - 1
    key = state_key(g, stats.hashes[1])
    slot = _slot(tree, key)
    if tree.seen[slot]:
        edge = tree.transpositions[stats.transpositions]
        edge.parent, edge.node, edge.action = parent, tree.seen[slot] - 1, action
        stats.transpositions = min(stats.transpositions + 1, len(tree.transpositions) - 1)
        return -1
    node = tree.nodes[stats.nodes]
    node.key, node.parent, node.action = key, parent, action
    node.state, node.estimate, node.utility, node.is_chance = 0, 0.0, 0.0, False
    node.depth = tree.nodes[parent].depth + 1 if parent >= 0 else 0
    node.undos = tree.nodes[parent].undos + (action == UNDO) if parent >= 0 else 0
    stats.nodes += 1
    tree.seen[slot] = stats.nodes
    return stats.nodes - 1
