import csv
import itertools
import json

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from scipy import stats

import spider_agents
from spider_agents.cli.display import progress_display
from spider_agents.evaluation.statistics import mean_interval, paired_rate_interval, rate_interval
from spider_agents.players.scored import best_first
from spider_gym import RULES, VALIDATION_DEALS, Game, Record, Rules

DEALS = VALIDATION_DEALS[:12]

OWN_AGENT = """
import numpy as np
import spider_agents

def first_legal(seed):
    return spider_agents.from_policy(lambda observation, mask: np.argmax(mask))
"""


class Script:
    """Plays these actions in every game, and resigns."""

    def __init__(self, *actions):
        self.actions = actions

    def reset(self):
        self.left = list(self.actions)

    def act(self, view):
        return self.left.pop(0) if self.left else None


def without_times(evaluation):
    return [row._replace(cpu_seconds=0) for row in evaluation.rows]


def test_a_row_counts_what_happened():
    # The joker move turns a card for 20 points, which cannot pay for the undo.
    summary = spider_agents.evaluate(Script(210, 0, 235), games=3).summary()
    assert summary["deals"] == "0:3"
    assert summary["endings"] == {"won": 0, "timeout": 0, "stuck": 0, "resigned": 3}
    assert (summary["mean_score"], summary["joker_rate"], summary["illegal_actions"]) == (20, 1, 6)
    assert (summary["undos_per_game"], summary["moves_per_win"], summary["win_rate"]) == (0, None, 0)


def test_rows_are_the_games_that_the_agent_plays_by_hand():
    evaluation = spider_agents.evaluate("greedy", deals=DEALS[:4], jokers=0)
    for row in evaluation.rows:
        game, agent = Game(Rules(jokers=0), row.deal), spider_agents.make("greedy")
        while not game.outcome and (action := agent.act(game.view())) is not None:
            game.step(action)
        assert (row.score, row.moves, row.won) == (game.score, game.time, game.outcome == 1)
    assert evaluation.summary()["env"] == "SpiderLight-v0 with jokers=0"


def test_undos_and_timeouts_are_counted():
    summary = spider_agents.evaluate("random", deals=DEALS[:3], time_limit=150).summary()
    assert summary["undos_per_game"] > 0
    assert summary["endings"]["timeout"] > 0


@pytest.mark.slow
def test_jobs_change_no_result_and_the_seed_does():
    one, two, other = (
        without_times(spider_agents.evaluate("random", games=25, time_limit=60, seed=seed, jobs=jobs))
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert one == two != other


@pytest.mark.parametrize(("wins", "games"), [(0, 1), (0, 50), (7, 50), (990, 1000), (300, 300)])
def test_the_win_rate_has_wilsons_interval(wins, games):
    expected = stats.binomtest(wins, games).proportion_ci(method="wilson")
    assert rate_interval(wins, games) == pytest.approx(tuple(expected))


def test_paired_and_mean_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        only_first, only_second, _ = rng.multinomial(200, [0.12, 0.04, 0.84])
        low, high = paired_rate_interval(only_first, only_second, 200)
        least, most = mean_interval(rng.normal(3, 2, 60).tolist())
        covered.append([low < 0.08 < high, least < 3 < most])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


def test_only_the_same_deals_can_be_compared():
    first, second = (spider_agents.evaluate(Script(), deals=[deal]) for deal in (1, 2))
    with pytest.raises(ValueError, match="same deals"):
        spider_agents.difference(first, second)


@pytest.mark.parametrize(
    ("agent", "keywords", "message"),
    [
        ("greedy", {"games": 0}, "games must be"),
        ("greedy", {"games": 1, "deals": [1]}, "not both"),
        ("greedy", {"deals": []}, "empty"),
        ("greedy", {"batch_size": 0}, "batch_size must be"),
        ("greedy", {"deals": [-1]}, "a deal must be"),
        ("greedy", {"deals": range(2**53)}, "at most"),
        ("greedy", {"deals": itertools.count()}, "at most"),
        ("greedy", {"env": "SpiderLite-v0"}, "did you mean 'SpiderLight-v0'"),
        ("greedy", {"suit": 2}, "did you mean 'suits'"),
        (Script(), {"jobs": 2}, "need the agent's name"),
        (Script(999), {"games": 1}, "on deal 0: an action must be"),
        (Script, {}, "is no agent"),
    ],
)
def test_bad_input_is_named(agent, keywords, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.evaluate(agent, **keywords)


def test_the_command_prints_json_and_keeps_a_row_for_each_game(cli, tmp_path):
    summary = json.loads(cli("eval greedy --games 5 --json --csv out/games.csv"))
    rows = list(csv.DictReader((tmp_path / "out/games.csv").read_text().splitlines()))
    assert [row["deal"] for row in rows] == list("01234")
    assert summary["games"] == 5
    assert summary["win_rate"] == np.mean([row["ending"] == "won" for row in rows])
    assert summary["mean_score"] == np.mean([int(row["score"]) for row in rows])
    assert summary["win_rate_ci"][0] <= summary["win_rate"] <= summary["win_rate_ci"][1]

    assert "already exists" in cli("eval greedy --games 1 --csv out/games.csv", code=2)
    cli("eval greedy --games 1 --csv out/games.csv --force")
    assert len((tmp_path / "out/games.csv").read_text().splitlines()) == 2


def test_the_command_compares_agents_on_the_same_deals(cli):
    line = "eval search random --nodes 100 --deals 1000000:1000004"
    report = json.loads(cli(line, "--json"))
    (first, second), (difference,) = report["agents"], report["differences"]
    assert first["options"] == {"nodes": 100}
    assert difference["mean_score"] == first["mean_score"] - second["mean_score"] > 0
    assert difference["win_rate"] == first["win_rate"] - second["win_rate"] > 0
    assert "search - random" in cli(line)


def test_the_command_finds_a_factory_in_the_working_folder(cli, tmp_path):
    (tmp_path / "own_agent.py").write_text(OWN_AGENT)
    assert (
        json.loads(cli("eval own_agent:first_legal --games 2 --time-limit 9 --json"))["illegal_actions"] == 0
    )


def test_a_model_under_other_rules_gets_a_note(cli):
    assert "trained on SpiderLight-v0" in cli("eval pretrained --jokers 0 --games 1")
    for env in RULES:
        assert "trained on" not in cli(f"eval pretrained --env {env} --games 1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval greedy --deals 5:5", "--deals takes A:B"),
        ("eval greedy --games 1.5", "not a whole number"),
        ("eval greedy --games 1e999999999", "not a whole number"),
        ("eval greedy --games 1.000", "could be 1 or 1000"),
        ("eval greedy --nodes 5", "for the search agent"),
        ("eval greedy serch", "did you mean 'search'"),
        ("eval greedy --suits 3", "suits must be"),
        ("eval .", "holds no trained model"),
        ("speed --num-envs 0", "num_envs must be"),
    ],
)
def test_the_command_fails_with_the_cause(cli, line, message):
    assert message in cli(line, code=2)


def test_records_replay_to_the_rows_and_replace_nothing_unasked(cli, tmp_path):
    line = "eval random --deals 1000000:1000002 --time-limit 40 --records games"
    summary = json.loads(cli(line, "--json"))
    files = [tmp_path / f"games/deal-{deal}.txt" for deal in DEALS[:2]]
    records = [Record.from_text(file.read_text()) for file in files]
    assert np.mean([record.score for record in records]) == summary["mean_score"]
    assert records[1] == spider_agents.evaluate("random", deals=DEALS[:2], time_limit=40).record(DEALS[1])

    files[0].unlink()
    files[1].write_text("mine")
    assert "already exists" in cli(line, code=2)
    assert (files[0].exists(), files[1].read_text()) == (False, "mine")
    cli(line, "--force")
    assert Record.from_text(files[1].read_text()) == records[1]
    refusal = cli("eval random --games 1 --records", files[1], code=2)
    assert f"{files[1]} is a file, so nothing can be written inside it" in refusal


def test_several_agents_get_a_folder_of_records_each(cli, tmp_path):
    cli("eval random greedy --games 1 --time-limit 9 --records games")
    assert {Record.from_text(file.read_text()).player for file in tmp_path.glob("games/*/deal-0.txt")} == {
        "random",
        "greedy",
    }


def test_a_record_keeps_illegal_actions_and_the_resignation():
    evaluation = spider_agents.evaluate(Script(210, 0), deals=[DEALS[0]])
    record = evaluation.record(DEALS[0])
    assert (record.actions, record.illegal, record.ending) == ((210, 0), (1,), "resigned")
    with pytest.raises(ValueError, match="did not play deal 5"):
        evaluation.record(5)


@pytest.mark.parametrize("player", ["agent", "scores", "solver"])
def test_compiling_is_not_counted_as_playing(monkeypatch, player):
    now, calls = [0.0], []
    monkeypatch.setattr("time.process_time", lambda: now[0])

    def compiles(answer):
        calls.append(answer)
        now[0] += 2
        with global_compiler_lock, global_compiler_lock:
            now[0] += 100
        return answer

    class Compiles(Script):
        def act(self, view):
            return compiles(None)

    if player == "solver":
        monkeypatch.setattr(
            "spider_agents.evaluation.ceiling.solve",
            lambda game, **limits: compiles(spider_agents.solve(game, **limits)),
        )
        summary = spider_agents.solve_deals(deals=DEALS[:1], nodes=10)
    else:
        agent = (
            Compiles() if player == "agent" else spider_agents.from_scores(lambda _, masks: compiles(masks))
        )
        summary = spider_agents.evaluate(agent, deals=DEALS[:1], time_limit=9).summary()
    assert calls
    assert summary["cpu_seconds_per_game"] == pytest.approx(2 * len(calls))


def test_an_agent_from_scores_plays_its_best_legal_action():
    weights = np.random.default_rng(0).integers(9, size=(192, 236))
    agent = spider_agents.from_scores(lambda seen, masks: np.where(masks, seen.round() @ weights, np.nan))
    played = spider_agents.evaluate(agent, deals=DEALS[:4], time_limit=150)
    view = Game(Rules(time_limit=150), DEALS[0]).view()
    best = max(view.legal_actions(), key=lambda action: view.observation().round() @ weights[:, action])
    assert played.record(DEALS[0]).actions[0] == best
    assert not any(played.record(deal).illegal for deal in DEALS[:4])


@pytest.mark.parametrize(
    ("scores", "message"), [(lambda _, masks: masks[0], "shape"), (lambda _, masks: masks * np.nan, "NaN")]
)
def test_bad_scores_are_named(scores, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.evaluate(spider_agents.from_scores(scores), games=1)


def test_progress_lines_tell_the_time_left_without_the_start_up(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with progress_display() as progress:
        for now[0], share in ((1, 0), (20, 0.001), (40, 0.251), (41, 1), (42, 0), (43, 0.5), (63, 0.6)):
            progress("working", share)
    assert capsys.readouterr().err.splitlines() == [
        "  0% working",
        " 25% working, about 0:01:00 left",
        " 60% working, about 0:01:20 left",
    ]


def test_options_take_a_float_that_is_whole(cli):
    assert json.loads(cli("solve --games 1e0 --nodes 2E1 --jobs 1.0 --json"))["nodes"] == 20
    assert (
        json.loads(cli("eval random --deals 1e6:1_000_002 --time-limit 5.0 --json"))["deals"]
        == "1000000:1000002"
    )


@pytest.mark.parametrize(
    "line", ["speed --num-envs 65536", "eval random --jobs 100", "solve --games 99 --jobs 99"]
)
def test_work_that_cannot_fit_in_memory_is_refused(cli, monkeypatch, line):
    monkeypatch.setattr("spider_gym.support.memory.memory_limit", lambda: 2e9)
    assert "GB of memory" in cli(line, code=2)


def test_running_out_of_memory_gets_a_sentence(cli, monkeypatch):
    monkeypatch.setattr("spider_agents.solve", lambda game, **limits: np.empty(2**60, np.uint8))
    assert "error: out of memory" in cli("solve --deal 0", code=2)


def test_scores_tie_as_a_models_do():
    def first_action(scores):
        return spider_agents.from_scores(lambda _, masks: scores[None]).act(view)

    view, rounding = Game(deal=DEALS[0]).view(), np.arange(236) * 1e-9
    lowest, *_, highest = view.legal_actions()
    assert first_action(1 + rounding) == lowest
    for penalty in (-1e9, -np.inf):
        assert first_action(np.where(np.arange(236) == lowest, penalty, np.arange(236.0))) == highest


def test_a_long_row_of_near_ties_does_not_reach_its_worst():
    assert best_first(1000 + np.arange(200) * 6e-4)[:4].tolist() == [198, 199, 196, 197]
