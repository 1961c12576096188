"""These tests cover the examples that plan, and those that learn from the search."""

import csv
from pathlib import Path

import pytest
from tables import LIGHT, TWO_SUIT, endgame, run

import spider_agents
from examples.mcts import Mcts
from spider_agents.evaluation import playing
from spider_gym import VALIDATION_DEALS, Game

pytestmark = pytest.mark.slow


def test_mcts_depends_on_no_unseen_card():
    game = Game(TWO_SUIT, VALIDATION_DEALS[0])
    first, second = Mcts(rounds=2, batch=8), Mcts(rounds=2, batch=8)
    for _ in range(30):
        action = first.act(game.view())
        assert action == second.act(game.view().sample(game.time).view())
        assert not game.step(action).illegal


def test_mcts_finds_the_win_that_an_untrained_policy_misses(tmp_path):
    model = spider_agents.load_model("pretrained")
    for weights in model.parameters():
        weights.data.zero_()
    path = spider_agents.save_model(model, tmp_path / "blank.safetensors")
    game = endgame(f"{run(13, 6)} 2 A", "", run(5, 3), rules=LIGHT)
    planned, blind = (
        playing.play_one(agent, game.copy())[0] for agent in (Mcts(path, rounds=30), model.agent())
    )
    assert (planned.won, planned.moves) == (True, 2)
    assert blind.moves > 2


def test_distilling_teaches_a_new_network(cli):
    algo = "examples.expert_iteration:Distil"
    settings = {"nodes": 30, "num_envs": 32, "batch_size": 128, "learning_rate": 0.003}
    spider_agents.train("run", algo=algo, steps=8192, eval_games=0, **settings)
    losses = [
        float(row["imitation_loss"])
        for row in csv.DictReader(Path("run/progress.csv").read_text().splitlines())
    ]
    assert sum(losses[-3:]) < 0.8 * sum(losses[:3])


def test_practice_teaches_a_new_network_to_win(cli):
    settings = {"num_envs": 128, "rollout_steps": 32, "batch_size": 512, "learning_rate": 0.003}
    algo = "examples.expert_iteration:Practise"
    spider_agents.train("run", algo=algo, steps=150_000, eval_games=0, **settings)
    assert spider_agents.evaluate("run", deals=VALIDATION_DEALS[:30], batch_size=30).win_rate > 0.3
