"""Games that are played side by side are those that `act` plays one at a time."""

import pickle
import signal
import sys
from pathlib import Path

import minari
import numpy as np
import pytest
from sharing import out_of_band
from tables import ALL_RULES

import spider_agents
from spider_agents import evaluate, from_scores, make
from spider_agents.evaluation.playing import play_deals
from spider_agents.models.model import Model
from spider_agents.models.pretrained import shipped_policy
from spider_agents.players.agent import BatchedAgent
from spider_agents.players.cycle_guard import PATIENCE, CycleGuard
from spider_agents.registry import Recipe
from spider_gym import VALIDATION_DEALS, Game, Rules
from spider_gym.kernels import state_of

DEALS = VALIDATION_DEALS[:6]
MODEL = shipped_policy(Rules())
WEIGHTS = np.random.default_rng(0).integers(9, size=(192, 236))  # Whole numbers have exact sums.

FACTORY = """
import numpy as np
import spider_agents

sizes = []

def noisy(seed):
    rng = np.random.default_rng(seed)
    return spider_agents.from_scores(lambda _, masks: sizes.append(len(masks)) or rng.random(masks.shape))
"""


def linear(observations, masks):
    return observations.round() @ WEIGHTS


def recurrent(observations, masks, states):
    hidden = observations.round() + [np.zeros(192) if state is None else state for state in states]
    return hidden @ WEIGHTS % 17, list(hidden)


AGENTS = {
    "random": lambda: make("random", 3),
    "greedy": lambda: make("greedy"),
    "pretrained": lambda: make("pretrained"),
    "linear": lambda: from_scores(linear, prune=True),
    "recurrent": lambda: from_scores(recurrent, memory=True),
}


class OneAtATime:
    """Hides from `evaluate` what kind of agent this is."""

    def __init__(self, agent):
        self.reset, self.act = agent.reset, agent.act


def games(evaluation):
    return [(row._replace(cpu_seconds=0), evaluation.record(row.deal).actions) for row in evaluation.rows]


@pytest.fixture
def factory(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "factory", raising=False)
    Path("factory.py").write_text(FACTORY)
    return "factory:noisy"


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
@pytest.mark.parametrize("name", AGENTS)
def test_a_batch_plays_the_games_that_act_plays(name, rules):
    deals = DEALS[:2] if name == "pretrained" else DEALS
    alone = evaluate(OneAtATime(AGENTS[name]()), rules, deals=deals)
    assert games(evaluate(AGENTS[name](), rules, deals=deals, batch_size=4)) == games(alone)


def test_a_batched_agent_gets_views_and_so_no_unseen_card_or_deal_number():
    class Spy(BatchedAgent):
        def batch_policy(self, rules, count):
            greedy = make("greedy").batch_policy(rules, count)

            def policy(views, numbers):
                expected = [state_of(twins[number].view().sample(0).view()) for number in numbers]
                np.testing.assert_equal(views, expected)
                for number, action in zip(numbers, actions := greedy(views, numbers), strict=True):
                    if action >= 0:
                        twins[number].step(action)
                return actions

            return policy

    twins = [Game(deal=deal) for deal in DEALS[:3]]
    rows = [row for row, _ in play_deals(Spy(), Rules(), DEALS[:3])]
    assert [row.score for row in rows] == [twin.score for twin in twins]


def test_batch_size_limits_a_factorys_batches(factory):
    for keywords, largest in (({}, 30), ({"batch_size": 4}, 4)):
        evaluate(factory, games=30, time_limit=3, **keywords)
        sizes = sys.modules["factory"].sizes
        assert max(sizes) == largest
        sizes.clear()


@pytest.mark.slow
def test_jobs_change_no_batch(factory):
    one, two, other = (
        games(evaluate(factory, games=25, batch_size=12, time_limit=20, seed=seed, jobs=jobs))
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert one == two != other


@pytest.fixture
def loads(monkeypatch):
    calls, load = [], Model.load
    monkeypatch.setattr(Model, "load", lambda *arguments: calls.append(1) or load(*arguments))
    return calls


@pytest.mark.parametrize("line", ["eval {} --games 30", "dataset {} --root . --episodes 30"])
def test_a_command_loads_its_model_once(cli, loads, line):
    cli(line.format(MODEL), "--batch-size", 10, "--time-limit", 2)
    assert len(loads) == 1


def test_the_jobs_of_a_worker_load_their_model_once(loads):
    sent = pickle.dumps(Recipe.of(MODEL))
    first, second = (pickle.loads(sent).make(seed) for seed in (1, 2))
    assert first is not second
    assert len(loads) == 1


def test_progress_moves_within_a_batch():
    shares = []
    evaluate("greedy", games=100, progress=lambda _, share: shares.append(share))
    assert shares == sorted(set(shares))
    assert (shares[0], shares[-1]) == (0, 1)
    assert len(shares) > 5


def test_ctrl_c_keeps_the_whole_batches():
    def stop(_, share):
        if share > 0.5:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as stopped:
        evaluate("greedy", games=100, batch_size=50, progress=stop)
    assert games(stopped.value.finished) == games(evaluate("greedy", games=50))


def test_a_batch_leaves_the_agents_own_game_alone():
    agent, twin, game = make("greedy"), make("greedy"), Game(deal=DEALS[0])
    for _ in range(30):
        evaluate(agent, deals=DEALS[:1], time_limit=30)
        action = agent.act(game.view())
        assert action == twin.act(game.view())
        game.step(action)


def test_fewer_episodes_and_smaller_batches_give_the_start_of_the_same_dataset(cli):
    def episodes(**keywords):
        folder = spider_agents.make_dataset("greedy", root=".", time_limit=9, force=True, **keywords)
        return [episode.actions.tolist() for episode in minari.MinariDataset(folder / "data")]

    assert episodes(episodes=12)[:11] == episodes(episodes=11, batch_size=3)


def test_an_agent_that_makes_no_progress_resigns():
    played = evaluate(from_scores(lambda _, masks: -np.arange(236.0) * masks), deals=DEALS, time_limit=5000)
    assert {row.ending for row in played.rows} == {"resigned"}
    assert max(row.moves for row in played.rows) >= PATIENCE


@pytest.mark.parametrize("name", ["greedy", "linear", "recurrent"])
def test_an_agent_that_is_pickled_before_each_move_plays_the_same_game(name):
    agent, game, actions = AGENTS[name](), Game(deal=DEALS[0]), []
    while not game.outcome and (action := agent.act(game.view())) is not None:
        actions.append(action)
        game.step(action)
        data, buffers = out_of_band(agent)
        agent = pickle.loads(data, buffers=buffers)
    assert tuple(actions) == evaluate(AGENTS[name](), deals=DEALS[:1]).record(DEALS[0]).actions


def test_the_guard_of_an_old_pickle_remembers_its_moves():
    agent, view = from_scores(linear), Game(deal=DEALS[0]).view()
    first = agent.act(view)
    here, there = map(int, agent._guard._history[0, :, 0])
    second = agent.act(view)
    agent._guard = CycleGuard.restored({"_tried": {here: {here, there}}, "_best": -49, "_idle": 1})
    assert agent.act(view) == second != first
    agent._guard = CycleGuard.restored({"_tried": {}, "_best": -49, "_idle": PATIENCE})
    assert agent.act(view) is None
