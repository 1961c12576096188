"""Game records: what is written, what is forgiven, and how a bad one is refused."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from driver import games, script
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import ALL_RULES, CLASSIC, LIGHT, endgame, run, table
from typists import HABITS, counted_from_one, mangled

from spider_gym import Game, Record, Rules, action_to_words, words_to_action
from spider_gym.engine.state import MAX_TIME_LIMIT
from spider_gym.text.lexer import MAX_LINES
from spider_gym.text.records import MAX_RECORD_SIZE

SAMPLES = Path(__file__).parents[1] / "samples" / "records"
DEAL = (SAMPLES / "format-1-deal.txt").read_text(encoding="utf-8")
POSITION = (SAMPLES / "format-1-position.txt").read_text(encoding="utf-8")
NAMELESS = {name: re.sub("player:.*\n", "", text) for name, text in (("deal", DEAL), ("position", POSITION))}


def test_the_samples_of_format_1_keep_their_meaning():
    won, resigned = Record.from_text(DEAL), Record.from_text(POSITION)
    assert (won.rules, won.start, won.player) == (LIGHT, 1_000_002, "pretrained")
    assert (won.ending, won.score, len(won.actions), won.illegal) == ("won", 5430, 100, ())
    assert (resigned.rules, resigned.player) == (Rules(undo_depth=3, time_limit=900), "Zoë, table #2")
    assert (resigned.ending, resigned.score, resigned.illegal) == ("resigned", 1190, (2,))
    assert resigned.actions == (9, 235, 70, 123, 36, 234)
    assert (won.to_text(), resigned.to_text()) == (DEAL, POSITION)


@given(st.sampled_from(list(ALL_RULES.values())), st.integers(0, 2**53 - 1), st.booleans(), st.booleans())
def test_text_round_trip(rules, deal, as_position, resigned):
    game = Game(rules, deal)
    actions = script(game, deal, deal % 90)
    record = Record(rules, game.to_text() if as_position else deal, actions, resigned=resigned)
    read = Record.from_text(record.to_text())
    assert read == record == pickle.loads(pickle.dumps(record))

    first, *later = read.games()
    assert first.to_text() == game.to_text()
    for number, (action, replayed) in enumerate(zip(actions, later, strict=True)):
        assert game.step(action).illegal == (number in read.illegal)
        assert replayed.to_text() == game.to_text()
    assert read.score == game.score


@settings(max_examples=150)
@given(st.text(st.characters() | st.sampled_from('#":,\\ \n\uff03\uff1a\ud800'), min_size=1))
def test_any_name_comes_back(name):
    assert Record.from_text(Record(LIGHT, 7, player=name).to_text().encode()).player == name


def test_how_a_record_ends():
    almost = endgame(run(13, 2), "A").to_text()
    assert Record(LIGHT, almost).ending == "unfinished"
    assert Record(LIGHT, almost, resigned=True).ending == "resigned"
    assert Record(LIGHT, almost, [10], resigned=True).ending == "won"
    assert Record(Rules(time_limit=2), 7, np.zeros(2, int)).ending == "timeout"


def test_the_longest_game_fits_the_size_limits():
    longest = max(len(action_to_words(action)) for action in range(236)) + len("100000.  (illegal)\r\n")
    assert 2 * (longest * MAX_TIME_LIMIT + 2000) < MAX_RECORD_SIZE
    assert 2 * MAX_TIME_LIMIT < MAX_LINES


def moves_last(text, join):
    header, moves = text.split("moves:\n")
    return header + join(re.sub(r"(?m)^\d+\. ", "", moves).splitlines())


TYPED = HABITS | {
    "counted from one": counted_from_one,
    "count stated": lambda text: "count from: 1\n" + counted_from_one(text),
    "bare moves": lambda text: moves_last(text, "\n".join),
    "moves on one line": lambda text: moves_last(text, lambda moves: "moves: " + ", ".join(moves)),
    "bullets": lambda text: re.sub(r"(?m)^\d+\.", "-", text),
    "move 1:": lambda text: re.sub(r"(?m)^(\d+)\.", r"Move \1:", text),
    "result at the end": lambda text: re.sub(r"(?s)(result.*?)(moves:.*)", r"\2\1", text),
    "a title about undo": lambda text: "Undo pays here\n" + text,
}


@pytest.mark.parametrize("text", NAMELESS.values(), ids=NAMELESS)
@pytest.mark.parametrize("habit", TYPED.values(), ids=TYPED)
def test_the_ways_that_people_type_and_save_it(habit, text):
    assert Record.from_text(habit(text)).to_text() == text


def test_a_deal_and_moves_are_enough():
    assert Record.from_text("deal: 7\ndeal packet 1") == Record(LIGHT, 7, [231])
    assert Record.from_text("deal: 7\ncount from: 1\ndeal packet 1") == Record(LIGHT, 7, [230])


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (POSITION, " (illegal)", "", "line 28: move 3, pile 7 to pile 0: illegal, as K does not fit on 6"),
        (POSITION, "2. undo", "2. undo (illegal)", "line 27: move 2, undo: it is marked illegal, but"),
        (POSITION, "2. undo", "2. unod", "line 27: move 2: 'unod' is not a move"),
        (POSITION, "2. undo", "2. undo twice", "line 27: move 3: 'twice' is not a move"),
        (POSITION, "2. undo\n", "", "line 27: move 2: it is numbered 3"),
        (POSITION, "to pile 9", "to pile 10", "line 26: move 1: there is no pile 10: here they run from 0"),
        (POSITION, "[8] 2 A", "[8] 2 A\npile 3: 4", "line 9: 'pile 3' was already given on line 8"),
        (POSITION, "4 [A] [9]", "4 [?] [9]", r"line 31: move 6, deal packet 4: it shows a card .* \[\?\]"),
        (POSITION, "1190", "1200", "line 24: the final score is given as 1200, but .* it is 1190"),
        (POSITION, "1190", "-5", "line 24: final score must be plain digits"),
        (POSITION, "resigned", "won", "line 23: the result is given as won, but .* it is unfinished"),
        (POSITION, "resigned", "resinged", "line 23: unknown result 'resinged': did you mean 'resigned'"),
        (POSITION, "depth: 3", "depth: 6", "line 3: undo_depth must be an integer from 0 to 5"),
        (POSITION, "undo depth", "undo dpeth", "line 3: unknown key 'undo dpeth': did you mean 'undo depth'"),
        (POSITION, "Light", "TwoSuit", "line 5: .* suits: S, H. A record names its rules"),
        (POSITION, '#2"', "#2", "line 22: a name that starts with a quote"),
        (POSITION, "moves:", "count from: 1", "line 25: the position is numbered otherwise"),
        (POSITION, "moves:", "deal: 7", "line 5: 'pile 0' belongs to a position, but line 25 names a deal"),
        (DEAL, "final score", "score", "line 6: .* the score at the end is the 'final score'"),
        (DEAL, "Light", "Lite", "line 2: unknown rules 'SpiderLite-v0': did you mean 'SpiderLight-v0'"),
        (DEAL, "format: 1", "format: 2\ncolour: red", "line 1: format '2' is unknown"),
        (DEAL, "format: 1", "Suits 2", "line 1: .* a colon is missing"),
        (DEAL, "format: 1", "pile 3 to pile 7", "line 1: 'pile 3 to pile 7' is no title"),
        (DEAL, "player", "deal", "line 4: 'deal' was already given on line 3"),
        (DEAL, "1000002", "1,000,002", "line 3: deal must be plain digits"),
        (DEAL, "deal: 1000002", "", "no record found"),
        (DEAL, "deal packet 1", "deal packet 5", "move 47: there is no packet 5"),
        (DEAL + "undo", "", "", r"line 108: move 101, undo: the game has already ended \(won\)"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_record_is_refused_with_its_line_and_cause(text, old, new, message):
    assert old in text
    with pytest.raises(ValueError, match=message):
        Record.from_text(text.replace(old, new, 1))


def test_too_long_a_text_is_refused():
    for text, limit in (
        ("#" * (MAX_RECORD_SIZE + 1), "12,000,000 characters"),
        ("\n" * MAX_LINES, "250,000 lines"),
    ):
        with pytest.raises(ValueError, match=f"too long: over {limit}"):
            Record.from_text(text)


def test_the_first_bad_move_is_the_one_named():
    text = POSITION.replace(" (illegal)", "").replace("deal packet 4", "nonsense")
    with pytest.raises(ValueError, match="move 3"):
        Record.from_text(text)


@pytest.mark.parametrize(
    ("game", "move", "cause"),
    [
        (table("7 6", "9"), "pile 0 to pile 1", "7 6 does not fit on 9"),
        (table("", "9"), "pile 0 to pile 1", "pile 0 is empty"),
        (table("7"), "pile 0 to pile 0", "a pile cannot go onto itself"),
        (table("7"), "joker to pile 0", "the joker is empty"),
        (table("7", "8", joker="3"), "pile 0 to joker", "the joker already holds a card"),
        (table("7S", "8S", rules=CLASSIC), "pile 0 to joker", "these rules have no joker"),
        (table("7 6"), "top 1 of pile 0 to empty pile", "no pile is empty"),
        (table("7 6", ""), "top 2 of pile 0 to empty pile", "the run on pile 0 is only 7 6; to move all"),
        (table("7"), "deal packet 2", "packet 2 has been dealt"),
        (table("7", "", packets={2: "5"}), "deal packet 2", "pile 1 is empty"),
        (table(packets={0: "[5S]", 2: "[6S]"}, rules=CLASSIC), "deal packet 2", "these rules deal the"),
        (table("7"), "undo", "there is no move to take back"),
        (table("7", "8"), "pile 0 to joker\nundo", "the score cannot pay"),
    ],
)
def test_an_illegal_move_is_told_why(game, move, cause):
    text = Record(game.rules, game.to_text()).to_text() + move
    with pytest.raises(ValueError, match=f"illegal, as {cause}"):
        Record.from_text(text)
    with pytest.raises(ValueError, match=f"illegal, as {counted_from_one(cause)}"):
        Record.from_text(counted_from_one(text))


@given(games())
def test_any_illegal_move_gets_a_value_error(game):
    header = Record(game.rules, game.to_text()).to_text()
    for action in sorted(set(range(game.score % 23, 236, 23)) - set(game.legal_actions())):
        with pytest.raises(ValueError, match=r"move 1, .*(illegal, as|already ended)"):
            Record.from_text(header + action_to_words(action))


def test_unknown_cards_may_stay_as_long_as_no_move_shows_them():
    position = table("[?] [4] 7", "8", "5").view().to_text().replace("[?] [?] 7", "[?] [4] 7", 1)
    moves = [words_to_action(words) for words in ("pile 0 to pile 1", "pile 0 to pile 2")]
    assert Record(LIGHT, position, moves[:1]).start == position
    with pytest.raises(ValueError, match=r"move 2: it shows a card that the position gives as \[\?\]"):
        Record(LIGHT, position, moves)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("light", 7), "rules must be a Rules"),
        ((LIGHT, -1), "a deal must be an integer"),
        ((LIGHT, "7"), "no position found"),
        ((LIGHT, 7, "undo"), "actions must be a list"),
        ((LIGHT, 7, [0, 236]), "move 2: an action must be an integer"),
        ((Rules(time_limit=1), 7, [0, 0]), r"move 2: the game has already ended \(timeout\)"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        Record(*arguments)


@pytest.mark.slow
@settings(max_examples=300)
@given(mangled(POSITION) | mangled(DEAL[: DEAL.index("result")] + "\n".join(DEAL.splitlines()[6:18])))
def test_any_text_gives_a_record_or_a_value_error(text):
    try:
        record = Record.from_text(text)
    except ValueError:
        return
    assert Record.from_text(record.to_text()) == record


def test_a_record_may_say_column_for_pile():
    start = Game(deal=7)
    for record in (Record(None, 7, [31, 210]), Record(None, start.to_text(), [31, 210])):
        assert Record.from_text(record.to_text().replace("pile", "Column")) == record


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["€5", "蜘蛛纸牌", "Иван", "♠♥♦♣", "coding: cp1252 Zoë"])
def test_a_players_name_survives_each_encoding(name, encoding):
    record = Record(LIGHT, 7, [230], player=name)
    assert Record.from_text(record.to_text().encode(encoding)) == record
