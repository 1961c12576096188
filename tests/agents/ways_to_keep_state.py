"""Many ordinary ways for an algorithm to keep state, and one algorithm that tries any of them.

A way is a function that changes `self.kept` and returns numbers that depend on it. Its decorator says what
`setup` puts there. `Keeper` adds those numbers to a weight, so whatever is lost changes the model's bytes.
"""

import array
import copy
import datetime
import enum
import functools
import heapq
import io
import itertools
import math
import operator
import os
import queue
import random
import threading
import weakref
import zlib
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import vector
from torch import nn
from torch.optim import lr_scheduler

import spider_agents
import spider_gym
from spider_gym import Game, wrappers

EXACT, REFUSED, BUDGETED = {}, {}, {}  # the functions by name, and for the refused ones the message too


def way(make=lambda self: None, refused=None, table=EXACT):
    def register(step):
        Keeper.ways[step.__name__] = make, step
        (REFUSED if refused else table)[step.__name__] = refused
        return step

    return register


class Normaliser(nn.Module):
    def __init__(self):
        super().__init__()
        self.count, self.mean = 0, torch.zeros(3)

    def forward(self, inputs):
        if self.training:
            self.count += 1
            self.mean = self.mean + (inputs.detach().mean(0) - self.mean) / self.count
        return inputs - self.mean


class Net(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.read, self.normaliser = nn.Linear(observation_space.shape[0], 3), Normaliser()
        self.activation, self.dropout, self.scores = nn.Tanh(), nn.Dropout(0.5), nn.Linear(3, 236)
        self.register_buffer("gain", torch.ones(()), persistent=False)
        self.trace, self.temperature = nn.Parameter(torch.zeros(8)), 1.0

    def forward(self, observations, masks):
        hidden = self.dropout(self.activation(self.normaliser(self.read(observations))))
        return self.scores(hidden) * self.gain / self.temperature, hidden.sum(1)


class Keeper(spider_agents.Algorithm):
    defaults = {"policy": Net, "num_envs": 1, "way": ""}  # noqa: RUF012
    transient = ("log", "ways")
    ways = {}  # noqa: RUF012

    def setup(self):
        self.log, self.updates = io.StringIO(), 0
        self.kept = self.ways[self.settings.way][0](self)

    @property
    def net(self):
        return self.network.network

    def update(self):
        self.games.step(self.games.masks.int().argmax(1))
        self.updates += 1
        result = self.ways[self.settings.way][1](self)
        with torch.no_grad(), np.printoptions(precision=17, threshold=10**6):
            exact = result.tolist() if isinstance(result, torch.Tensor) else result
            self.net.trace[self.updates % 8] = zlib.crc32(repr(exact).encode()) % 2**20
        return {"result": result} if isinstance(result, float) else None


def learn(module, optimizer, shape=(4, 2)):
    """Take one gradient step, and return the weights."""
    optimizer.zero_grad()
    inputs = torch.randn(shape).to(next(module.parameters()))
    outputs = module(inputs)
    (outputs[0] if isinstance(outputs, tuple) else outputs).sub(1).square().mean().backward()
    optimizer.step()
    return torch.cat([each.detach().flatten() for each in module.parameters()])


def with_optimizer(module, kind=torch.optim.Adam, **keywords):
    return module, kind(module.parameters(), 0.1, **keywords)


# Plain data


@way(lambda self: [0, 0.5, "", None, True, 2**80, math.inf])
def numbers_and_strings(self):
    self.kept[0] += 1
    self.kept[2] += "é"
    self.kept[5:] = self.kept[5] + 1, -self.kept[6]
    return self.kept


@way(lambda self: set())
def keys_of_views(self):
    self.kept.add(self.games.view(0).key())
    return sorted(self.kept)


@way(lambda self: {})
def dict_with_odd_keys(self):
    self.kept[self.updates, b"\xff", frozenset([self.updates])] = self.updates
    return self.kept


@way(lambda self: OrderedDict(a=1, b=2, c=3))
def ordered_dict(self):
    self.kept.move_to_end(next(iter(self.kept)))
    return self.kept


@way(lambda self: [])
def counters_made_later(self):
    self.kept.append(Counter("ab" * self.updates))
    return self.kept, self.kept[0]["absent"]


@way(lambda self: defaultdict(lambda: defaultdict(list)))
def nested_defaultdicts(self):
    self.kept[self.updates % 2][self.updates].append(1)
    return [dict(each) for each in self.kept.values()]


@way()
def deque_made_later(self):
    self.kept = self.kept or deque(maxlen=2)
    self.kept.append(self.updates)
    return self.kept


@way(lambda self: [])
def heap(self):
    heapq.heappush(self.kept, (random.random(), self.updates))
    return self.kept


@way(
    lambda self: (Fraction(1, 3), Decimal("0.1"), datetime.timedelta(1), Path("a"), range(1), slice(1)),
    refused=r"self.kept\[1\] holds a Decimal",
)
def values_of_the_standard_library(self):
    fraction, decimal, time, path, numbers, part = self.kept
    self.kept = fraction / 2, decimal * 3, time * 2, path / "b", range(len(numbers) + 1), slice(part.stop + 1)
    return self.kept


@way(lambda self: itertools.count(5), refused="self.kept holds a count.*a list and an index")
def endless_count(self):
    return next(self.kept)


class Phase(enum.IntEnum):
    EARLY, LATE = 0, 1


@way(lambda self: [Phase.EARLY])
def enums(self):
    self.kept.append(Phase(self.updates % 2))
    return self.kept


@way(lambda self: 1)
def deleted_attribute(self):
    return vars(self).pop("kept", None)


@way()
def attribute_made_later(self):
    self.best = getattr(self, "best", 0) + 1
    return self.best


# Objects

Row = namedtuple("Experience", "number shape")


@dataclass(slots=True)
class Slotted:
    total: int = 0
    items: list = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Frozen:
    number: int


class AttributeDict(dict):
    def __init__(self):
        self.__dict__ = self


class History(list):
    best = 0


class Link:
    def __init__(self, before):
        self.before, self.after = before, None
        if before:
            before.after = self


class Guarded:
    def __init__(self):
        self.total, self.lock = 0, threading.Lock()

    def __getstate__(self):
        return (self.total,)

    def __setstate__(self, state):
        self.total, self.lock = state[0], threading.Lock()


class Stateful:
    def __init__(self):
        self.total, self.lock = 0, threading.Lock()

    def state_dict(self):
        return {"sum": self.total}

    def load_state_dict(self, state):
        self.total = state["sum"]


class Partly:
    transient = ("lock",)

    def __init__(self):
        self.total, self.lock = 0, threading.Lock()


def add_under_lock(holder):
    with holder.lock:
        holder.total += 1
    return holder.total


@way(lambda self: [SimpleNamespace(rewards=torch.zeros(1))])
def namespaces(self):
    self.kept.append(SimpleNamespace(rewards=self.kept[-1].rewards + 1))
    self.kept[0].latest = self.updates
    return self.kept


@way(lambda self: [])
def named_tuples(self):
    self.kept.append(Row(self.updates, torch.zeros(self.updates).shape))
    return self.kept


@way(lambda self: Slotted())
def slotted_dataclass(self):
    self.kept.total += 1
    self.kept.items.append(Slotted(self.updates))
    return self.kept


@way(lambda self: {Frozen(0): 0})
def frozen_dataclasses_as_keys(self):
    self.kept[replace(list(self.kept)[-1], number=self.updates)] = self.kept[Frozen(self.updates - 1)] + 1
    return self.kept


@way(lambda self: AttributeDict())
def dict_with_attribute_access(self):
    self.kept.total = self.kept.get("total", 0) + 1
    return self.kept


@way(refused="self.kept holds a History")
def subclass_of_list(self):
    self.kept = self.kept or History()
    self.kept.append(self.kept.best)
    self.kept.best += 1
    return self.kept


@way(refused="self.kept.before.*a long chain")
def long_chain_with_cycles(self):
    for _ in range(600):
        self.kept = Link(self.kept)
    link, length = self.kept, 0
    while link.before and link.before.after is link:
        link, length = link.before, length + 1
    return length


@way()
def shared_reference_made_later(self):
    self.kept = self.kept or [[]] * 2
    self.kept[0].append(1)
    return self.kept


@way(lambda self: [[1], [2]])
def swapped_objects(self):
    self.first = getattr(self, "first", self.kept[0])
    self.kept.reverse()
    self.first.append(0)
    return self.kept


@way(lambda self: [Guarded()])
def own_getstate(self):
    self.kept.append(Guarded())
    return [*map(add_under_lock, self.kept)]


@way(lambda self: Stateful())
def own_state_dict(self):
    return add_under_lock(self.kept)


@way(lambda self: Partly())
def transient_of_another_class(self):
    return add_under_lock(self.kept)


@way(lambda self: SimpleNamespace(log=self.log, games=self.games, settings=self.settings, algorithm=self))
def references_to_the_run(self):
    kept = self.kept
    return (
        kept.log is self.log,
        kept.games is self.games,
        kept.settings is self.settings,
        kept.algorithm is self,
    )


@way(lambda self: (Path("a"), range(2), np, torch.float16, np.dtype("f2"), np.float32, nn.Linear))
def constants(self):
    return [str(each) for each in self.kept]


@way(lambda self: Slotted(), refused=r"self.kept\[1\] holds a ReferenceType")
def weak_reference(self):
    self.kept = self.kept if self.updates > 1 else (link := Link(None), weakref.ref(link))
    return self.kept[1]() is self.kept[0]


def local_class(self):
    class Local:
        total = 0

    return [Local()]


@way(local_class)
def class_defined_in_setup(self):
    self.kept.append(type(self.kept[0])())
    self.kept[-1].total = self.kept[-2].total + 1
    return self.kept[-1].total


# Functions


def counter():
    count = 0

    def increase():
        nonlocal count
        count += 1
        return count

    return increase


def remember(item, seen=[]):  # noqa: B006
    seen.append(item)
    return len(seen)


def append_to(items, item):
    items.append(item)
    return items


@way(lambda self: counter())
def closure(self):
    return self.kept()


@way(refused="self.kept holds a function.*Make it in `setup`")
def closure_made_later(self):
    self.kept = self.kept or counter()
    return self.kept()


@way(lambda self: torch.no_grad()(counter()))
def decorated_closure(self):
    return self.kept()


@way(lambda self: lambda: 0, refused="self.kept holds a function")
def lambdas_made_later(self):
    self.kept = lambda earlier=self.kept: earlier() + self.updates
    return self.kept()


@way(lambda self: remember.__defaults__[0].clear() or remember)
def mutable_default(self):
    return self.kept(1)


@way(lambda self: functools.partial(append_to, []))
def partial_with_state(self):
    return self.kept(self.updates)


@way(lambda self: torch.tanh)
def partial_made_later(self):
    result = self.kept(torch.ones(1))
    self.kept = functools.partial(torch.mul, other=self.updates)
    return result


@way(lambda self: np.random.default_rng(0).random)
def bound_method_of_a_generator(self):
    return self.kept()


@way(lambda self: (items := [], items.append))
def bound_method_of_a_list(self):
    self.kept[1](self.updates)
    return self.kept[0]


@way(lambda self: [], refused=r"self.kept\[0\] holds a ufunc")
def functions_chosen_later(self):
    self.kept.append([nn.functional.gelu, np.exp, math.sin, abs][self.updates % 4])
    return [float(each(torch.tensor(0.5) if each is nn.functional.gelu else 0.5)) for each in self.kept]


# Random generators


@way(lambda self: np.random.default_rng(1))
def numpy_generator(self):
    return self.kept.random(), self.kept.spawn(1)[0].random()


@way(lambda self: np.random.RandomState(1))
def random_state(self):
    return self.kept.randn()


@way(lambda self: random.Random(1))
def python_generator(self):
    return self.kept.gauss(0, 1)


@way(lambda self: torch.Generator().manual_seed(1))
def torch_generator(self):
    return torch.randn(1, generator=self.kept)


@way()
def generators_made_later(self):
    self.kept = self.kept or (
        np.random.Generator(np.random.Philox(1)),
        np.random.RandomState(1),
        random.Random(1),
        torch.Generator().manual_seed(1),
    )
    return [each.random() for each in self.kept[:3]], torch.rand(1, generator=self.kept[3]).item()


# Arrays and tensors


@way(lambda self: np.zeros((2, 3), order="F"))
def array_in_place(self):
    self.kept[self.updates % 2] += np.arange(3)
    return self.kept


@way(lambda self: (np.float32(1), np.bool_(True), np.array(["a"]), np.zeros(1, "i1,f4"), np.zeros(0)))
def scalars_and_odd_arrays(self):
    number, flag, words, records, empty = self.kept
    records["f1"] += 1
    self.kept = number / 3, ~flag, np.append(words, "bc"), records, empty.copy()
    return self.kept


@way()
def array_views_made_later(self):
    self.kept = self.kept or (whole := np.zeros((3, 3)), whole.T[::-1, 1])
    self.kept[1][0] += 1
    return self.kept[0]


@way(lambda self: [torch.zeros(3, 3)])
def tensor_view_made_later(self):
    self.kept.append(self.kept[0][self.updates % 3])
    self.kept[1] += 1
    return self.kept[0]


@way(lambda self: (whole := np.zeros(3), torch.from_numpy(whole)))
def tensor_of_an_array(self):
    self.kept[1].add_(1)
    return self.kept[0]


@way()
def tensor_of_an_array_made_later(self):
    self.kept = self.kept or (whole := np.zeros(4), torch.from_numpy(whole[1:3]))
    self.kept[1].add_(1)
    return self.kept[0]


@way()
def array_of_a_tensor_made_later(self):
    self.kept = self.kept or (whole := torch.zeros(4), whole[1:].numpy())
    self.kept[1][0] += 1
    return self.kept[0]


@way(lambda self: torch.zeros(1))
def tensor_resized_in_place(self):
    self.kept.resize_(self.updates + 1)[-1] = self.updates
    return self.kept


@way(lambda self: [torch.ones(2, dtype=each) for each in (torch.bfloat16, torch.half, torch.cfloat)])
def odd_dtypes(self):
    self.kept = [each * 1.1 for each in self.kept]
    return [each.tolist() for each in self.kept]


@way(lambda self: torch.zeros(1).expand(3))
def expanded_tensor(self):
    self.kept[0] += 1
    return self.kept


@way(lambda self: torch.zeros(40_000))
def large_tensor(self):
    self.kept[self.updates] = 1
    return self.kept.sum()


@way(lambda self: torch.zeros(1))
def tensor_with_a_cache(self):
    self.kept = self.kept + 1
    self.kept.cache = threading.Lock()
    return self.kept


@way(lambda self: [torch.zeros(1), nn.Parameter(torch.zeros(1))])
def attributes_of_tensors(self):
    self.kept.append(torch.zeros(1))
    for tensor in self.kept:
        tensor.uses = getattr(tensor, "uses", 0) + 1
    return [tensor.uses for tensor in self.kept]


@way(lambda self: torch.ones(1, requires_grad=True))
def accumulated_gradient(self):
    (self.kept * self.updates).sum().backward()
    return self.kept.grad


@way(
    lambda self: torch.ones(1, requires_grad=True), refused=r"self.kept._backward_hooks\[0\] holds a function"
)
def gradient_hooks(self):
    self.kept.register_hook(lambda gradient: gradient * 2)
    self.kept.sum().backward()
    return self.kept.grad


@way(lambda self: torch.distributions.Normal(torch.zeros(1), 1))
def distribution(self):
    self.kept = torch.distributions.Normal(self.kept.sample(), 1)
    return self.kept.mean


@way(lambda self: [])
def transitions_of_the_games(self):
    self.kept.append(self.games.step(self.games.masks.int().argmax(1)))
    return [each.next_observations.sum().item() for each in self.kept]


@way(lambda self: deque(maxlen=1100))
def long_replay_buffer(self):
    self.latest = getattr(self, "latest", torch.zeros(1)).add_(1)  # this changes the rows of the last update
    total = [(row.number.item(), row.shape) for row in self.kept]
    self.latest = torch.rand(600)
    self.kept.extend(map(Row, self.latest, np.random.default_rng(self.updates).random(600)))
    return total


# Modules and optimisers


@way(lambda self: with_optimizer(nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last), fused=True))
def channels_last(self):
    return learn(*self.kept, (2, 3, 4, 4))


def transposed(self):
    layer = nn.Linear(2, 3)
    layer.weight = nn.Parameter(torch.randn(2, 3).T)
    return with_optimizer(layer, fused=True)


@way(transposed)
def transposed_weights(self):
    return learn(*self.kept)


@way(lambda self: with_optimizer(nn.Sequential(nn.Linear(2, 2))))
def added_layers_and_groups(self):
    layers, optimizer = self.kept
    optimizer.add_param_group({"params": layers.append(nn.Linear(2, 2))[-1].parameters(), "lr": 0.01})
    return learn(layers, optimizer)


@way()
def optimizer_and_schedule_made_later(self):
    if not self.kept:
        layer, optimizer = with_optimizer(nn.Linear(2, 2))
        self.kept = layer, optimizer, lr_scheduler.StepLR(optimizer, 1)
    weights = learn(*self.kept[:2])
    self.kept[2].step()
    return weights


@way(lambda self: with_optimizer(nn.Sequential(nn.LazyLinear(2), nn.BatchNorm1d(2))))
def lazy_layer_and_batch_norm(self):
    return learn(*self.kept).tolist(), self.kept[0][1].running_mean.tolist()


@way(lambda self: with_optimizer(nn.LSTM(2, 2)))
def lstm(self):
    return learn(*self.kept)


@way(lambda self: with_optimizer(nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))))
def spectral_norm(self):
    return learn(*self.kept)


@way(lambda self: with_optimizer(nn.Linear(2, 2)))
def frozen_later(self):
    if self.updates == 2:
        self.kept[0].bias.requires_grad_(False)
    return learn(*self.kept)


@way(lambda self: with_optimizer(nn.Linear(2, 2)))
def converted_later(self):
    return learn(*with_optimizer(self.kept[0].double() if self.updates == 2 else self.kept[0]))


@way(lambda self: nn.Identity(), refused=r"self.kept._forward_hooks\[0\] holds a function")
def forward_hooks_made_later(self):
    self.kept.register_forward_hook(lambda module, inputs, output: output + 1)
    return self.kept(0)


@way(lambda self: torch.optim.swa_utils.AveragedModel(nn.Linear(2, 2)))
def averaged_model(self):
    self.kept.update_parameters(nn.Linear(2, 2))
    return self.kept.module.weight


@way(lambda self: torch.amp.GradScaler("cpu", growth_interval=1))
def gradient_scaler(self):
    layer, optimizer = with_optimizer(nn.Linear(1, 1))
    self.kept.scale(layer.bias.sum()).backward()
    self.kept.step(optimizer)
    self.kept.update()
    return self.kept.get_scale()


@way(
    lambda self: (
        pair := with_optimizer(nn.Linear(2, 2)),
        lr_scheduler.ReduceLROnPlateau(pair[1], patience=1),
    )
)
def plateau(self):
    self.kept[1].step(1.0)
    return learn(*self.kept[0])


# The policy network


def outputs(self, network=None):
    return (network or self.network)(self.games.observations, self.games.masks)[1]


@way()
def normaliser_in_the_policy(self):
    return outputs(self)


@way()
def annealed_attributes_of_the_policy(self):
    self.net.dropout.p *= 0.5
    self.net.temperature *= 2
    self.net.gain = self.net.gain * 3
    return outputs(self)


@way(lambda self: [])
def pool_of_earlier_policies(self):
    outputs(self)
    self.kept.append(copy.deepcopy(self.network))
    return [outputs(self, each).item() for each in self.kept]


@way(lambda self: copy.deepcopy(self.network).requires_grad_(False))
def reference_policy(self):
    return outputs(self, self.kept)


def hooked(self):
    self.net.read.register_forward_hook(lambda layer, inputs, output: setattr(self, "hidden", output))
    with torch.inference_mode():
        self.first = self.games.observations + 1
    return with_optimizer(self.net.read)[1]


@way(hooked)
def hook_that_leaves_its_output(self):
    outputs(self)
    self.kept.zero_grad()
    self.hidden.square().sum().backward()
    self.kept.step()
    return self.hidden


@way(lambda self: self.net.scores.bias.data[:2])
def view_of_a_weight(self):
    self.kept += 1
    return self.net.scores.bias[:3]


# Games and envs


@way(lambda self: [Game(deal=1)])
def games_and_views(self):
    game = self.kept[0]
    game.step(game.legal_actions()[0])
    self.kept += [game.view(), self.games.view(0).sample(0)]
    return [each.observation().tolist() for each in self.kept]


@way(lambda self: spider_gym.Games([Game(deal=1), Game(deal=2)]))
def batch_of_games(self):
    self.kept.step([229 + self.updates] * 2)
    return [each.observation().tolist() for each in self.kept]


@way(lambda self: spider_agents.make("random", seed=1))
def agent(self):
    return [self.kept.act(self.games.view(0)) for _ in range(3)]


@way(lambda self: spider_agents.make("pretrained"), refused="holds a method.*transient")
def teacher(self):
    return self.kept.act(self.games.view(0))


def started(env):
    env.reset(seed=3)
    env.action_space.seed(3)
    return env


def play(env):
    """Take steps across the end of an episode, and return what they gave."""
    steps = []
    for _ in range(4):
        steps.append(env.step(env.action_space.sample())[:4])
        if isinstance(env, gymnasium.Env) and any(steps[-1][2:]):
            steps.append(env.reset()[0])
    return copy.deepcopy(steps), [each.random() for each in np.atleast_1d(env.np_random)]


def wrapped_env(self):
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("SpiderLight-v0", max_episode_steps=3))
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.NormalizeReward(env))
    return started(wrappers.MaskInObservation(gymnasium.wrappers.TransformReward(env, lambda r: 2 * r)))


def vector_env(**keywords):
    return gymnasium.make_vec("SpiderLight-v0", 2, time_limit=3, **keywords)


@way(wrapped_env)
def single_env_in_wrappers(self):
    return play(self.kept)


@way(lambda self: started(vector_env(copy=False, threads=2, deals=5)))
def native_vector_env(self):
    return play(self.kept)


@way(lambda self: started(wrappers.VectorMaskInObservation(vector.NormalizeReward(vector_env()))))
def vector_env_in_wrappers(self):
    return play(self.kept)


@way(lambda self: started(vector_env(vectorization_mode="sync")))
def sync_vector_env(self):
    return play(self.kept)


@way(refused=r"self.kept\[0\].* holds a .*Make it in `setup`")
def envs_made_later(self):
    self.kept = self.kept or [wrapped_env(self), started(vector_env())]
    return [*map(play, self.kept)]


@way(lambda self: started(gymnasium.make("CartPole-v1")))
def env_of_another_game(self):
    return play(self.kept)


@way(lambda self: (counter(), deque(maxlen=2), np.random.default_rng(0), with_optimizer(nn.Linear(2, 2))))
def stored_sample(self):
    """tests/samples/run-format-4 was trained with this, so it must stay as it is."""
    count, recent, generator, pair = self.kept
    recent.append(Slotted(count(), [generator.integers(100), b"\xff", torch.arange(self.updates)]))
    learn(*pair)
    outputs(self)
    return recent


# What is refused


def refused(name, make, message, *, later=False):
    """Register a way that only holds something, from `setup` or from the first update."""

    def step(self):
        self.kept = make()

    step.__name__ = name
    way((lambda self: None) if later else (lambda self: make()), message)(step)


def exhausted():
    list(generator := (each for each in "ab"))
    return generator


@way(lambda self: exhausted())
def generator_exhausted_in_setup(self):
    return len(list(self.kept))


@way(lambda self: (each for each in "ab"), refused="holds a generator")
def generator_exhausted_by_an_update(self):
    return len(list(self.kept))


refused("later_exhausted_generator", exhausted, "holds a generator", later=True)
refused("lock", threading.Lock, "self.kept holds a lock")
refused("file", lambda: {"log": io.StringIO()}, "self.kept.log holds a StringIO.*transient")
refused("thread_queue", queue.Queue, "self.kept.mutex holds a lock")
refused("python_iterator", lambda: (each for each in "ab"), "holds a generator.*a list and an index")
refused("cycle", lambda: [itertools.cycle("ab")], r"self.kept\[0\] holds a cycle.*a list and an index")
refused("c_array", lambda: array.array("i"), "self.kept holds a array")
refused("object_array", lambda: np.array([{}]), "holds a ndarray.*Use a list")
refused("masked_array", lambda: np.ma.array([1]), "self.kept holds a MaskedArray")
refused("sparse_tensor", lambda: torch.eye(2).to_sparse(), "holds a Tensor.*dense")
refused("complex_number", lambda: 1j, "self.kept holds a complex")
refused("byte_array", bytearray, "self.kept holds a bytearray")
refused("item_getter", lambda: operator.itemgetter(0), "self.kept holds a itemgetter")
refused("later_class", lambda: local_class(None), r"self.kept\[0\] holds a Local.*in `setup`", later=True)
refused("later_method", lambda: [].append, "self.kept holds a builtin_function.*in `setup`", later=True)
refused("later_library_function", lambda: os.getcwd, "self.kept holds a builtin_function", later=True)


@way(refused=r"self.kept\[1\].data holds a UntypedStorage.*overlaps self.kept\[0\]")
def tensors_that_overlap_in_part(self):
    whole = np.zeros(3)
    self.kept = torch.from_numpy(whole[:2]), torch.from_numpy(whole[1:])


@way(refused="network.activation holds a ReLU, which the constructor must put there")
def replaced_layer_of_the_policy(self):
    self.net.activation = nn.ReLU()


@way(refused="the weights of this model do not fit")
def resized_weights_of_the_policy(self):
    self.net.scores.bias = nn.Parameter(torch.zeros(1))


@way(lambda self: setattr(self.net, "squash", os.getcwd), "network.squash holds.*a model file cannot store")
def library_function_in_the_policy(self):
    pass


# What `setup` computes from the budget. Each returns a float, which is logged.


def scheduled(make):
    def setup(self):
        layer, optimizer = with_optimizer(nn.Linear(2, 2))
        return layer, optimizer, make(optimizer, self.settings.steps)

    def step(self):
        layer, optimizer, scheduler = self.kept
        learning_rate = optimizer.param_groups[0]["lr"]
        learn(layer, optimizer)
        scheduler.step()
        return learning_rate

    step.__name__ = make.__name__
    way(setup, table=BUDGETED)(step)


@scheduled
def linear_lr(optimizer, steps):
    return lr_scheduler.LinearLR(optimizer, 1, 0, steps)


@scheduled
def cosine_lr(optimizer, steps):
    return lr_scheduler.CosineAnnealingLR(optimizer, steps)


@scheduled
def lambda_lr(optimizer, steps):
    return lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)


@scheduled
def one_cycle_lr(optimizer, steps):
    return lr_scheduler.OneCycleLR(optimizer, 0.1, steps + 1)


@scheduled
def warm_up_and_decay(optimizer, steps):
    parts = [lr_scheduler.LinearLR(optimizer, 0.1, 1, 2), lr_scheduler.LinearLR(optimizer, 1, 0, steps - 2)]
    return lr_scheduler.SequentialLR(optimizer, parts, [2])


@way(lambda self: self.settings.steps, table=BUDGETED)
def annealing_as_in_cleanrl(self):
    return 1 - (self.updates - 1) / self.kept


@way(lambda self: {"total": (np.float64(self.settings.steps),), "done": 0}, table=BUDGETED)
def budget_beside_a_count(self):
    self.kept["done"] += 1
    return float(self.kept["done"] / self.kept["total"][0])


@way(lambda self: Slotted(self.settings.steps), table=BUDGETED)
def budget_in_a_dataclass(self):
    self.kept.items.append(1)
    return len(self.kept.items) / self.kept.total


@way(lambda self: (np.linspace(1, 0, n := self.settings.steps), [*range(n)], torch.tensor(n)), table=BUDGETED)
def tables_of_the_budget(self):
    return float(self.kept[0][self.updates - 1] + self.kept[1][-1] + self.kept[2].item())


@way(lambda self: np.zeros(self.settings.steps), table={})
def record_as_long_as_the_budget(self):
    self.kept[self.updates - 1] = 1


class OnDevice(spider_agents.Algorithm):
    """It mixes tensors of `setup` with later ones, which a device allows only if all lie on it."""

    defaults = {"num_envs": 1, "way": ""}  # noqa: RUF012

    def setup(self):
        self.device, self.values = self.settings.device, []
        self.total = torch.zeros(1, device=self.device)
        self.optimizer = torch.optim.Adam(self.network.parameters())

    def update(self):
        values = self.network(self.games.observations, self.games.masks)[1]
        self.values.append(values.detach() + torch.ones(1, device=self.device))
        self.total += sum(self.values)
        self.optimizer.zero_grad()
        (values - self.total).square().sum().backward()
        self.optimizer.step()
        self.games.step(self.games.masks.int().argmax(1))


class Checking(Keeper):
    def state_dict(self):
        return super().state_dict() | {"budget": self.settings.steps}

    def load_state_dict(self, state):
        self.earlier = state.pop("budget")
        super().load_state_dict(state)
