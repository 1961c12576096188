"""Expert iteration in one file: distil the search in the positions that a policy reaches, then practise.

    spider-gym train --algo examples.expert_iteration:Distil --init pretrained --out runs/taught
    spider-gym train --algo examples.expert_iteration:Practise --init runs/taught --out runs/practised

The taught policy plays far worse than it did: it starts combinations that it cannot yet finish. Practice
keeps those that pay, and soon passes the policy that it all started from.
"""

from copy import deepcopy

import torch
from torch.nn.functional import cross_entropy, mse_loss

import spider_agents
from spider_agents import Batch, MaskedCategorical
from spider_gym import View, layout

REVEALED = layout.FEATURE_NAMES.index("last_revealed")
UNDO = 235
LONGEST_PLAN = 30  # moves


class Distil(spider_agents.Algorithm):
    """The policy and the search take turns, and the network learns the search's moves (DAgger)."""

    uses = ("search",)
    defaults = {  # noqa: RUF012
        "num_envs": 256,
        "rollout_steps": 8,
        "nodes": 200,  # the teacher's effort
        "ask": 0.3,  # the chance that the teacher takes over in a position, up to the next new card
        "buffer_size": 200_000,
        "passes": 4,  # how often a position is learned from, on average
        "batch_size": 512,
        "learning_rate": 0.001,
        "value_weight": 0.1,
    }
    transient = ("teacher",)

    def setup(self) -> None:
        settings, games = self.settings, self.games
        self.optimizer = self.make_optimizer()
        self.teacher = spider_agents.make("search", nodes=settings.nodes)
        self.player = deepcopy(self.network)  # its values are taught too, so practice starts with a critic
        self.observations = games.observations.new_zeros(settings.buffer_size, games.observations.shape[1])
        self.masks = games.masks.new_zeros(settings.buffer_size, games.masks.shape[1])
        self.actions = games.masks.new_zeros(settings.buffer_size, dtype=torch.int64)
        self.values = games.masks.new_zeros(settings.buffer_size, dtype=torch.float32)
        self.plans: list[list[int]] = [[] for _ in range(len(games))]
        self.kept = 0

    def update(self) -> None:
        settings, before = self.settings, self.kept
        for _ in range(settings.rollout_steps):
            self.play()
        if not self.kept:
            return
        self.anneal(self.optimizer, settings.learning_rate / 20)
        for _ in range(max(settings.passes * (self.kept - before) // settings.batch_size, 1)):
            at = torch.randint(min(self.kept, settings.buffer_size), (settings.batch_size,))
            scores, values = self.network(self.observations[at], self.masks[at])
            imitation, value_loss = cross_entropy(scores, self.actions[at]), mse_loss(values, self.values[at])
            self.minimize(imitation + settings.value_weight * value_loss, self.optimizer, max_grad_norm=0.5)
            self.log(imitation_loss=imitation, value_loss=value_loss)

    @torch.no_grad()
    def play(self) -> None:
        """Play one step of each game, and keep the teacher's moves."""
        games = self.games
        scores, values = self.player(games.observations, games.masks)
        own, taught = MaskedCategorical(scores, games.masks).sample().tolist(), []
        asks = (torch.rand(len(games)) < self.settings.ask).tolist()
        for i, starts in enumerate(games.starts.tolist()):
            if starts or not self.plans[i]:
                self.plans[i] = self.plan(games.view(i)) if asks[i] else []
            if self.plans[i]:
                own[i] = self.plans[i].pop(0)
                taught.append(i)
        actions, rows = (self.actions.new_tensor(each) for each in (own, taught))
        rows = rows[games.masks[rows, actions[rows]]]  # the teacher may play a move that is pruned
        at = (self.kept + torch.arange(len(rows))) % self.settings.buffer_size
        self.observations[at], self.masks[at] = games.observations[rows], games.masks[rows]
        self.actions[at], self.values[at] = actions[rows], values[rows]
        self.kept += len(rows)
        games.step(actions)

    def plan(self, view: View) -> list[int]:
        """Return the teacher's moves up to the next new card. Until then a sample plays as the real game."""
        game, moves = view.samples(1, 0)[0], list[int]()
        self.teacher.reset()
        while len(moves) < LONGEST_PLAN and (action := self.teacher.act(view)) is not None:
            moves.append(action)
            game.step(action)
            view = game.view()
            if action != UNDO and view.observation("features")[REVEALED]:
                break
        return moves


class Practise(spider_agents.PPO):
    """PPO with the longer rollouts and smaller steps that suit a policy which has been taught."""

    defaults = {  # noqa: RUF012
        "num_envs": 512,
        "rollout_steps": 48,
        "batch_size": 1024,
        "learning_rate": 0.0007,
        "final_learning_rate": 0.000035,
        "gamma": 0.995,
        "entropy_weight": 0.005,
        "value_weight": 0.1,
        "bfloat16": False,  # It is faster on a processor that has instructions for it, and else far slower.
    }

    def step(self) -> Batch:
        with self.precision():
            return super().step()

    def forward(self, batch: Batch) -> tuple[MaskedCategorical, torch.Tensor]:
        with self.precision():
            return super().forward(batch)

    def precision(self) -> torch.autocast:
        return torch.autocast(self.games.masks.device.type, torch.bfloat16, enabled=self.settings.bfloat16)
