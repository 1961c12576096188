"""A result comes from the files as they were at its start, and a file that was changed is noticed."""

import json
import os
import shutil
from pathlib import Path

import minari
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import spider_agents
from spider_agents.models.model import Model
from spider_agents.models.pretrained import shipped_policy
from spider_agents.players.search.weights_file import SHIPPED, read_weights
from spider_gym import Rules

SAMPLES = Path(__file__).parents[1] / "samples"
GOOD, BAD = shipped_policy(Rules()), SAMPLES / "run-format-1/policy.safetensors"
AGENTS = {
    "model": (GOOD, BAD, "file", {}),
    "weights": (SHIPPED / "light.npz", SHIPPED / "classic.npz", "search", {"weights": "file", "nodes": 30}),
}


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("first", "later", "agent", "options"), AGENTS.values(), ids=AGENTS)
def test_an_evaluation_plays_one_agent(cli, first, later, agent, options, jobs):
    def scores(**keywords):
        played = spider_agents.evaluate(
            agent, games=11, batch_size=10, options=options, time_limit=40, **keywords
        )
        return [row.score for row in played.rows]

    shutil.copy(first, "file")
    assert scores() == scores(jobs=jobs, progress=lambda *_: shutil.copy(later, "file")) != scores()


def test_a_dataset_holds_the_games_of_one_agent(cli):
    def actions(**keywords):
        folder = spider_agents.make_dataset(
            "file", root=".", episodes=11, batch_size=10, time_limit=9, force=True, **keywords
        )
        return [episode.actions.tolist() for episode in minari.MinariDataset(folder / "data")]

    shutil.copy(GOOD, "file")
    assert actions() == actions(progress=lambda *_: shutil.copy(BAD, "file")) != actions()


def test_the_command_reads_every_agent_before_the_first_game(cli, monkeypatch):
    shutil.copy(GOOD, "file")
    monkeypatch.setattr(
        "spider_agents.cli.display._ProgressLines", lambda: lambda *_: shutil.copy(BAD, "file")
    )
    (difference,) = json.loads(cli("eval pretrained file --games 1 --json"))["differences"]
    assert difference["mean_score"] == 0


def test_a_factorys_file_that_changes_gets_a_note(cli):
    Path("reader.py").write_text("import spider_agents\nmake = lambda file: spider_agents.make('greedy')")
    (file := Path("weights")).touch()
    played = spider_agents.evaluate(
        "reader:make", games=1, options={"file": file}, progress=lambda *_: os.utime(file, (1, 1))
    )
    assert played.notes == ("weights changed while it played",)


def rewritten(path, change):
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["spider_gym"])
    arrays = load_file(path)
    change(arrays, description)
    save_file(arrays, path, {"spider_gym": json.dumps(description)})


@pytest.mark.parametrize(
    "change",
    [
        lambda _, description: description.update(prune=False),
        lambda _, description: description.update(q_values=True),
        lambda _, description: description["rules"].update(suits=2),
        lambda _, description: description.update(format=1),
        lambda _, description: description.pop("checksum"),
        lambda arrays, _: arrays.update({"pile.weight": arrays["pile.weight"].view(np.int32)}),
    ],
)
def test_a_models_checksum_covers_all_of_it(tmp_path, change):
    Model.load(GOOD).save(path := tmp_path / "model")
    rewritten(path, lambda *unchanged: None)
    spider_agents.make(path)
    rewritten(path, change)
    with pytest.raises(ValueError, match="checksum"):
        spider_agents.make(path)


def read_model(path):
    model = Model.load(path)
    return model[1:], {name: weights.numpy() for name, weights in model.network.state_dict().items()}


@pytest.mark.parametrize(("file", "read"), [(SHIPPED / "light.npz", read_weights), (GOOD, read_model)])
def test_any_changed_byte_is_named_or_harmless(tmp_path, file, read):
    data, expected, refused = file.read_bytes(), read(file), []
    rng = np.random.default_rng(0)
    # The headers are at both ends.
    for at in [*range(0, 200), *rng.integers(-1500, 1500, 300)]:
        damaged = bytearray(data)
        damaged[at] ^= 1 << int(rng.integers(8))
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            found = read(tmp_path / "damaged")
        except ValueError as error:
            refused.append(str(error))
        else:
            np.testing.assert_equal(found, expected)
    assert len(refused) > 250
    assert all(str(tmp_path / "damaged") in message for message in refused)


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(SAMPLES / "run-format-2", tmp_path / "run")


@pytest.mark.parametrize("changes", [{}, {"steps": 1000}])
def test_a_run_notices_edited_settings(run, changes):
    stored = json.loads((run / "settings.json").read_text())
    stored["settings"]["gamma"] = 0.5
    (run / "settings.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match=r"trained with gamma=0\.995"):
        spider_agents.train(run, resume=True, **changes)


@pytest.mark.parametrize("changes", [{}, {"steps": 1000}])
def test_a_run_neither_reports_on_nor_overwrites_another_model(run, changes):
    shutil.copy(GOOD, run / "policy.safetensors")
    with pytest.raises(ValueError, match="was replaced"):
        spider_agents.train(run, resume=True, **changes)
    assert (run / "policy.safetensors").read_bytes() == GOOD.read_bytes()


@pytest.mark.parametrize(("old", "new"), [('"win_rate_ci"', '"lost"'), ('"steps": 32', '"steps": null')])
def test_a_damaged_result_is_named(cli, run, old, new):
    (run / "result.json").write_text((run / "result.json").read_text().replace(old, new))
    assert "result.json is damaged" in cli("train --resume --out", run, code=2)
    (run / "result.json").unlink()
    assert "trained" in cli("train --resume --out", run)
