"""`Games` and `View.outcomes`, held against single games."""

import copy
import pickle
from collections import Counter

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from tables import (
    ALL_RULES,
    CLASSIC,
    FOUR_SUIT,
    LIGHT,
    all_cards,
    deck,
    endgame,
    play,
    run,
    small_game,
    table,
)

from spider_gym import VALIDATION_DEALS, Game, Games, Outcome, observe, words_to_action

seeds = st.integers(0, 2**32)
any_rules = st.sampled_from(list(ALL_RULES.values()))


def wandered(rules, rng, moves=40):
    game = Game(rules, int(rng.integers(2**32, 2**53)))
    for _ in range(moves):
        ahead = game.copy()
        ahead.step(rng.choice(game.legal_actions()))
        game = game if ahead.outcome else ahead
    return game


def texts(games):
    return [game.to_text() for game in games]


@given(any_rules, seeds)
def test_samples_agree_with_the_view_and_depend_on_nothing_else(rules, seed):
    view = wandered(rules, np.random.default_rng(seed)).view()
    games = view.samples(5, seed)
    assert len(games) == 5
    for game in games:
        assert (game.view().to_text(), game.undos, game.deal) == (view.to_text(), view.undos, -1)
        assert all_cards(game) == deck(rules)
    assert texts(view.sample(1).view().samples(5, seed)) == texts(games)
    assert len(set(texts(games))) == 5


def test_each_unseen_card_is_equally_likely_in_each_place():
    view = Game(FOUR_SUIT, VALIDATION_DEALS[0]).view()
    games = list(view.samples(2000, 0))
    seen = Counter(card[:2] for place in (*view.piles, *view.packets) for card in place if card.seen)
    unseen = Counter(deck(FOUR_SUIT)) - seen
    for cards in ([game.piles[0][0] for game in games], [game.packets[4][9] for game in games]):
        counts = Counter(card[:2] for card in cards)
        expected = [2000 * copies / unseen.total() for copies in unseen.values()]
        assert chisquare([counts[card] for card in unseen], expected).pvalue > 0.001


@given(any_rules, seeds)
def test_a_batch_plays_as_its_games_do(rules, seed):
    rng = np.random.default_rng(seed)
    singles = [small_game(rules, rng) for _ in range(6)]
    games = Games(singles)
    for _ in range(40):
        actions = [rng.choice(game.legal_actions() or [-1, 999]) for game in singles]
        expected = [None if game.outcome else game.step(a) for game, a in zip(singles, actions, strict=True)]
        steps = games.step(actions, reward="score")
        assert steps.points.tolist() == [step.points if step else 0 for step in expected]
        assert steps.events.tolist() == [step.events.tolist() if step else [0] * 7 for step in expected]
        assert np.array_equal(steps.rewards, steps.points / 100)
        assert steps.outcome.tolist() == games.outcome.tolist() == [game.outcome for game in singles]
    assert texts(games) == texts(singles)
    assert (games.score.tolist(), games.time.tolist()) == (
        [g.score for g in singles],
        [g.time for g in singles],
    )
    for kind in ("features", "cards", "compact"):
        for reveal in (False, True):
            np.testing.assert_array_equal(
                games.observation(kind, reveal), observe(singles, kind, reveal), strict=True
            )
    for prune in (False, True):
        masks = np.array([game.action_mask(prune) for game in singles])
        np.testing.assert_array_equal(games.action_mask(prune), masks, strict=True)


@pytest.mark.parametrize("reward", ["shaped", "score", "win"])
def test_rewards_are_the_envs(reward):
    game = endgame(run(13, 6), "[2] A", run(5, 3))
    env, games = gymnasium.make("SpiderLight-v0", reward=reward), Games([game])
    env.reset(options={"game": game})
    for words in ("pile 1 to joker", "pile 2 to pile 0", "pile 1 to pile 0", "joker to pile 0"):
        action = words_to_action(words)
        assert games.step([action], reward).rewards[0] == env.step(action)[1]
    assert games.outcome[0] == Outcome.WON
    assert games.step([0], reward).rewards[0] == 0


def test_an_illegal_action_names_its_game_and_changes_none():
    view = Game(LIGHT, VALIDATION_DEALS[0]).view()
    games, legal = view.samples(3, 0), view.legal_actions()[0]
    before = texts(games)
    for wrong, cause in ((235, "no move to take back"), (236, "0 to 235"), (-1, "0 to 235")):
        with pytest.raises(ValueError, match=f"game 2 cannot play action {wrong}.*{cause}"):
            games.step([legal, legal, wrong])
    for wrong in ([legal] * 2, legal, [float(legal)] * 3, [True] * 3, None):
        with pytest.raises(ValueError, match="3 integers"):
            games.step(wrong)
    assert texts(games) == before


def test_indexing_copies():
    view = Game(LIGHT, VALIDATION_DEALS[0]).view()
    games, action = view.samples(4, 0), view.legal_actions()[0]
    before = texts(games)
    mask = np.array([True, False, False, True])
    for index in ([3, 3, 0], np.array([-1, 1]), slice(1, None, 2), mask, range(2), []):
        chosen = games[index]
        assert texts(chosen) == np.array(before)[index if len(chosen) else slice(0)].tolist()
        chosen.step([action] * len(chosen))
    for other in (games.copy(), copy.copy(games), copy.deepcopy(games), pickle.loads(pickle.dumps(games))):
        assert texts(other) == before
        other.step([action] * 4)
    games[np.int64(-1)].step(action)
    games.score[:] = 7
    assert texts(games) == before
    assert len(pickle.loads(pickle.dumps(games[:0]))) == 0


@pytest.mark.parametrize(
    "index", [4, -5, [0, 4], 1.0, [[0]], (0, 1), [True, False], "0", None, np.uint64(2**64 - 1)]
)
def test_a_bad_index_is_refused(index):
    games = Game(LIGHT, 0).view().samples(4, 0)
    with pytest.raises(IndexError):
        games[index]
    with pytest.raises(IndexError):
        games[index] = games[0]


def test_games_are_written_into_a_pool():
    view = Game(LIGHT, VALIDATION_DEALS[0]).view()
    pool, single = view.samples(5, 0), Game(LIGHT, VALIDATION_DEALS[1])
    expected = texts(pool)
    children = pool[[0, 0]]
    children.step(view.legal_actions()[:2])
    pool[[4, 2]], pool[1] = children, single
    expected[4], expected[2], expected[1] = *texts(children), single.to_text()
    single.step(230)
    for wrong, cause in (
        (children, "2 games"),
        (view, "only a Game"),
        (Game(CLASSIC, 0), "one set of rules"),
    ):
        with pytest.raises(ValueError, match=cause):
            pool[:3] = wrong
    assert texts(pool) == expected


@pytest.mark.parametrize("games", [[], None, [Game(LIGHT, 0).view()], [Game(LIGHT, 0), Game(CLASSIC, 0)]])
def test_a_batch_needs_games_of_one_kind(games):
    with pytest.raises(ValueError, match=r"at least one Game|one set of rules"):
        Games(games)


@pytest.mark.parametrize("n", [0, -1, 1.5, True, 10**12])
def test_a_bad_number_of_samples_is_refused(n):
    with pytest.raises(ValueError, match="n must be an integer"):
        Game(LIGHT, 0).view().samples(n)


@given(any_rules, seeds)
def test_keys_are_equal_when_the_games_keys_are(rules, seed):
    rng = np.random.default_rng(seed)
    games = wandered(rules, rng).view().samples(2, rng)[np.arange(60) % 2]
    singles, keys, view_keys = [], [], []
    for _ in range(3):
        games.step([rng.choice(np.flatnonzero(mask)) for mask in games.action_mask()])
        singles, keys, view_keys = (
            singles + list(games),
            [*keys, *games.key()],
            [*view_keys, *games.view_key()],
        )
    for hashes, exact in ((keys, [g.key() for g in singles]), (view_keys, [g.view().key() for g in singles])):
        assert len(set(hashes)) == len(set(exact)) == len(set(zip(hashes, exact, strict=True))) < len(singles)


@given(any_rules, seeds)
def test_outcomes_are_those_of_the_samples(rules, seed):
    view = wandered(rules, np.random.default_rng(seed), seed % 12).view()
    for action in [action for action in view.legal_actions() if not 230 <= action < 235][:3]:
        outcomes = {after.to_text(): probability for probability, after in view.outcomes(action)}
        assert len(outcomes) == len(view.outcomes(action))
        assert sum(outcomes.values()) == pytest.approx(1)
        games = view.samples(10, seed)
        games.step([action] * 10)
        assert {game.view().to_text() for game in games} <= set(outcomes)


def test_outcomes_count_the_unseen_cards():
    view = endgame("[2] [3] [3] 5", "6", run(13, 7), "4 2 A", run(13, 4), "A").view()
    outcomes = view.outcomes(words_to_action("pile 0 to pile 1"))
    assert [(p, after.piles[0][-1].rank, after.score) for p, after in outcomes] == [
        (1 / 3, 2, 20),
        (2 / 3, 3, 20),
    ]
    assert not any(card.seen for _, after in outcomes for card in after.piles[0][:-1])


def test_a_move_that_shows_nothing_new_has_one_outcome():
    game = table("[9] 5", "6", score=100)
    play(game, "pile 0 to pile 1", "undo")
    view = game.view()
    play(game, "pile 0 to pile 1")
    ((probability, after),) = view.outcomes(words_to_action("pile 0 to pile 1"))
    assert (probability, after.to_text()) == (1, game.view().to_text())


def test_outcomes_refuse_several_new_cards_and_illegal_actions():
    with pytest.raises(ValueError, match=r"10 new cards.*samples"):
        Game(CLASSIC, 0).view().outcomes(230)
    view = table("[9] A", f"[9] {run(13, 2)}").view()
    with pytest.raises(ValueError, match=r"2 new cards.*samples"):
        view.outcomes(words_to_action("pile 0 to pile 1"))
    with pytest.raises(ValueError, match="illegal"):
        view.outcomes(235)
    won = endgame(run(13, 2), "A")
    won.step(10)
    with pytest.raises(RuntimeError, match="ended"):
        won.view().outcomes(0)
