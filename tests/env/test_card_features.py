"""The move features of "cards", against the games themselves and against positions worked out by hand."""

import hashlib
from collections import Counter

import numpy as np
import pytest
from driver import UNDO
from positions import fits, lies_on, positions, runs_of
from tables import CLASSIC, FOUR_SUIT, endgame, run, table

from spider_gym import Game, layout, move_features, observe, words_to_action
from spider_gym.layout import CARDS_MOVE_COLUMNS, CARDS_PILE_COLUMNS, CARDS_TABLE_COLUMNS, SUMMARY_COLUMNS

pytestmark = pytest.mark.slow


def described(game):
    """Return the columns of each pile, of the table, and of each legal action, by name."""
    found = move_features(observe([game], "cards"), [game.action_mask()])
    moves = (dict(zip(CARDS_MOVE_COLUMNS, row, strict=True)) for row in found.moves)
    return (
        [dict(zip(CARDS_PILE_COLUMNS, row, strict=True)) for row in found.piles[0]],
        dict(zip(CARDS_TABLE_COLUMNS, found.table[0], strict=True)),
        dict(zip(found.actions.tolist(), moves, strict=True)),
    )


@pytest.fixture(scope="module")
def games():
    return list(positions())


def test_the_piles_and_the_unseen_cards_are_counted_as_a_player_would(games):
    for game in games:
        piles, whole, _ = described(game)
        unseen = Counter(
            card.rank for place in (*game.piles, *game.packets) for card in place if not card.seen
        )
        assert [4 * whole[f"rank{rank}_unseen"] for rank in range(1, 14)] == [unseen[r] for r in range(1, 14)]
        for pile, columns in zip(game.piles, piles, strict=True):
            assert 3 * columns["face_down"] == pytest.approx(sum(not card.face_up for card in pile))
            for n, cards in enumerate(runs_of(pile)[:4]):
                expected = {
                    "length": len(cards) / 6,
                    "low_rank": cards[0].rank / 13 if cards else 0,
                    "fits": fits(cards, game.piles),
                    "fits_suit": fits(cards, game.piles, True),
                    "in_order": bool(cards) and lies_on(cards, runs_of(pile)[n + 1]),
                    "unseen_hosts": unseen[cards[-1].rank + 1] / 4 if cards else 0,
                }
                for name, value in expected.items():
                    assert columns[f"run{n}_{name}"] == pytest.approx(float(value)), name


def test_a_move_is_described_by_the_position_that_it_leads_to(games):
    compared = 0
    for game in games[::4]:
        _, before, moves = described(game)
        for action, columns in moves.items():
            after = game.copy()
            after.step(action)
            if action == UNDO or after.outcome or after.foundations:
                continue
            piles, whole, _ = described(after)
            if any(whole[f"rank{rank}_unseen"] != before[f"rank{rank}_unseen"] for rank in range(1, 14)):
                assert columns["turns_card"] or columns["deal"]
                continue
            for name, scale in SUMMARY_COLUMNS.items():
                assert columns[f"{name}_change"] == pytest.approx(
                    (whole[name] - before[name]) * scale, abs=1e-4
                )
            if action < 100:
                assert columns["source_after_clear_effort"] == piles[action // 10]["clear_effort"]
                assert columns["target_after_length"] == piles[action % 10]["run0_length"]
                compared += 1
    assert compared > 50


def test_a_pile_is_cleared_by_way_of_a_host_that_can_be_uncovered():
    # The 6 needs the buried 7, and the 3 on that can go on the 4.
    piles, whole, moves = described(table("[?] 6S", "7H 3D", "4C", rules=CLASSIC))
    assert (piles[0]["run0_fits"], piles[0]["clear_free"], whole["free_turns"] > 0) == (0, 1, True)
    assert moves[words_to_action("pile 1 to pile 2")]["towards_free_turn"] > 0
    assert not described(table("[?] 6S", "7H 3D", "5C", rules=CLASSIC))[0][0]["clear_possible"]


@pytest.mark.parametrize(("cards", "free"), [("[?] 6S 5H", 1), ("[?] 6S 5H 4H", 0), ("[?] 6S 5H 4D", 0)])
def test_the_joker_parks_one_card_and_no_more(cards, free):
    assert described(table(cards, "7H", rules=FOUR_SUIT))[0][0]["clear_free"] == free


@pytest.mark.parametrize(("last", "free"), [("", 1), ("KC", 0)])
def test_swapping_two_runs_to_join_them_takes_an_empty_pile(last, free):
    piles = "8S 7H", "8H 7S", *["KS", "KS", "KH", "KH", "KD", "KD"], last
    assert described(table(*piles, rules=CLASSIC))[0][0]["run0_join_is_free"] == free


def test_a_completed_run_is_taken_from_a_suit_that_is_no_longer_seen():
    game = endgame(run(13, 3, "H"), "[AH] 2H", rules=CLASSIC)
    piles, whole, _ = described(game)
    assert (piles[1]["run0_unseen_suit_guests"], whole["suit0_missing"]) == (0.5, pytest.approx(1 / 6))


def test_the_columns_keep_their_values_for_stored_models(games):
    found = move_features(observe(games, "cards"), [game.action_mask() for game in games])
    digest = hashlib.sha256(b"".join(np.rint(each * 997.0).astype("<i4").tobytes() for each in found))
    assert digest.hexdigest()[:16] == "506c62f51cc4d005"


def test_a_damaged_observation_is_refused_or_described_within_bounds():
    rng, masks, refused = np.random.default_rng(0), np.ones((1, 236), bool), 0
    for deal in range(600):
        observations = observe([Game(FOUR_SUIT, deal)], "cards")
        places = [*np.flatnonzero(observations[0]), *range(layout.CARDS_JOKER, observations.shape[1])]
        observations[0, rng.choice(places, 2)] = rng.choice([-1, 0, 1, 13, 53, 105, 106, 2**31 - 1], 2)
        try:
            found = move_features(observations, masks)
        except ValueError:
            refused += 1
        else:
            assert all(np.isfinite(each).all() for each in found)
    assert 300 < refused < 600
