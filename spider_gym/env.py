"""The single Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from spider_gym.actions import action_id
from spider_gym.batch import Batch
from spider_gym.engine.episode import step_one
from spider_gym.engine.state import ACTIONS, EVENTS, PLAYING, WON, Array
from spider_gym.game import Game
from spider_gym.randomness import keep_stream, own, take_streams
from spider_gym.render import RENDER_FPS, RENDER_MODES, Renderer, checked_mode

_MASK, _EVENTS = np.zeros(ACTIONS, np.int8), np.zeros(EVENTS, np.int32)


class SpiderEnv(gymnasium.Env[Array, Any]):
    """Spider solitaire. Make it with `gymnasium.make`; docs/environment.md explains the keywords."""

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, *, render_mode: str | None = None, **keywords: Any) -> None:
        self._batch = Batch(1, **keywords)
        self.observation_space = self._batch.observation_space()
        self.action_space = gymnasium.spaces.Discrete(ACTIONS)
        self.render_mode = checked_mode(render_mode)
        self._renderer = Renderer()
        self._game: Game | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Older pickles have the stream in the batch alone.
        if "_seeded_from" in state and vars(self).pop("_seeded_from") is self._np_random is not None:
            if self._np_random_seed == -1:
                keep_stream(self.np_random, self._batch.streams)
            else:
                self._np_random = own(self.np_random, self._batch.streams.copy())

    @property
    def game(self) -> Game:
        """The game in progress itself, unseen cards included. Each reset makes a new one."""
        if self._game is None:
            raise ResetNeeded("there is no game yet: call reset() first")
        return self._game

    def configure(self, **changes: Any) -> None:
        """Change rules or `deals` from the next reset on."""
        self._batch.configure([0], changes)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        with self._batch.lock:
            before = self._np_random, self._np_random_seed
            super().reset(seed=seed)
            generator = np.random.default_rng(self.np_random)
            bits = generator.bit_generator.state
            try:
                report = self._batch.reset({0: (None, options or {})}, take_streams(generator, 1))
            except ValueError:  # a refused reset must not change later ones
                generator.bit_generator.state = bits
                self._np_random, self._np_random_seed = before
                raise
            if seed is None:
                keep_stream(generator, self._batch.streams)
            else:
                self._np_random = own(generator, self._batch.streams.copy())
            self._game = self._batch.game(0)
        if self.render_mode == "human":
            self.render()
        return report.observations[0], report.infos()[0]

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        batch = self._batch
        # Only room for the outputs: to copy a small array is quicker than `np.empty`.
        observation, mask, events = batch.high.copy(), _MASK.copy(), _EVENTS.copy()
        with batch.lock:
            state = (self._game or self.game)._state
            reward, outcome, truncated, illegal, score, time, deal = step_one(
                state, batch.episode_bytes, action_id(action), observation, mask, events
            )
        if outcome < 0:
            raise ResetNeeded("the episode has ended: call reset() to start a new one")
        info = {
            "action_mask": mask,
            "score": score,
            "time": time,
            "deal": deal,
            "events": events,
            "illegal": illegal,
            "is_success": outcome == WON,
            "outcome": outcome,
        }
        if self.render_mode == "human":
            self.render()
        return observation, reward, outcome != PLAYING, truncated, info

    def action_masks(self) -> Array:
        """The mask as bool, for sb3-contrib."""
        return self.game.action_mask(self._batch.prune).view(np.bool_)

    def render(self) -> Any:
        return self._renderer.render(self, lambda _: self.game, [0])[0]

    def close(self) -> None:
        self._renderer.close()
