"""On a real Ray, which listens on loopback only, and whose workers start in another folder than the test."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from processes import started, wait_for

import spider_agents
from spider_agents.parallel.ray_session import _forget_token, private_variables

SAMPLES = Path(__file__).parents[1] / "samples"
HEAD = """
import sys, ray
print(ray.init("local", num_cpus=1, include_dashboard=False).address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its address. This process, and those that it starts, get its access token."""
    home = tmp_path_factory.mktemp("cluster")
    variables = os.environ | private_variables(home)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", HEAD], cwd=home, env=variables, **pipes) as head,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_AUTH_TOKEN", variables["RAY_AUTH_TOKEN"])
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        _forget_token()  # this process may have used another cluster
        yield address


@pytest.fixture(autouse=True)
def working_folder(cli, tmp_path):
    shutil.copy(Path(__file__).with_name("toy_algorithms.py"), tmp_path / "own_toys.py")
    yield
    sys.modules.pop("own_toys", None)


def without_times(rows):
    return [{key: value for key, value in row.items() if key != "cpu_seconds"} for row in rows]


@pytest.mark.slow
def test_a_benchmark_on_ray_outlives_a_killed_worker_and_gives_the_local_results(cluster, tmp_path_factory):
    signals = tmp_path_factory.mktemp("signals")
    shutil.copytree(SAMPLES / "run-format-1", "start")
    Path("plan.toml").write_text(f"""
        algos = ["own_toys:guess"]
        envs = ["SpiderLight-v0"]
        references = ["random", "start"]
        seeds = 1
        steps = 2048
        games = 3
        curve_games = 2
        sweep = [
            {{algo = "own_toys:waits", signals = '{signals}'}},
            {{algo = "ppo", init = "start", num_envs = 32}},
        ]
    """)
    with started("benchmark plan.toml --out remote --ray", cluster) as process:
        (worker,) = wait_for(lambda: list(signals.iterdir()), process)
        os.kill(int(worker.name), signal.SIGKILL)
        assert process.wait() == 0

    remote, local = (spider_agents.benchmark(out, "plan.toml", jobs=1) for out in ("remote", "local"))
    assert len(remote.runs) == 3
    for name in ("runs", "curves", "references"):
        assert without_times(getattr(remote, name)) == without_times(getattr(local, name))
    models = [next(Path(out).rglob("policy.safetensors")).read_bytes() for out in ("remote", "local")]
    assert models[0] == models[1]
    ran_in = Path(next(Path("remote").rglob("own.txt")).read_text())
    assert not ran_in.exists()


@pytest.mark.slow
def test_a_terminated_worker_is_tried_again_and_a_job_that_exits_is_not(cluster, tmp_path_factory):
    signals = {name: tmp_path_factory.mktemp("signals") for name in ("once", "saving", "always")}
    sweep = [
        {
            "name": name,
            "algo": "own_toys:terminated",
            "signals": folder,
            "times": 9 if name == "always" else 1,
            "saving": name == "saving",
        }
        for name, folder in signals.items()
    ]
    keys = {"envs": "SpiderLight-v0", "seeds": 1, "steps": 9, "games": 1, "curve_games": 1, "references": []}
    results = spider_agents.benchmark("out", algos="own_toys:exits", sweep=sweep, ray=cluster, **keys)
    assert [run["name"] for run in results.runs] == ["once", "saving"]
    assert list(results.failures.values()) == ["SystemExit: no more", "its worker was lost 4 times"]
    assert [len(list(folder.iterdir())) for folder in signals.values()] == [2, 2, 4]


@pytest.mark.slow
def test_eval_on_ray_plays_the_same_games(cluster, cli):
    shutil.copy(SAMPLES / "search-format-1.npz", "weights.npz")
    line = "eval own_toys:player search --weights weights.npz --nodes 20 --games 12 --time-limit 30 --json"
    remote = json.loads(cli(line, "--ray", cluster, "--records", "remote"))
    local = json.loads(cli(line, "--records", "local"))
    assert remote["differences"] == local["differences"]
    records = [
        {file.relative_to(out): file.read_text() for file in Path(out).rglob("*.txt")}
        for out in ("remote", "local")
    ]
    assert records[0] == records[1]
    assert len(records[0]) == 24


@pytest.mark.slow
def test_a_private_ray_is_started_and_stopped_and_a_failing_agent_is_named(cli):
    Path("own_toys.py").write_text(
        "class Agent:\n    def reset(self): pass\n    def act(self, view): return 999"
    )
    home = os.environ["HOME"]
    assert "on deal 0: an action must be" in cli("eval own_toys:Agent --games 1 --ray local", code=2)
    assert not sys.modules["ray"].is_initialized()
    assert os.environ["HOME"] == home


LISTS = """
from pathlib import Path


def train(env, steps, seed, folder, config):
    from parts.helper import agent

    files = (file.as_posix() for file in Path().rglob("*") if file.is_file() and file.suffix != ".pyc")
    (folder / "seen.txt").write_text(" ".join(sorted(files)))
    yield steps, agent
"""


@pytest.mark.slow
def test_a_cluster_gets_only_the_code_that_a_job_needs_and_what_the_user_names(cluster):
    files = {"lists.py": LISTS, "parts/helper.py": "from spider_agents import make\nagent = make('greedy')"}
    files |= dict.fromkeys(["config.yaml", "tables/a.csv"], "")
    for name, text in (files | dict.fromkeys([".env", "keys.py", "parts/keys.py", "data/b.csv"], "")).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    keys = {"envs": "SpiderLight-v0", "seeds": 1, "steps": 9, "games": 1, "curve_games": 1, "references": []}
    sweep, handlers = {"algo": "lists:train", "config": "config.yaml"}, set()

    def look(*unused):
        handlers.add(signal.getsignal(signal.SIGTERM))

    look()
    assert not spider_agents.benchmark(
        "out", sweep=sweep, ray=cluster, upload=["tables"], progress=look, **keys
    ).failures
    assert next(Path("out").rglob("seen.txt")).read_text().split() == sorted(files)
    assert len(handlers) == 1


def test_what_ray_cannot_do_is_refused_before_it_starts(cli):
    Path("plan.toml").write_text('[[sweep]]\nalgo = "ppo"\ndevice = "cuda:1"')
    for line in ("benchmark plan.toml --out out", f"eval {SAMPLES}/run-format-2 --set device=cuda:1"):
        assert "Use device=cuda," in cli(line, "--ray", "local", code=2)
    assert not Path("out").exists()
    assert "no file or folder in the working folder" in cli("eval random --ray local --upload ..", code=2)
    assert "name one with --ray" in cli("eval random --upload plan.toml", code=2)


@pytest.mark.slow
def test_a_wrong_address_is_an_error_and_no_wait(cli):
    assert "HOST:PORT" in cli("eval random --ray head", code=2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot use Ray at" in cli(f"eval random --ray 127.0.0.1:{unused.getsockname()[1]}", code=2)
