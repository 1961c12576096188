"""Users' networks, algorithms and agents, sound and broken. Tests copy this file to their working folder."""

import copy
import enum
import json
import random
import threading
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import spider_agents


class Net(nn.Module):
    """With all that a checkpoint could lose."""

    def __init__(self, observation_space, width=8, dropout=0.3):
        super().__init__()
        self.register_buffer("projection", torch.randn(observation_space.shape[0], width) / 10)
        self.register_buffer("ceiling", torch.tensor(torch.inf))
        self.register_buffer("scale", torch.tensor(observation_space.high), persistent=False)
        self.body = nn.Sequential(nn.LazyLinear(width), nn.BatchNorm1d(width), nn.Dropout(dropout))
        self.scores, self.value = nn.Linear(width, 236), nn.Linear(width, 1)
        self.unused, self.tied = nn.Linear(1, 1).bfloat16(), self.value

    def forward(self, observations, masks):
        assert masks.dtype == torch.bool
        assert masks.any(1).all()
        hidden = self.body(observations / self.scale @ self.projection)
        return self.scores(hidden), self.value(hidden).flatten() + masks.float().mean(1)


class OnFeatures(nn.Module):
    """It scales its features in place, which must not reach those that a batch keeps."""

    def __init__(self, observation_space, width=8):
        super().__init__()
        self.extractor = spider_agents.FeatureExtractor()
        self.score, self.value = nn.Linear(96, 1), nn.Linear(32, 1)

    def forward(self, observations, masks):
        features = self.extractor(observations, masks)
        return features.scatter(self.score(features.moves.mul_(2))), self.value(features.table)[:, 0]


class WithDropout(spider_agents.Structured):
    def __init__(self, observation_space, width=8):
        super().__init__(observation_space, width)
        self.move_hidden = nn.Sequential(nn.Dropout(0.1), self.move_hidden)


class Indexing(nn.Module):
    """Many rows of a gradient go to each row of a table."""

    def __init__(self, observation_space):
        super().__init__()
        self.read, self.table = nn.Linear(observation_space.shape[0], 16), nn.Parameter(torch.randn(2, 16))

    def forward(self, observations, masks):
        scores = (self.table[masks.long().flip(1)] * self.read(observations)[:, None]).mean(2)
        return scores, scores.mean(1)


class Broken(Net):
    def __init__(self, observation_space, fault):
        super().__init__(observation_space)
        self.fault = fault

    def forward(self, observations, masks):
        scores, values = super().forward(observations, masks)
        return {
            "narrow": lambda: (scores[:, :100], values),
            "column": lambda: (scores, values[:, None]),
            "squeezed": lambda: (scores, values.squeeze()),
            "alone": lambda: scores,
            "arrays": lambda: (scores.numpy(), values.numpy()),
            "nan": lambda: (scores * torch.nan, values),
            "nan value": lambda: (scores, values * torch.nan),
            "late nan": lambda: (scores * (torch.nan if self.training else 1), values),
            "raises": lambda: (scores @ scores, values),
            "nan if illegal": lambda: (scores.masked_fill(~masks, torch.nan), values),
        }[self.fault]()


class Forgets(Net):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.projection = self._buffers.pop("projection")


class Table(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.register_buffer("scores", torch.rand(236))

    def forward(self, observations, masks):
        return self.scores.expand(len(masks), -1), torch.zeros(len(masks))


class Counter(nn.Module):
    """Its scores depend on how many tables it has seen."""

    def __init__(self, observation_space):
        super().__init__()
        self.pace = nn.Parameter(torch.rand(236))

    def initial_state(self, count):
        return torch.zeros(count, 1)

    def forward(self, observations, masks, state):
        return (state * self.pace).sin(), state[:, 0], state + 1


class Step(NamedTuple):
    rewards: torch.Tensor
    number: int


class Tally:
    def __init__(self, owner):
        self.owner, self.total = owner, np.float64(0)


class Reinforce(spider_agents.Algorithm):
    """Each attribute has a say in the next update."""

    defaults = {"policy": Net, "num_envs": 4, "temperature": 1.0, "lengths": [8, 4]}  # noqa: RUF012
    transient = ("lock",)

    def setup(self):
        self.bonus = torch.zeros((), requires_grad=True)
        self.optimizers = [torch.optim.Adam([*self.network.parameters(), self.bonus], 0.01)]
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizers[0], 0.5)
        self.generators = np.random.default_rng(0), torch.Generator().manual_seed(0), random.Random(0)
        self.recent, self.counts, self.tally = deque(maxlen=2), defaultdict(int), Tally(self)
        self.lock, self.squash, self.updates = threading.Lock(), torch.tanh, 0

    def update(self):
        numpy, generator, python = self.generators
        noise = numpy.random() + torch.rand((), generator=generator) + python.random() + random.random()
        noise += sum(step.rewards.sum() + step.number for step in self.recent) + self.tally.total
        loss = self.squash(self.bonus - 1) ** 2
        for _ in range(self.settings.lengths[self.updates % 2]):
            scores, _ = self.network(self.games.observations, self.games.masks)
            policy = torch.distributions.Categorical(logits=scores / self.settings.temperature)
            step = self.games.step(actions := policy.sample())
            self.counts[int(actions[0])] += 1
            gain = step.rewards + noise + self.bonus.item() + len(self.counts) + self.games.starts
            loss = loss - (policy.log_prob(actions) * gain).mean()
        self.optimizers[0].zero_grad()
        loss.backward()
        self.optimizers[0].step()
        self.schedule.step()
        self.recent.append(Step(step.rewards, self.updates))
        self.tally.total += step.rewards.sum().item()
        self.updates += 1
        return {"loss": loss, **({"late, and odd": 1} if self.updates == 2 else {})}


Phase = enum.Enum("Phase", "EARLY LATE")
Row = namedtuple("Experience", "number shape")


@dataclass(frozen=True)
class Memo:
    row: Row


class Habits(Reinforce):
    """Keeps references into other objects, and changes its ways as it goes."""

    def setup(self):
        super().setup()
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.pairs = list(zip(self.target.parameters(), self.network.parameters(), strict=True))
        self.group, self.phase, self.pace, self.memos = (
            self.optimizers[0].param_groups[0],
            Phase.EARLY,
            min,
            [],
        )
        self.best = self.network.state_dict()
        self.games.step(self.games.masks.int().argmax(1))

    def slowly(self, *numbers):
        return sum(numbers) / 9

    def update(self):
        bias = self.network.network.scores.bias
        carried = 0 if bias.grad is None else bias.grad.abs().sum().item()
        self.group["lr"] = self.pace(0.01, 0.02) * self.phase.value * (1 + len(self.memos)) / (1 + carried)
        self.tally.total += (self.target.network.scores.bias + self.best["network.scores.bias"]).sum().item()
        metrics = super().update()
        for target, weights in self.pairs:
            target.lerp_(weights.detach(), 0.5)
        self.memos.append(Memo(Row(self.updates, bias.shape)))
        if self.updates == 2:
            self.phase, self.pace, self.best = (
                Phase.LATE,
                self.slowly,
                copy.deepcopy(self.network.state_dict()),
            )
            self.network.network.body[0].requires_grad_(False)
        return metrics


class Slip(spider_agents.Algorithm):
    defaults = {"slip": "", "num_envs": 2}  # noqa: RUF012

    def setup(self):
        self.lock = threading.Lock() if self.settings.slip == "lock" else None

    def update(self):
        slip = self.settings.slip
        if slip != "idle":
            self.games.step(self.games.masks.int().argmax(1))
        if slip == "network":
            self.network = nn.Identity()
        return {"steps": {"steps": 1}, "vector": {"loss": torch.zeros(2)}, "number": 0.5}.get(slip)


class Updates:
    """A class that stands in for a generator."""

    def __init__(self, env, steps, seed):
        self.steps = steps

    def __iter__(self):
        return self

    def __next__(self):
        return self.steps, favouring()


def track(row, settings):
    with Path(f"rows-{settings['seed']}.jsonl").open("a") as file:
        file.write(json.dumps(row) + "\n")


def down(row):
    if row["steps"] > 40 and not Path("mended").exists():
        raise OSError("the tracker is down")


def at_once(row):
    return False


def favouring(action=230, by=1.0):
    return spider_agents.from_scores(lambda observations, masks: masks * by * (np.arange(236) == action))
