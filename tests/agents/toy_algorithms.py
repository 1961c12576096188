"""Algorithms that need no torch and no time. Tests copy this file to their working folder."""

import os
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import spider_agents
from spider_agents.support.stopping import uninterrupted


def _agent(seed):
    weights = np.random.default_rng(seed).random(236)
    return spider_agents.from_scores(lambda observations, masks: masks * weights)


def guess(env, steps, seed, folder, pauses=4):
    print("what an algorithm prints disturbs nothing")
    (folder / "own.txt").write_text(str(folder))
    for pause in range(1, pauses + 1):
        yield steps * pause // pauses, _agent([seed, pause])


def any_rules(env, steps, seed, folder, reward="shaped", deals=None, **rules):
    (folder / "given.txt").write_text(f"{reward} {deals} {rules}")
    yield steps, _agent(seed)


def resigns(env, steps, seed, reward="shaped", deals=None, **rules):
    """At once, so that a whole track takes no time."""
    yield steps, SimpleNamespace(reset=lambda: None, act=lambda view: None)


def overruns(env, steps, seed, init=None, callback=None):
    yield 10 * steps, _agent(seed)


def searches(env, steps, seed):
    yield steps, spider_agents.make("greedy")


def misdeclared(env, steps, seed):
    yield steps, _agent(seed)


searches.uses, misdeclared.uses = ("search",), "serch"


def greedy_at_last(env, steps, seed):
    yield steps, spider_agents.make("greedy")


def raises(env, steps, seed):
    yield steps // 2, _agent(seed)
    if not Path("mended").exists():
        raise RuntimeError("<b>it | broke</b>")


def dies(env, steps, seed):
    if not Path("mended").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    yield steps, _agent(seed)


def waits(env, steps, seed, signals):
    """Half way, it leaves its process id in the folder `signals`, and waits, unless another has done so."""
    yield steps // 2, _agent(seed)
    if not any(Path(signals).iterdir()):
        (Path(signals) / str(os.getpid())).touch()
        threading.Event().wait()
    yield steps, _agent(seed + 1)


def returns(env, steps, seed):
    return _agent(seed)


def takes_no_seed(env, steps):
    yield steps, _agent(0)


def player(seed):
    return _agent(seed)


def terminated(env, steps, seed, signals, times, saving):
    """Its first `times` attempts get SIGTERM; with `saving`, where training would save before it stops."""
    attempts = len(list(Path(signals).iterdir()))
    (Path(signals) / str(attempts)).touch()
    if attempts < times:
        with uninterrupted() if saving else nullcontext():
            signal.raise_signal(signal.SIGTERM)
    yield steps, _agent(seed)


def exits(env, steps, seed):
    yield sys.exit("no more")
