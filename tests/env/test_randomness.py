"""`np_random` is an env's randomness: saving it saves the deals to come."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest


def single():
    return gymnasium.make("SpiderLight-v0", time_limit=2)


def vector():
    return gymnasium.make_vec("SpiderLight-v0", 3, time_limit=2)


either = pytest.mark.parametrize("make", [single, vector])


def deals(env, count=3):
    found = [np.ravel(env.reset()[1]["deal"]).tolist() for _ in range(count)]
    if hasattr(env, "num_envs"):  # and those that it deals by itself
        found += [env.step([0, 0, 0])[-1]["deal"].tolist() for _ in range(4)]
    return found


def by_copy(env):
    saved = copy.deepcopy(env.np_random)
    return lambda target: setattr(target, "np_random", copy.deepcopy(saved))


def by_pickle(env):
    saved = pickle.dumps(env.np_random)
    return lambda target: setattr(target, "np_random", pickle.loads(saved))


def by_state(env):
    saved = env.np_random.bit_generator.state
    return lambda target: setattr(target.np_random.bit_generator, "state", saved)


@either
@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("save", [by_copy, by_pickle, by_state])
def test_a_restored_generator_deals_the_same_again(make, save, seed):
    env = make()
    env.reset(seed=seed)
    deals(env)
    restore = save(env)
    expected = deals(env)
    assert deals(env) != expected
    for target in (env, make(), copy.deepcopy(env)):
        restore(target)
        assert deals(target) == expected


@pytest.mark.parametrize("start", ["seed", "generator"])
def test_the_single_envs_state_may_pass_through_a_plain_generator(start):
    env, plain = single(), np.random.default_rng()
    env.np_random = np.random.default_rng(0)
    env.reset(seed=0 if start == "seed" else None)
    plain.bit_generator.state = env.np_random.bit_generator.state
    expected = deals(env)
    env.np_random = plain
    assert deals(env) == expected
    assert env.np_random is plain


@either
def test_a_plain_state_seeds_the_env(make):
    first, second = make(), make()
    for seed, env in enumerate((first, second)):
        env.reset(seed=seed)
        env.np_random.bit_generator.state = np.random.PCG64(5).state
    assert deals(first) == deals(second)


@either
def test_jumped_generators_deal_other_games(make):
    env, others = make(), [make(), make()]
    env.reset(seed=0)
    for jumps, other in enumerate(others, 1):
        other.np_random = np.random.Generator(env.np_random.bit_generator.jumped(jumps))
    assert len({str(deals(each)) for each in (env, *others)}) == 3


@either
def test_a_seeded_wrapper_draws_what_it_would_without_the_resets(make):
    env, plain = make(), np.random.default_rng(0)
    env.reset(seed=0)
    deals(env)
    plain.random(int(make is single))  # the draw that starts the single env's deals
    assert env.np_random.random() == plain.random()


@either
def test_a_generator_that_was_put_aside_goes_on_after_a_seeded_episode(make):
    env, twin = make(), make()
    env.reset(seed=0), twin.reset(seed=0)
    aside = env.np_random
    env.reset(seed=1)
    env.np_random = aside
    assert deals(env) == deals(twin)


@either
@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_any_generator_decides_the_deals(make, bits):
    def dealt(seed):
        env = make()
        env.np_random = generator = np.random.Generator(bits(seed))
        state, found = generator.bit_generator.state, deals(env)
        generator.bit_generator.state = state
        assert deals(env) == found
        env.np_random = None
        assert deals(env) != found
        return found

    first = dealt(1)
    assert first == dealt(1) != dealt(2)
    assert first[0] != first[1]


@either
def test_a_seed_keeps_its_deals_whatever_else_is_drawn(make):
    env = make()
    found = [env.reset(seed=[0, 1, 2] if make is vector else 0)[1]["deal"]]
    for _ in range(2):
        env.np_random.random(), env.np_random.integers(9, dtype=np.uint32)
        found.append(env.reset()[1]["deal"])
    assert [np.ravel(deal)[0] for deal in found] == [6898749848074771, 7958063240000355, 5358751742184953]
