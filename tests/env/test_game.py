"""What holds for every game: its cards, undo, copies, keys, views and samples."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from driver import UNDO, drive, games, script
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tables import LIGHT, TWO_SUIT, all_cards, deck, endgame, play, run, table

from spider_gym import EVENT_POINTS, Game, SpiderEnv, action_to_words, words_to_action

seeds = st.integers(0, 2**32)


@given(games(), seeds)
def test_cards_are_conserved_and_events_explain_the_score(game, seed):
    score = game.score
    for _, (_, step) in zip(range(30), drive(game, np.random.default_rng(seed)), strict=False):
        assert all_cards(game) == deck(game.rules)
        assert game.score - score == step.points == step.events @ EVENT_POINTS
        score = game.score
        assert score >= 0


@given(games())
def test_undo_restores_the_table_after_any_move(game):
    def facts(game):
        return game.key(), game.foundations, game.joker_used, game.empty_bonuses

    for action in set(game.legal_actions()) - {UNDO}:
        after = game.copy()
        if after.step(action).outcome:
            continue
        undone = not after.step(UNDO).illegal
        assert undone == (game.rules.undo_depth > 0 and game.score >= 50)
        if undone:
            assert facts(after) == facts(game)
            assert (after.score, after.time) == (game.score - 50, game.time + 2)


def outputs(env, results):
    observation, *flags, info = results
    info = {key: np.asarray(value).tolist() for key, value in info.items() if key != "deal"}
    return observation.tolist(), flags, info, env.render(), pickle.dumps(env.game.view())


def unseen_cards(game):
    return sum(not card.seen for place in (*game.piles, *game.packets) for card in place)


@pytest.mark.parametrize(
    "keywords", [{}, {"observation": "cards", "prune": True, "reward": "score"}], ids=str
)
@given(game=games(), seed=seeds)
def test_unseen_cards_change_no_output(keywords, game, seed):
    twins = [game, game.view().sample(seed)]
    envs = [SpiderEnv(render_mode="ansi", **keywords) for _ in twins]
    first, second = (outputs(env, env.reset(options={"game": g})) for env, g in zip(envs, twins, strict=True))
    assert first == second
    for action in game.legal_actions():
        results = []
        for env, twin in zip(envs, twins, strict=True):
            env.reset(options={"game": twin})
            results.append(outputs(env, env.step(action)))
        if unseen_cards(envs[0].game) == unseen_cards(game):
            assert results[0] == results[1]


@given(games())
def test_a_view_shows_the_seen_cards_and_no_others(game):
    view = game.view()
    for known, real in zip((*view.piles, *view.packets), (*game.piles, *game.packets), strict=True):
        assert list(known) == [card if card.seen else (0, "", False, False) for card in real]
    for name in ("rules", "score", "time", "outcome", "joker", "joker_used", "foundations", "undos"):
        assert getattr(view, name) == getattr(game, name)
    for kind in ("features", "cards"):
        np.testing.assert_array_equal(view.observation(kind), game.observation(kind))
    for prune in (False, True):
        np.testing.assert_array_equal(view.action_mask(prune), game.action_mask(prune))
    assert not hasattr(view, "deal")
    assert view.sample(0).deal == -1


@given(games(), seeds)
def test_a_sample_agrees_with_its_view_back_through_the_undo_history(game, seed):
    sample = game.view().sample(seed)
    while True:
        assert all_cards(sample) == deck(game.rules)
        assert sample.view().to_text() == game.view().to_text()
        assert sample.legal_actions() == game.legal_actions()
        if UNDO not in game.legal_actions():
            break
        assert sample.step(UNDO).points == game.step(UNDO).points


def test_samples_deal_the_unseen_cards_evenly():
    view, rng = endgame("[K] [Q] J", f"[10] (9) {run(8, 1)}").view(), np.random.default_rng(0)
    counts = Counter(view.sample(rng).key() for _ in range(600))
    assert len(counts) == 6
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_seed_fixes_a_sample():
    view = Game(LIGHT, 0).view()
    assert view.sample(1).key() == view.sample(np.random.default_rng(1)).key() != view.sample(2).key()


def test_a_view_stays_as_it_was_and_is_read_only():
    game = Game(LIGHT, 0)
    view, text = game.view(), game.view().to_text()
    play(game, "deal packet 0")
    view.sample(0).step(231)
    assert view.to_text() == text
    with pytest.raises(AttributeError):
        view.score = 1


@pytest.mark.parametrize(
    "clone",
    [Game.copy, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))],
    ids=["method", "copy", "deepcopy", "pickle"],
)
def test_a_copy_plays_on_alone_with_the_undo_history(clone):
    game = table("[5] 9", "10", score=50)
    play(game, "pile 0 to pile 1")
    text, twin = game.to_text(), clone(game)
    play(twin, "undo")
    assert game.to_text() == text
    play(game, "undo")
    assert game.to_text() == twin.to_text()


def test_keys_are_equal_exactly_for_equal_positions():
    def cards(game):
        return tuple(tuple(card[:3] for card in place) for place in (*game.piles, *game.packets)), game.joker

    game, pairs = Game(TWO_SUIT, 3), []
    for action in script(game, 0, 150):
        game.step(action)
        pairs.append((game.key(), cards(game)))
    keys, positions = zip(*pairs, strict=True)
    assert len(set(keys)) == len(set(positions)) == len(set(pairs)) < len(pairs)


def test_every_action_has_its_own_words():
    assert [words_to_action(action_to_words(action)) for action in range(236)] == list(range(236))
    assert words_to_action("  Pile 3  TO pile 7\n") == 37


@pytest.mark.parametrize(
    ("action", "words", "described"),
    [
        (1, "pile 0 to pile 1", "8H 7H from pile 0 to pile 1"),
        (10, "pile 1 to pile 0", "pile 1 to pile 0"),
        (100, "top 1 of pile 0 to empty pile", "7H from pile 0 to pile 2"),
        (213, "pile 3 to joker", "pile 3 to joker"),
        (220, "joker to pile 0", "6S from joker to pile 0"),
        (232, "deal packet 2", "deal packet 2"),
        (235, "undo", "undo"),
    ],
)
def test_describe_names_the_cards_of_a_legal_move(action, words, described):
    game = table("9H 8H 7H", "9S", "", joker="6S", rules=TWO_SUIT)
    assert (action_to_words(action), game.describe(action)) == (words, described)
