"""The weakest baseline: an agent that plays at random."""

from typing import Any

import numpy as np

from spider_agents.players.agent import reduced
from spider_gym import Game, View
from spider_gym.kernels import ACTIONS, PLAYING, kernel, play, state_of, struct_of, write_legal
from spider_gym.support import Array

_SPARE_DRAWS = 64  # Fewer than one draw in ten million is rejected.


@kernel
def _play_to_end(state: Array, draws: Array, mask: Array, legal: Array, actions: Array) -> tuple[int, int]:
    """Play random actions and write them to `actions`. Return the numbers of moves and of draws used.

    It turns 32-bit `draws` into choices exactly as NumPy's `Generator.integers` does (Lemire, 2019).
    """
    g, moves, used = struct_of(state), 0, 0
    while g.outcome == PLAYING and used < len(draws):
        write_legal(g, mask)
        count = 0
        for action in range(ACTIONS):
            legal[count] = action
            count += mask[action]
        choice, remainder = divmod(np.int64(draws[used]) * count, 2**32)
        used += count > 1
        if remainder >= 2**32 % count:
            actions[moves] = legal[choice]
            play(g, legal[choice])
            moves += 1
    return moves, used


class RandomAgent:
    """Plays each legal action with the same probability."""

    def __init__(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("random", vars(self))

    def reset(self) -> None:
        pass

    def act(self, view: View) -> int | None:
        actions = view.legal_actions()
        return actions[self._rng.integers(len(actions))] if actions else None

    def play_to_end(self, game: Game) -> bytes:
        """Step `game` to its end in compiled code, with the actions that `act` would choose. Return them."""
        limit, before = game.rules.time_limit, self._rng.bit_generator.state
        draws = self._rng.integers(2**32, size=limit + _SPARE_DRAWS, dtype=np.uint32)
        mask, legal, actions = (
            np.empty(ACTIONS, np.int8),
            np.empty(ACTIONS, np.int64),
            np.empty(limit, np.uint8),
        )
        moves, used = _play_to_end(state_of(game), draws, mask, legal, actions)
        # Advance the generator only by the draws that were used.
        self._rng.bit_generator.state = before
        self._rng.integers(2**32, size=used, dtype=np.uint32)
        return actions[:moves].tobytes()
