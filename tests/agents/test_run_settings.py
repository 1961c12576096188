"""`deals`, `critic`, `curriculum`, `device` and `callback`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from stand_in_device import DEVICE, StandIn

import spider_agents
from spider_agents import train
from spider_agents.algorithms import make_settings
from spider_agents.training.learner import Learner
from spider_agents.training.run_folder import RunFolder
from spider_gym import TRAINING_DEALS, Game

pytestmark = pytest.mark.usefixtures("toys")

SMALL = {"num_envs": 4, "rollout_steps": 16, "width": 8, "time_limit": 7, "eval_games": 0, "steps": 256}
SMALL |= {"algo": "a2c"}
FLAGS = " ".join(f"--set {name}={value}" for name, value in SMALL.items() if name != "eval_games")


def games_of(learner):
    return [learner.envs._batch.game(i) for i in range(4)]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_pool_is_the_same_training_deals_for_every_seed_and_stage(seed):
    settings = make_settings(SMALL | {"deals": 3, "seed": seed, "curriculum": {0.5: {"suits": 2}}})
    learner, dealt = Learner(settings), set()
    for update in range(10):
        learner.update(update / 10)
        dealt |= {game.deal for game in games_of(learner)}
    assert dealt == set(TRAINING_DEALS[:3])


def test_the_result_has_the_pool_beside_the_validation_deals(cli):
    assert "trained, on its pool" in cli(f"train --out run {FLAGS} --set deals=3 --eval-games 5")
    result = json.loads(Path("run/result.json").read_text())
    assert (result["evaluation"]["deals"], result["pool"]["deals"]) == (
        "1000000:1000005",
        f"{2**32}:{2**32 + 3}",
    )
    again = spider_agents.evaluate("run", deals=TRAINING_DEALS[:3], time_limit=7)
    assert result["pool"]["mean_score"] == again.mean_score


@pytest.mark.parametrize("observation", ["features", "cards", "compact"])
@pytest.mark.parametrize("policy", ["structured", "toys:Net"])
def test_unseen_cards_move_a_privileged_value_and_never_a_score(observation, policy):
    changes = {"critic": "privileged", "observation": observation, "policy": policy, "suits": 4}
    learner = Learner(make_settings(SMALL | changes))
    learner.update(0)
    games, network = learner.algorithm.games, learner.algorithm.network
    real = games_of(learner)

    def both(game):
        return np.concatenate([game.observation(observation, reveal) for reveal in (False, True)])

    assert np.array_equal(games.observations, [both(game) for game in real])
    scores, values = network(games.observations, games.masks)
    other_scores, other_values = network(
        np.array([both(game.view().sample(0)) for game in real]), games.masks
    )
    assert torch.equal(scores, other_scores)
    assert (values != other_values).all()


def test_the_policys_own_value_follows_the_privileged_one():
    learner = Learner(make_settings(SMALL | {"critic": "privileged"}))
    games, network = learner.algorithm.games, learner.algorithm.network
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(150):
        optimizer.zero_grad()
        (network(games.observations, games.masks)[1] - 3).square().mean().backward()
        optimizer.step()
    assert network.agent().appraise(games.view(0)).value == pytest.approx(3, abs=0.2)


def test_what_the_own_value_learns_does_not_depend_on_how_a_batch_is_cut_into_calls():
    algorithm = Learner(make_settings(SMALL | {"critic": "privileged"})).algorithm
    games, network, gradients = algorithm.games, algorithm.network, []
    for size in (4, 1):
        network.zero_grad()
        parts = zip(games.observations.split(size), games.masks.split(size), strict=True)
        torch.cat([network(*part)[1] for part in parts]).mean().backward()
        gradients.append(network.network.value.bias.grad.item())
    assert gradients[0] == pytest.approx(gradients[1], rel=1e-4) != 0


def test_a_privileged_run_is_labelled(cli):
    assert "with a privileged critic" in cli(
        f"train --out run {FLAGS} --eval-games 0 --set critic=privileged"
    )
    assert json.loads(Path("run/result.json").read_text())["critic"] == "privileged"


def test_a_curriculum_changes_the_rules_of_new_games_at_its_shares():
    curriculum = {"0.5": {"suits": 2, "jokers": 0}, 0.25: {"suits": 4}, 0.75: {}}
    learner, rules = Learner(make_settings(SMALL | {"curriculum": curriculum})), []
    for share in (0, 0.24, 0.25, 0.5, 0.75):
        stage = learner.update(share)["stage"]
        rules.append((stage, *{(game.rules.suits, game.rules.jokers) for game in games_of(learner)}))
    assert rules == [(0, (1, 1)), (0, (1, 1)), (1, (4, 1)), (2, (2, 0)), (3, (1, 1))]


def test_a_run_is_evaluated_on_its_last_stage(cli):
    cli(
        f"train --out run {FLAGS} --eval-games 1 --set",
        'curriculum={"0.3": {"suits": 2}, "0.6": {"suits": 4}}',
    )
    evaluation = json.loads(Path("run/result.json").read_text())["evaluation"]
    assert (evaluation["rules"]["suits"], evaluation["notes"]) == (4, [])
    assert [row["stage"] for row in RunFolder("run").read_log()] == [0, 0, 1, 2]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("observation=card", "did you mean 'cards'"),
        ("deals=0", "deals must be"),
        ("deals=[1,2]", "deals must be"),
        ("critic=true", "unknown critic"),
        ("curriculum=[1,2,4]", "must map shares"),
        ('curriculum={"50":{"suits":2}}', "from 0 to 1"),
        ('curriculum={"1":{"suits":2}}', "when the run ends"),
        ('curriculum={"0":{},"0.0":{}}', "given twice"),
        ('curriculum={"0":{"5":{"suits":2}}}', "needs quotes"),
        ('curriculum={"0":{"suits":3}}', "suits"),
        ('curriculum={"0":{"suit":2}}', "did you mean 'suits'"),
        ("device=gpu", "cannot use device=gpu"),
        ("device=cuda:99", "cannot use device=cuda:99"),
        ("device=meta", "cannot use device=meta"),
        ("callback=print", "module:function"),
        ("callback=toys:Broken", "must take a row"),
        ("trust_code=true", "unknown setting"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(cli, setting, message):
    assert message in cli("train --out run --steps 1 --set", setting, code=2)
    assert not Path("run").exists()


def test_the_stand_in_is_as_strict_as_a_gpu():
    with StandIn():
        there = torch.nn.Linear(2, 2).to(DEVICE)(torch.zeros(2, device=DEVICE)).detach()
        assert (there.device, there.cpu().numpy().shape) == (DEVICE, (2,))
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.zeros(2)
        with pytest.raises(TypeError, match="NumPy"):
            np.asarray(there)


@pytest.mark.parametrize(
    "changes",
    [
        {"algo": "ppo", "batch_size": 8, "critic": "privileged"},
        {"algo": "ppo", "batch_size": 8, "policy": "toys:Net"},
        {"algo": "a2c", "observation": "cards"},
        {"algo": "a2c", "observation": "compact", "policy": "relational"},
        {"algo": "dqn", "batch_size": 8, "buffer_size": 8, "policy": "mlp"},
        {"algo": "examples.recurrent_ppo:RecurrentPpo", "batch_size": 4, "critic": "privileged"},
        {"algo": "bc", "batch_size": 2},
    ],
    ids=str,
)
def test_a_run_and_its_model_move_between_devices(changes, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    settings = SMALL | {"rollout_steps": 2, "stall_limit": 2, "steps": 32} | changes
    if changes["algo"] == "bc":
        dataset = spider_agents.make_dataset("random", root="data", episodes=1, time_limit=7)
        settings |= dict.fromkeys(("num_envs", "rollout_steps", "stall_limit")) | {"dataset": dataset}
    train("run", **{name: value for name, value in settings.items() if value is not None})
    view = Game(deal=7).view()
    with StandIn() as device:
        train("run", resume=True, trust_code=True, steps=64, device=DEVICE)
        assert device.calls > 100
        there = spider_agents.make("run", trust_code=True, device=DEVICE).appraise(view)
        assert (
            next(spider_agents.load_model("run", trust_code=True, device=DEVICE).parameters()).device
            == DEVICE
        )
    assert there == spider_agents.make("run", trust_code=True).appraise(view)
    assert train("run", resume=True, trust_code=True, steps=96, device="cpu")["steps"] == 96


def test_a_callback_gets_the_logs_rows_and_only_false_stops():
    rows, answers = [], iter([None, True, 0, False])
    result = train(
        "run",
        **SMALL | {"steps": 640, "eval_games": 1},
        callback=lambda row: rows.append(row) or next(answers),
    )
    assert (result["steps"], result["stopped_early"], result["evaluation"]["games"]) == (256, True, 1)
    assert rows == [pytest.approx(row, rel=1e-5, nan_ok=True) for row in RunFolder("run").read_log()]
    assert "stopped_early" not in train("run", resume=True)


def test_a_callback_that_fails_loses_no_training():
    with pytest.raises(ZeroDivisionError):
        train("run", **SMALL, callback=lambda row: 1 / (row["steps"] - 128))
    rows = []
    train("run", resume=True, callback=rows.append)
    assert [row["steps"] for row in rows] == [192, 256]


def test_a_callback_is_named_on_the_command_line_and_not_stored(cli):
    cli(f"train --out run {FLAGS} --eval-games 0 --seed 3 --set callback=toys:track")
    assert len(Path("rows-3.jsonl").read_text().splitlines()) == 4
    assert "toys" not in Path("run/settings.json").read_text()
