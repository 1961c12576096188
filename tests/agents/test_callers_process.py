"""A call leaves the caller's process as it found it, and the caller's other threads change no run."""

import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from patience import PATIENCE

import spider_agents

TINY = {"num_envs": 8, "steps": 512, "eval_games": 1, "time_limit": 20}
PPO = TINY | {"rollout_steps": 16, "batch_size": 64}
RUNS = {
    "ppo": PPO,
    "dqn": PPO | {"algo": "dqn", "policy": "mlp", "width": 8},
    "cards": PPO | {"observation": "cards", "width": 8},
    "privileged": PPO | {"critic": "privileged", "width": 8},
    "own network": PPO | {"policy": "toys:Net"},
    "own algorithm": TINY | {"algo": "toys:Reinforce"},
}
BUILT_IN = list(RUNS)[:4]

pytestmark = pytest.mark.usefixtures("toys")


def process():
    generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002
    with ThreadPoolExecutor(1) as new:
        threads = torch.get_num_threads(), new.submit(torch.get_num_threads).result()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return generators, threads, torch.get_deterministic_debug_mode(), handlers, list(sys.path), Path.cwd()


def own_model():
    spider_agents.train("run", **RUNS["own network"])
    spider_agents.save_model(spider_agents.load_model("run", trust_code=True), "copy.safetensors")
    spider_agents.evaluate("copy.safetensors", games=1, trust_code=True)


def benchmark():
    sweep = {"algo": "ppo", "policy": "toys:Net", "num_envs": 8, "batch_size": 64}
    keys = {"seeds": 1, "steps": 1, "games": 1, "curve_games": 1, "envs": "SpiderLight-v0", "references": []}
    assert not spider_agents.benchmark("out", sweep=sweep, jobs=1, **keys).failures


def examples():
    from examples import masked_ppo, mcts

    next(masked_ppo.train("SpiderLight-v0", 1, 0, num_envs=2, rollout_steps=2))
    spider_agents.evaluate(mcts.Mcts(rounds=1, batch=2), games=1, time_limit=2)


CALLS = [
    *(pytest.param(lambda run=run: spider_agents.train("run", **run), id=name) for name, run in RUNS.items()),
    own_model,
    examples,
    pytest.param(lambda: spider_agents.make_dataset("pretrained", root=".", episodes=1), id="dataset"),
    pytest.param(benchmark, marks=pytest.mark.slow),
    pytest.param(lambda: spider_agents.fit_search("w", games=1, nodes=9), id="fit", marks=pytest.mark.slow),
    pytest.param(lambda: spider_agents.measure_speed(seconds=0.2), id="speed", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_changes_nothing(call):
    before = process()
    call()
    np.testing.assert_equal(process(), before)


def weights(name, settings, **more):
    spider_agents.train(name, **settings, **more)
    return Path(name, "policy.safetensors").read_bytes()


@pytest.mark.parametrize("name", RUNS)
def test_runs_in_threads_give_what_each_gives_alone(name):
    runs, together = [RUNS[name], RUNS[name] | {"seed": 1}], threading.Barrier(2, timeout=PATIENCE)
    alone, before = [weights(f"alone-{i}", run) for i, run in enumerate(runs)], process()
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda i: weights(f"both-{i}", runs[i], callback=lambda _: together.wait()), (0, 1))
        assert list(found) == alone
    np.testing.assert_equal(process(), before)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_run_does_not_touch_the_global_generators_even_for_a_moment(name, monkeypatch):
    """So another thread may draw from them meanwhile, as a random search does."""
    monkeypatch.setattr("spider_agents.models.seeding._turn", None)
    first = weights("first", RUNS[name])
    torch.rand(1)
    assert weights("second", RUNS[name]) == first


def test_a_callback_draws_from_the_callers_generators():
    drawn = []
    random.seed(1)
    spider_agents.train("run", callback=lambda _: drawn.append(random.random()), **RUNS["own network"])
    expected = random.Random(1)
    assert drawn == [expected.random() for _ in range(4)]


@pytest.fixture
def handle():
    usual = signal.getsignal(signal.SIGTERM)
    yield lambda handler: signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGTERM, usual)


def terminate(activity, share):
    if share:
        signal.raise_signal(signal.SIGTERM)


def saved_steps():
    from spider_agents.models.tensor_file import read_tensors

    return int(read_tensors(Path("run/checkpoint.safetensors"), 99)[0]["steps"][1])


def test_a_launchers_handler_gets_the_signal_once_the_run_is_saved(handle):
    handle(lambda number, frame: sys.exit(f"requeued at {saved_steps()}"))
    with pytest.raises(SystemExit, match="requeued at 128"):
        spider_agents.train("run", progress=terminate, **PPO)


@pytest.mark.parametrize(
    "work",
    [
        lambda: spider_agents.train("run", progress=terminate, **PPO),
        pytest.param(
            lambda: spider_agents.fit_search("w", games=1, nodes=9, progress=terminate),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_work_stops_after_a_handler_that_returns(handle, work):
    received = []
    handle(lambda number, frame: received.append(number))
    with pytest.raises(KeyboardInterrupt, match="saved"):
        work()
    assert received == [signal.SIGTERM]


def test_an_ignored_signal_stays_ignored(handle):
    handle(signal.SIG_IGN)
    assert spider_agents.train("run", progress=terminate, **PPO)["steps"] == 512


FRESH = """
import multiprocessing, random

if __name__ == "__main__":
    state = random.getstate()
    import spider_agents

    spider_agents.evaluate("random", games=20, jobs=2, time_limit=5)
    spider_agents.train("run", steps=1, num_envs=16, eval_games=1)
    spider_agents.make_dataset("run", root=".", episodes=20, time_limit=5, batch_size=10, jobs=2)
    spider_agents.load_benchmark(track="sparse")
    multiprocessing.set_start_method("spawn")
    assert random.getstate() == state
"""


@pytest.mark.slow
def test_the_first_calls_in_a_process_leave_its_start_method_open_and_draw_nothing():
    Path("script.py").write_text(FRESH)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
