"""A short soak. `make soak` runs a long one."""

import numpy as np
import pytest
from soak import FAULTS, first_fault, soak

from spider_gym import Game
from spider_gym.engine.state import GAME

pytestmark = pytest.mark.slow


def test_the_invariants_hold_under_every_setting():
    seen, memory = soak(2_000_000)
    assert all(seen[name] for name in ("won", "timeout", "stuck", "illegal", "undos", "undone runs"))
    assert memory[-1] < memory[7] + 20_000


@pytest.mark.parametrize(
    ("field", "value", "fault"),
    [
        ("joker", 5, "cards lost"),
        ("down", 6, "face-down cards"),
        ("run", 2, "a pile's top"),
        ("stock", 0, "mask"),
        ("score", -1, "counters"),
        ("time", 600, "ending"),
    ],
)
def test_the_soak_would_notice(field, value, fault):
    game = Game(deal=1)
    games, masks, counts = game._state.view(GAME), game.action_mask()[None], np.empty(64, int)
    assert first_fault(games, masks, False, counts)[1] == -1
    games[field] = value
    assert FAULTS[first_fault(games, masks, False, counts)[1]] == fault
