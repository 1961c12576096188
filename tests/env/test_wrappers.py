"""The wrappers that put the mask in the observation."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from spider_gym.wrappers import MaskInObservation, VectorMaskInObservation

STYLES = {
    "default": ("observation", "action_mask", np.int8),
    "RLlib": ("observations", "action_mask", np.float32),
    "Tianshou": ("obs", "mask", bool),
}


def make(**keywords):
    return gymnasium.make("SpiderLight-v0", **keywords)


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_the_observation_holds_the_mask_under_the_keys_asked_for(style):
    observation_key, mask_key, dtype = style
    env, plain = MaskInObservation(make(), *style), make()
    for call in (lambda env: env.reset(seed=0), lambda env: env.step(230)):
        (packed, *rest), (observation, *plain_rest) = call(env), call(plain)
        expected = {observation_key: observation, mask_key: plain_rest[-1]["action_mask"].astype(dtype)}
        assert data_equivalence((packed, rest), (expected, plain_rest), exact=True)
        assert packed in env.observation_space


def test_the_wrapped_env_passes_the_checker_and_its_spec_survives_json():
    env = MaskInObservation(make(), "obs", "mask", np.float32)
    again = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(again.reset(seed=0), env.reset(seed=0), exact=True)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(env)


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_the_vector_wrapper_equals_a_vector_of_wrapped_envs(mode, style):
    native = gymnasium.make_vec("SpiderLight-v0", 3, autoreset_mode=mode, stall_limit=2)
    ours = VectorMaskInObservation(native, *style)
    theirs = SyncVectorEnv([lambda: MaskInObservation(make(stall_limit=2), *style)] * 3, autoreset_mode=mode)
    assert ours.observation_space == theirs.observation_space
    results = [(ours.reset(seed=0), theirs.reset(seed=0))]
    for deal in range(230, 235):
        actions = np.array([deal, 0, 210])
        results.append((ours.step(actions), theirs.step(actions)))
        ended = results[-1][0][3].copy()
        if mode is AutoresetMode.DISABLED and ended.any():
            results.append(tuple(envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)))
    assert any(result[3].any() for result, _ in results if len(result) == 5)
    assert all(data_equivalence(*result, exact=True) for result in results)


def test_the_two_keys_must_differ():
    with pytest.raises(ValueError, match="both 'x'"):
        MaskInObservation(make(), "x", "x")


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_the_vector_wrapper_shows_its_autoreset_mode(mode):
    envs = gymnasium.make_vec("SpiderLight-v0", 2, autoreset_mode=mode)
    assert VectorMaskInObservation(gymnasium.vector.VectorWrapper(envs)).autoreset_mode is mode
