"""What all algorithms promise, and what A2C and DQN promise besides. test_offline.py has more on bc."""

import re
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import typer
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN

import spider_agents
from spider_agents.algorithms import ALGORITHMS, make_settings, setting_names
from spider_agents.cli import app
from spider_agents.cli.options import assignments
from spider_agents.models.devices import torch_threads
from spider_agents.models.model import Model
from spider_agents.training.checkpoints import Checkpoints
from spider_agents.training.learner import Learner
from spider_agents.training.run_folder import RunFolder
from spider_gym import VALIDATION_DEALS, Game, layout

ROLLOUT = 64
# An algorithm gets those of these that it has.
TINY = {"num_envs": 4, "rollout_steps": 16, "stall_limit": 9, "batch_size": 32, "buffer_size": 100}
TINY |= {"target_interval": 40, "time_limit": 30}
OTHERS = [algo for algo in ALGORITHMS if algo != "ppo"]  # which has test_training.py


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("spider_agents.training.curve.draw_curve", lambda *arguments: None)
    with torch_threads(1):
        yield


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Each algorithm's settings for a run of three small rollouts."""
    root = tmp_path_factory.mktemp("datasets")
    dataset = spider_agents.make_dataset("random", root=root, episodes=3, time_limit=30)

    def settings(algo, **changes):
        names = setting_names(algo)
        own = {name: value for name, value in TINY.items() if name in names}
        own = {"dataset": dataset, "batch_size": 4} if "dataset" in names else own
        return {"algo": algo, "width": 8, "eval_games": 0, "steps": 3 * ROLLOUT, **own, **changes}

    return settings


def model(out):
    return (out / "policy.safetensors").read_bytes()


def learner_of(settings):
    return Learner(make_settings(settings))


def test_the_manual_or_a_flag_gives_each_algorithms_settings_and_defaults():
    flags = {each.name for each in typer.main.get_command(app).commands["train"].params}
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    header, _, *rows = re.search(r"^\| Setting \| `ppo`.*?\n\n", page, re.M | re.S)[0].strip().splitlines()
    cells = [[cell.strip(" `") for cell in row.split("|")[1:-2]] for row in (header, *rows)]
    names, *columns = zip(*cells, strict=True)
    assert [column[0] for column in columns] == list(ALGORITHMS)
    for algo, *defaults in columns:
        listed = {name: cell for name, cell in zip(names[1:], defaults, strict=True) if cell}
        assert set(setting_names(algo)) & set(names) == set(listed)
        assert not {name for name in setting_names(algo) if f"| `{name}` |" not in page} - flags
        spelt_out = assignments([f"{name}={cell}" for name, cell in listed.items()])
        assert make_settings({"algo": algo, **spelt_out}) == make_settings({"algo": algo})


def test_none_stands_for_an_algorithms_default():
    assert make_settings({"algo": "dqn", "gamma": None, "clip_range": None}) == make_settings({"algo": "dqn"})
    with pytest.raises(ValueError, match="seed must be"):
        make_settings({"seed": None})


@pytest.mark.parametrize("algo", OTHERS)
def test_the_seed_decides_the_model_even_if_the_run_is_stopped(tmp_path, tiny, algo):
    def stop(activity, share):
        if share == 2 / 3:
            signal.raise_signal(signal.SIGINT)

    spider_agents.train(tmp_path / "whole", **tiny(algo))
    spider_agents.train(tmp_path / "other", **tiny(algo, seed=1))
    with pytest.raises(KeyboardInterrupt):
        spider_agents.train(tmp_path / "cut", progress=stop, **tiny(algo))
    assert model(tmp_path / "cut") != model(tmp_path / "whole")
    assert spider_agents.train(tmp_path / "cut", resume=True)["steps"] == 3 * ROLLOUT
    assert model(tmp_path / "cut") == model(tmp_path / "whole") != model(tmp_path / "other")
    assert [row["steps"] for row in RunFolder(tmp_path / "cut").read_log()] == [64, 128, 192]
    with pytest.raises(ValueError, match=f"started with algo={algo}"):
        spider_agents.train(tmp_path / "cut", resume=True, algo="ppo")


@pytest.mark.parametrize("policy", ["structured", "mlp"])
@pytest.mark.parametrize(
    ("algo", "changes"),
    [("ppo", {}), ("a2c", {}), *(("dqn", {"exploration": e, "final_exploration": e}) for e in (0, 1))],
)
def test_training_plays_only_actions_in_the_mask(tiny, algo, changes, policy):
    learner, allowed = learner_of(tiny(algo, policy=policy, **changes)), []
    games = learner.algorithm.games

    def watched(actions, step=games.step):
        allowed.extend(games.masks[range(len(actions)), actions].tolist())
        return step(actions)

    games.step = watched
    learner.update(0), learner.update(0.5)
    assert allowed == [True] * 2 * ROLLOUT


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_action_that_is_never_legal_is_never_learned_about(tiny, algo):
    learner = learner_of(tiny(algo, policy="mlp"))
    bias = learner.model.network.score[-1].bias
    learner.update(0)
    assert not bias[0:100:11].any()  # a pile onto itself
    assert bias.any()


@pytest.mark.parametrize("algo", OTHERS)
def test_the_model_appraises_positions_and_sb3_opens_the_archive(tmp_path, tiny, algo):
    spider_agents.train(tmp_path, **tiny(algo, steps=1))
    view = Game(deal=VALIDATION_DEALS[0]).view()
    appraisal, mask = spider_agents.make(tmp_path).appraise(view), view.action_mask(prune=algo != "bc")
    assert sorted(appraisal.actions) == np.flatnonzero(mask).tolist()
    assert appraisal.are_logits == (algo != "dqn")
    assert (appraisal.value == pytest.approx(appraisal.scores[0])) == (algo == "dqn")
    policy = (DQN if algo == "dqn" else MaskablePPO).load(tmp_path / "model.zip").policy
    chosen, _ = policy.predict(view.observation(), action_masks=mask, deterministic=True)
    assert chosen == appraisal.actions[0]


@pytest.mark.parametrize(("first", "second"), [("bc", "ppo"), ("ppo", "dqn"), ("dqn", "a2c")])
def test_one_algorithm_starts_from_the_model_of_another(tmp_path, tiny, first, second):
    spider_agents.train(tmp_path / "first", **tiny(first, steps=1, seed=5))
    spider_agents.train(
        tmp_path / "second", **tiny(second, steps=1, learning_rate=1e-9), init=tmp_path / "first"
    )
    before, after = (Model.load(tmp_path / name / "policy.safetensors") for name in ("first", "second"))
    torch.testing.assert_close(after.network.state_dict(), before.network.state_dict())
    assert after.q_values == (second == "dqn")


def test_dqn_bootstraps_a_truncated_game_from_where_it_stood(tiny):
    learner = learner_of(tiny("dqn", buffer_size=6 * ROLLOUT, stall_is_loss=False))
    for _ in range(6):
        learner.update(0)
    (batch,) = learner.algorithm.replay.sample(1, 2000, return_steps=1, gamma=0.5)
    clock = layout.FEATURE_NAMES.index("time")
    before, after = ((each[:, clock] * 600).round() for each in (batch.observations, batch.next_observations))
    assert batch.truncated.any()
    assert batch.terminated.any()
    assert torch.equal(batch.terminated, before == 29)
    assert torch.equal(batch.discounts, 0.5 * ~batch.terminated)
    assert torch.equal(after, before + 1)
    assert batch.next_masks[batch.truncated].sum(1).max() < 100


def test_dqn_targets_take_the_learning_networks_legal_choice_at_the_target_networks_value(tiny):
    learner = learner_of(tiny("dqn", policy="mlp"))
    learner.update(0)
    dqn = learner.algorithm
    (batch,) = dqn.replay.sample(1, 50, return_steps=1, gamma=0.5)
    with torch.no_grad():
        # The two networks disagree, and both would like a pile onto itself best.
        for masked, sign in ((dqn.network, 1), (dqn.target, -1)):
            masked.network.score[-1].weight.zero_()
            masked.network.score[-1].bias.copy_(sign * torch.arange(236.0))[0] = 1000
        values = dqn.target.network.value(batch.next_observations).flatten() * 4
    spread = torch.tensor([np.ptp(np.flatnonzero(mask)) for mask in batch.next_masks])
    torch.testing.assert_close(dqn.targets(batch), batch.rewards + batch.discounts * (values - 0.1 * spread))


def test_dqn_joins_no_old_game_to_a_new_one_when_a_checkpoints_games_cannot_be_read(tiny):
    learner, later = learner_of(tiny("dqn")), learner_of(tiny("dqn"))
    checkpoints = Checkpoints(learner)
    learner.update(0)
    arrays = {name: array for name, array in checkpoints.state().items() if not name.startswith("games.")}
    Checkpoints(later).restore(arrays, checkpoints.description)
    learner.update(0), later.update(0)
    before, after = (
        each.algorithm.replay.columns["starts"][ROLLOUT : ROLLOUT + 4] for each in (learner, later)
    )
    assert (before.all(), after.all()) == (False, True)


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn"])
def test_compact_observations_teach_what_features_do(tiny, algo):
    def learned(**changes):
        learner = learner_of(tiny(algo, **changes))
        learner.update(0), learner.update(0.5)
        return [weights.tolist() for weights in learner.model.network.parameters()]

    assert learned() == learned(observation="compact")


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "changes"), [("a2c", {"num_envs": 64}), ("dqn", {})])
def test_a_short_run_learns(tmp_path, algo, changes):
    spider_agents.train(tmp_path, algo=algo, steps=120_000, eval_games=0, **changes)
    learned, random = (
        spider_agents.evaluate(agent, deals=VALIDATION_DEALS[:20]) for agent in (tmp_path, "random")
    )
    assert learned.mean_score > random.mean_score + 1500
