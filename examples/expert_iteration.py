"""Expert iteration in one file: distil the search on the tables that a policy reaches, then practise.

    spider-gym train --algo examples.expert_iteration:Distil --init pretrained --out runs/taught
    spider-gym train --algo examples.expert_iteration:Practise --init runs/taught --out runs/practised

The taught policy plays far worse than it did: it starts combinations that it cannot yet finish. Practice
keeps those that pay, and soon passes the policy that it all started from.
"""

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

import spider_agents
from spider_gym import View, layout

REVEALED = layout.FEATURE_NAMES.index("last_revealed")
UNDO = 235
LONGEST_LESSON = 30  # moves


def draw(scores: Tensor) -> Tensor:
    """[n, 1] actions by their logits. Torch's own sampling draws a number for each of the 236."""
    shares = scores.softmax(1).cumsum(1)
    return torch.searchsorted(shares, (1 - torch.rand_like(shares[:, :1])) * shares[:, -1:])


class Descent(spider_agents.Algorithm):
    """Adam, with a step size that falls to a twentieth."""

    def setup(self) -> None:
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)

    def descend(self, loss: Tensor) -> None:
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - 0.95 * self.share_done)
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
        self.optimizer.step()


class Distil(Descent):
    """The policy and the search take turns, and the network learns the search's moves (DAgger)."""

    uses = ("search",)
    defaults = {  # noqa: RUF012
        "num_envs": 256,
        "rollout_steps": 8,
        "nodes": 200,  # the teacher's effort
        "ask": 0.3,  # the chance that the teacher takes over at a table, up to the next new card
        "buffer_size": 200_000,
        "passes": 4,  # how often a table is learned from, on average
        "batch_size": 512,
        "learning_rate": 0.001,
        "value_weight": 0.1,
    }
    transient = ("teacher",)

    def setup(self) -> None:
        super().setup()
        settings, games = self.settings, self.games
        self.teacher = spider_agents.make("search", nodes=settings.nodes)
        self.player = deepcopy(self.network)  # its values are taught too, so practice starts with a critic
        self.observations = games.observations.new_zeros(settings.buffer_size, games.observations.shape[1])
        self.masks = games.masks.new_zeros(settings.buffer_size, games.masks.shape[1])
        self.actions = games.masks.new_zeros(settings.buffer_size, dtype=torch.int64)
        self.values = games.masks.new_zeros(settings.buffer_size, dtype=torch.float32)
        self.plans: list[list[int]] = [[] for _ in range(len(games))]
        self.kept = 0

    def update(self) -> dict[str, Tensor] | None:
        settings, before = self.settings, self.kept
        for _ in range(settings.rollout_steps):
            self.play()
        if not self.kept:
            return None
        for _ in range(max(settings.passes * (self.kept - before) // settings.batch_size, 1)):
            at = torch.randint(min(self.kept, settings.buffer_size), (settings.batch_size,))
            scores, values = self.network(self.observations[at], self.masks[at])
            imitation, value_loss = cross_entropy(scores, self.actions[at]), mse_loss(values, self.values[at])
            self.descend(imitation + settings.value_weight * value_loss)
        return {"imitation_loss": imitation, "value_loss": value_loss}

    @torch.no_grad()
    def play(self) -> None:
        """One step of each game. The teacher's moves are kept."""
        games = self.games
        scores, values = self.player(games.observations, games.masks)
        own, taught = draw(scores)[:, 0].tolist(), []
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
        """The teacher's moves up to the next new card. Until then any sample plays as the real game."""
        game, moves = view.samples(1, 0)[0], list[int]()
        self.teacher.reset()
        while len(moves) < LONGEST_LESSON and (action := self.teacher.act(view)) is not None:
            moves.append(action)
            game.step(action)
            view = game.view()
            if action != UNDO and view.observation("features")[REVEALED]:
                break
        return moves


class Practise(Descent):
    """PPO for which a stalled game is lost, and a stuck one no worse: so it never pays to put off a loss."""

    defaults = {  # noqa: RUF012
        "num_envs": 512,
        "rollout_steps": 48,
        "batch_size": 1024,
        "learning_rate": 0.0007,
        "gamma": 0.995,
        "gae_lambda": 0.9,
        "clip_range": 0.2,
        "entropy_weight": 0.005,
        "value_weight": 0.1,
    }

    def update(self) -> dict[str, Tensor]:
        settings, clip = self.settings, self.settings.clip_range
        observations, masks, actions, old, advantages, returns = self.collect()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for at in torch.randperm(len(actions)).split(settings.batch_size):
            scores, values = self.network(observations[at], masks[at])
            logits = scores.log_softmax(1)
            ratio = (logits.gather(1, actions[at]) - old[at]).exp()[:, 0]
            gain = torch.min(ratio * advantages[at], ratio.clamp(1 - clip, 1 + clip) * advantages[at]).mean()
            entropy, value_loss = -(scores.softmax(1) * logits).sum(1).mean(), mse_loss(values, returns[at])
            self.descend(settings.value_weight * value_loss - gain - settings.entropy_weight * entropy)
        return {"entropy": entropy, "value_loss": value_loss}

    @torch.no_grad()
    def collect(self) -> list[Tensor]:
        settings, games, rows, outcomes = self.settings, self.games, [], []
        for _ in range(settings.rollout_steps):
            observations, masks = games.observations.clone(), games.masks.clone()
            scores, values = self.network(observations, masks)
            actions = draw(scores)
            step = games.step(actions[:, 0])
            rows.append([observations, masks, actions, scores.log_softmax(1).gather(1, actions)])
            outcomes.append((values, step.rewards.clamp(min=-1), ~(step.terminated | step.truncated)))
        later = self.network(games.observations, games.masks)[1]
        for row, (values, rewards, goes_on) in zip(reversed(rows), reversed(outcomes), strict=True):
            returns = rewards + settings.gamma * later * goes_on
            later = torch.lerp(values, returns, settings.gae_lambda)
            row += [returns - values, returns]
        return [torch.cat(column) for column in zip(*rows, strict=True)]
