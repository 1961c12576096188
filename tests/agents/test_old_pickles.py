"""Pickles and SB3's archives name modules. Those that commit 165062e wrote open, and go on."""

import pickle
import zipfile
from importlib import import_module
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from tables import TWO_SUIT

import spider_agents
from spider_gym import Game, Record
from spider_gym.wrappers import MaskInObservation, VectorMaskInObservation

SAMPLES = Path(__file__).parents[1] / "samples/pickles-165062e"
DEAL, FIRST_PACKET = 1_000_000, 230


def stored(name):
    return pickle.loads(zipfile.Path(SAMPLES / "pickles.zip", name).read_bytes())


def test_every_public_class_and_function_is_found_where_it_was():
    for path, thing in stored("names").items():
        module, _, name = path.rpartition(".")
        assert thing is getattr(import_module(module), name)


def test_a_game_and_what_comes_from_it():
    game = Game(TWO_SUIT, DEAL)
    for _ in range(6):
        game.step(game.legal_actions()[0])
    old = stored("game")
    assert (old.to_text(), old.undos) == (game.to_text(), game.undos)
    assert stored("view").to_text() == game.view().to_text()
    assert stored("card") == game.piles[0][-1]
    assert stored("hint") == spider_agents.hint(game, nodes=100)
    np.testing.assert_equal(stored("step"), old.step(FIRST_PACKET))


def test_results():
    evaluation = spider_agents.evaluate("greedy", deals=[DEAL, DEAL + 1], time_limit=30)
    old = stored("evaluation")
    assert (old.mean_score, old.rules) == (evaluation.mean_score, evaluation.rules)
    assert old.record(DEAL) == stored("record") == evaluation.record(DEAL)
    assert stored("solution") == spider_agents.solve(Game(deal=DEAL))
    assert stored("benchmark").runs == [{"env": "SpiderLight-v0"}]
    assert stored("replay").record == Record(None, DEAL, [FIRST_PACKET])
    assert '"value":' in stored("replay").to_html()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("env", lambda id: gymnasium.make(id, time_limit=3)),
        ("wrapped env", lambda id: MaskInObservation(gymnasium.make(id, time_limit=3))),
        ("vector env", lambda id: gymnasium.make_vec(id, 2, time_limit=3)),
        ("wrapped vector env", lambda id: VectorMaskInObservation(gymnasium.make_vec(id, 2, time_limit=3))),
    ],
)
def test_an_env_goes_on_with_its_game_and_its_next_deals(name, make):
    old, new = stored(name), make("SpiderLight-v0")
    actions = np.full(new.action_space.shape, FIRST_PACKET)
    new.reset(seed=5)
    new.step(actions)
    for packet in (1, 2):
        np.testing.assert_equal(old.step(actions + packet), new.step(actions + packet))
    np.testing.assert_equal(old.reset(), new.reset())
    old.close()


def test_the_sb3_env_goes_on():
    old, new = stored("SB3 env"), spider_agents.SpiderVecEnv("SpiderLight-v0", 2, time_limit=3)
    actions = np.full(2, FIRST_PACKET)
    new.seed(5)
    new.reset()
    new.step(actions)
    for packet in (1, 2, 3):
        np.testing.assert_equal(old.step(actions + packet)[:3], new.step(actions + packet)[:3])
    old.close()


@pytest.mark.parametrize("name", ["random", "greedy", "search", "pretrained", "model"])
def test_an_agent_goes_on_with_its_game(name):
    agent, game = stored(name)
    for _ in range(5):
        assert not game.step(agent.act(game.view())).illegal


def test_agents_made_of_functions_and_a_models_appraisal():
    assert type(stored("from_scores")[0]) is type(spider_agents.from_scores(np.add))
    assert type(stored("from_policy")[0]) is type(spider_agents.from_policy(np.add))
    assert stored("appraisal").actions == stored("model")[0].appraise(Game(deal=DEAL).view()).actions


@pytest.mark.parametrize(("algorithm", "file"), [(MaskablePPO, "ppo-model.zip"), (DQN, "dqn-model.zip")])
@pytest.mark.filterwarnings("error:Could not deserialize")
def test_sb3_loads_a_runs_archive(algorithm, file):
    view = Game(deal=DEAL).view()
    policy = algorithm.load(SAMPLES / file, device="cpu").policy
    assert isinstance(policy, spider_agents.SpiderPolicy)
    assert policy.predict(view.observation(), action_masks=view.action_mask())[0] in view.legal_actions()
