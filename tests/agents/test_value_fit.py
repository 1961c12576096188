"""These tests cover the search's two value networks, their targets and their calibration."""

from pathlib import Path

import numpy as np
import pytest
import reliability
import torch
from tables import ALL_RULES, CLASSIC, LIGHT, endgame, run

import spider_agents
from spider_agents.players.search.calibration import calibrated, fit_calibration
from spider_agents.players.search.chance import CHANCE_NODE, luck_of, mean_value, set_chance_node
from spider_agents.players.search.features import blank_unseen
from spider_agents.players.search.large_network import features
from spider_agents.players.search.networks import large_weights, new_networks, win_probability_of
from spider_agents.players.search.weights_file import SHIPPED, read_weights
from spider_agents.training.value import large_network, small_network
from spider_gym import VALIDATION_DEALS, Game
from spider_gym.engine.jit import kernel
from spider_gym.engine.moves import play
from spider_gym.engine.state import GAME, struct_of
from spider_gym.features.cards.analysis import ANALYSIS, analyse

pytestmark = pytest.mark.slow
FORMAT_1 = Path(__file__).parents[1] / "samples/search-format-1.npz"


@kernel
def step_with_blanks(state, action):
    blank_unseen(struct_of(state))
    play(struct_of(state), action)


@kernel
def value_of(networks, state, hashes):
    return win_probability_of(networks[0], struct_of(state), hashes)


def afterstates(rules, moves=120):
    """Return a game's afterstates as the search sees them, with a blank for each revealed card."""
    game, agent, states = Game(rules, VALIDATION_DEALS[0]), spider_agents.make("search", nodes=50), []
    while game.time < moves and (action := agent.act(game.view())) is not None:
        states.append(game.view()._state)
        step_with_blanks(states[-1], action)
        game.step(action)
    return states


def in_torch(weights):
    return {name: torch.tensor(array) for name, array in weights.items()}


@pytest.mark.parametrize("name", ["four-suit", "classic"])
def test_the_kernels_and_torch_compute_the_same_value(name):
    weights, states = read_weights(SHIPPED / f"{name}.npz")[0], afterstates(ALL_RULES["SpiderFourSuit-v0"])
    networks, batch = new_networks(weights), np.hstack(states).view(GAME)
    if name == "classic":
        logits = large_network.predict(in_torch(large_weights(weights)), batch)
    else:
        logits = small_network.predict(in_torch(weights), batch)[0]
    expected = [value_of(networks, state, np.zeros(10, np.uint64)) for state in states]
    np.testing.assert_allclose(logits.sigmoid(), expected, atol=1e-4)
    assert np.std(expected) > 0.001


@pytest.mark.parametrize("name", ["rows", "run_gate"])
def test_the_large_networks_gradients_match_finite_differences(name):
    weights = in_torch(large_weights(read_weights(SHIPPED / "classic.npz")[0]))
    batch = np.hstack(afterstates(CLASSIC)).view(GAME)
    start = weights[name].requires_grad_()
    large_network.predict(weights, batch).sum().backward()
    for direction in (
        start.grad,
        start.grad * (torch.rand(start.shape, generator=torch.manual_seed(0)) < 0.3),
    ):
        step = 0.002 * direction / direction.norm()
        high, low = (
            large_network.predict(weights | {name: start + way * step}, batch).sum().item() for way in (1, -1)
        )
        assert (high - low) / 2 == pytest.approx((start.grad * step).sum().item(), rel=0.03)


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
def test_each_feature_stays_in_its_block(rules):
    tall = endgame(
        " ".join(f"{rank}S" for rank in run(13, 1).split()[::-1] * 2), rules=ALL_RULES["SpiderFourSuit-v0"]
    )
    batch = np.hstack([*afterstates(rules), tall.view()._state]).view(GAME)
    encoded = np.zeros(len(batch), features.ENCODING)
    features.encode_batch(batch, np.zeros(1, ANALYSIS), encoded)
    start = 0
    for kind, blocks in features.BLOCKS.items():
        bags = encoded[f"{kind}s"]
        bags = bags[np.arange(104) < encoded["first"][:, -1:]] if kind == "run" else np.vstack(bags)
        for rows, (name, (cases, numbers)) in zip(bags.T, blocks.items(), strict=True):
            assert start <= rows.min() <= rows.max() < start + cases * numbers, (kind, name)
            start += cases * numbers


@kernel
def run_analysis(state, out):
    analyse(struct_of(state), out[0])


def test_the_analysis_counts_hosts_and_free_places():
    rest = "QS JS 10S", "8S", "6S", "3S 2S", "8H", "10H 9H", "5H 4H 3H 2H AH"
    game = endgame("[KS] KH 5S 4S 7H 9S", "AS 7S", "[QH] [JH] 6H", *rest, rules=CLASSIC)
    out = np.zeros(1, ANALYSIS)
    run_analysis(game.view()._state, out)
    (found,) = out
    # 9S goes on 10S, 7H on an eight, 5S 4S on a six, and the king needs a free place for good.
    assert found["runs"]["dig"]["spent"][:4].tolist() == [0, 0, 0, 0]
    assert found["cleared"][["needed", "spent"]][0].tolist() == (1, 1)
    assert found["unseen_ranks"][11:14].tolist() == [1, 1, 1]
    assert found["unseen"].sum() == 3


@kernel
def set_up_chance(chance, view, action, seed):
    blank_unseen(struct_of(view))
    set_chance_node(chance[0], struct_of(view), action, np.uint64(seed))


@kernel
def luck(networks, chance, real):
    return luck_of(networks[0], chance[0], struct_of(real))


@kernel
def mean(networks, chance, samples):
    return mean_value(networks[0], chance[0], samples)


def chance_of(view, action, seed=0):
    set_up_chance(chance := np.zeros(1, CHANCE_NODE), view._state.copy(), action, seed)
    return chance


def test_luck_is_zero_in_the_mean():
    networks = new_networks(read_weights(SHIPPED / "classic.npz")[0])
    view = Game(CLASSIC, VALIDATION_DEALS[0]).view()
    for action in (view.legal_actions()[0], 230):
        games = enumerate(view.samples(2000, 0))
        lucks = [luck(networks, chance_of(view, action, i), game._state) for i, game in games]
        assert np.std(lucks) > 0.005
        assert abs(np.mean(lucks)) < 3.5 * np.std(lucks) / 2000**0.5


def test_the_mean_value_of_a_turn_is_that_of_its_exact_outcomes():
    networks = new_networks(read_weights(SHIPPED / "classic.npz")[0])
    view = Game(CLASSIC, VALIDATION_DEALS[0]).view()
    action, exact = view.legal_actions()[0], 0
    for probability, after in view.outcomes(action):
        state = after._state.copy()
        set_up_chance(np.zeros(1, CHANCE_NODE), state, 230, 0)  # This replaces the unseen cards with blanks.
        exact += probability * value_of(networks, state, np.zeros(10, np.uint64))
    assert mean(networks, chance_of(view, action), 104) == pytest.approx(exact, abs=1e-6)


def test_calibration_finds_the_true_probability():
    rng = np.random.default_rng(0)
    truth, packets = rng.random(50_000), rng.integers(0, 6, 50_000)
    calibration = fit_calibration(0.05 + 0.95 * truth**0.7, packets, rng.random(50_000) < truth)
    for share in (0.1, 0.5, 0.9):
        assert calibrated(calibration, 0.05 + 0.95 * share**0.7, 2) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    "chance",
    [lambda v: 0.3 + 0.7 * v**4, lambda v: (2 * v - 1) ** 2, lambda v: 4 * v * (1 - v), lambda v: 1 - v],
    ids=["flat at first", "falls and rises", "rises and falls", "falls"],
)
def test_a_higher_value_never_has_a_lower_probability(chance):
    rng = np.random.default_rng(0)
    values, packets = rng.random(5000), rng.integers(0, 6, 5000)
    won = rng.random(5000) < chance(values)
    calibration = fit_calibration(values, packets, won)
    forecasts = [calibrated(calibration, value, 2) for value in np.linspace(0, 1, 201)]
    assert forecasts == sorted(forecasts)
    assert np.mean(forecasts) == pytest.approx(won.mean(), abs=0.05)


def test_a_learning_rate_of_zero_calibrates_old_weights(cli):
    view = Game(LIGHT, VALIDATION_DEALS[0]).view()
    with pytest.raises(ValueError, match=r"not calibrated.*--learning-rate 0"):
        spider_agents.make("search", weights=FORMAT_1).win_probability(view)
    cli("fit-search --out w.npz --learning-rate 0 --games 60 --nodes 100 --init", FORMAT_1)
    weights = read_weights("w.npz")[0]
    assert spider_agents.make("search", weights="w.npz").win_probability(view) > 0.8
    del weights["calibration"]
    np.testing.assert_equal(weights, read_weights(FORMAT_1)[0])


def test_a_new_large_network_is_pretrained_and_then_plays_and_threads_change_nothing(cli, monkeypatch):
    monkeypatch.setattr("spider_agents.training.value.fit._PRETRAINING_GAMES", 100)
    line = "fit-search --judge --nodes 30 --undo-depth 0 --init"
    cli(line, FORMAT_1, *["--games", "50", "--out", "early.npz"])
    assert not large_weights(read_weights("early.npz")[0])
    for jobs in (1, 2):
        cli(line, FORMAT_1, *f"--games 150 --jobs {jobs} --out {jobs}.npz".split())
    np.testing.assert_equal(read_weights("1.npz")[0], read_weights("2.npz")[0])
    assert large_weights(read_weights("1.npz")[0])
    for flags, kept in (("", True), ("--no-judge", False)):
        cli(f"fit-search --games 1 --nodes 9 --init 1.npz --out on.npz --force {flags}")
        assert bool(large_weights(read_weights("on.npz")[0])) == kept


def test_self_play_learns_and_is_reproducible(cli):
    def gap(name):
        """Return the win probability of a game that is nearly won, less that of a new game."""
        weights = {key: torch.tensor(array) for key, array in read_weights(name)[0].items()}
        batch = np.hstack([ending.view()._state, Game(LIGHT, VALIDATION_DEALS[1]).view()._state])
        return float(small_network.predict(weights, batch.view(GAME))[0].sigmoid().diff().neg())

    ending = Game(LIGHT, VALIDATION_DEALS[0])
    for action in spider_agents.solve(ending).actions[:-5]:
        ending.step(action)
    for name, games in (("new.npz", 1), ("again.npz", 1), ("fitted.npz", 300)):
        cli(f"fit-search --undo-depth 0 --nodes 100 --games {games} --out {name}")
    np.testing.assert_equal(read_weights("new.npz")[0], read_weights("again.npz")[0])
    assert gap("new.npz") < 0.1 < 0.5 < gap("fitted.npz")
    assert "already exists" in cli("fit-search --out new.npz", code=2)


def test_a_reliability_bin_is_as_uncertain_as_its_games_and_not_its_forecasts():
    few, many = (
        reliability.binned([([0.25] * forecasts + [0.95], game % 4 == 0) for game in range(100)])
        for forecasts in (1, 50)
    )
    assert [(each["mean"], each["won"], each["games"]) for each in many] == [
        (0.25, 0.25, 100),
        (0.95, 0.25, 100),
    ]
    assert few[0]["won_ci"] == many[0]["won_ci"] == pytest.approx([0.17, 0.34], abs=0.015)
