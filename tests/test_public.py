"""What a release offers stays. After adding to it on purpose: python tests/test_public.py"""

import dataclasses
import inspect
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main

import spider_agents
import spider_gym
from spider_agents.algorithms.envs import EndedGame, TrainingEnvs, Transition
from spider_agents.cli import app
from spider_agents.models.feature_extractor import Features
from spider_agents.models.masked_network import MaskedNetwork
from spider_agents.players.scored import Appraisal
from spider_agents.players.search import SearchAgent

LISTING = Path(__file__).with_name("public.txt")
ALGORITHMS = ("PPO", "A2C", "DQN", "BC")
NETWORKS = ("Afterstate", "FeatureExtractor", "Relational", "Structured")
PARTS = (
    "Batch",
    "Between",
    "MaskedCategorical",
    "OfflineData",
    "ReplayBuffer",
    "Rollout",
    "RunSettings",
    "gae",
)
PRIVATE = tuple(
    f"spider_gym.jax.{name}" for name in ("Env(", "State(", "State.position", "State.best_", "State.stalled")
)


def _line(name, thing):
    if not (inspect.isroutine(thing) or inspect.isclass(thing)) or isinstance(thing, type(spider_gym.Event)):
        return name
    if thing is spider_agents.Batch:  # Its constructor is written in C.
        return f"{name}(**columns)"
    function = thing.__init__ if inspect.isclass(thing) and inspect.isfunction(thing.__init__) else thing
    parameters = [
        each.replace(annotation=each.empty, default=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return name + str(inspect.Signature(parameters))


def _members(kind):
    if kind is spider_agents.RunSettings:  # Its constructor lists the fields, and its methods are private.
        return []
    inherited = () if kind is spider_agents.Algorithm else (spider_agents.Algorithm,)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("spider_") and base not in inherited]
    names = {name for base in ours for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    return sorted(name for name in names if not name.startswith("_"))


def _lines(path, thing):
    yield _line(path, thing)
    names = thing.__all__ if inspect.ismodule(thing) else _members(thing) if inspect.isclass(thing) else []
    for name in names:
        member = getattr(thing, name, None)
        yield from (
            _lines(f"{path}.{name}", member) if inspect.ismodule(thing) else [_line(f"{path}.{name}", member)]
        )


def surface():
    yield from spider_gym.RULES
    yield from _lines("spider_gym", spider_gym)
    yield from _lines("spider_agents", spider_agents)
    for name in ("Algorithm", "SpiderPolicy", "SpiderVecEnv", *ALGORITHMS, *NETWORKS, *PARTS):
        yield from _lines(f"spider_agents.{name}", getattr(spider_agents, name))
    # These keep the names of their modules, so that `inspect` and notebooks find their source.
    for name in ("Algorithm", "Transition", *ALGORITHMS, *NETWORKS, *PARTS):
        yield f"{getattr(spider_agents, name).__module__}.{name}"
    yield from _lines("FeatureExtractor()()", Features)
    # Pickles name these. The lines below say what they offer.
    for name in ("MaskedNetwork", "Mlp", "MlpCards", "StructuredCards", "Transition"):
        yield f"spider_agents.{getattr(spider_agents, name).__name__}"
    # Users are handed these two. Their constructors take private types, and are not promised.
    yield from list(_lines("Algorithm.games", TrainingEnvs))[1:]
    yield from _lines("Algorithm.games.ended[]", EndedGame)
    yield from list(_lines("load_model()", MaskedNetwork))[1:]
    yield from _lines("Algorithm.games.step()", Transition)
    yield from _lines('make("search")', SearchAgent)
    yield from _lines("appraise()", Appraisal)
    for name, command in typer.main.get_command(app).commands.items():
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
        yield " ".join(["spider-gym", name, *flags])
    if find_spec("jax"):
        _, *lines = _lines("spider_gym.jax", spider_gym.jax)
        yield from (line for line in lines if not line.startswith(PRIVATE))


@pytest.mark.slow
def test_the_public_surface_is_the_listed_one():
    listed = LISTING.read_text().splitlines()  # `make jax` checks those of JAX.
    assert list(surface()) == [line for line in listed if find_spec("jax") or "spider_gym.jax" not in line]


if __name__ == "__main__":
    sys.path.append(str(LISTING.parents[1] / ".venv/jax"))
    assert find_spec("jax"), "run `make .venv/jax` first"
    LISTING.write_text("\n".join(surface()) + "\n")
