"""The engine plays whole games beside `spider_gym.reference`."""

from collections import Counter

import numpy as np
import pytest
from driver import DEAL, UNDO, drive
from onlooker import SUITS, Onlooker
from tables import ALL_RULES, CLASSIC, FOUR_SUIT, LIGHT, dead_end, run, small_game, table

from spider_gym import Event, Game, Outcome
from spider_gym.layout import decode_features


def assert_same(game, reference):
    assert game.piles == reference.piles()
    assert game.packets == reference.packets()
    assert game.joker == reference.joker()
    assert sorted(game.foundations) == sorted(SUITS[suit] for suit in reference.table.foundations)
    assert (game.score, game.time) == (reference.score, reference.time)
    assert game.outcome.name.lower() == reference.outcome
    assert (game.joker_used, game.empty_bonuses, game.undos) == (
        reference.table.joker_used,
        reference.table.empty_bonuses,
        len(reference.history),
    )
    allowed = list(range(236)) if game.outcome else sorted(reference.legal_moves())
    assert np.flatnonzero(game.action_mask()).tolist() == allowed


def play_beside_reference(game, rng, limit):
    """Play a game on the engine and on the reference, and return counts of the events that it reached."""
    reference, reached, moves = Onlooker(game), Counter(), []
    assert_same(game, reference)
    for action, step in drive(game, rng):
        score, empty = reference.score, [not pile for pile in reference.table.piles]
        assert (step.events.tolist(), step.illegal) == reference.watch(action)
        assert (step.points, step.outcome.name.lower()) == (reference.score - score, reference.outcome)
        assert_same(game, reference)
        # Not at every step: the engine's summaries must also survive moves that nobody observed.
        if game.outcome or rng.random() < 0.3:
            assert decode_features(game.observation()) == reference.features()
            assert game.observation("cards").tolist() == reference.cards()

        if step.illegal:
            reached["illegal"] += 1
        elif action == UNDO:
            reached["undone deal"] += moves.pop() >= DEAL
            reached["undone run"] += step.events[Event.COMPLETED] < 0
        else:
            moves.append(action)
            emptied = any(not pile and not was for pile, was in zip(game.piles, empty, strict=True))
            reached["bonus cap"] += emptied and not step.events[Event.EMPTIED]
        if game.time == limit:
            break
    reached[game.outcome] += 1
    return +reached


def play_until(goals, new_game, limit):
    """Play games until each goal has been seen, and fail if one never is."""
    rng, reached = np.random.default_rng(0), Counter()
    for number in range(40):
        reached += play_beside_reference(new_game(number, rng), rng, limit)
        if goals <= reached.keys():
            break
    assert goals <= reached.keys()


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
def test_small_games_to_the_win(rules):
    goals = {Outcome.WON, "bonus cap", "illegal"}
    if rules.undo_depth:
        goals |= {"undone deal", "undone run"}
    play_until(goals, lambda _, rng: small_game(rules, rng), limit=120)


@pytest.mark.slow
@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
def test_numbered_deals(rules):
    rng, reached = np.random.default_rng(1), Counter()
    for deal in range(3):
        reached += play_beside_reference(Game(rules, deal), rng, limit=130)
    assert reached["undone deal"] or not rules.undo_depth
    assert reached[Outcome.TIMEOUT] or rules.time_limit > 130


@pytest.mark.slow
def test_a_whole_deal_of_light_to_the_win():
    goals = {Outcome.WON, "bonus cap", "undone deal", "undone run"}
    play_until(goals, lambda deal, _: Game(LIGHT, deal), limit=300)


def test_a_game_that_gets_stuck():
    play_until({Outcome.STUCK}, lambda *_: dead_end(CLASSIC), limit=10)


def test_a_deal_that_completes_runs_of_several_suits_and_its_undo():
    piles = [f"[5S] {run(13, 2, 'C')}", run(13, 2, "H"), f"4H {run(13, 2, 'D')}"]
    game = table(*piles, packets={3: "AC [AH] [AD]"}, rules=FOUR_SUIT, score=50)
    reference = Onlooker(game)
    for action, completed in ((DEAL + 3, 3), (UNDO, -3)):
        step = game.step(action)
        assert (step.events.tolist(), step.illegal) == reference.watch(action)
        assert step.events[Event.COMPLETED] == completed
        assert_same(game, reference)
