"""This is batched Monte Carlo tree search over sampled deals, guided by a trained policy, in one file.

    spider-gym eval examples.mcts:Mcts pretrained --env SpiderTwoSuit-v0 --games 100 --jobs 0

A node is what the player would see, so all samples share one tree and no choice in it can depend on an unseen
card: this is information-set MCTS. Each round sends a batch of new samples down the tree side by side, and
evaluates the leaves in one call of the network. Moves are drawn from the policy, shifted by the advantages
that the search has found (Grill and others, 2020), so the samples spread out with no virtual loss.
"""

import numpy as np
import torch
from numpy.typing import NDArray

import spider_agents
from spider_gym import Games, View

ACTIONS = 236
DISCOUNT = 0.998  # The shipped policies for four suits learned their values with this discount.
PATIENCE = 100  # The agent resigns after this many moves without a new card.


class Tree:
    """Nodes are stored by their key, so that transpositions meet and the next search reuses the tree."""

    def __init__(self, size: int) -> None:
        self.nodes: dict[int, int] = {}
        self.logits, self.visits, self.returns = np.zeros((3, size, ACTIONS), np.float32)
        self.values = np.zeros(size, np.float32)

    def find(self, games: Games) -> NDArray[np.int64]:
        """Return each game's node, or -1 if it has none."""
        return np.array([self.nodes.get(key, -1) for key in games.view_key().tolist()], np.int64)

    def advantages(self, nodes: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return each action's mean return less its node's, of shape [nodes, ACTIONS].

        One pseudo-visit at the node's mean shrinks the advantage of a seldom tried action.
        """
        visits, returns = self.visits[nodes], self.returns[nodes]
        mean = (self.values[nodes] + returns.sum(1)) / (1 + visits.sum(1))
        return np.asarray((returns - visits * mean[:, None]) / (visits + 1))


class Mcts:
    def __init__(
        self,
        model: str = "pretrained",
        rounds: int = 4,
        batch: int = 32,
        depth: int = 12,
        greed: float = 20.0,
        temperature: float = 2.0,
        seed: int = 0,
    ) -> None:
        """`greed` converts advantages to logits. A higher `temperature` widens the search."""
        self.name, self.rounds, self.batch, self.depth = model, rounds, batch, depth
        self.greed, self.temperature, self.rng = greed, temperature, np.random.default_rng(seed)
        self.reset()

    def reset(self) -> None:
        self.tree: Tree | None = None
        self.tried: dict[int, list[int]] = {}  # These actions were already played in each state of this game.
        self.unseen, self.idle = -1, 0

    def act(self, view: View) -> int | None:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # The batches are too small to gain from more threads.
        try:
            return self.choose(view)
        finally:
            torch.set_num_threads(threads)

    def choose(self, view: View) -> int | None:
        if self.tree is None:
            self.model = spider_agents.load_model(self.name, view.rules)
        unseen = sum(not card.seen for cards in (*view.piles, *view.packets) for card in cards)
        unseen -= len(view.foundations)
        self.unseen, self.idle = unseen, (self.idle + 1) * (unseen == self.unseen)
        if view.outcome or self.idle > PATIENCE:
            return None
        root, growth = view.samples(1, self.rng), 1 + self.rounds * self.batch
        if self.tree is None or len(self.tree.nodes) + growth > len(self.tree.values):
            self.tree = Tree(32 * growth)
        tree = self.tree
        self.add_leaves(tree, root)
        tried = self.tried.setdefault(int(root.view_key()[0]), [])
        for _ in range(self.rounds):
            self.simulate(tree, view.samples(self.batch, self.rng))

        # To avoid cycles, prefer moves to a new state, and never repeat a move in the same state.
        legal = np.setdiff1d(np.flatnonzero(view.action_mask(self.model.prune)), tried)
        if not len(legal):
            return None
        after = root[np.zeros_like(legal)]
        after.step(legal)
        is_new = [key not in self.tried for key in after.view_key().tolist()]
        node = tree.find(root)
        scores = (tree.logits[node] + self.greed * tree.advantages(node))[0, legal]
        tried.append(int(legal[np.lexsort((scores, is_new))[-1]]))
        return tried[-1]

    def simulate(self, tree: Tree, games: Games) -> None:
        """Take each game down the tree to a leaf, and back up its return."""
        going, nodes, path = np.arange(len(games)), tree.find(games), []
        leaves = games.copy()
        while len(going) and len(path) < self.depth:
            scores = (tree.logits[nodes] + self.greed * tree.advantages(nodes)) / self.temperature
            rows, legal = np.nonzero(games.action_mask(self.model.prune))
            drawn = np.full(scores.shape, -np.inf)
            drawn[rows, legal] = scores[rows, legal] + self.rng.gumbel(size=len(legal))
            actions = drawn.argmax(1)
            steps = games.step(actions)
            path.append((going, nodes, actions, steps.rewards))
            leaves[going] = games
            nodes = tree.find(games)
            on = (nodes >= 0) & (steps.outcome == 0)
            games, going, nodes = games[on], going[on], nodes[on]

        returns = self.add_leaves(tree, leaves) * (leaves.outcome == 0)
        for going, nodes, actions, rewards in reversed(path):
            returns[going] = rewards + DISCOUNT * returns[going]
            np.add.at(tree.visits, (nodes, actions), 1)
            np.add.at(tree.returns, (nodes, actions), returns[going])

    @torch.inference_mode()
    def add_leaves(self, tree: Tree, games: Games) -> NDArray[np.float32]:
        """Add a node for each new state, and return the network's value of every game.

        A node can be reached by any last move, so its logits are computed with the unpruned mask.
        """
        keys, first, back = np.unique(games.view_key(), return_index=True, return_inverse=True)
        games = games[first]
        masks = games.action_mask() * (games.outcome == 0)[:, None]
        logits, values = (
            each.numpy() for each in self.model(games.observation(self.model.observation), masks)
        )
        new = tree.find(games) < 0
        nodes = len(tree.nodes) + np.arange(new.sum())
        tree.nodes.update(zip(keys[new].tolist(), nodes.tolist(), strict=True))
        tree.logits[nodes], tree.values[nodes] = logits[new], values[new]
        return np.asarray(values[back])
