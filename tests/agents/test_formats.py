"""Files of every released format keep opening. The samples are never written again."""

import json
import shutil
from pathlib import Path

import minari
import numpy as np
import pytest
import torch

import spider_agents
from spider_agents.models import model
from spider_agents.models.tensor_file import read_tensors
from spider_agents.offline.examples import Dataset, Examples
from spider_agents.players.search.calibration import calibrated
from spider_agents.players.search.networks import large_weights
from spider_agents.players.search.weights_file import read_weights
from spider_agents.training.loop import Training
from spider_agents.training.run_folder import RunFolder
from spider_agents.training.value import large_network, small_network
from spider_gym import RULES, VALIDATION_DEALS, Game, layout
from spider_gym.kernels import GAME, state_of

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(params=[1, 2])
def run(tmp_path, request):
    return shutil.copytree(SAMPLES / f"run-format-{request.param}", tmp_path / "run")


def test_a_stored_model_plays_as_it_did(run):
    stored = json.loads((run / "result.json").read_text())
    assert spider_agents.train(run, resume=True) == stored
    played = spider_agents.evaluate(run, games=stored["evaluation"]["games"])
    assert played.mean_score == stored["evaluation"]["mean_score"]


def test_a_stored_run_goes_on(run):
    before = RunFolder(run).read_log()
    result = spider_agents.train(run, resume=True, steps=int(before[-1]["steps"]) + 1, eval_games=0)
    assert [row["steps"] for row in RunFolder(run).read_log()] == [
        *(row["steps"] for row in before),
        result["steps"],
    ]


def test_a_stored_dqn_run_plays_as_it_did_and_goes_on(tmp_path):
    run = shutil.copytree(SAMPLES / "dqn-run-format-1", tmp_path / "run")
    stored = json.loads((run / "result.json").read_text())
    assert (
        spider_agents.evaluate(run, games=2, time_limit=60).mean_score == stored["evaluation"]["mean_score"]
    )
    assert not spider_agents.make(run).appraise(Game(deal=0).view()).are_logits
    assert spider_agents.train(run, resume=True, steps=33, eval_games=0)["steps"] == 48


def test_a_stored_dataset_replays_and_gives_examples():
    dataset = minari.MinariDataset(SAMPLES / "dataset-format-1/data")
    env, (about,) = dataset.recover_environment(), dataset.storage.get_episode_metadata([0])
    env.reset(options=about["options"])
    assert np.array_equal([env.step(action)[0] for action in dataset[0].actions], dataset[0].observations[1:])
    assert len(Examples(Dataset(str(SAMPLES / "dataset-format-1")), 0.99)) == dataset.total_steps == 6


def test_a_stored_checksum_still_matches():
    assert len(Examples(Dataset(str(SAMPLES / "dataset-format-1-checksum")), 0.99)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_fit_goes_on(tmp_path, version):
    shutil.copy(SAMPLES / f"fit-format-{version}.checkpoint", tmp_path / "w.npz.checkpoint")
    record = spider_agents.fit_search(tmp_path / "w.npz", resume=True, games=2)
    assert (record["games"], record["nodes"]) == (2, 9)


def test_stored_search_weights_still_play_well():
    options = {"weights": SAMPLES / "search-format-1.npz", "nodes": 400}
    assert (
        spider_agents.evaluate("search", deals=VALIDATION_DEALS[:10], options=options, undo_depth=0).win_rate
        >= 0.8
    )


def test_search_weights_of_format_1_keep_their_default_effort():
    view = Game(RULES["SpiderClassic-v0"], VALIDATION_DEALS[0]).view()
    agent = spider_agents.make("search", weights=SAMPLES / "search-format-1.npz")
    agent.act(view)
    assert agent._memory[view.rules][2] == 30_000


def search_outputs(version, rules):
    """What the networks of stored weights make of a table after some moves, and their calibration."""
    weights = read_weights(SAMPLES / f"search-format-{version}.npz")[0]
    game = Game(rules, VALIDATION_DEALS[0])
    for _ in range(12):
        game.step(230 if game.time == 6 else game.legal_actions()[0])
    tables = state_of(game.view()).view(GAME)
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    outputs = [each.item() for each in small_network.predict(tensors, tables)]
    if large_weights(tensors):
        outputs += [
            large_network.predict(large_weights(tensors), tables).item(),
            calibrated(weights["calibration"], 0.4, 3),
        ]
    return outputs


@pytest.mark.parametrize("env", RULES)
@pytest.mark.parametrize("version", [1, 2])
def test_stored_search_weights_give_the_outputs_that_they_gave(version, env):
    expected = json.loads((SAMPLES / "search-outputs.json").read_text())[f"format {version}"][env]
    assert search_outputs(version, RULES[env]) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_built_in_algorithms_run_of_0_2_0_plays_as_it_did_and_goes_on(tmp_path, algo):
    run = shutil.copytree(SAMPLES / f"{algo}-run-2c4d677", tmp_path / "run")
    stored = json.loads((run / "result.json").read_text())
    assert spider_agents.train(run, resume=True) == stored
    assert spider_agents.evaluate(run, games=2).mean_score == stored["evaluation"]["mean_score"]
    assert spider_agents.train(run, resume=True, steps=33, eval_games=0)["steps"] == 48
    assert read_tensors(run / "policy.safetensors", model.FORMAT)[1]["format"] == 3


def test_a_later_format_asks_for_a_newer_release(run):
    settings = json.loads((run / "settings.json").read_text())
    (run / "settings.json").write_text(json.dumps(settings | {"format": 2}))
    with pytest.raises(ValueError, match="needs a newer spider-gym"):
        spider_agents.train(run, resume=True)


@pytest.mark.parametrize("sample", ["run-format-2", "ppo-run-2c4d677", "dqn-run-format-1", "dqn-run-2c4d677"])
def test_an_earlier_run_keeps_its_rule_for_stalled_games_and_its_optimizer_and_buffer(sample):
    folder = RunFolder(SAMPLES / sample)
    settings = folder.read_settings()
    algorithm = Training(folder, settings, None).learner.algorithm
    assert not settings.stall_is_loss
    assert all(state["step"] > 0 for state in algorithm.optimizer.state.values())
    assert len(algorithm.optimizer.state) == len(list(algorithm.network.parameters()))
    if settings.algo == "dqn":
        (batch,) = algorithm.replay.sample(1, 50, return_steps=3, gamma=1)
        clock = layout.FEATURE_NAMES.index("time")
        seconds = 600 * (batch.next_observations - batch.observations)[:, clock]
        assert set(seconds.round().tolist()) == {
            1,
            2,
            3,
        }
