from dataclasses import replace

import numpy as np
import pytest
import torch
from tables import FOUR_SUIT, LIGHT, dead_end, endgame, run

import spider_agents
from spider_agents.evaluation import playing
from spider_agents.players.search.features import blank_unseen
from spider_agents.players.search.nnue import new_network
from spider_agents.players.search.tree import new_tree, search
from spider_agents.players.search.weights_file import SHIPPED, read_weights
from spider_agents.training.value_network import predict
from spider_gym import VALIDATION_DEALS, Game, Outcome
from spider_gym.engine.jit import kernel
from spider_gym.engine.moves import play
from spider_gym.engine.state import GAME, struct_of


def played(game, nodes=2000):
    return playing.play(spider_agents.make("search", nodes=nodes), game)[0]


def test_it_takes_the_shortest_win_and_spares_the_joker():
    result = played(endgame(run(13, 6), "2 A", run(5, 3), empty_bonuses=10))
    assert (result.won, result.moves, result.joker_used) == (True, 2, False)


def test_it_deals_before_it_completes_a_run_that_would_leave_too_few_cards():
    packet = "J " + " ".join(f"[{card}]" for card in run(10, 2).split())
    game = endgame(run(13, 2), "A", "K Q", "A", packets={0: packet})
    trapped = game.copy()
    trapped.step(10)
    assert sum(map(len, trapped.piles)) < 10
    assert played(game, 20_000).won


def test_it_resigns_when_nothing_leads_on():
    game = dead_end()
    game = Game.from_text(game.to_text().replace("[KS] 4S", "KS 4S"), game.rules)
    assert game.legal_actions()
    assert played(game).ending == "resigned"


def test_it_undoes_a_move_that_ruined_the_game():
    packet = "J " + " ".join(f"[{card}]" for card in run(10, 2).split())
    game = endgame(run(13, 2), "A", "K Q", "A", packets={0: packet}, score=500)
    game.step(10)
    result = played(game, 20_000)
    assert result.won
    assert result.undos >= 1


def test_it_plans_anew_when_its_advice_is_not_followed():
    game, agent = Game(LIGHT, VALIDATION_DEALS[1]), spider_agents.make("search", nodes=300)
    newcomer = spider_agents.make("search", nodes=300)
    rng, followed, compared = np.random.default_rng(0), True, 0
    while game.time < 80 and (advice := agent.act(game.view())) is not None:
        if not followed:
            newcomer.reset()
            assert advice == newcomer.act(game.view())
            compared += 1
        action = advice if rng.random() < 0.7 else rng.choice(game.legal_actions())
        followed = action == advice
        game.step(action)
    assert compared >= 5


@pytest.mark.parametrize("seconds", [1, 2, 3])
def test_it_stays_legal_as_the_clock_runs_out(seconds):
    result = played(Game(replace(LIGHT, time_limit=seconds), VALIDATION_DEALS[0]))
    assert result.illegal_actions == 0
    assert result.moves <= seconds


def test_one_node_is_enough_to_play():
    assert played(Game(LIGHT, VALIDATION_DEALS[0]), nodes=1).score > 0


def test_it_refuses_a_game_that_shows_its_cards():
    with pytest.raises(ValueError, match="View"):
        spider_agents.make("search").act(Game(LIGHT, 0))


@kernel
def follow_plan(tree, network, state, plan):
    g = struct_of(state)
    length, win_probability, _ = search(tree, network[0], g, 300, plan)
    blank_unseen(g)
    for i in range(length):
        play(g, plan[i])
    return length, win_probability


@pytest.mark.slow
def test_the_kernels_and_torch_compute_the_same_value():
    weights = read_weights(SHIPPED / "four-suit.npz")[0]
    tree, network, plan = new_tree(300), new_network(weights), np.zeros(300, np.int64)
    game, win_probabilities, tables = Game(FOUR_SUIT, VALIDATION_DEALS[0]), [], []
    for _ in range(25):
        state = game.view()._state
        length, win_probability = follow_plan(tree, network, state, plan)
        win_probabilities.append(win_probability)
        tables.append(state)
        for action in plan[:length]:
            game.step(action)
    assert game.outcome == Outcome.PLAYING
    odds, _ = predict(
        {name: torch.tensor(array) for name, array in weights.items()}, np.hstack(tables).view(GAME)
    )
    np.testing.assert_allclose(odds.sigmoid(), win_probabilities, atol=1e-4)


@pytest.mark.slow
def test_self_play_learns_and_is_reproducible(cli):
    def gap(name):
        """Between the win probabilities of a game that is nearly won, and of a new one."""
        weights = {key: torch.tensor(array) for key, array in read_weights(name)[0].items()}
        tables = np.hstack([ending.view()._state, Game(LIGHT, VALIDATION_DEALS[1]).view()._state])
        return float(predict(weights, tables.view(GAME))[0].sigmoid().diff().neg())

    ending = Game(LIGHT, VALIDATION_DEALS[0])
    for action in spider_agents.solve(ending).actions[:-5]:
        ending.step(action)
    for name, games in (("new.npz", 1), ("again.npz", 1), ("fitted.npz", 300)):
        cli(f"fit-search --undo-depth 0 --nodes 100 --games {games} --out {name}")
    np.testing.assert_equal(read_weights("new.npz")[0], read_weights("again.npz")[0])
    assert gap("new.npz") < 0.1 < 0.5 < gap("fitted.npz")
    assert "already exists" in cli("fit-search --out new.npz", code=2)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:1000], lambda data: b"", lambda data: data[:900] + data[904:]]
)
def test_damaged_weights_are_refused(tmp_path, damage):
    (tmp_path / "w.npz").write_bytes(damage((SHIPPED / "light.npz").read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        spider_agents.make("search", weights=tmp_path / "w.npz")
