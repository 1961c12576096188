"""Recurrent agents, games side by side, and a factory's options on the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import spider_agents
from spider_agents import evaluate, from_scores
from spider_agents.support.own_code import imported
from spider_gym import VALIDATION_DEALS, Game, Record, SpiderEnv

pytestmark = pytest.mark.usefixtures("toys")

DEALS = VALIDATION_DEALS[:12]
WEIGHTS = np.random.default_rng(0).normal(size=(192, 236))


def remembering(sizes):
    """As a transformer does, it keeps all of a game's observations, and adds to them in place."""

    def scores(observations, masks, states):
        sizes.append(len(states))
        states = [[] if state is None else state for state in states]
        for state, observation in zip(states, observations, strict=True):
            state.append(observation)
        return [np.sin(sum(state) @ WEIGHTS) for state in states], states

    return from_scores(scores, memory=True)


def counter():
    return spider_agents.save_model(
        imported("toys:Counter")(SpiderEnv().observation_space), "counter.safetensors"
    )


def records(evaluation):
    return [evaluation.record(row.deal).actions for row in evaluation.rows]


def page_steps(page):
    return json.loads(re.search(r'"steps":(\[.*\])\}', page)[1])


def test_each_game_of_a_batch_has_its_own_recurrent_state():
    sizes = []
    alone = evaluate(remembering([]), deals=DEALS, time_limit=80, batch_size=1)
    assert records(evaluate(remembering(sizes), deals=DEALS, time_limit=80, batch_size=8)) == records(alone)
    assert {8, 4} < set(sizes)  # and fewer, as games end
    forgetful = from_scores(lambda observations, masks: np.sin(observations @ WEIGHTS))
    assert records(evaluate(forgetful, deals=DEALS, time_limit=80)) != records(alone)


def test_a_recurrent_model_plays_alike_in_batches_and_shows_it_in_a_replay(cli):
    file = counter()
    alone, together = (
        evaluate(file, deals=DEALS, time_limit=30, trust_code=True, batch_size=n) for n in (1, 12)
    )
    assert records(alone) == records(together)
    shown = spider_agents.replay(alone.record(DEALS[0]), agent=file, trust_code=True)
    for _ in "12":
        assert [step["value"] for step in page_steps(shown.to_html())[:4]] == [0, 1, 2, 3]
    assert (
        json.loads(cli(f"eval {file} --games 3 --batch-size 2 --trust-code --time-limit 5 --json"))["games"]
        == 3
    )


def test_appraising_and_then_acting_advances_the_recurrent_state_once():
    agent, game = remembering(sizes := []), Game(deal=DEALS[0])
    assert agent.appraise(game.view()).actions[0] == agent.act(game.view())
    assert sizes == [1]


@pytest.mark.parametrize(
    "answer", [np.zeros((1, 236)), (np.zeros((1, 236)), None), (np.zeros((1, 236)), [1, 2])]
)
def test_a_function_that_returns_no_state_for_each_game_is_named(answer):
    with pytest.raises(ValueError, match="a state for each game"):
        evaluate(from_scores(lambda *unused: answer, memory=True), games=1)


def test_options_reach_the_agents_that_take_them(cli):
    line = "eval toys:favouring greedy search --games 1 --time-limit 1 --records games --json"
    printed = json.loads(cli(line, "--set", "action=233", "--set", "nodes=9"))
    assert [each["options"] for each in printed["agents"]] == [{"action": 233}, {}, {"nodes": 9}]
    assert Record.from_text(next(Path("games").glob("toys*/*")).read_text()).actions[0] == 233
    cli("dataset toys:favouring --root data --episodes 1 --time-limit 1 --set action=233")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval toys:favouring greedy --set actoin=1", "unexpected keyword argument 'actoin'"),
        ("eval search --nodes 5 --set nodes=6", "given twice"),
        ("eval random --set seed=6", "seed cannot be given"),
        ("dataset toys:favouring --root data --set actoin=1", "'actoin'"),
        ("play --agent toys:favouring --set actoin=1", "'actoin'"),
        ("play --set action=1", "name one"),
        ("replay game.txt --set action=1", "name one"),
    ],
)
def test_an_option_that_no_agent_takes_is_refused(cli, line, message):
    assert message in cli(line, code=2)


def test_a_replay_shows_the_scores_of_any_agent_that_has_them(cli):
    Path("game.txt").write_text(Record(None, 7, [230]).to_text())
    cli("replay game.txt --out game.html --agent toys:favouring --set action=233 --set by=2.5")
    first = page_steps(Path("game.html").read_text())[0]
    assert first["worths"][0] == ["deal packet 3", 2.5, 0]
    assert "value" not in first
