"""What holds for every honest agent."""

from collections import Counter

import numpy as np
import pytest
import torch
from tables import ALL_RULES, LIGHT, endgame, run
from trained_policy import ON_FEATURES

import spider_agents
from spider_gym import RULES, VALIDATION_DEALS, Game, Outcome

AGENTS = ("random", "greedy", "search", "pretrained")
DEALS = VALIDATION_DEALS


def make(name, seed=0):
    return spider_agents.make(name, seed, **({"nodes": 200} if name == "search" else {}))


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
@pytest.mark.parametrize("name", AGENTS)
def test_no_choice_changes_when_unseen_cards_are_swapped(name, rules):
    game, agent, twin = Game(rules, DEALS[0]), make(name), make(name)
    rng, swaps = np.random.default_rng(0), 0
    while not game.outcome and game.time < 60:
        swapped = game.view().sample(rng)
        swaps += swapped.key() != game.key()
        action = agent.act(game.view())
        assert twin.act(swapped.view()) == action
        if action is None:
            break
        game.step(action)
    assert swaps >= 5


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
@pytest.mark.parametrize("name", AGENTS[1:])
def test_an_agent_plays_legally_and_does_not_loop(name, rules):
    agent = make(name)
    for deal in DEALS[:2]:
        game, steps = Game(rules, deal), Counter()
        agent.reset()
        while not game.outcome and (action := agent.act(game.view())) is not None:
            # After an undo the same position can return with more cards known.
            steps[game.view().key(), action] += 1
            assert not game.step(action).illegal
        assert max(steps.values()) <= 2
        assert game.outcome != Outcome.TIMEOUT or rules.time_limit < 100


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_has_no_move_in_an_ended_game(name):
    game = endgame(run(13, 2), "A")
    game.step(10)
    assert game.outcome == Outcome.WON
    assert make(name).act(game.view()) is None


def test_random_is_legal_uniform_and_seeded():
    view = Game(LIGHT, DEALS[0]).view()
    first, again, other = (
        [agent.act(view) for _ in range(2000)] for agent in map(make, ["random"] * 3, (1, 1, 2))
    )
    assert first == again != other
    counts = Counter(first)
    assert sorted(counts) == view.legal_actions()
    assert min(counts.values()) > 0.6 * len(first) / len(counts)


def test_the_ladder_climbs():
    scores = [spider_agents.evaluate(make(name), deals=DEALS[:12]).mean_score for name in AGENTS]
    assert scores[0] < scores[1] < min(scores[2:])
    assert min(scores[2:]) > 4500


def test_the_policy_that_an_earlier_release_shipped_still_wins():
    played = spider_agents.evaluate(ON_FEATURES, deals=VALIDATION_DEALS[:20])
    assert played.win_rate >= 0.9


def test_from_policy_gets_what_the_env_would_give():
    given = []
    agent = spider_agents.from_policy(lambda *pair: given.append(pair) or 7, observation="cards", prune=True)
    view = Game(LIGHT, 0).view()
    assert agent.act(view) == 7
    np.testing.assert_equal(given, [(view.observation("cards"), view.action_mask(prune=True))])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gredy", {}, "did you mean 'greedy'"),
        ("greedy", {"nodes": 3}, "nodes"),
        ("search", {"nodes": 0}, "nodes must be"),
        ("no/such/run", {}, "does not exist"),
        ("no_such_module:agent", {}, "no module"),
        ("json:nothing", {}, "no function or class 'nothing'"),
        ("builtins:object", {}, "is no agent"),
        (7, {}, "an agent's name"),
    ],
)
def test_make_names_what_is_wrong(name, options, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.make(name, **options)


@pytest.mark.parametrize("env", RULES)
def test_a_model_plays_alike_however_the_cpu_rounds(monkeypatch, env):
    def games():
        played = spider_agents.evaluate("pretrained", env, deals=VALIDATION_DEALS[:4])
        return [played.record(deal) for deal in VALIDATION_DEALS[:4]]

    def rounded_otherwise(*arguments):
        scores, values = forward(*arguments)
        return scores + 1e-6 * (torch.arange(236) % 7), values

    kind = type(spider_agents.load_model("pretrained", env).network)
    expected, forward = games(), kind.forward
    monkeypatch.setattr(kind, "forward", rounded_otherwise)
    assert games() == expected
