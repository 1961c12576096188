"""The single Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from spider_gym.batch import KEYWORDS, Batch
from spider_gym.engine.episode import step_one
from spider_gym.engine.state import ACTIONS, EVENTS, PLAYING, WON
from spider_gym.game import Game, state_of
from spider_gym.randomness import keep_stream, own, take_streams
from spider_gym.render import RENDER_FPS, RENDER_MODES, Renderer, checked_mode
from spider_gym.rules import Rules, action_id
from spider_gym.support import Array

_MASK, _EVENTS = np.zeros(ACTIONS, np.int8), np.zeros(EVENTS, np.int32)


def _check_no_keyword(name: str) -> None:
    if name in KEYWORDS:
        raise AttributeError(
            f"setting the attribute {name} would not change the game. Pass {name} to gymnasium.make, or "
            "change rules and deals with configure: env.configure(suits=4), envs.call('configure', suits=4), "
            "or in Stable-Baselines3 envs.env_method('configure', suits=4)"
        )


class SpiderEnv(gymnasium.Env[Array, Any]):
    """Spider solitaire, a POMDP: build eight runs from king to ace, out of cards that are mostly hidden.

    Make it with `gymnasium.make("SpiderLight-v0")`. `spider_gym.reference` has the rules.

    Observation:
        "features", the default, is a Box of 192 float32: 16 for each pile, then the packets, joker, score,
        clock and last move. "compact", a Box of 199 uint8, holds the same as whole numbers. "cards" is a
        Box of 1100 int32, with every known card in its place.
        `spider_gym.layout` names their entries. None depends on an unseen card.

    Actions:
        Discrete(236). `info["action_mask"]` and `action_masks()` mark the legal ones. Each takes a second,
        and an illegal one does nothing else.

            10*s + d            pile s to pile d
            100 + 11*s + n - 1  the top n cards of pile s to the leftmost empty pile
            210 + s, 220 + d    pile s to the joker; the joker to pile d
            230 + k, 235        deal packet k; undo

    Reward:
        "shaped", the default: +0.2 for a card turned or a pile emptied (-0.2 when it is filled), +1 for a
        completed run, +8 for the win; -0.01 a second, -0.1 an undo, -0.2 for the first use of the joker.
        An undo takes back its move's gains, and getting stuck costs all the seconds left.
        "score" is the change of the game's score / 100, and "win" is 1 on the winning step.

    Termination:
        `terminated` when the game is won, the clock runs out, or no action is legal; `info["outcome"]` says
        which. `truncated` only by `stall_limit` or `max_episode_steps`.

    Keywords:
        The fields of `Rules`; `reward` and `observation`, as above; `deals`, the deal numbers to draw
        games from, or a number N for the first N training deals;
        `stall_limit`, the steps allowed without progress; `prune`, to also mask pointless moves;
        `reveal`, to observe the unseen cards too, for a privileged critic and never for a policy.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, *, render_mode: str | None = None, **keywords: Any) -> None:
        self._batch = Batch(1, **keywords)
        self.observation_space = self._batch.observation_space()
        self.action_space = gymnasium.spaces.Discrete(ACTIONS)
        self.render_mode = checked_mode(render_mode)
        self._renderer = Renderer()
        self._game: Game | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuse to set a keyword, as `DummyVecEnv.set_attr` would. A subclass may use those names."""
        if type(self) is SpiderEnv:
            _check_no_keyword(name)
        super().__setattr__(name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Refuse to set a keyword, as `SyncVectorEnv.set_attr` would, also through wrappers."""
        if not hasattr(self, name):
            _check_no_keyword(name)
        return super().set_wrapper_attr(name, value, force=force)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_batch": self._batch.__getstate__(), "_renderer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _batch=Batch.restored(state["_batch"]), _renderer=Renderer())
        # Older pickles have the stream in the batch alone.
        if "_seeded_from" in state and vars(self).pop("_seeded_from") is self._np_random is not None:
            if self._np_random_seed == -1:
                keep_stream(self.np_random, self._batch.streams)
            else:
                self._np_random = own(self.np_random, self._batch.streams.copy())

    @property
    def game(self) -> Game:
        """Return the game in progress, not a copy, with its unseen cards. Each reset makes a new one."""
        if self._game is None:
            raise ResetNeeded("there is no game yet: call reset() first")
        return self._game

    @property
    def _rules_and_prune(self) -> tuple[Rules, bool]:
        """The agent of a Stable-Baselines3 model reads this through its `VecEnv`."""
        return self._batch.rules_and_prune

    def configure(self, **changes: Any) -> None:
        """Change rules or `deals` from the next reset on."""
        self._batch.configure([0], changes)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start a game, and return its observation and info. The option `deal` chooses a deal by number."""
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
        """Play an action. Return the observation, the reward, `terminated`, `truncated` and the info."""
        batch = self._batch
        # These only hold the outputs: copying a small array is quicker than `np.empty`.
        observation, mask, events = batch.high.copy(), _MASK.copy(), _EVENTS.copy()
        with batch.lock:
            state = state_of(self._game or self.game)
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
        """Return the action mask as bool[236], for sb3-contrib."""
        return self.game.action_mask(self._batch.prune).view(np.bool_)

    def render(self) -> Any:
        return self._renderer.render(self, lambda _: self.game, [0])[0]

    def close(self) -> None:
        self._renderer.close()
