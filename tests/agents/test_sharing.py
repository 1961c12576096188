"""Agents and the SB3 env, shared between threads or sent with pickle's protocol 5."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from sharing import in_threads, out_of_band

import spider_agents
from spider_gym import VALIDATION_DEALS, Game


@pytest.mark.parametrize("name", ["search", "greedy", "pretrained"])
def test_threads_that_evaluate_one_agent_get_its_results(name):
    def scores(_=None):
        played = spider_agents.evaluate(agent, deals=VALIDATION_DEALS[:3])
        return [(row.score, row.moves) for row in played.rows]

    agent = spider_agents.make(name, **({"nodes": 200} if name == "search" else {}))
    assert in_threads(scores) == [scores()] * 2


def test_a_function_may_play_in_several_threads_at_once():
    both = threading.Barrier(2)
    agent = spider_agents.from_policy(lambda observation, mask: both.wait() * 0)
    assert in_threads(lambda _: spider_agents.evaluate(agent, games=1, time_limit=2).games) == [1, 1]


def test_a_second_thread_cannot_enter_a_search(monkeypatch):
    agent, view, errors = spider_agents.make("search", nodes=9), Game(deal=0).view(), []

    def search(view):
        with ThreadPoolExecutor(1) as other:
            errors.append(other.submit(agent.act, view).exception())
        return SimpleNamespace(actions=[230])

    monkeypatch.setattr(agent, "_search", search)
    assert agent.act(view) == 230
    assert isinstance(errors[0], RuntimeError)
    assert "another thread" in str(errors[0])
    monkeypatch.undo()
    assert in_threads(lambda number: number or agent.act(view))[0] in view.legal_actions()


def test_a_pickled_search_has_memory_of_its_own():
    agent = spider_agents.make("search", nodes=50)
    expected = spider_agents.evaluate(agent, games=1).mean_score
    data, buffers = out_of_band(agent)
    before = [bytearray(buffer) for buffer in buffers]
    assert spider_agents.evaluate(pickle.loads(data, buffers=buffers), games=1).mean_score == expected
    assert buffers == before


def test_threads_that_step_one_sb3_env_take_turns():
    envs = spider_agents.SpiderVecEnv(num_envs=300, time_limit=1000)
    envs.reset()
    times = in_threads(
        lambda _: [{info["time"] for info in envs.step(np.zeros(300, int))[3]} for _ in range(40)]
    )
    assert sorted(time for each in times for (time,) in each) == list(range(1, 81))
    envs.step_async(np.zeros(300, int))
    with pytest.raises(RuntimeError, match="another thread"):
        in_threads(lambda _: envs.step_async(np.ones(300, int)))
