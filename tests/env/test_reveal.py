"""`reveal=True` on the envs: the same games, observed as `Game.observation(reveal=True)` does."""

import gymnasium
import numpy as np
import pytest

from spider_gym import RULES, Game

KINDS = pytest.mark.parametrize("kind", ["features", "cards", "compact"])


@KINDS
@pytest.mark.parametrize("id", RULES)
def test_the_single_env_plays_the_same_game_and_shows_it_all(id, kind):
    plain, revealing = (gymnasium.make(id, observation=kind, reveal=each) for each in (False, True))
    plain.action_space.seed(0)
    _, info = plain.reset(seed=1)
    shown, _ = revealing.reset(seed=1)
    for _ in range(60):
        assert shown in revealing.observation_space
        assert np.array_equal(shown, plain.unwrapped.game.observation(kind, reveal=True))
        action = plain.action_space.sample(info["action_mask"])
        (_, *rest, info), (shown, *others) = plain.step(action), revealing.step(action)
        np.testing.assert_equal([*rest, info], others)
        if rest[1]:
            break


@KINDS
@pytest.mark.parametrize(("size", "threads"), [(3, 1), (3001, 2)])
def test_the_vector_env_reveals_final_observations_too(kind, size, threads):
    keywords = {"observation": kind, "reveal": True, "time_limit": 2, "threads": threads}
    envs = gymnasium.make_vec("SpiderTwoSuit-v0", size, autoreset_mode="SameStep", **keywords)
    shown, _ = envs.reset(seed=0)
    game = envs.game(-1)
    for action in (230, 232):
        assert np.array_equal(shown[-1], game.observation(kind, reveal=True))
        shown, *_, info = envs.step([action] * size)
        game.step(action)
    assert np.array_equal(info["final_obs"][-1], game.observation(kind, reveal=True))
    assert np.array_equal(shown[-1], envs.game(-1).observation(kind, reveal=True))
    assert shown in envs.observation_space


def test_revealed_features_name_the_face_down_cards_from_the_top_and_the_packets():
    game = Game(RULES["SpiderFourSuit-v0"], 7)
    game.step(231)
    rows = [[card for card in pile[::-1] if not card.face_up] for pile in game.piles], game.packets
    expected = [
        (row[i].rank / 13, ("SHDC".index(row[i].suit) + 1) / 4) if i < len(row) else (0, 0)
        for part, length in zip(rows, (5, 10), strict=True)
        for row in part
        for i in range(length)
    ]
    assert np.array_equal(game.observation(reveal=True)[192:], np.float32(expected).flatten())


def test_reveal_is_true_or_false():
    with pytest.raises(ValueError, match="reveal must be True or False"):
        gymnasium.make("SpiderLight-v0", reveal="no")
