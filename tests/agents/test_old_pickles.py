"""The pickles and SB3 archives of earlier releases open and go on. New ones name public things only."""

import base64
import io
import json
import pickle
import zipfile
from importlib import import_module
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from tables import TWO_SUIT

import spider_agents
from spider_agents.models.any_network import build_network
from spider_gym import Game, Games, Record
from spider_gym.wrappers import MaskInObservation, TianshouVectorEnv, VectorMaskInObservation

SAMPLES = Path(__file__).parents[1] / "samples"
LISTED = {line.partition("(")[0] for line in (SAMPLES.parent / "public.txt").read_text().splitlines()}
DEAL, FIRST_PACKET = 1_000_000, 230


class PublicNamesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("spider_"):
            assert f"{module}.{name}" in LISTED
        return super().find_class(module, name)


def pickled_anew(thing):
    return PublicNamesOnly(io.BytesIO(pickle.dumps(thing))).load()


def sample(release, name):
    return zipfile.Path(SAMPLES / f"pickles-{release}/pickles.zip", name).read_bytes()


@pytest.fixture(params=["165062e", "2c4d677", "2c4d677, pickled anew"])
def stored(request):
    release, _, anew = request.param.partition(",")
    return lambda name: (pickled_anew if anew else lambda thing: thing)(pickle.loads(sample(release, name)))


class WithoutFunctions(pickle.Unpickler):
    """No stored object names a public function, so those need not stay where they were."""

    def find_class(self, module, name):
        return super().find_class(module, name) if name[0].isupper() else None


@pytest.mark.parametrize("release", ["165062e", "2c4d677"])
def test_every_public_class_is_found_where_it_was(release):
    classes = {
        path: kind
        for path, kind in WithoutFunctions(io.BytesIO(sample(release, "names"))).load().items()
        if kind
    }
    assert len(classes) > 20
    for path, kind in classes.items():
        module, _, name = path.rpartition(".")
        assert kind is getattr(import_module(module), name)


def test_every_public_name_is_pickled_as_itself():
    things = [
        getattr(import_module(name.rpartition(".")[0]), name.rpartition(".")[2])
        for name in LISTED
        if name.rpartition(".")[0] in ("spider_gym", "spider_gym.wrappers", "spider_agents")
    ]
    named = list(filter(callable, things))
    assert len(named) > 50
    assert pickled_anew(named) == named


@pytest.mark.parametrize("anew", [False, True])
def test_what_only_0_2_0_could_pickle(anew):
    def stored(name):
        thing = pickle.loads(sample("2c4d677", name))
        return pickled_anew(thing) if anew else thing

    np.testing.assert_equal(stored("games").step([FIRST_PACKET] * 2), stored("steps"))
    assert len(pickled_anew(Games([Game()])[:0])) == 0
    assert [kind.__name__ for kind in stored("private names")][:2] == ["Transition", "Structured"]
    ours, theirs = stored("module").agent().appraise(Game(deal=DEAL).view()), stored("appraisal")
    assert ours.actions == theirs.actions
    assert [*ours.scores, ours.value] == pytest.approx(
        [*theirs.scores, theirs.value], abs=1e-6
    )  # CPUs differ.
    env = gymnasium.make("SpiderLight-v0")
    env.np_random = stored("generator")
    assert env.reset()[1]["deal"] == stored("env").reset()[1]["deal"]
    tianshou = TianshouVectorEnv(gymnasium.make_vec("SpiderLight-v0", 2, autoreset_mode="Disabled"))
    tianshou.seed([5, 6])
    np.testing.assert_equal(stored("Tianshou env").reset()[0].tolist(), tianshou.reset()[0].tolist())


@pytest.mark.parametrize("observation", ["features", "cards"])
@pytest.mark.parametrize("policy", ["structured", "mlp"])
def test_each_built_in_network_is_pickled_by_a_public_name(policy, observation):
    network = build_network(policy, 4, observation, None)
    torch.testing.assert_close(pickled_anew(network).state_dict(), network.state_dict())


def test_a_steps_infos_are_pickled_as_a_list():
    envs = spider_agents.SpiderVecEnv(num_envs=2)
    envs.reset()
    assert [info["time"] for info in pickled_anew(envs.step(np.array([0, 0]))[3])] == [1, 1]


def test_a_game_and_what_comes_from_it(stored):
    game = Game(TWO_SUIT, DEAL)
    for _ in range(6):
        game.step(game.legal_actions()[0])
    old = stored("game")
    assert (old.to_text(), old.undos) == (game.to_text(), game.undos)
    assert stored("view").to_text() == game.view().to_text()
    assert stored("card") == game.piles[0][-1]
    assert stored("hint").actions[0] in game.legal_actions()
    np.testing.assert_equal(stored("step"), old.step(FIRST_PACKET))


def test_results(stored):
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
def test_an_env_goes_on_with_its_game_and_its_next_deals(stored, name, make):
    old, new = stored(name), make("SpiderLight-v0")
    actions = np.full(new.action_space.shape, FIRST_PACKET)
    new.reset(seed=[5, 6] if "vector" in name else 5)
    new.step(actions)
    for packet in (1, 2):
        np.testing.assert_equal(old.step(actions + packet), new.step(actions + packet))
    np.testing.assert_equal(old.reset(), new.reset())
    old.close()


def test_the_sb3_env_goes_on(stored):
    old, new = stored("SB3 env"), spider_agents.SpiderVecEnv("SpiderLight-v0", 2, time_limit=3)
    actions = np.full(2, FIRST_PACKET)
    new.seed([5, 6])
    new.reset()
    new.step(actions)
    for packet in (1, 2, 3):
        np.testing.assert_equal(old.step(actions + packet)[:3], new.step(actions + packet)[:3])
    old.close()


@pytest.mark.parametrize("name", ["random", "greedy", "search", "pretrained", "model"])
def test_an_agent_goes_on_with_its_game(stored, name):
    agent, game = stored(name)
    for _ in range(5):
        assert not game.step(agent.act(game.view())).illegal


def test_agents_made_of_functions_and_a_models_appraisal(stored):
    assert type(stored("from_scores")[0]) is type(spider_agents.from_scores(np.add))
    assert type(stored("from_policy")[0]) is type(spider_agents.from_policy(np.add))
    assert stored("appraisal").actions == stored("model")[0].appraise(Game(deal=DEAL).view()).actions


algorithms = pytest.mark.parametrize(("algorithm", "algo"), [(MaskablePPO, "ppo"), (DQN, "dqn")])


@algorithms
@pytest.mark.parametrize("release", ["165062e", "2c4d677"])
@pytest.mark.filterwarnings("error:Could not deserialize")
def test_sb3_loads_a_runs_archive(algorithm, algo, release):
    view = Game(deal=DEAL).view()
    policy = algorithm.load(SAMPLES / f"pickles-{release}/{algo}-model.zip", device="cpu").policy
    assert isinstance(policy, spider_agents.SpiderPolicy)
    actions = {int(policy.predict(view.observation(), action_masks=view.action_mask())[0]) for _ in range(30)}
    assert actions <= set(view.legal_actions())
    assert (len(actions) == 1) == (algo == "dqn")


@algorithms
def test_a_new_archive_names_public_classes_only(toys, algorithm, algo):
    spider_agents.train("run", algo=algo, steps=1, num_envs=16, width=4, eval_games=0)
    data = json.loads(zipfile.Path("run/model.zip", "data").read_bytes())
    pickles = [each[":serialized:"] for each in data.values() if isinstance(each, dict) and ":type:" in each]
    assert spider_agents.SpiderPolicy in [
        PublicNamesOnly(io.BytesIO(base64.b64decode(each))).load() for each in pickles
    ]
    model, view = algorithm.load("run/model.zip"), Game(deal=DEAL).view()
    actions = {int(each.predict(view.observation())[0]) for each in (model, model.policy) for _ in range(30)}
    assert actions <= set(view.legal_actions())
    assert (len(actions) == 1) == (algo == "dqn")
