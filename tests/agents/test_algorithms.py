"""What all algorithms promise, and what A2C and DQN promise besides. test_offline.py has more on bc."""

import re
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN

import spider_agents
from spider_agents.algorithms import ALGORITHMS, make_settings, setting_names, settings_class
from spider_agents.algorithms.games import dealer_of
from spider_agents.algorithms.replay_buffer import MaskedReplayBuffer
from spider_agents.cli.options import assignments
from spider_agents.models.devices import torch_threads
from spider_agents.models.model import Model
from spider_agents.models.networks import Scores
from spider_agents.models.packing import unpacked
from spider_agents.training.learner import Learner
from spider_agents.training.run_folder import RunFolder
from spider_gym import VALIDATION_DEALS, Game, Rules, layout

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


def test_the_manual_gives_each_algorithms_settings_and_defaults():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    header, _, *rows = re.search(r"^\| Setting \| `ppo`.*?\n\n", page, re.M | re.S)[0].strip().splitlines()
    cells = [[cell.strip(" `") for cell in row.split("|")[1:-2]] for row in (header, *rows)]
    names, *columns = zip(*cells, strict=True)
    assert [column[0] for column in columns] == list(ALGORITHMS)
    for algo, *defaults in columns:
        listed = {name: cell for name, cell in zip(names[1:], defaults, strict=True) if cell}
        assert set(setting_names(algo)) & set(names) == set(listed)
        assert all(f"| `{name}` |" in page for name in setting_names(algo) if name not in vars(Rules()))
        spelt_out = assignments([f"{name}={cell}" for name, cell in listed.items()])
        assert make_settings({"algo": algo, **spelt_out}) == make_settings({"algo": algo})


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_setting_has_a_check(algo):
    assert set(setting_names(algo)) - set(settings_class(algo).checks()) == {"algo", *vars(Rules())}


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
    games = dealer_of(learner.algorithm.games)

    def watched(actions, step=games.step):
        allowed.extend(games.masks[range(len(actions)), actions].tolist())
        return step(actions)

    games.step = watched
    learner.improve(0), learner.improve(0.5)
    assert allowed == [True] * 2 * ROLLOUT


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_action_that_is_never_legal_is_never_learned_about(tiny, algo):
    learner = learner_of(tiny(algo, policy="mlp"))
    bias = learner.model.network.score[-1].bias
    learner.improve(0)
    assert not bias[0:100:11].any()  # a pile onto itself
    assert bias.any()


@pytest.mark.parametrize("algo", OTHERS)
def test_the_model_appraises_tables_and_sb3_opens_the_archive(tmp_path, tiny, algo):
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


def test_dqn_values_a_game_that_was_cut_off_where_it_stood_and_an_ended_one_at_nothing(tiny):
    learner = learner_of(tiny("dqn", buffer_size=6 * ROLLOUT))
    for _ in range(6):
        learner.improve(0)
    columns = {name: column.numpy() for name, column in learner.algorithm.replay.columns.items()}
    clock = layout.FEATURE_NAMES.index("time")
    before, after = (
        np.rint(columns[name][:, clock] * 600.0) for name in ("observations", "next_observations")
    )
    cut_off = columns["ended"] & ~columns["terminated"]
    assert cut_off.any()
    assert columns["terminated"].any()
    assert (columns["terminated"] == (before == 29)).all()
    assert (after == before + 1)[~columns["terminated"]].all()
    counts = unpacked(columns["next_masks"][cut_off]).sum(1)
    assert 0 < counts.min() <= counts.max() < 100


def test_dqn_targets_take_the_learning_networks_legal_choice_at_the_target_networks_value(tiny):
    learner = learner_of(tiny("dqn", policy="mlp"))
    learner.improve(0)
    dqn = learner.algorithm
    batch = dqn.replay.sample(50, 1, 0.5, np.random.default_rng(0))
    with torch.no_grad():
        # The two networks disagree, and both would like a pile onto itself best.
        for network, sign in ((dqn.module, 1), (dqn.target, -1)):
            network.score[-1].weight.zero_()
            network.score[-1].bias.copy_(sign * torch.arange(236.0))[0] = 1000
        values = dqn.target.value(torch.tensor(batch.next_observations)).flatten().numpy() * 4
    spread = np.array([np.ptp(np.flatnonzero(mask)) for mask in batch.next_masks])
    expected = batch.rewards + batch.discounts * (values - 0.1 * spread)
    np.testing.assert_allclose(dqn.targets(batch), expected, atol=1e-5)


def test_dqn_joins_no_old_game_to_a_new_one_when_a_checkpoints_games_cannot_be_read(tiny):
    learner, later = learner_of(tiny("dqn")), learner_of(tiny("dqn"))
    learner.improve(0)
    later.restore({name: array for name, array in learner.state().items() if not name.startswith("games.")})
    before, after = (
        each.algorithm.replay.columns["ended"][ROLLOUT - 4 : ROLLOUT] for each in (learner, later)
    )
    assert (before.all(), after.all()) == (False, True)


def test_q_values_are_each_games_own():
    out = Scores(*map(torch.tensor, ([0, 0, 1], [3, 9, 3], [-20.0, -10.0, 7.0], [[5.0], [1.0]])))
    assert out.q_values().tolist() == pytest.approx([4, 5, 1])
    assert out.best().tolist() == [9, 3]


def test_returns_stop_at_the_end_of_an_episode_and_of_the_ring():
    replay = MaskedReplayBuffer(12, Box(0, 9, (1,)), None, n_envs=2)
    for step in range(8):  # the ring keeps steps 2 to 7. Game 0 ends at step 3, and game 1 is cut off at 4
        seen, masks = np.array([[step], [10 + step]], np.float32), np.ones((2, 236), np.bool_)
        replay.add(
            observations=seen,
            masks=masks,
            actions=np.zeros(2, np.int64),
            rewards=seen[:, 0],
            terminated=np.array([step == 3, False]),
            ended=np.array([step == 3, step == 4]),
            next_observations=seen + 1,
            next_masks=masks,
        )
    batch = replay.sample(300, 3, 0.5, np.random.default_rng(0))
    columns = batch.observations[:, 0], batch.rewards, batch.discounts, batch.next_observations[:, 0]
    drawn = {first: tuple(rest) for first, *rest in np.stack(columns, 1).tolist()}
    assert sorted(drawn) == [*range(2, 8), *range(12, 18)]
    assert drawn[2] == (2 + 3 / 2, 0, 4)
    assert drawn[4] == (4 + 5 / 2 + 6 / 4, 1 / 8, 7)
    assert drawn[6] == (6 + 7 / 2, 1 / 4, 8)
    assert drawn[13] == (13 + 14 / 2, 1 / 4, 15)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "changes"), [("a2c", {"num_envs": 64}), ("dqn", {})])
def test_a_short_run_learns(tmp_path, algo, changes):
    spider_agents.train(tmp_path, algo=algo, steps=120_000, eval_games=0, **changes)
    learned, random = (
        spider_agents.evaluate(agent, deals=VALIDATION_DEALS[:20]) for agent in (tmp_path, "random")
    )
    assert learned.mean_score > random.mean_score + 1500
