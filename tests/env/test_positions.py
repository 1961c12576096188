"""Positions as text: what is written, what is forgiven and what is refused."""

from pathlib import Path

import pytest
from driver import games
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import CLASSIC, LIGHT, TWO_SUIT, all_cards, deck, endgame, run, shown, table
from typists import HABITS, counted_from_one, mangled

from spider_gym import RULES, Game, Outcome, Record

SAMPLES = Path(__file__).parents[1] / "samples" / "positions"
SAMPLE = (SAMPLES / "format-1.txt").read_text(encoding="utf-8")


def test_the_sample_of_format_1_keeps_its_meaning():
    game = Game.from_text(SAMPLE)
    assert game.piles[0][:3] == ((5, "S", False, False), (4, "S", False, False), (10, "S", False, True))
    assert [len(pile) for pile in game.piles] == [5, 0, 6, 3, 4, 2, 3, 2, 3, 3]
    assert [packet[0].rank if packet else None for packet in game.packets] == [None, None, 13, None, 4]
    assert (game.joker.rank, game.joker_used, game.empty_bonuses) == (9, True, 3)
    assert (game.score, game.time, game.deal, game.undos, len(game.foundations)) == (1240, 87, -1, 0, 4)
    assert game.to_text() == SAMPLE


@given(games())
def test_text_round_trip(game):
    read = Game.from_text(game.to_text(), game.rules)
    for name in ("piles", "packets", "joker", "joker_used", "empty_bonuses", "foundations", "score", "time"):
        assert getattr(read, name) == getattr(game, name)
    assert read.legal_actions() == [action for action in game.legal_actions() if action != 235]


@given(games())
def test_the_text_of_a_view_reads_as_a_game_that_agrees_with_it(game):
    read = Game.from_text(game.view().to_text(), game.rules, rng=0)
    assert read.view().to_text() == game.view().to_text()
    assert all_cards(read) == deck(game.rules)


def test_unknown_cards_are_filled_from_those_that_the_text_does_not_name():
    text = SAMPLE.replace("[5] [4]", "[?] [4]").replace("K [J]", "K [?]")
    filled = [Game.from_text(text, rng=seed) for seed in range(12)]
    assert {(game.piles[0][0].rank, game.packets[2][1].rank) for game in filled} == {(5, 11), (11, 5)}
    assert Game.from_text(text, rng=3).key() == filled[3].key()


def test_missing_cards_are_the_completed_runs():
    assert endgame(run(13, 2, "H"), "AH", rules=TWO_SUIT).foundations == tuple("SSSSHHH")


def test_the_last_five_lines_may_be_left_out():
    game = endgame(run(13, 2), "A")
    assert game.to_text().endswith("joker: -\njoker used: no\nempty bonuses: 0\nscore: 0\ntime: 0\n")
    assert endgame(run(13, 2), joker="A").joker_used


def test_a_position_may_have_ended():
    assert (endgame().outcome, table(time=600).outcome) == (Outcome.WON, Outcome.TIMEOUT)


WON = Path(__file__).parents[1] / "samples/records/format-1-deal.txt"
TYPED = {
    **{name: habit(SAMPLE) for name, habit in HABITS.items()},
    "format line": "format: 1\n" + SAMPLE,
    "a title about a pile": "Pile 3 is blocked\n---\n" + SAMPLE,
    "no spaces between brackets": SAMPLE.replace("] [", "]["),
    "T for ten": SAMPLE.replace("10", "T"),
    "0 for ten": SAMPLE.replace("(10)", "(0)").replace("[10]", "[0]").replace(" 10 ", " 0 "),
    "columns": SAMPLE.replace("pile", "Column"),
    "1 for ace": SAMPLE.replace("A", "1"),
    "a dash for a dealt packet": SAMPLE + "packet 3: -",
    "any order": "\n".join(reversed(SAMPLE.splitlines())),
    "counted from one": counted_from_one(SAMPLE),
}


@pytest.mark.parametrize("text", TYPED.values(), ids=TYPED)
def test_the_ways_that_people_type_and_save_it(text):
    assert Game.from_text(text).to_text() == SAMPLE


def test_packets_count_from_one_when_the_piles_do():
    text = SAMPLE.replace("packet 4", "packet 3")
    assert Game.from_text(counted_from_one(text)).to_text() == text


@pytest.mark.parametrize("cards", ["[2♥] a ♡", "[2♥\ufe0f] 1❤\ufe0f", "[ 2 h ],ah"])
def test_suits_may_be_symbols(cards):
    assert shown(endgame(run(13, 3, "H"), cards, rules=TWO_SUIT), 1) == "[2H] AH"


def test_a_one_suit_game_takes_any_one_suit():
    assert endgame(run(13, 2, "♦"), "A").key() == endgame(run(13, 2), "A").key()


@pytest.mark.slow
@settings(max_examples=300)
@given(mangled(SAMPLE), st.sampled_from(list(RULES.values())[:2]))
def test_any_text_gives_a_game_or_a_value_error(text, rules):
    try:
        game = Game.from_text(text, rules, rng=0)
    except ValueError:
        return
    assert all_cards(game) == deck(rules)
    assert Game.from_text(game.to_text(), rules).key() == game.key()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pile 1:", "pile 1: 7 7 7 7 7 7 7 7", "line 2: too many of 7"),
        ("pile 1:", "pile 1: " + "[?] " * 104 + "A", "line 2: too many cards"),
        ("pile 1:", "pile 1: 7", "51 missing cards do not make whole runs"),
        ("pile 1:", "pile 1: [7]", "line 2: the top card is face down"),
        ("pile 1:", "pile 1: 7 [7] 7", "line 2: a face-down card lies on a face-up one"),
        ("pile 1:", f"pile 1: {run(13, 1)}", "line 2: a run from king to ace"),
        ("pile 1:", "pile 1: 11", "line 2: '11' is not a card"),
        ("pile 1:", "pile 1: ?", "line 2: only an unseen card can be unknown"),
        ("pile 1:", "pile 1: 7S 6H", "line 2: 6H brings a second suit"),
        ("pile 1:\n", "", "pile 1 is missing"),
        ("pile 0:", "# pile 0:", r"pile 0 \(or 10, if they count from 1\) is missing"),
        ("pile 0:", "pile 0", "line 1: .* a colon is missing"),
        ("pile 0:", "column 0", "line 1: .* a colon is missing"),
        ("1240", "1100000", "line 16: score must be plain digits, from 0 to 1,?00"),
        ("pile 1:", "pile 1:\npile 10:", "line 3: no pile 10"),
        ("pile 1:", "pile 1: K K K K K K K K", "line 5: too many of K: the deck has only 8"),
        ("1240", "1,240", "line 16: score must be plain digits"),
        ("pile 0", "Score = 20\npile 0", "line 1: .* a colon is missing"),
        ("pile 1:", "pile 0:", "line 2: 'pile 0' was already given on line 1"),
        ("pile 1:", "pile 12:", "line 2: no pile 12"),
        ("pile 1:", "pile 1", "line 2: expected 'name: value'"),
        ("K [J]", "K", "line 11: a packet has 10 cards, not 9"),
        ("K [J]", "K J", "line 11: a packet's cards after the first are face down"),
        ("K [J]", "[K] [J]", "line 11: under these rules a packet's first card is face up"),
        ("joker: 9", "joker: 9 8", "line 13: the joker holds one card"),
        ("used: yes", "used: no", "line 14: the joker holds a card, so it was used"),
        ("used: yes", "used: maybe", "line 14: joker used must be yes or no"),
        ("bonuses: 3", "bonuses: 11", "line 15: empty bonuses must be .* 0 to 10"),
        ("1240", "-5", "line 16: score must be plain digits"),
        ("1240", "1.240", "line 16: score must be plain digits"),
        ("score", "scroe", "line 16: unknown key 'scroe': did you mean 'score'"),
        ("time: 87", "time: 601", "line 17: time must be .* 0 to 600"),
        ("pile 0", "format: 2\ncolour: red\npile 0", "line 1: format '2' is unknown"),
        ("pile 0", "score 20\npile 0", "line 1: .* a colon is missing"),
    ],
)
def test_a_bad_position_is_refused_with_its_line_and_cause(old, new, message):
    with pytest.raises(ValueError, match=message):
        Game.from_text(SAMPLE.replace(old, new, 1))


@pytest.mark.parametrize(
    ("text", "rules", "message"),
    [
        ("", LIGHT, "no position found"),
        (None, LIGHT, "expected text"),
        (b"\x81\x8d\x81", LIGHT, "not text"),
        ("x" * 100_001, LIGHT, "too long"),
        (SAMPLE, TWO_SUIT, r"line 1: \[5\] needs one of this game's suits: S, H"),
    ],
    ids=["empty", "none", "binary", "huge", "no suits"],
)
def test_what_is_no_position_for_these_rules(text, rules, message):
    with pytest.raises(ValueError, match=message):
        Game.from_text(text, rules)


@pytest.mark.parametrize("lines", [{"joker": "5S"}, {"joker_used": "yes"}])
def test_a_joker_needs_rules_that_have_one(lines):
    with pytest.raises(ValueError, match="these rules have no joker"):
        table(rules=CLASSIC, **lines)


def test_play_from_the_highest_score_always_reads_back():
    text = next(Record.from_text(WON.read_bytes()).games()).to_text().replace("score: 0", "score: 9999999")
    with pytest.raises(ValueError, match="score must be") as refusal:
        Game.from_text(text)
    highest = str(refusal.value).split(" to ")[1].split(",")[0]
    game = Game.from_text(text.replace("9999999", highest))
    for action in Record.from_text(WON.read_bytes()).actions:
        game.step(action)
        assert Game.from_text(game.to_text()).score == game.score > 1_000_000
    assert game.outcome == Outcome.WON
