"""The observations against a card-by-card reading, and the public tables that describe them."""

import gymnasium
import numpy as np
import pytest
from driver import drive
from onlooker import Onlooker
from tables import ALL_RULES, FOUR_SUIT, LIGHT, RANKS, TWO_SUIT, endgame, play, run, table

import spider_gym
from spider_gym import Game, Rules, layout

SPACES = {
    kind: gymnasium.make("SpiderLight-v0", observation=kind).observation_space
    for kind in ("features", "cards", "compact")
}


def assert_observed(game, reference):
    features, cards = game.observation("features"), game.observation("cards")
    expected = reference.features()
    assert layout.decode_features(features) == expected
    np.testing.assert_allclose(features * layout.FEATURE_DIVISORS, list(expected.values()), rtol=1e-6)
    assert cards.tolist() == reference.cards()
    assert features in SPACES["features"]
    assert cards in SPACES["cards"]
    revealed = game.observation("features", reveal=True)
    np.testing.assert_allclose(revealed, [*features, *reference.revealed()], rtol=1e-6)
    assert game.observation("cards", reveal=True).tolist() == reference.cards(reveal=True)
    compact = game.observation("compact")
    assert compact in SPACES["compact"]
    assert ((compact @ layout.COMPACT_TABLE) * layout.FEATURE_SCALES).tobytes() == features.tobytes()
    assert layout.expand_compact(compact).tobytes() == features.tobytes()
    assert layout.expand_compact(game.observation("compact", reveal=True)).tobytes() == revealed.tobytes()


def follow(game, rng, steps):
    reference, env = Onlooker(game), spider_gym.SpiderEnv()
    env.reset(options={"game": game})
    assert_observed(game, reference)
    for _, (action, _) in zip(range(steps), drive(game, rng, whims=0.12), strict=False):
        reference.watch(action)
        assert_observed(game, reference)
        assert np.array_equal(env.step(action)[0], game.observation())  # An env has a shortcut for these.


@pytest.mark.parametrize("rules", ALL_RULES.values(), ids=ALL_RULES)
def test_observations_through_a_game(rules):
    follow(Game(rules, 5), np.random.default_rng(0), 50)


@pytest.mark.parametrize(("score", "time"), [(255, 256), (65_535, 65_536), (1_000_000, 99_990), (65_536, 0)])
def test_compact_holds_numbers_that_outgrow_a_byte(score, time):
    lines = Game(deal=5).to_text().splitlines()
    kept = [line for line in lines if not line.startswith(("score", "time", "rules"))]
    game = Game.from_text("\n".join([*kept, f"score: {score}", f"time: {time}"]), Rules(time_limit=100_000))
    numbers = dict(zip(layout.FEATURE_NAMES, game.observation("compact") @ layout.COMPACT_TABLE, strict=True))
    assert [numbers[name] for name in ("score", "time", "time_left")] == [score, time, 100_000 - time]
    assert game.observation("compact") in SPACES["compact"]


def test_only_compact_observations_are_expanded_in_batches_of_any_shape():
    games = [Game(deal=deal) for deal in range(6)]
    compact, features = (
        spider_gym.observe(games, kind).reshape(2, 3, -1) for kind in ("compact", "features")
    )
    assert np.array_equal(layout.expand_compact(compact), features)
    with pytest.raises(ValueError, match='the 199 bytes of "compact"'):
        layout.expand_compact(features)


def tall_pile(rules, face_up, face_down, rng):
    """Return a game whose deck is cut into pieces of runs, with this many cards on pile 0."""
    pieces = []
    for suit in "SHDC"[: rules.suits] * (8 // rules.suits):
        cards = [rank + suit for rank in reversed(RANKS)]
        cuts = np.sort(rng.choice(np.arange(1, 13), rng.integers(1, 5), replace=False))
        pieces += np.split(cards, cuts)
    deck = np.concatenate([pieces[i] for i in rng.permutation(len(pieces))]).tolist()
    height = face_down + face_up
    hidden = [f"[{card}]" if rng.random() < 0.5 else f"({card})" for card in deck[:face_down]]
    rest = [" ".join(deck[height + p :: 9]) for p in range(9)]
    try:
        return endgame(" ".join(hidden + deck[face_down:height]), *rest, rules=rules)
    except ValueError as error:
        if "king to ace" not in str(error):
            raise
        return tall_pile(rules, face_up, face_down, rng)


@pytest.mark.parametrize("rules", [LIGHT, FOUR_SUIT], ids=["one suit", "four suits"])
@pytest.mark.parametrize("face_down", [0, 1, 7])
def test_piles_of_every_height(rules, face_down):
    rng = np.random.default_rng(face_down)
    for face_up in [*range(30, 36), 48, *range(62, 68), 83, *range(95, 105 - face_down)]:
        follow(tall_pile(rules, face_up, face_down, rng), rng, 1)


@pytest.mark.parametrize("under", range(5))
def test_three_long_runs_reach_deeper_than_32_cards(under):
    pile = " ".join(["7S", "7H", "9S", "9H"][:under] + [run(13, 2, suit) for suit in "SHS"])
    game = table(pile, rules=TWO_SUIT)
    assert layout.decode_features(game.observation())["pile0_run2_length"] == 12
    assert_observed(game, Onlooker(game))


def test_the_largest_score_and_clock_stay_inside_the_spaces():
    game = endgame(run(13, 2), "A", rules=Rules(time_limit=100_000), score=1_000_000)
    play(game, "pile 1 to pile 0")
    assert game.score > 1_500_000
    assert layout.decode_features(game.observation())["score"] == game.score
    assert all(game.observation(kind) in space for kind, space in SPACES.items())


def test_the_cards_layout_names_its_parts():
    game = table("[4S] (9H) 7H", packets={2: "QS"}, rules=TWO_SUIT, joker="3H", score=70, time=9)
    cards = game.observation("cards")
    pile = cards[layout.CARDS_PILES].reshape(10, 104)[0]
    assert pile[:4].tolist() == [layout.UNKNOWN, 13 + 9 + layout.REMEMBERED, 13 + 7, 0]
    assert cards[layout.CARDS_PACKETS].reshape(5, 10)[:, 0].tolist() == [0, 0, 12, 0, 0]
    assert cards[layout.CARDS_JOKER] == 13 + 3
    assert {name: cards[i] for name, i in layout.CARDS_COUNTERS.items()} == Onlooker(game).counters()


def test_the_action_tables_give_each_source_target_and_count():
    expected = {235: (layout.NOWHERE, layout.NOWHERE, 0)}
    for s in range(10):
        expected |= {10 * s + d: (s, d, 0) for d in range(10)}
        expected |= {100 + 11 * s + n - 1: (s, layout.EMPTY_PILE, n) for n in range(1, 12)}
        expected |= {210 + s: (s, layout.JOKER, 1), 220 + s: (layout.JOKER, s, 1)}
    expected |= {230 + k: (layout.FIRST_PACKET + k, layout.NOWHERE, 10) for k in range(5)}
    rows = zip(layout.ACTION_SOURCE, layout.ACTION_TARGET, layout.ACTION_COUNT, strict=True)
    assert dict(enumerate(rows)) == expected
    with pytest.raises(ValueError, match="read-only"):
        layout.ACTION_SOURCE[0] = 1


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize("reveal", [False, True])
def test_a_list_of_games_observes_as_a_batch(kind, reveal):
    games = [Game(rules, 1) for rules in spider_gym.RULES.values()]
    batch = spider_gym.observe(games, kind, reveal)
    np.testing.assert_array_equal(batch, [game.observation(kind, reveal) for game in games])
