"""`spider_gym.jax`, in JAX's default 32 bits. `make jax` supplies the packages."""

import copy
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from driver import script
from learning import need
from scipy import stats
from tables import ALL_RULES, FOUR_SUIT, TWO_SUIT, all_cards, deck, run, table

need("jax", "gymnax")
pytestmark = pytest.mark.slow

import jax
from jax_lockstep import KEYWORDS, assert_same_game, lockstep, one

import spider_gym.jax
from spider_gym import RULES, TRAINING_DEALS, Game
from spider_gym.jax.autoreset import restart_if

ENV = spider_gym.jax.make("SpiderTwoSuit-v0", stall_limit=5)
KEY = jax.random.key(0)


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def played(seed, length=40):
    game = Game(TWO_SUIT, seed)
    for action in script(game, seed, length):
        game.step(action)
    return game


@pytest.mark.parametrize(("name", "keywords"), list(zip([*RULES, "short clock"], KEYWORDS, strict=True)))
def test_it_plays_what_the_env_and_the_reference_play(name, keywords):
    rules = ALL_RULES[name]
    goals = {"illegal", "beside the reference"} | (
        {"undos", "undone runs"} if rules.undo_depth else {"stuck"}
    )
    goals |= {"timeout"} if rules.time_limit < 100 else {"won"}
    assert (
        goals | ({"truncated"} if "stall_limit" in keywords else set())
        <= lockstep(rules, keywords, 20_000).keys()
    )


def test_a_deal_that_completes_several_runs_on_tall_piles_and_its_undo():
    piles = [
        f"[5S] {run(13, 2, 'S')}",
        run(13, 2, "H"),
        f"{run(12, 3, 'H')} {'7H 9S 7S ' * 2}{run(13, 2, 'S')}",
    ]
    game = table(*piles, packets={3: "AS [AH] [AS]"}, rules=TWO_SUIT, score=500)
    state = ENV.from_game(game)
    for action, completed in ((233, 3), (235, -3)):
        state = ENV.step(state, action)
        assert state.events.tolist() == game.step(action).events.tolist()
        assert state.events[1] == completed
        assert np.array_equal(state.observation, game.observation())
        assert_same_game(ENV.to_game(state), game)


def test_init_shuffles_a_whole_deck_evenly():
    states = jax.device_get(jax.vmap(ENV.init)(jax.random.split(KEY, 2600)))
    game = ENV.to_game(one(states, 0))
    assert all_cards(game) == deck(TWO_SUIT)
    assert [len(pile) for pile in game.piles] == [6] * 4 + [5] * 6
    counts = [np.unique(cards, return_counts=True)[1] for cards in states.position.deck.T]
    assert stats.chisquare(np.ravel(counts), ddof=103).pvalue > 0.001


def test_init_draws_from_the_pool():
    env = spider_gym.jax.make("SpiderFourSuit-v0", deals=3)
    states = jax.device_get(jax.vmap(env.init)(jax.random.split(KEY, 30)))
    drawn = {env.to_game(one(states, i)).key() for i in range(30)}
    assert drawn == {Game(FOUR_SUIT, deal).key() for deal in TRAINING_DEALS[:3]}


@pytest.mark.parametrize("seed", range(5))
def test_nothing_that_a_player_gets_depends_on_an_unseen_card(seed):
    game = played(seed)
    first, second = ENV.from_game(game), ENV.from_game(game.view().sample(seed))
    assert not same(first, second)
    assert same(first._replace(position=None), second._replace(position=None))
    assert same(ENV.resample(first, KEY), ENV.resample(second, KEY))
    sampled = ENV.to_game(ENV.resample(first, KEY))
    assert sampled.view().to_text() == game.view().to_text()
    assert all_cards(sampled) == deck(TWO_SUIT)


def test_resample_is_uniform():
    state = ENV.from_game(played(0))
    decks = np.array(jax.vmap(ENV.resample, (None, 0))(state, jax.random.split(KEY, 3000)).position.deck)
    unseen = ~np.array(state.position.seen)
    cards, copies = np.unique(decks[0, unseen], return_counts=True)
    assert (np.sort(decks[:, unseen]) == cards.repeat(copies)).all()
    assert stats.chi2_contingency((decks[:, unseen, None] == cards).sum(0)).pvalue > 0.001


def test_autoreset_is_init_for_ended_games_under_any_mapping():
    keys = jax.random.split(KEY, (2, 70))
    fresh = jax.vmap(jax.vmap(ENV.init))(keys)
    states = jax.vmap(jax.vmap(ENV.init))(keys[::-1])
    states = states._replace(truncated=np.random.default_rng(0).random((2, 70)) < 0.4)
    wanted = jax.tree.map(lambda new, old: np.where(states.truncated.T, new.T, old.T).T, fresh, states)
    assert same(jax.vmap(jax.vmap(ENV.autoreset))(states, keys), wanted)
    for index in ((0, 0), (0, 1)):
        assert same(ENV.autoreset(one(states, index), keys[index]), one(wanted, index))
    assert same(jax.vmap(ENV.autoreset, (None, 0))(one(states, (0, 1)), keys[0]), one(fresh, 0))


@pytest.mark.parametrize(("ended", "shuffles"), [(0, 0), (1, 4), (5, 8)])
def test_autoreset_shuffles_little_more_than_it_must(ended, shuffles):
    calls = Counter()

    def init(number):
        jax.debug.callback(lambda _: calls.update(["init"]), number)
        return number

    restart = jax.vmap(jax.vmap(lambda done, number: restart_if(done, init, number, -number)))
    numbers = np.arange(256).reshape(2, 128)
    assert np.array_equal(restart(numbers < ended, numbers), np.where(numbers < ended, numbers, -numbers))
    jax.effects_barrier()
    assert calls["init"] == shuffles


@pytest.mark.parametrize("action", [-1, -6, 236, 10**6])
def test_a_number_that_is_no_action_is_illegal(action):
    game = played(1)
    state = ENV.step(ENV.from_game(game), action)
    game.step(0)
    assert state.illegal
    assert_same_game(ENV.to_game(state), game)


def test_the_wrappers_of_gymnax_take_the_wrapper():
    from gymnax.wrappers.purerl import LogWrapper

    env = LogWrapper(spider_gym.jax.GymnaxEnv(ENV, append_mask=True))
    observation, state = env.reset(KEY, env.default_params)
    for key in jax.random.split(KEY, 5):
        last = ENV.step(state.env_state, 0)
        observation, state, reward, terminated, truncated, info = env.step(key, state, 0, env.default_params)
    assert (terminated, truncated, info["returned_episode_lengths"], reward) == (False, True, 5, last.reward)
    assert np.array_equal(info["final_observation"][:192], last.observation)
    assert same(state.env_state, ENV.init(key))
    assert np.array_equal(observation[192:], info["action_mask"])
    assert env.observation_space(None).contains(observation)
    assert env.step(KEY, state, 0, env.default_params.replace(max_steps_in_episode=1))[4]


def test_the_legacy_step_has_one_flag_for_both_ends():
    env = copy.deepcopy(spider_gym.jax.GymnaxEnv(ENV, legacy_step=True))  # Rejax copies its env.
    state, ends = env.reset(KEY)[1], []
    for _ in range(5):
        _, state, _, done, info = env.step(KEY, state, 0)
        ends.append(done)
    assert (ends, info["truncated"], info["terminated"]) == ([False] * 4 + [True], True, False)


def test_a_state_passes_only_between_envs_with_the_same_rules():
    state = ENV.init(KEY)
    assert spider_gym.jax.make("SpiderTwoSuit-v0", prune=True).to_game(state).rules == TWO_SUIT
    other = spider_gym.jax.make("SpiderTwoSuit-v0", jokers=0)
    for name, *given in [("step", 0), ("autoreset", KEY), ("resample", KEY), ("to_game",)]:
        with pytest.raises(ValueError, match=r"the state has .*jokers=1.* and the env .*jokers=0"):
            getattr(other, name)(state, *given)


def test_playing_needs_no_kernel_and_no_callback_and_works_in_64_bits_too():
    program = """
import jax, spider_gym
env = spider_gym.jax.make("SpiderLight-v0", prune=True, deals=2)
play = lambda state, key: (env.autoreset(env.step(env.resample(state, key), 230), key), None)
game = jax.jit(lambda state: jax.lax.scan(play, state, jax.random.split(jax.random.key(0), 3))[0])
state = jax.tree.map(lambda rows: rows[0], env.from_deals([2**53 - 1]))
print(game(state).time, "callback" in game.lower(state).as_text())
"""
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1", "JAX_ENABLE_X64": "1"}  # Any kernel then raises.
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == "3 False\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spider_gym.jax.make("SpiderLite-v0"), "did you mean 'SpiderLight-v0'"),
        (lambda: spider_gym.jax.make("SpiderLight-v0", observation="cards"), "unknown keyword 'observation'"),
        (lambda: spider_gym.jax.make("SpiderLight-v0", suits=3), "suits must be 1, 2 or 4"),
        (lambda: spider_gym.jax.make("SpiderLight-v0", stall_limit=0), "stall_limit must be"),
        (lambda: ENV.from_deals(TRAINING_DEALS), "at most 100,000"),
        (lambda: ENV.from_deals(7), "a list or range"),
        (lambda: ENV.from_deals([-1]), "a deal must be"),
        (lambda: ENV.from_game(Game()), "suits=1.* and the env .*suits=2"),
        (lambda: ENV.from_game(Game().view()), r"view.sample\(\)"),
        (lambda: ENV.from_deals(jax.numpy.asarray(np.array(TRAINING_DEALS[:2]))), "cuts training deals"),
        (lambda: spider_gym.jax.make("SpiderLight-v0", deals=jax.numpy.arange(2)), "cuts training deals"),
        (lambda: ENV.step(230, ENV.init(KEY)), "must be a state"),
        (lambda: ENV.autoreset(KEY, ENV.init(KEY)), "must be a state"),
        (lambda: ENV.step(ENV.init(KEY), np.arange(2)), r"not int32\[2\]"),
        (lambda: ENV.step(ENV.init(KEY), 1.0), "must be an integer"),
        (lambda: ENV.step(ENV.from_deals([1, 2]), 1), "use jax.vmap"),
        (lambda: ENV.to_game(ENV.from_deals([1, 2])), "one game, not a batch"),
        (lambda: spider_gym.jax.GymnaxEnv("SpiderLight-v0"), "spider_gym.jax.make"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
