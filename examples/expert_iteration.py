"""Distilling the search on the tables that the policy itself reaches (DAgger), in one file.

    spider-gym train --algo examples.expert_iteration:Distil --init pretrained --out runs/taught
    spider-gym train --init runs/taught --out runs/tuned

The value head learns the policy's own returns meanwhile, so that PPO can go on from here.
"""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Categorical

import spider_agents


class Distil(spider_agents.Algorithm):
    defaults = {  # noqa: RUF012
        "num_envs": 128,
        "rollout_steps": 16,
        "nodes": 200,  # the teacher's effort
        "tolerance": 0.0005,  # the share of the best utility that makes an action e times less acceptable
        "regret_weight": 0.0,
        "buffer_size": 100_000,
        "passes": 4,  # how often a table is learned from, on average
        "batch_size": 512,
        "learning_rate": 0.001,
        "gamma": 0.995,
        "gae_lambda": 0.9,
        "value_weight": 0.1,
    }
    transient = ("teacher",)

    def setup(self) -> None:
        settings, games = self.settings, self.games
        self.teacher = spider_agents.make("search", nodes=settings.nodes)
        self.optimizer = torch.optim.Adam(self.network.parameters(), settings.learning_rate)
        self.observations = games.observations.new_zeros(settings.buffer_size, games.observations.shape[1])
        self.masks = games.masks.new_zeros(settings.buffer_size, games.masks.shape[1])
        self.regrets = torch.zeros_like(self.masks, dtype=torch.float16)
        self.returns = torch.zeros(settings.buffer_size, device=self.masks.device)
        self.kept = 0

    def update(self) -> dict[str, Tensor]:
        settings = self.settings
        self.collect()
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - 0.95 * self.share_done)
        for _ in range(
            max(settings.passes * settings.rollout_steps * len(self.games) // settings.batch_size, 1)
        ):
            at = torch.randint(min(self.kept, settings.buffer_size), (settings.batch_size,))
            scores, values = self.network(self.observations[at], self.masks[at])
            logits, regrets = scores.log_softmax(1), self.regrets[at].float()
            # Moves often commute, so any of the teacher's best will do.
            imitation = -(logits - regrets / settings.tolerance).logsumexp(1).mean()
            regret = (logits.exp() * regrets).sum(1).mean()
            value_loss = (values - self.returns[at]).square().mean()
            self.optimizer.zero_grad()
            (imitation + settings.regret_weight * regret + settings.value_weight * value_loss).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self.optimizer.step()
        return {"imitation_loss": imitation, "regret": regret, "value_loss": value_loss}

    @torch.no_grad()
    def collect(self) -> None:
        settings, games, steps = self.settings, self.games, []
        for _ in range(settings.rollout_steps):
            at = (self.kept + torch.arange(len(games))) % settings.buffer_size
            self.kept += len(games)
            self.observations[at], self.masks[at], self.regrets[at] = (
                games.observations,
                games.masks,
                self.ask(),
            )
            scores, _ = self.network(games.observations, games.masks)
            step = games.step(Categorical(logits=scores).sample())  # type: ignore[no-untyped-call]
            steps.append((at, step, self.network(step.next_observations, step.next_masks)[1]))
        later = steps[-1][2]
        for at, step, value in reversed(steps):
            ahead = torch.where(step.truncated, value, torch.lerp(value, later, settings.gae_lambda))
            self.returns[at] = later = step.rewards + settings.gamma * ahead * ~step.terminated

    def ask(self) -> Tensor:
        """The teacher's regret for each action: the share of the best one's utility that it loses."""
        scores = np.zeros(self.games.masks.shape, np.float32)
        for i, row in enumerate(scores):
            appraisal = self.teacher.appraise(self.games.view(i))
            row[appraisal.actions] = appraisal.scores
        allowed = torch.from_numpy(scores).to(self.masks.device) * self.games.masks
        return (1 - allowed / allowed.amax(1, keepdim=True)).nan_to_num(0).half()
