"""These tests cover `hint`, the search agent's plan for a typed position."""

import io
import json
import re
from pathlib import Path

import pytest
from driver import games
from hypothesis import given
from tables import CLASSIC, FOUR_SUIT, TWO_SUIT, dead_end, endgame, run
from typists import counted_from_one

from spider_agents import hint, make
from spider_gym import Game

START = Game(deal=1_000_000)
TYPED = START.view().to_text()


def unseen(game):
    return game.view().to_text().count("?")


@given(games())
def test_the_plan_is_what_search_plays_up_to_the_next_new_card(game):
    advice, agent, hidden = hint(game, nodes=60), make("search", nodes=60), unseen(game)
    for action, words in zip(advice.actions, advice.moves, strict=True):
        assert unseen(game) == hidden
        assert (action, words) == (agent.act(game.view()), game.describe(action))
        assert not game.step(action).illegal
    assert (advice.leads_to == "new card") == (unseen(game) < hidden)


@given(games())
def test_unseen_cards_change_nothing(game):
    view = game.view()
    texts = view.to_text(), game.to_text(), view.sample(1).to_text()
    assert len({hint(text, game.rules, nodes=60) for text in texts}) == 1


def test_it_answers_in_the_numbering_of_the_position():
    ours, theirs = hint(TYPED), hint(counted_from_one(TYPED))
    assert theirs.actions == ours.actions
    assert theirs.moves == tuple(map(counted_from_one, ours.moves)) != ours.moves
    assert theirs.note == counted_from_one(ours.note) != ours.note
    assert "from 1 on the left to 10, and packets from 1 to 5" in str(theirs)
    assert "from 0 on the left to 9, and packets from 0 to 4" in str(ours)


def test_a_win_is_shown_to_its_end():
    advice = hint(endgame(run(13, 3), "2", "A").to_text())
    assert (len(advice.moves), advice.leads_to) == (2, "win")


@pytest.mark.parametrize(
    ("game", "leads_to", "note"),
    [
        (endgame(), "ended", "The game is won"),
        (endgame(run(13, 2), "A", time=600), "ended", "--time-limit"),
        (endgame("K", "Q", "J", packets={0: "A [2] [3] [4] [5] [6] [7] [8] [9] [10]"}), "resign", "only 3"),
        (endgame(run(13, 3), "2", "A", time=599), "resign", "(?s)Legal moves:.*2 from pile 1 to pile 0"),
    ],
)
def test_where_search_has_no_plan_it_says_why(game, leads_to, note):
    advice = hint(game.to_text(), nodes=100)
    assert (advice.leads_to, advice.summary()["move"]) == (leads_to, None)
    assert re.search(note, advice.note)


def test_a_stuck_position_is_told_to_undo():
    game = dead_end()
    game.step(1)
    assert "stuck" in hint(game.to_text(), CLASSIC).note


def test_a_game_brings_its_own_rules():
    with pytest.raises(ValueError, match="has its own rules"):
        hint(START, suits=2)


def test_the_command(cli, monkeypatch):
    Path("table.txt").write_text(TYPED, "utf-16")
    best = hint(TYPED)
    assert cli("hint table.txt").startswith(f"Best move: {best.moves[0]}\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TYPED.encode())))
    assert json.loads(cli("hint - --json"))["action"] == best.actions[0]
    assert cli("hint table.txt --nodes 0", code=2).startswith("spider-gym: error: nodes must be")
    assert "No such file" in cli("hint other.txt", code=2)
    assert "directory" in cli("hint .", code=2)


@pytest.mark.parametrize("command", ["hint", "solve --position"])
@pytest.mark.parametrize(("rules", "env"), [(TWO_SUIT, "Two"), (FOUR_SUIT, "Four"), (CLASSIC, "Classic")])
def test_a_position_for_other_rules_is_told_the_flag(cli, command, rules, env):
    Path("table.txt").write_text(Game(rules, 1_000_000).view().to_text())
    assert f"reads with --env Spider{env}" in cli(f"{command} table.txt", code=2)


@pytest.mark.slow
def test_solve_answers_in_the_numbering_of_the_position(cli):
    Path("table.txt").write_text(counted_from_one(endgame(run(13, 2), "A").to_text()))
    Path("ours.txt").write_text(endgame(run(13, 2), "A").to_text())
    ours, theirs = (json.loads(cli(f"solve --json --position {name}")) for name in ("ours.txt", "table.txt"))
    assert theirs["moves"] == list(map(counted_from_one, ours["moves"])) != ours["moves"]


class Endless(io.RawIOBase):
    given = 0

    def readable(self):
        return True

    def readinto(self, buffer):
        self.given += len(buffer)
        assert self.given < 20_000_000, "the reader does not stop"
        return len(buffer)


@pytest.mark.parametrize("command", ["hint", "solve --position", "replay"])
def test_endless_input_is_refused(cli, monkeypatch, command):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    assert "standard input: too long" in cli(f"{command} -", code=2)
