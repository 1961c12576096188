"""`evaluate` from games in progress and typed positions."""

from types import SimpleNamespace

import pytest

from spider_agents import difference, evaluate, from_policy, make
from spider_gym import Game, Games, Record, Rules, View

RULES, UNDO = Rules(suits=2, time_limit=40), 235


def begun(deal, moves, rules=RULES):
    game, agent = Game(rules, deal), make("greedy")
    for _ in range(moves):
        game.step(agent.act(game.view()))
    return game


def results(evaluation):
    return [row._replace(cpu_seconds=0) for row in evaluation.rows]


@pytest.fixture
def starts():
    return [begun(deal, moves) for deal, moves in ((3, 0), (3, 12), (5, 20))]


def test_batched_and_single_agents_play_on_from_copies_and_see_only_views(starts):
    greedy, seen = make("greedy"), []
    alone = SimpleNamespace(reset=greedy.reset, act=lambda view: seen.append(view) or greedy.act(view))
    texts = [game.to_text() for game in starts]
    batched, single = evaluate("greedy", starts=Games(starts)), evaluate(alone, starts=starts)
    assert (batched.rules, results(batched)) == (RULES, results(single))
    assert results(batched)[0] == results(evaluate("greedy", RULES, deals=[3]))[0]
    assert [(row.deal, row.ending, row.moves) for row in batched.rows[1:]] == [
        (3, "timeout", 28),
        (5, "timeout", 20),
    ]
    assert [game.to_text() for game in starts] == texts
    assert {type(view) for view in seen} == {View}
    assert batched.summary()["deals"] is None


@pytest.mark.parametrize("agent", ["greedy", "random"])
def test_records_are_named_by_index_and_end_as_the_games_did(starts, agent, tmp_path):
    played = evaluate(agent, starts=[*starts, starts[1].view().to_text()], records=tmp_path)
    for index, row in enumerate(played.rows):
        record = Record.from_text((tmp_path / f"start-{index}.txt").read_text())
        assert record == played.record(index)
        assert (record.ending, record.score, record.illegal) == (row.ending, row.score, ())
    assert (played.record(0).start, played.rows[3].deal) == (3, -1)


def test_a_start_keeps_its_undo_history_and_its_record_begins_after_that_is_used(starts):
    undoing = from_policy(lambda observation, mask: UNDO if mask[UNDO] else None)
    played = evaluate(undoing, starts=[starts[2], starts[2].to_text()], env=RULES)
    assert played.rows[0].undos > played.rows[1].undos == 0
    assert (played.record(0).score, played.record(0).actions) == (played.rows[0].score, ())
    last_second = evaluate(undoing, starts=[begun(5, 39)])
    assert (last_second.rows[0].undos, last_second.record(0).ending) == (1, "timeout")


def test_difference_pairs_equal_starts_only(starts):
    unknown = [starts[1].view().to_text()] * 2
    first = evaluate("greedy", starts=starts + unknown)
    starts[2].observation()
    second = evaluate("random", starts=starts + unknown, seed=4)
    assert difference(first, second)["mean_score"] == pytest.approx(first.mean_score - second.mean_score)
    assert first.record(3).start != first.record(4).start
    for other in ({"deals": [5]}, {"starts": [begun(5, 19)]}, {"starts": [starts[2].to_text()]}):
        with pytest.raises(ValueError, match="did not play the same starts"):
            difference(evaluate("greedy", starts=starts[2:]), evaluate("greedy", RULES, **other))


@pytest.mark.slow
def test_jobs_play_the_same_games(starts):
    alone, shared = (evaluate("random", starts=starts * 4, jobs=jobs) for jobs in (1, 2))
    assert results(alone) == results(shared)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"starts": []}, "starts is empty"),
        ({"starts": Game()}, "must be a list"),
        ({"starts": "pile 0: 5"}, "must be a list"),
        ({"starts": [7]}, "Numbers go in deals"),
        ({"starts": [Game().view()]}, "view.sample"),
        ({"starts": [Game(), "pile 0: 5"]}, "start 1: "),
        ({"starts": [Game(), Game(RULES)]}, "start 1 is a game of SpiderTwoSuit-v0"),
        ({"starts": [Game()], "jokers": 0}, "and not of SpiderLight-v0 with jokers=0"),
        ({"starts": [begun(0, 1, Rules(time_limit=1))]}, "has ended"),
        ({"starts": [Game()], "games": 1}, "not several"),
    ],
)
def test_bad_starts_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        evaluate("greedy", **keywords)
