"""`threads=` changes the speed of a step and nothing else."""

import copy
import gc
import multiprocessing
import pickle
import sys
import threading
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from patience import PATIENCE

from spider_gym import observe
from spider_gym.threads import StepThreads


def started(size=200, **keywords):
    envs = gymnasium.make_vec("SpiderTwoSuit-v0", size, time_limit=7, **keywords)
    envs.reset(seed=0)
    return envs


def play(envs, steps=12):
    rng = np.random.default_rng(0)
    return [
        envs.step((rng.random((envs.num_envs, 236), np.float32) * envs.action_masks()).argmax(axis=1))
        for _ in range(steps)
    ]


def workers():
    return {thread for thread in threading.enumerate() if thread.name == "spider-gym"}


@pytest.mark.parametrize(("size", "threads"), [(1, 2), (3, 5), (130, 2), (701, 3), (4096, 2)])
def test_threads_play_what_one_thread_plays(size, threads):
    assert data_equivalence(play(started(size, threads=threads)), play(started(size)), exact=True)


@pytest.mark.parametrize("threads", [2, 7])
def test_workers_that_stay_in_the_kernel_follow_each_steps_new_arrays(threads):
    shared, alone = started(threads=threads), started()
    actions = np.random.default_rng(0).integers(236, size=(600, 200))

    def steps(envs):
        for i, row in enumerate(actions):
            if i % 50 == 0:
                envs.configure(deals=[i, i + 1])
            row.flags.writeable = i % 3 > 0  # Numba compiles a kernel of its own for these
            yield envs.step(row)

    assert data_equivalence(list(steps(shared)), list(steps(alone)), exact=True)


def test_a_batch_that_writes_past_the_cache_observes_like_its_games():
    envs = started(4096)
    observations = play(envs, 3)[-1][0]
    np.testing.assert_array_equal(observations, observe(map(envs.game, range(4096))))


def test_a_bad_action_moves_no_game_even_if_the_caller_mends_it_at_once():
    envs, actions = started(threads=3), np.full(200, 230)
    for _ in range(200):
        actions[150] = 236
        with pytest.raises(ValueError, match="game 150"):
            envs.step(actions)
        actions[150] = 230
    assert data_equivalence(play(envs), play(started()), exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_plays_on(clone):
    envs = started(threads=2)
    play(envs, 2)
    assert data_equivalence(play(clone(envs)), play(envs), exact=True)


def _plays_with_threads(envs, expected):
    sys.exit(not (data_equivalence(play(envs), expected, exact=True) and workers()))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_child_process_plays_on_with_threads_of_its_own(method):
    if method == "fork" and sys.platform != "linux":
        pytest.skip("fork is safe only on Linux")
    envs = started(threads=2)
    play(envs, 2)
    arguments = envs, play(copy.deepcopy(envs))
    child = multiprocessing.get_context(method).Process(target=_plays_with_threads, args=arguments)
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("closed", [True, False])
def test_the_threads_end_with_their_env(closed):
    before, envs = workers(), started(threads=3)
    play(envs, 1)
    ours = workers() - before
    assert len(ours) == 2
    if closed:
        envs.close()
    else:
        del envs
        gc.collect()
    for thread in ours:
        thread.join(PATIENCE)
    assert not workers() & ours


@pytest.mark.parametrize(("cpu_fraction", "parallel"), [(1.0, True), (0.5, False)])
def test_workers_rest_while_the_machine_is_busy(monkeypatch, cpu_fraction, parallel):
    clock, asked = SimpleNamespace(wall=0.0, cpu=0.0), []
    clocks = SimpleNamespace(perf_counter=lambda: clock.wall, thread_time=lambda: clock.cpu)
    monkeypatch.setattr("spider_gym.threads.time", clocks)
    monkeypatch.setattr("spider_gym.threads._spins_awake", int)
    monkeypatch.setattr("spider_gym.threads._work", lambda *_: None)
    monkeypatch.setattr("spider_gym.threads.SimpleQueue", lambda: SimpleNamespace(put=asked.append))

    def kernel(*_):
        clock.wall, clock.cpu = clock.wall + 0.2, clock.cpu + 0.2 * cpu_fraction
        threads._idle[:] = threads._queues

    threads = StepThreads(2)
    for _ in range(3):
        threads.run(kernel, True)
    assert len(asked) == (3 if parallel else 1)
    clock.wall += 2
    threads.run(kernel, True)
    assert len(asked) == (4 if parallel else 2)


@pytest.mark.parametrize("threads", [0, -1, 1.5, True, 10**6])
def test_a_bad_count_is_refused(threads):
    with pytest.raises(ValueError, match="threads must be"):
        started(threads=threads)
