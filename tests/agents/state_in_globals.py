"""An algorithm that keeps its state anywhere but on `self`, and logs a number for each such place."""

import argparse
import itertools
import random
import sys
import threading
from collections import ChainMap, Counter, UserList, deque
from os import environ, getpid

import gymnasium
import numpy as np
import torch
from matplotlib.figure import Figure
from rich.progress import Progress
from scipy import stats
from torch import nn

import spider_agents

this_module = sys.modules[__name__]
count = by_attribute = by_import = read_by_property = 0
generator, python_generator = np.random.default_rng(0), random.Random(0)
draw, visits, total = python_generator.random, Counter(), torch.zeros(1)
schedule, env = {"total": 0, "done": 0}, gymnasium.make("CartPole-v1")
with torch.random.fork_rng():
    torch.manual_seed(0)
    layer = nn.Linear(1, 1)
optimizer = torch.optim.Adam(layer.parameters())
shared, ticks = [0], itertools.count()
env.reset(seed=0)
arguments = argparse.Namespace(learning_rate=1.0)
nested = argparse.Namespace(counts=ChainMap({"updates": 0}), history=UserList())
distribution, axes = stats.norm(), Figure().subplots()
distribution.random_state = 0


class Rows(list):
    pass


constant_rows, rows = Rows([0]), Rows()

# Training only reads these, or only writes to them.
scale, table = 1.0, torch.ones(2**16)
lock, progress, appended, assigned = threading.Lock(), Progress(), [], {}
task = progress.add_task("updates")


def make_counter():
    calls = 0

    def counter():
        nonlocal calls
        calls += 1
        return calls

    return counter


counter = make_counter()


class MadeLater:
    made = 0

    def __init__(self):
        MadeLater.made += 1


class Base(spider_agents.Algorithm):
    defaults = {"num_envs": 1, "policy": "mlp", "width": 2}  # noqa: RUF012
    latest = deque(maxlen=3)  # noqa: RUF012

    def update(self):
        self.games.step(self.games.masks.int().argmax(1))
        return self.numbers()


class Scattered(Base):
    updates = 0

    def setup(self):
        schedule["total"], self.shared = self.settings.steps, shared

    @property
    def by_property(self):
        global read_by_property
        read_by_property += 1
        return read_by_property

    @classmethod
    def bump(cls):
        cls.updates += 1
        cls.made_later = getattr(cls, "made_later", 0) + 1
        return cls.updates + cls.made_later

    @torch.enable_grad()
    def numbers(self, default=[]):  # noqa: B006
        global count, best
        count += 1
        best = max(best if count > 1 else 0, 1 / count)
        this_module.by_attribute += 1
        arguments.learning_rate /= 2
        visits[count % 2] += 1
        schedule["done"] += 1
        for each in (default, self.latest):
            each.append(count)
        self.shared[0] += 1
        optimizer.zero_grad()
        layer(total.add_(1)).square().sum().backward()
        optimizer.step()
        with lock:
            progress.advance(task)
        appended.append(threading.Lock())
        assigned["keys"] = visits.keys()
        return {
            "count": count,
            "made_in_an_update": best,
            "attribute_of_a_module": this_module.by_attribute,
            "generator": sum(generator.random() for _ in range(2)),
            "bound_method": draw(),
            "counter": visits[0] + visits["absent"],
            "tensor": total,
            "schedule": schedule["done"] / schedule["total"],
            "env": env.step(count % 2)[0][0],
            "layer": layer.weight,
            "shared": shared[0],
            "closure": counter(),
            "class_made_later": MadeLater().made,
            "inherited": sum(self.latest),
            "class_method": self.bump(),
            "property": self.by_property,
            "default": len(default),
            "object_of_a_library": arguments.learning_rate,
            "scale": scale * table[constant_rows[0]],
        }


class InLibraryObjects(Base):
    def numbers(self):
        nested.counts["updates"] += 1
        nested.history.extend([distribution.rvs()])
        axes.plot(nested.history)
        return {"updates": nested.counts["updates"], "draws": sum(nested.history)}


class ImportingLate(Base):
    def numbers(self):
        import state_in_globals as module

        module.by_import += 1
        return {"by_import": module.by_import}


class SettingTheEnvironment(Base):
    def numbers(self):
        environ.update(SPIDER_GYM_TEST_TOKEN="a secret")


class Ticking(Base):
    def numbers(self):
        return {"tick": next(ticks)}


class TickingAnew(Ticking):
    transient = ("ticks",)


class Listing(Base):
    def numbers(self):
        rows.append(len(rows))


class Importing(Base):
    def numbers(self):
        return {"process": getpid()}


class Locking(Base):
    def numbers(self):
        self.latest.extend([threading.Lock()])
