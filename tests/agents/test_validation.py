"""`validate_every`, the settings in TensorBoard, and the curve of a short run."""

import json
import math
import re
import time
from pathlib import Path

import pytest
import torch
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import spider_agents
from spider_agents import train
from spider_agents.training import loop
from spider_agents.training.curve import draw_curve
from spider_agents.training.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")

SMALL = {"algo": "a2c", "num_envs": 4, "rollout_steps": 4, "width": 8, "time_limit": 9}
RUN = SMALL | {"steps": 80, "eval_games": 0}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("spider_agents.training.loop.sb3_archive", lambda *arguments: b"")
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


class Restless(torch.nn.Module):
    """Each call changes it, and draws noise."""

    def __init__(self, observation_space, width):
        super().__init__()
        self.layer, self.calls = torch.nn.Linear(192, 237), 0

    def forward(self, observations, masks):
        self.calls += 1
        out = self.layer(observations) * (1 + self.calls / 1000)
        return out[:, 1:] + 1e-9 * torch.rand(1), out[:, 0]


def test_validation_reaches_the_callback_the_log_and_tensorboard():
    rows = []
    settings = RUN | {"eval_games": 3, "validate_every": 40, "validation_games": 3}
    result = train("run", **settings, callback=rows.append)
    validated = {row["steps"]: row["validation_score"] for row in rows if "validation_win_rate" in row}
    assert list(validated) == [48, 80]
    assert validated[80] == result["evaluation"]["mean_score"]
    logged = [row["validation_score"] for row in RunFolder("run").read_log()]
    assert logged == pytest.approx([validated.get(row["steps"], math.nan) for row in rows], 1e-5, nan_ok=True)

    board = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in board.Scalars("train/validation_score")] == [48, 80]
    content = board.PluginTagToContent(metadata.PLUGIN_NAME)[metadata.SESSION_START_INFO_TAG]
    hparams = metadata.parse_session_start_info_plugin_data(content).hparams
    assert (hparams["algo"].string_value, hparams["prune"].bool_value) == ("a2c", True)
    assert (hparams["learning_rate"].number_value, hparams["time_limit"].number_value) == (0.004, 9)


@pytest.mark.parametrize("policy", ["structured", Restless])
def test_validation_changes_no_weight_and_may_change_on_resuming(cli, policy, monkeypatch):
    monkeypatch.setattr("spider_agents.training.runs.check_network", lambda settings: None)
    train("without", **RUN, policy=policy)
    state = torch.get_rng_state()
    train("with", **RUN, policy=policy, validate_every=1, callback=lambda row: row["steps"] < 32)
    cli("train --out with --resume --trust-code --validate-every 64 --validation-games 2")
    assert torch.equal(state, torch.get_rng_state())
    assert Path("with/policy.safetensors").read_bytes() == Path("without/policy.safetensors").read_bytes()
    log = RunFolder("with").read_log()
    assert [row["steps"] for row in log if not math.isnan(row["validation_score"])] == [16, 32, 64]


def test_validation_is_off_the_clock(monkeypatch):
    hours = []
    monkeypatch.setattr(loop, "validate", lambda *arguments: hours.append(3600) or {})
    for clock in ("wall_time", "cpu_time"):
        monkeypatch.setattr(loop, clock, lambda: time.perf_counter() + sum(hours))
    result = train("run", **RUN, validate_every=1)
    assert len(hours) == 5
    assert max(result["seconds"], result["cpu_seconds"]) < 3600


def test_validation_makes_no_other_entry_of_a_benchmark():
    keys = {"envs": "SpiderLight-v0", "steps": 32, "games": 1, "curve_games": 1, "references": "none"}
    validating = SMALL | {"validate_every": 16, "validation_games": 1}
    plain = spider_agents.benchmark("plain", sweep=SMALL, seeds=1, **keys)
    other = spider_agents.benchmark("other", sweep=validating, seeds=1, **keys)
    assert "validation_score" in next(Path("other").rglob("progress.csv")).read_text()
    assert [plain.runs[0][key] for key in ("name", "seed")] == [
        other.runs[0][key] for key in ("name", "seed")
    ]
    grown = spider_agents.benchmark("plain", sweep=validating, seeds=2, **keys)
    assert [run["name"] for run in grown.runs] == [plain.runs[0]["name"]] * 2
    first, second = (json.loads(file.read_text()) for file in Path("plain").rglob("result.json"))
    assert first["all_settings"] == second["all_settings"]


def test_the_manuals_study_prunes_by_the_validation_score(monkeypatch):
    def short(out, **settings):
        sizes = {"steps": 32, "validate_every": 16, "validation_games": 2, "eval_games": 1}
        return train(out, **settings | SMALL | sizes | {"seed": int(Path(out).name)})

    monkeypatch.setattr(spider_agents, "train", short)
    page = Path(__file__).parents[2].joinpath("docs/training.md").read_text()
    exec(re.search(r"```py\n(import optuna.*?)```", page, re.DOTALL)[1], variables := {})
    trials = variables["study"].trials
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED"}
    assert all(trial.intermediate_values[16] >= 0 for trial in trials)


@pytest.mark.parametrize("offline", [False, True])
def test_a_curve_without_an_ended_game_spans_the_run_and_shows_validation(monkeypatch, offline):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *arguments, **keywords: figures.append(figure))
    log = [{"steps": 4096, "games": 0}, {"steps": 8192, "games": 0}]
    log[1] |= {"validation_score": 700, "validation_win_rate": 0}
    draw_curve(log, {}, "title", Path("curve.png"), offline)
    score = figures[0].axes[-1]
    assert [line.get_xydata().tolist() for line in score.lines] == [[[8192, 700]]]
    assert 8192 < score.get_xlim()[1] < 9000
    assert 700 < score.get_ylim()[1] < 800
    assert ("No training game has ended" in score.get_title()) != offline
