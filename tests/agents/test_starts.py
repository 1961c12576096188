"""Where training games start: pools of deals, an algorithm's own choice, and level replay."""

import inspect
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import spider_agents
from spider_agents import A2C, train
from spider_agents.algorithms import make_settings
from spider_agents.baselines.late_starts import LateStarts, late_position
from spider_agents.baselines.level_replay import LevelReplay
from spider_agents.benchmarking.plan import make_plan
from spider_agents.benchmarking.reports.sources import published_beside, read_source
from spider_agents.training.learner import Learner
from spider_agents.training.run_folder import RunFolder
from spider_gym import TRAINING_DEALS, Game, Outcome, Rules

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")

FIRST, RULES = TRAINING_DEALS[0], Rules(time_limit=3)
SMALL = {"algo": "a2c", "num_envs": 4, "rollout_steps": 4, "width": 8, "time_limit": 3}
RUN = SMALL | {"steps": 96, "eval_games": 0}
REPLAY = {"algo": "spider_agents.baselines.level_replay:LevelReplay", "batch_size": 16}
QUICK = {"envs": "SpiderLight-v0", "steps": 64, "seeds": 1, "games": 2, "curve_games": 1, "curve_points": 1}
QUICK |= {"references": "none"}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("spider_agents.training.loop.sb3_archive", lambda *arguments: b"")
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def envs(**changes):
    return Learner(make_settings(SMALL | changes)).algorithm.games


def play(games, steps=1):
    return [games.step(games.masks.int().argmax(1)) for _ in range(steps)][-1]


def played_on(game, moves=1):
    for _ in range(moves):
        game.step(game.legal_actions()[0])
    return game


def test_an_algorithm_sees_each_deal_and_the_games_that_end():
    games = envs()
    deals = games.deals.tolist()
    assert deals == [games.game(i).deal for i in range(4)]
    twins = [Game(RULES, deal) for deal in deals]
    for _ in range(3):
        assert not games.ended
        actions = games.masks.int().argmax(1)
        games.step(actions)
        for twin, action in zip(twins, actions.tolist(), strict=True):
            twin.step(action)
    assert games.ended == [(i, twin.deal, twin.score, Outcome.TIMEOUT) for i, twin in enumerate(twins)]
    assert not set(deals) & set(games.deals.tolist())
    play(games)
    assert not games.ended


@pytest.mark.parametrize("critic", ["ordinary", "privileged"])
def test_a_game_without_a_move_is_replaced_at_once_and_held_tensors_stay(critic):
    games, kept = envs(critic=critic), played_on(Game(RULES, FIRST + 1))
    held, before, expected = games.observations, games.observations.clone(), kept.observation()
    games.set_start(0, torch.tensor(FIRST))
    games.set_start(-1, kept)
    played_on(kept)
    assert np.array_equal(games.observations[0, :192], Game(RULES, FIRST).observation())
    assert np.array_equal(games.observations[3, :192], expected)
    assert games.deals[[0, 3]].tolist() == [FIRST, FIRST + 1]
    assert games.starts.all()
    assert games.game(3).undos == 1
    assert torch.equal(held, before)
    assert torch.equal(games.observations[1:3], before[1:3])


@pytest.mark.parametrize("moves", [0, 1])
def test_a_start_waits_for_a_game_in_progress_or_one_whose_action_was_chosen(moves):
    games = envs()
    deal = games.deals[1].item()
    if moves:
        play(games)
    actions = games.masks.int().argmax(1)
    games.set_start(1, FIRST)
    games.step(actions)
    last = play(games, 2 - moves)
    assert games.ended[1].deal == deal
    assert (games.deals[1], games.starts[1], games.game(1).time) == (FIRST, True, 0)
    assert not torch.equal(last.next_observations[1], games.observations[1])
    play(games, 3)
    assert games.deals[1] != FIRST


@pytest.mark.parametrize(
    ("start", "changes", "message"),
    [
        (7, {}, "7 is a test deal"),
        (Game(RULES, 7), {}, "7 is a test deal"),
        (1_000_000, {}, "is a validation deal"),
        (-1, {}, "a deal must be an integer"),
        (Game(Rules(), FIRST), {}, "this run plays SpiderLight-v0 with time_limit=3"),
        (played_on(Game(RULES, FIRST), 3), {}, "has ended"),
        (Game(RULES, FIRST).view(), {}, "view.sample"),
        (FIRST + 2, {"deals": 2}, "not in this run's pool"),
        (Game(RULES, FIRST + 1), {"deals": [FIRST, FIRST + 2]}, "not in this run's pool"),
        (FIRST + 1, {"curriculum": {0: {"deals": 1}}}, "not in this run's pool"),
        (Game(RULES, FIRST).view().sample(0), {"deals": 2}, "is of no deal"),
    ],
)
def test_a_bad_start_is_refused(start, changes, message):
    with pytest.raises(ValueError, match=message):
        envs(**changes).set_start(0, start)


def test_a_start_may_be_of_any_stage_and_a_deal_gets_the_rules_of_its_time():
    learner = Learner(make_settings(SMALL | {"deals": 1, "curriculum": {0.5: {"suits": 2, "deals": 9}}}))
    games = learner.algorithm.games
    play(games)
    games.set_start(0, FIRST + 8)
    learner.enter_stage(1)
    games.set_start(1, games.game(1))
    play(games, 2)
    assert [(game.deal, game.rules.suits) for game in map(games.game, (0, 1))] == [(FIRST + 8, 2), (FIRST, 1)]
    with pytest.raises(ValueError, match="index must be an integer from -4 to 3"):
        games.set_start(4, FIRST)


class Chooser(A2C):
    """It leaves deals, copies and ended games for the update after a checkpoint."""

    def setup(self):
        super().setup()
        self.games.set_start(3, FIRST)
        self.count = 0

    def step(self):
        self.count += 1 + sum(game.deal % 5 for game in self.games.ended)
        step = super().step()
        self.games.set_start(0, FIRST + self.count)
        self.games.set_start(1, self.kept if self.count % 2 and self.steps else FIRST)
        self.games.set_start(2, self.games.game(3))
        self.kept = self.games.game(0)
        return step


@pytest.mark.parametrize(
    "changes",
    [{"algo": Chooser}, REPLAY, {"algo": LateStarts, "batch_size": 16}],
    ids=["copies", "level replay", "late starts"],
)
def test_chosen_starts_are_logged_and_resume_exactly(changes):
    train("whole", **RUN | changes)
    while "stopped_early" in train("cut", **RUN | changes, resume=True, callback=lambda row: False):
        pass
    assert Path("cut/policy.safetensors").read_bytes() == Path("whole/policy.safetensors").read_bytes()
    whole, cut = ([row["games"] for row in RunFolder(name).read_log()] for name in ("whole", "cut"))
    assert whole == cut
    assert sum(whole) >= 96 // 3


def test_level_replay_goes_back_to_the_deals_with_the_largest_errors():
    class Surprised(LevelReplay):
        def step(self):
            step = super().step()
            step.rewards += 100 * (step.deals == FIRST + 5)
            return step

    settings = make_settings(SMALL | REPLAY | {"deals": 8, "num_envs": 32, "replay_rate": 0.9})
    learner, dealt = Learner(settings), Counter()
    learner.algorithm.__class__ = Surprised
    for _ in range(4):  # Later, the value has risen so far that the other deals are the surprise.
        learner.update(0)
        dealt.update(learner.algorithm.games.deals.tolist())
    assert next(iter(learner.algorithm.levels)) == FIRST + 5
    assert dealt[FIRST + 5] > dealt.total() / 3
    assert len(Path(inspect.getfile(LevelReplay)).read_text().splitlines()) <= 50


@pytest.mark.parametrize("rules", [Rules(), Rules(suits=2), Rules(suits=4, jokers=0, open_stock=False)])
@pytest.mark.parametrize("runs", range(1, 9))
def test_a_late_start_has_the_cards_of_the_runs_that_are_left(rules, runs):
    game = late_position(rules, runs)
    assert sum(map(len, (*game.piles, *game.packets))) == 13 * runs
    assert len(game.foundations) == 8 - runs
    assert max(map(len, game.piles)) - min(map(len, game.piles)) <= 1


@pytest.mark.parametrize(("share_done", "late"), [(0, 4), (1, 0)])
def test_late_starts_give_way_to_whole_deals(share_done, late):
    settings = make_settings(SMALL | {"algo": LateStarts, "batch_size": 16, "late_rate": 1.0})
    algorithm = Learner(settings).algorithm
    algorithm.share_done = share_done
    for _ in range(3):
        algorithm.step()
    assert sum(bool(algorithm.games.game(i).foundations) for i in range(4)) == late


@pytest.mark.parametrize(
    ("deals", "stored", "pool"),
    [
        (np.array([FIRST + 9, FIRST, FIRST + 9]), [FIRST + 9, FIRST, FIRST + 9], [FIRST + 9, FIRST]),
        (range(FIRST + 5, FIRST + 7), f"{FIRST + 5}:{FIRST + 7}", [FIRST + 5, FIRST + 6]),
        (range(FIRST, FIRST + 4, 2), [FIRST, FIRST + 2], [FIRST, FIRST + 2]),
    ],
)
def test_a_pool_may_be_a_list_or_a_range(deals, stored, pool):
    games = envs(deals=deals, num_envs=64)
    assert set(games.deals.tolist()) == set(pool)
    result = train("run", **RUN | {"steps": 16, "eval_games": 3}, deals=deals)
    assert json.loads(Path("run/settings.json").read_text())["settings"]["deals"] == stored
    again = spider_agents.evaluate("run", deals=pool).summary()
    assert (result["pool"]["deals"], result["pool"]["mean_score"]) == (again["deals"], again["mean_score"])
    assert train("run", resume=True, deals=deals, steps=32, eval_games=0)["steps"] == 32


def test_a_stage_sets_the_pool_and_the_result_has_the_one_reached(cli):
    curriculum = {"0": {"deals": [FIRST + 50]}, "0.3": {"deals": f"{FIRST + 7}:{FIRST + 9}"}, "0.6": {}}
    learner = Learner(make_settings(SMALL | {"deals": 1, "num_envs": 32, "curriculum": curriculum}))
    for share, pool in ((0, {50}), (0.3, {7, 8}), (0.6, {0})):
        learner.update(share)
        assert set((learner.algorithm.games.deals - FIRST).tolist()) == pool
    settings = RUN | {"eval_games": 2, "curriculum": curriculum}
    stopped = train("run", **settings, callback=lambda row: row["stage"] < 2)
    assert stopped["pool"]["deals"] == f"{FIRST + 7}:{FIRST + 9}"
    assert "pool" not in json.loads(cli("train --out run --resume --json"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("deals=[]", "deals is empty"),
        ("deals=0:100", "0 is a test deal"),
        (f"deals={FIRST}:{FIRST}", "deals is empty"),
        ("deals=many", "a count, a list of deals, or a range"),
        ('curriculum={"0":{"deals":[1000000]}}', "is a validation deal"),
        ('curriculum={"0":{"deal":3}}', "did you mean 'deals'"),
    ],
)
def test_a_bad_pool_is_refused(cli, setting, message):
    assert message in cli("train --out run --steps 1 --set", setting, code=2)


def uses_its_deals(env, steps, seed, deals):
    assert deals == range(FIRST + 3, FIRST + 5)
    yield steps, spider_agents.from_scores(lambda observations, masks: masks * 1.0)


def test_a_benchmark_takes_pools_and_level_replay():
    sweep = [
        SMALL | REPLAY | {"deals": [[FIRST + 4, FIRST + 1]]},
        SMALL | {"curriculum": {"0.5": {"deals": range(FIRST + 8, FIRST + 10)}}},
        {"algo": uses_its_deals, "deals": range(FIRST + 3, FIRST + 5)},
    ]
    assert not spider_agents.benchmark("out", sweep=sweep, **QUICK).failures
    pools = [json.loads(file.read_text())["pool"]["deals"] for file in Path("out").rglob("result.json")]
    expected = [[FIRST + 4, FIRST + 1], f"{FIRST + 8}:{FIRST + 10}", f"{FIRST + 3}:{FIRST + 5}"]
    assert sorted(pools, key=str) == sorted(expected, key=str)
    for deals, message in (([FIRST, FIRST + 1], "a list in a list"), ([[3]], "3 is a test deal")):
        with pytest.raises(ValueError, match=message):
            make_plan({"sweep": {"algo": uses_its_deals, "deals": deals}})


class Widening(A2C):
    defaults = {"curriculum": {"0.5": {"deals": None}}}  # noqa: RUF012


def test_no_curriculum_leaves_the_pool_of_the_generalisation_track():
    def plan(deals):
        sweep = {"algo": "ppo", "deals": 100, "curriculum": {"0": {"deals": deals}, "0.5": {}}}
        return make_plan({"track": "generalisation", "sweep": sweep})

    assert [len(plan(deals).entries) for deals in (10, [FIRST + 99])] == [1, 1]
    for deals in (101, None, [FIRST + 100], range(FIRST + 50, FIRST + 150)):
        with pytest.raises(ValueError, match="has deals outside its pool"):
            plan(deals)
    with pytest.raises(ValueError, match="has deals outside its pool"):
        make_plan({"track": "generalisation", "algos": Widening})

    spider_agents.benchmark("out", sweep=SMALL | {"algo": Widening, "deals": 1}, **QUICK)
    with pytest.raises(ValueError, match="has deals outside its pool"):
        published_beside([read_source(Path("out"), "mine")], "generalisation")
