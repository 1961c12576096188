"""Numba's traps: stale caches, read-only folders, forks and threads."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from patience import PATIENCE

import spider_gym

NOTICE = "compiling"
CALLER = """
from callee import value
from spider_gym.engine.jit import kernel

@kernel
def caller():
    return value()

print(caller())
"""
CALLEE = """
from spider_gym.engine.jit import inner

@inner
def value():
    return {}
"""


def python(*arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", *arguments], env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), NOTICE in done.stderr


@pytest.fixture
def caller(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path / "caller.py"


@pytest.mark.slow
def test_kernels_compile_once_with_a_notice_and_again_when_a_callee_changes(caller):
    assert python(caller) == ("1", True)
    assert python(caller) == ("1", False)
    caller.with_name("callee.py").write_text(CALLEE.format(2))
    assert python(caller) == ("2", True)


@pytest.mark.slow
def test_a_change_is_seen_through_callees_in_other_folders(caller):
    middle, far = (caller.parent / name / "callee.py" for name in ("middle", "far"))
    middle.parent.mkdir(), far.parent.mkdir()
    middle.write_text("from far.callee import value as far\n" + CALLEE.format("far()"))
    caller.write_text(CALLER.replace("from callee", "from middle.callee"))
    for number in "12":
        far.write_text(CALLEE.format(number))
        assert python(caller)[0] == number


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is found differently elsewhere")
def test_kernels_run_where_no_cache_can_be_written(caller):
    # A file in the folder's place stops even root, whom permissions would not.
    blocked = caller.with_name("__pycache__")
    blocked.touch()
    assert python(caller, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ("1", True)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda path: path.write_bytes(b"")),
        ("*.nbc", lambda path: os.truncate(path, 99)),
        ("*.nbc", flip_a_byte),
    ],
    ids=["emptied index", "cut code", "changed code"],
)
def test_a_damaged_cache_is_compiled_again_and_mended(caller, pattern, damage):
    python(caller)
    for path in caller.parent.rglob(pattern):
        damage(path)
    assert python(caller) == ("1", True)
    assert python(caller) == ("1", False)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize(
    "trouble",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
        "import pathlib; at = pathlib.Path(__file__).with_name('__pycache__'); at.rmdir(); at.touch()",
    ],
    ids=["full", "unwritable"],
)
def test_kernels_run_if_the_cache_fails_after_the_import(caller, trouble):
    caller.write_text(CALLER.replace("print(", f"{trouble}\nprint("))
    assert python(caller) == ("1", True)


@pytest.mark.slow
def test_the_command_names_a_disabled_compiler():
    command = [sys.executable, "-m", "spider_agents", "eval", "greedy"]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert done.stderr.startswith("spider-gym: error: spider-gym cannot run with NUMBA_DISABLE_JIT")


@pytest.mark.slow
def test_the_id_alone_loads_the_env_and_no_learner():
    code = "import sys, gymnasium; gymnasium.make('spider_gym:SpiderLight-v0'); print(*sys.modules)"
    modules = set(python("-c", code)[0].split())
    assert "spider_gym" in modules
    assert not modules & {"torch", "spider_agents", "stable_baselines3"}


def started():
    envs = gymnasium.make_vec("SpiderLight-v0", 64, time_limit=2)
    envs.reset(seed=0)
    envs.step(np.full(64, 230))
    return envs


def next_deals(envs):
    return [envs.step(np.full(64, 231))[-1]["deal"].tolist() for _ in range(8)]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_plays_on_like_its_parent():
    envs, expected = started(), next_deals(started())
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(next_deals(envs) != expected))
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0


def test_deals_do_not_depend_on_the_thread():
    expected = next_deals(started())
    assert all(deal in spider_gym.TRAINING_DEALS for deal in expected[-1])
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(next_deals, [started(), started()])) == [expected] * 2
