"""Language models as agents, and agents' games as chat examples."""

import json
import pickle
import sys
from itertools import groupby
from pathlib import Path
from threading import Barrier, Event, current_thread, main_thread

import gymnasium
import pytest
from patience import PATIENCE

import spider_agents
from spider_agents import difference, evaluate, from_chat
from spider_agents.evaluation.results import rows_as_csv, rows_in_csv
from spider_gym import TRAINING_DEALS, Game, Rules
from spider_gym.wrappers import TextEnv

DEALS = range(1_000_000, 1_000_006)
SAMPLE = Path(__file__).parents[1] / "samples/chat-format-1.jsonl"


def first_move(messages):
    return "Move: " + messages[-1]["content"].split("legal moves: ")[1].split(",")[0]


def erratic(messages):
    """Of three replies, one is legal, one illegal and one unreadable."""
    left = int(messages[-1]["content"].split("seconds left ")[1].split(",")[0])
    return [first_move(messages), "pile 4 to pile 4", "Hello"][left % 3]


def without_times(evaluation):
    return [row._replace(cpu_seconds=0) for row in evaluation.rows]


def opening(deal):
    """Return a test for the messages of this deal's first move."""
    table = TextEnv(gymnasium.make("SpiderLight-v0")).reset(options={"deal": deal})[0].split("score")[0]
    return lambda messages: messages[1]["content"].startswith(table)


@pytest.mark.parametrize("legal_moves", [True, False])
def test_the_function_gets_what_the_text_env_shows(legal_moves):
    env = TextEnv(gymnasium.make("SpiderTwoSuit-v0", time_limit=6), legal_moves)
    observation, _ = env.reset(options={"deal": DEALS[0]})
    replies = iter(["deal packet 1", "?", "deal packet 1", "pile 12 to joker", "pile 2 to joker", "undo"])

    def function(messages):
        nonlocal observation
        assert messages == [
            {"role": "system", "content": env.system_prompt},
            {"role": "user", "content": observation},
        ]
        observation = env.step(reply := next(replies))[0]
        return reply

    played = evaluate(from_chat(function, legal_moves=legal_moves), env.unwrapped.game.rules, deals=DEALS[:1])
    assert list(played.record(DEALS[0]).games())[-1].to_text() == env.unwrapped.game.to_text()


@pytest.mark.parametrize("concurrency", [1, 4])
def test_results_count_replies_and_can_be_replayed_and_compared(concurrency, tmp_path):
    agent = from_chat(erratic, concurrency=concurrency)
    played = evaluate(agent, deals=DEALS, time_limit=9, records=tmp_path)
    assert [row.deal for row in played.rows] == list(DEALS)
    assert (played.summary()["illegal_actions"], played.summary()["unreadable_replies"]) == (36, 18)
    assert [row.unreadable_replies for row in rows_in_csv(rows_as_csv([played]))] == [3] * 6
    assert spider_agents.replay(tmp_path / f"deal-{DEALS[2]}.txt").summary()["illegal_actions"] == 6
    assert difference(played, evaluate("greedy", deals=DEALS, time_limit=9))["mean_score"] < 0
    assert without_times(played) == without_times(evaluate(from_chat(erratic), deals=DEALS, time_limit=9))


def test_a_model_that_repeats_an_illegal_move_is_asked_ten_times():
    threads = []
    played = evaluate(from_chat(lambda messages: threads.append(current_thread()) or "undo"), games=2)
    assert threads == [main_thread()] * 20
    assert [(row.ending, row.illegal_actions) for row in played.rows] == [("resigned", 10)] * 2


def test_as_many_games_as_asked_wait_at_once():
    barrier, threads = Barrier(3, timeout=PATIENCE), set()

    def function(messages):
        threads.add(current_thread())
        barrier.wait()
        return first_move(messages)

    assert evaluate(from_chat(function, concurrency=3), deals=DEALS, time_limit=4).games == 6
    assert len(threads) == 3


@pytest.mark.parametrize("failure", [ConnectionError("503"), None])
@pytest.mark.parametrize("from_starts", [False, True])
def test_a_failed_game_is_not_scored_and_those_in_progress_are_finished(
    failure, from_starts, tmp_path, monkeypatch
):
    barrier, failed, fails = Barrier(3, timeout=PATIENCE), Event(), opening(DEALS[1])
    monkeypatch.setattr("spider_agents.evaluation.chat_games.notify", lambda message: failed.set())

    def function(messages):
        if "seconds left 4," in messages[1]["content"]:
            barrier.wait()
        if not fails(messages):
            assert failed.wait(PATIENCE)
            return first_move(messages)
        if failure:
            raise failure

    starts = [Game(Rules(time_limit=4), deal) for deal in DEALS]
    given = {"starts": starts} if from_starts else {"deals": DEALS, "time_limit": 4}
    with pytest.raises((ConnectionError, ValueError), match=r"503|must be a string") as stop:
        evaluate(from_chat(function, concurrency=3), records=tmp_path, **given)
    finished = stop.value.finished
    assert [(row.deal, row.ending) for row in finished.rows] == [(DEALS[0], "timeout"), (DEALS[2], "timeout")]
    assert finished.notes[0] == "stopped after 2 of 6 games"
    assert finished.record(1 if from_starts else DEALS[2]).start == DEALS[2]
    assert sorted(file.stem[-1] for file in tmp_path.iterdir()) == ["0", "2"]


def test_ctrl_c_keeps_the_finished_games_and_neither_waits_nor_asks_again():
    slow, stuck, release, threads, calls = opening(DEALS[0]), Event(), Event(), set(), []

    def function(messages):
        if slow(messages):
            threads.add(current_thread())
            stuck.set()
            assert release.wait(PATIENCE)
        assert stuck.wait(PATIENCE)
        calls.append(current_thread())
        return first_move(messages)

    def progress(activity, share):
        if share:
            raise KeyboardInterrupt

    deals = range(DEALS[0], DEALS[0] + 11)
    with pytest.raises(KeyboardInterrupt) as stop:
        evaluate(from_chat(function, concurrency=2), deals=deals, time_limit=3, progress=progress)
    assert [row.deal for row in stop.value.finished.rows] == list(deals[1:])
    assert "no fair sample" in stop.value.finished.notes[1]
    release.set()
    (thread,) = threads
    thread.join()
    assert calls.count(thread) == 1


@pytest.fixture
def failing(cli, tmp_path):
    """The factory `failing:agent`, whose server fails in the third game of three seconds."""
    (tmp_path / "failing.py").write_text(
        "import spider_agents\n"
        "replies = ['?', 'deal packet 0', 'undo'] * 2\n"
        "def reply(messages):\n"
        "    if not replies: raise ConnectionError('the server is down')\n"
        "    return replies.pop()\n"
        "def agent(): return spider_agents.from_chat(reply)\n"
    )
    yield
    sys.modules.pop("failing", None)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_command_keeps_the_games_before_an_error_whatever_the_jobs(cli, failing, jobs):
    errors = cli(f"eval failing:agent --games 30 --time-limit 3 --csv games.csv --jobs {jobs}", code=2)
    assert "Stopped after 2 games" in errors
    assert "the server is down" in errors
    assert [row.unreadable_replies for row in rows_in_csv(Path("games.csv").read_text())] == [1, 1]


def test_the_table_has_a_row_for_unreadable_replies_if_there_were_any(cli, failing):
    table = cli("eval failing:agent greedy --games 2 --time-limit 3")
    assert ["unreadable", "replies", "2", "0"] in map(str.split, table.splitlines())
    assert "unreadable" not in cli("eval greedy --games 2 --time-limit 3")


def test_an_agent_is_pickled_with_its_game_by_a_public_name():
    agent, game = from_chat(erratic, concurrency=5), Game(deal=DEALS[0])
    for _ in range(3):
        game.step(agent.act(game.view()))
    assert b"players" not in pickle.dumps(agent)
    assert vars(pickle.loads(pickle.dumps(agent))) == vars(agent)


@pytest.mark.parametrize(
    "arguments", [{"function": "gpt"}, {"concurrency": 0}, {"concurrency": 2.5}, {"legal_moves": "no"}]
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        from_chat(**{"function": first_move} | arguments)


def replayed(file, **rules):
    """Check each example against `TextEnv`, and return the lines."""
    lines = [json.loads(line) for line in Path(file).read_text().splitlines()]
    for deal, examples in groupby(lines, lambda line: line["deal"]):
        assert deal in TRAINING_DEALS
        env = TextEnv(gymnasium.make("SpiderLight-v0", **rules))
        observation, info = env.reset(options={"deal": deal})
        for example in examples:
            assert [message["role"] for message in example["messages"]] == ["system", "user", "assistant"]
            system, user, reply = (message["content"] for message in example["messages"])
            assert (system, user) == (env.system_prompt, observation)
            observation, *_, info = env.step(reply)
            assert not info["illegal"]
        assert example["won"] == info["is_success"]
    return lines


def test_chat_examples_are_the_agents_games_as_the_text_env_shows_them(cli):
    assert cli("dataset greedy --chat games.jsonl --episodes 3 --seed 4") == "Wrote games.jsonl\n"
    lines = replayed("games.jsonl")
    played = evaluate("greedy", deals=dict.fromkeys(line["deal"] for line in lines))
    assert (played.games, sum(row.moves for row in played.rows)) == (3, len(lines))
    assert any(line["won"] for line in lines)
    assert "already exists" in cli("dataset greedy --chat games.jsonl", code=2)
    assert "not for --chat" in cli("dataset greedy --chat other.jsonl --reward win", code=2)
    cli("dataset greedy --chat games.jsonl --episodes 1 --seed 5 --force")
    assert replayed("games.jsonl")[0]["deal"] != lines[0]["deal"]


def test_the_sample_of_format_1_is_what_the_text_env_still_shows():
    assert [line["format"] for line in replayed(SAMPLE, time_limit=3)] == [1] * 3


def test_a_stopped_dataset_keeps_its_games_without_illegal_moves_and_replaces_nothing(cli, failing):
    Path("games.jsonl").write_text("mine")
    assert "games-2.jsonl" in cli("dataset failing:agent --chat games.jsonl --time-limit 3 --force", code=2)
    assert Path("games.jsonl").read_text() == "mine"
    lines = map(json.loads, Path("games-2.jsonl").read_text().splitlines())
    assert [line["messages"][2]["content"] for line in lines] == ["Move: deal packet 0"] * 2


def test_chat_examples_can_leave_the_legal_moves_out(cli):
    cli("dataset random --episodes 1 --no-legal-moves --time-limit 5 --chat", file := Path("a.jsonl"))
    assert "is for --chat" in cli("dataset random --no-legal-moves", code=2)
    assert (file.read_text().count("\n"), file.read_text().count("legal moves")) == (5, 0)
