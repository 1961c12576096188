"""`deals`, `stall_limit`, `prune` and `configure`, on the single and the vector env."""

import gymnasium
import numpy as np
import pytest
from driver import games
from hypothesis import given
from tables import play, run, table

from spider_gym import Rules, action_to_words, words_to_action

WAIT = "pile 0 to pile 0"


class VectorOfOne:
    """The native vector env with the single env's calls."""

    def __init__(self, **keywords):
        self.envs = gymnasium.make_vec("SpiderLight-v0", 1, **keywords)
        self.configure = self.envs.configure

    @property
    def game(self):
        return self.envs.game(0)

    def reset(self, **arguments):
        return self._first(self.envs.reset(**arguments))

    def step(self, action):
        return self._first(self.envs.step([action]))

    @staticmethod
    def _first(results):
        *arrays, info = results
        return *(array[0] for array in arrays), {key: values[0] for key, values in info.items()}


@pytest.fixture(params=["single", "vector"])
def make(request):
    if request.param == "vector":
        return VectorOfOne
    return lambda **keywords: gymnasium.make("SpiderLight-v0", **keywords)


def drawn(env):
    return {env.reset(seed=None if i else 0)[1]["deal"] for i in range(40)}


@pytest.mark.parametrize(
    "deals", [[7], [3, 2**53 - 1, 0], range(5, 8), range(30, 0, -10), np.array([9, 11])], ids=repr
)
def test_deals_are_drawn_from_all_of_the_given_numbers_and_no_others(make, deals):
    assert drawn(make(deals=deals)) == set(deals)


def test_configure_waits_for_the_next_reset_and_keeps_other_settings(make):
    env = make(deals=[1], time_limit=90)
    env.reset(seed=0)
    env.configure(suits=4, deals=[2, 3])
    env.step(230)
    assert (env.game.rules, env.game.deal) == (Rules(time_limit=90), 1)
    env.configure(jokers=0)
    assert drawn(env) == {2, 3}
    assert env.game.rules == Rules(suits=4, jokers=0, time_limit=90)
    env.configure(deals=None)
    assert min(drawn(env)) >= 2**32


@pytest.mark.parametrize(
    "changes", [{"suits": 3, "deals": [2]}, {"suits": 2, "deals": []}, {"suits": 2, "reward": "win"}], ids=str
)
def test_a_refused_configure_changes_nothing(make, changes):
    env = make(deals=[1])
    with pytest.raises(ValueError, match=r"suits must be|deals is empty|unknown setting 'reward'"):
        env.configure(**changes)
    assert (drawn(env), env.game.rules) == ({1}, Rules())


def endings(env, game, moves):
    env.reset(options={"game": game})
    return [tuple(env.step(words_to_action(move))[2:4]) for move in moves]


NOT_DONE, TERMINATED, TRUNCATED = (False, False), (True, False), (False, True)


@pytest.mark.parametrize("progress", ["pile 0 to pile 1", "pile 3 to pile 2", "deal packet 0"])
def test_a_turn_a_run_or_a_deal_restarts_the_stall_count(make, progress):
    game = table("[4] 9", "10", f"5 {run(13, 2)}", "7 A", packets={0: "5"})
    env = make(stall_limit=2)
    for _ in range(2):
        assert endings(env, game, [WAIT, progress, WAIT, WAIT]) == [NOT_DONE] * 3 + [TRUNCATED]


def test_repeating_an_undone_move_is_no_progress(make):
    moves = ["pile 0 to pile 1", "undo", "pile 0 to pile 1"]
    assert endings(make(stall_limit=2), table("[4] 9", "10", score=50), moves) == [NOT_DONE] * 2 + [TRUNCATED]


def test_a_game_that_ends_at_its_stall_limit_is_terminated(make):
    assert endings(make(stall_limit=1), table(time=599), [WAIT]) == [TERMINATED]


def test_max_episode_steps_truncates(make):
    assert endings(make(max_episode_steps=2), table(time=9), [WAIT, WAIT]) == [NOT_DONE, TRUNCATED]


def test_prune_changes_the_mask_and_not_the_rules(make):
    env = make(prune=True)
    env.reset(options={"game": table("9 8", "9")})
    assert not env.step(1)[-1]["action_mask"][10]
    assert not env.step(10)[-1]["illegal"]


def hidden(game):
    return [action_to_words(action) for action in np.flatnonzero(game.action_mask() > game.action_mask(True))]


def test_prune_hides_the_way_back_and_an_undo_that_taught_nothing():
    game = table("9 8", "9", score=50)
    assert hidden(game) == []
    play(game, "pile 0 to pile 1")
    assert hidden(game) == ["pile 1 to pile 0", "undo"]


def test_prune_keeps_both_after_a_card_was_seen():
    game = table("[9] 8", "9", score=50)
    play(game, "pile 0 to pile 1")
    assert {10, 235} <= set(game.legal_actions())
    assert hidden(game) == []


@pytest.mark.parametrize("bonuses", [9, 10])
def test_prune_keeps_one_empty_pile_and_whole_pile_moves_only_while_they_pay(bonuses):
    game = table("4 9", "", "", "7", empty_bonuses=bonuses)
    mask = game.action_mask(prune=True)
    assert (mask[1], mask[2], mask[31]) == (1, 0, bonuses < 10)


def test_prune_keeps_a_pointless_move_that_is_the_only_one():
    tops = ["5S 4S", "5H", "KH", "KH", "KD", "KD", "KC", "9S", "9H", "9D"]
    game = table(*tops, rules=Rules(suits=4, jokers=0))
    play(game, "pile 0 to pile 1")
    assert np.flatnonzero(game.action_mask(prune=True)).tolist() == game.legal_actions() == [10]


@given(games())
def test_a_pruned_mask_is_a_part_of_the_legal_one_and_never_empty(game):
    pruned = game.action_mask(prune=True)
    assert pruned.any()
    assert (pruned <= game.action_mask()).all()
