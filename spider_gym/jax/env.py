"""The env: a game as an episode, with rewards and cut-offs."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spider_gym import reference
from spider_gym.batch import deal_pool
from spider_gym.engine import episode
from spider_gym.engine.state import ACTIONS, EVENTS, POINTS, RUNS
from spider_gym.game import Game
from spider_gym.jax import convert, moves
from spider_gym.jax.autoreset import restart_if
from spider_gym.jax.legal import legal_actions, pruned
from spider_gym.jax.observe import observe
from spider_gym.jax.position import Position, Table
from spider_gym.rules import RULE_NAMES, RULES, Event, Outcome, Rules
from spider_gym.support.checks import at_most, flag, one_of, whole_number

_MAX_DEALS = 100_000  # Python shuffles some 7,000 a second.
_KEYWORDS = (*RULE_NAMES, "reward", "prune", "stall_limit", "deals")

_compiled = partial(jax.jit, static_argnums=0)
jax.tree_util.register_static(Rules)  # A state carries its rules, at no cost once compiled.


class State(NamedTuple):
    """One game, and the results of its latest step. `position` has the unseen cards: no agent may read it."""

    observation: Array  # float32[192]
    action_mask: Array  # bool[236]
    reward: Array
    terminated: Array
    truncated: Array
    outcome: Array
    events: Array  # int32[7], indexed by `Event`
    illegal: Array
    rules: Rules
    position: Position
    best_progress: Array
    stalled: Array  # the steps since then

    @property
    def score(self) -> Array:
        return self.position.score

    @property
    def time(self) -> Array:
        return self.position.time


@dataclass(frozen=True, eq=False)
class Env:
    """Pure functions of one game, to map with `jax.vmap`. `make` gives one."""

    rules: Rules
    reward: str
    prune: bool
    stall_limit: int | None
    _pool: np.ndarray | None = field(repr=False)  # the decks of `deals`

    @_compiled
    def init(self, key: Array) -> State:
        """Start a game from a shuffled deck, or from one of `deals`."""
        if self._pool is not None:
            return self._state_of(moves.lay_out(self.rules, jax.random.choice(key, self._pool)))
        cards = [16 * (run % self.rules.suits) + rank for run in range(RUNS) for rank in range(1, 14)]
        return self._state_of(
            moves.lay_out(self.rules, jax.random.permutation(key, np.array(cards, np.int8)))
        )

    @_compiled
    def step(self, state: State, action: ArrayLike) -> State:
        """Play an action. Any illegal number only costs its second, and an ended game does not move."""
        self._check("step", state)
        action = jnp.asarray(action)
        if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise ValueError(f"an action must be an integer, not {action.dtype}{list(action.shape)}")
        action, before = action.astype(jnp.int32), state.position
        going = ~(state.terminated | state.truncated)
        legal = going & (action >= 0) & (action < ACTIONS) & legal_actions(self.rules, before)[action]
        position, events = moves.play(self.rules, before._replace(time=before.time + going), action, legal)
        after = self._state_of(position)
        progress = after.best_progress
        stalled = jnp.where(progress > state.best_progress, 0, state.stalled + going)
        after = after._replace(
            reward=going * self._reward(before.table, after, events),
            truncated=~after.terminated & (self.stall_limit is not None and stalled >= self.stall_limit),
            events=events,
            illegal=going & ~legal,
            best_progress=jnp.maximum(progress, state.best_progress),
            stalled=stalled,
        )
        return jax.tree.map(lambda new, old: new.astype(old.dtype), after, state)  # also with 64 bits on

    @_compiled
    def autoreset(self, state: State, key: Array) -> State:
        """Return `init(key)` if the game has ended, and otherwise `state`. Only ended games are shuffled."""
        self._check("autoreset", state)
        return restart_if(state.terminated | state.truncated, self.init, key, state)

    @_compiled
    def resample(self, state: State, key: Array) -> State:
        """Shuffle the unseen cards. The result does not depend on where they were."""
        self._check("resample", state)
        return state._replace(position=moves.resample(state.position, key))

    def from_deals(self, deals: Iterable[int]) -> State:
        """Return a batch with the start of each numbered deal. Call it outside compiled code."""
        if not np.iterable(deals):
            raise ValueError(f"deals must be a list or range of deal numbers, not {deals!r}")
        return self._from_decks(_decks(self.rules, deals))

    def from_game(self, game: Game) -> State:
        """Return the state of a `Game`, with its undos and remembered cards."""
        if not isinstance(game, Game):
            raise ValueError(f"from_game takes a Game, such as view.sample(), not a {type(game).__name__}")
        if game.rules != self.rules:
            raise ValueError(f"the game has {game.rules}, and the env {self.rules}")
        return self._state_of(convert.from_game(game))

    def to_game(self, state: State) -> Game:
        """Return a state as a `Game`, to draw it, ask for a hint or play on. It has no deal number."""
        self._check("to_game", state)
        return convert.to_game(self.rules, jax.tree.map(np.asarray, state.position))

    def _check(self, name: str, state: State) -> None:
        if not isinstance(state, State):
            raise ValueError(f"the first argument of {name} must be a state")
        if state.rules != self.rules:
            raise ValueError(f"the state has {state.rules}, and the env {self.rules}")
        if shape := jnp.shape(state.reward):
            how = "take one with jax.tree.map(lambda x: x[0], state)" if name == "to_game" else "use jax.vmap"
            raise ValueError(f"{name} is for one game, not a batch of shape {shape}: {how}")

    @_compiled
    def _from_decks(self, decks: ArrayLike) -> State:
        return jax.vmap(lambda deck: self._state_of(moves.lay_out(self.rules, deck)))(decks)

    @_compiled
    def _state_of(self, position: Position) -> State:
        """Return this position's observation, mask and outcome, as a state with no earlier steps."""
        legal = legal_actions(self.rules, position)
        ends = [position.table.completed == RUNS, position.time >= self.rules.time_limit, ~legal.any()]
        outcome = jnp.select(ends, [np.int32(end) for end in (Outcome.WON, Outcome.TIMEOUT, Outcome.STUCK)])
        terminated = outcome != Outcome.PLAYING
        return State(
            observation=observe(self.rules, position),
            action_mask=terminated | (pruned(position, legal) if self.prune else legal),
            reward=jnp.float32(0),
            terminated=terminated,
            truncated=jnp.bool(False),
            outcome=outcome,
            events=jnp.zeros(EVENTS, jnp.int32),
            illegal=jnp.bool(False),
            rules=self.rules,
            position=position,
            best_progress=_progress(position.table),
            stalled=jnp.int32(0),
        )

    def _reward(self, before: Table, state: State, events: Array) -> Array:
        if self.reward == "score":
            return (events * POINTS).sum() / 100
        if self.reward == "win":
            return events[Event.WON]
        table, lost_seconds = state.position.table, self.rules.time_limit - state.time
        return (
            episode.TURN_REWARD * events[Event.TURNED]
            + episode.RUN_REWARD * events[Event.COMPLETED]
            + episode.EMPTY_REWARD * ((table.runs == 0).sum() - (before.runs == 0).sum())
            + episode.WIN_REWARD * events[Event.WON]
            - episode.SECOND_COST * (1 + (state.outcome == Outcome.STUCK) * lost_seconds)
            - episode.UNDO_COST * events[Event.UNDO]
            - episode.JOKER_COST * (table.joker_used & ~before.joker_used)
        )


def make(
    env_id: str,
    *,
    reward: str = "shaped",
    prune: bool = False,
    stall_limit: int | None = None,
    deals: int | Iterable[int] | None = None,
    **rules: Any,
) -> Env:
    """Return the env of an id. The keywords mean what they do for `gymnasium.make`."""
    changes = {one_of("keyword", name, _KEYWORDS): value for name, value in rules.items()}
    chosen = replace(RULES[one_of("env", env_id, RULES)], **changes)
    return Env(
        chosen,
        one_of("reward", reward, episode.REWARDS),
        flag("prune", prune),
        None if stall_limit is None else whole_number("stall_limit", stall_limit, 1, 2**31 - 1),
        None if deals is None else _decks(chosen, deals),
    )


def _progress(table: Table) -> Array:
    return table.completed - table.face_down.sum() - table.stock.sum()


def _decks(rules: Rules, deals: int | Iterable[int]) -> np.ndarray:
    """Shuffle numbered deals on the host, since that takes 64 bits."""
    if isinstance(deals, Array):
        raise ValueError("deals must be a list or range: a JAX array cuts training deals down to test deals")
    numbers = at_most("deals, in JAX,", deal_pool(deals), _MAX_DEALS)
    decks = (reference.shuffled_deck(rules.suits, int(number)) for number in numbers)
    return np.array([[16 * card.suit + card.rank for card in deck] for deck in decks], np.int8)
