"""Stepping many episodes in one call, on one thread or several."""

import numpy as np

from spider_gym.engine.chunks import offer_chunks, take_chunk
from spider_gym.engine.episode import advance, begin, is_over
from spider_gym.engine.jit import by_output, inlined, inner, kernel
from spider_gym.engine.lanes import CACHE_LINE, copy_some, fence, load_tuple, prefetch, store_tuple, unsigned
from spider_gym.engine.legal import SOURCE, TARGET, write_mask
from spider_gym.engine.observe import (
    REVEALED,
    append_unseen,
    refresh_summary,
    write_compact,
    write_features,
    write_observation,
)
from spider_gym.engine.state import ACTIONS, DECK, EVENTS, GAME, PLAYING, WON, Struct, struct_of
from spider_gym.support import Array

# The rows of a batch's `numbers` and `flags`.
NUMBERS = ("score", "time", "deal", "outcome")
FLAGS = ("terminated", "truncated", "illegal", "is_success")

BatchArrays = tuple[Array, Array, Array]  # states, episodes, and the listed deals
Outputs = tuple[Array, ...]  # observations, masks, events, numbers, flags

# A thread takes this many games at a time, and runs each stage of a step over all of them. A stage's loop is
# then short enough for the processor to work on several games at once.
CHUNK = 64
_AHEAD = 4  # games
_UNCACHED_GAMES = 3000  # from this size on, cached observations would evict the games

_PACKETS_AT, _CARDS_AT = (GAME.fields[name][1] for name in ("packets", "cards"))  # type: ignore[index]


@inlined
def _write_info(g: Struct, episode: Struct, i: int, out: Outputs) -> None:
    _, _, events, numbers, flags = out
    copy_some(events[i], g.events, EVENTS)
    numbers[0, i], numbers[1, i], numbers[2, i], numbers[3, i] = g.score, g.time, g.deal, g.outcome
    flags[0, i], flags[1, i] = g.outcome != PLAYING, episode.truncated
    flags[2, i], flags[3, i] = g.illegal, g.outcome == WON


@inlined
def _observe_features(g: Struct, kind: int, uncached: bool, row: Array) -> None:
    if uncached:
        write_features(g, row, True)
    else:
        write_features(g, row, False)
    if kind & REVEALED:
        append_unseen(g, row, uncached)


@inlined
def _observe_compact(g: Struct, kind: int, uncached: bool, row: Array) -> None:
    write_compact(g, kind, row)


@inlined
def _observe_cards(g: Struct, kind: int, uncached: bool, row: Array) -> None:
    write_observation(g, kind, row)


_observe = by_output(float32=_observe_features, uint8=_observe_compact, int32=_observe_cards)


@inner
def _report(games: BatchArrays, first: int, last: int, out: Outputs) -> None:
    structs, episodes, observations, masks = games[0].view(GAME)[:, 0], games[1], out[0], out[1]
    kind, prune = episodes[0].observation, episodes[0].prune
    uncached = len(structs) >= _UNCACHED_GAMES and observations.ctypes.data % CACHE_LINE == 0
    for i in range(first, last):
        _write_info(structs[unsigned(i)], episodes[unsigned(i)], unsigned(i), out)
    for i in range(first, last):
        refresh_summary(structs[unsigned(i)])
    for i in range(first, last):
        write_mask(structs[unsigned(i)], prune, masks[unsigned(i)])
        _observe(structs[unsigned(i)], kind, uncached, observations[unsigned(i)])


@kernel
def restart(games: BatchArrays, chosen: Array, draw: Array, shown: Array, out: Outputs) -> None:
    """Begin the `chosen` episodes, on a new deal where `draw` says so, and report on the `shown` ones."""
    states, episodes, deals = games
    for i in range(len(states)):
        if chosen[i]:
            begin(states[i], episodes[i], deals, draw[i])
        if shown[i]:
            _report(games, i, i + 1, out)
    fence()


@inlined
def _fetch(state: Array, action: int) -> None:
    """Prefetch the parts of a game that its step needs, since a large batch outgrows the fast caches."""
    for at in range(0, _PACKETS_AT, CACHE_LINE):
        prefetch(state, at)
    for pile in (SOURCE[action], TARGET[action]):
        prefetch(state, _CARDS_AT + DECK * pile)


@inner
def _play(games: BatchArrays, actions: Array, first: int, last: int, rewards: Array) -> None:
    states, episodes, deals = games
    structs = states.view(GAME)[:, 0]
    for i in range(first, last):
        i, ahead = unsigned(i), unsigned(min(i + _AHEAD, len(states) - 1))
        _fetch(states[ahead], unsigned(actions[ahead]))
        if is_over(structs[i], episodes[i]):
            begin(states[i], episodes[i], deals, True)
            rewards[i] = 0.0
        else:
            rewards[i] = advance(structs[i], episodes[i], actions[i])


@kernel
def step(
    games: BatchArrays, actions: Array, rewards: Array, out: Outputs, shared: Array, spins: int, thread: int
) -> bool:
    """Step every game, or restart it if it was over. If an action is no id, do nothing and return False.

    The last three arguments come from `StepThreads.run`.
    """
    chunks = -(-len(actions) // CHUNK)
    if thread == 0:
        valid = True
        for i in range(len(actions)):
            valid &= (actions[i] >= 0) & (actions[i] < ACTIONS)
        if not valid:
            return False
        store_tuple(shared, (games, actions, rewards, out, spins))
        offer_chunks(shared, chunks)
    chunk, done = take_chunk(shared, chunks, thread, 0, spins)
    while chunk >= 0:
        games, actions, rewards, out, spins = load_tuple(shared, (games, actions, rewards, out, spins))
        first, last = CHUNK * chunk, min(CHUNK * (chunk + 1), len(actions))
        _play(games, actions, first, last, rewards)
        _report(games, first, last, out)
        chunk, done = take_chunk(shared, chunks, thread, done, spins)
    return True


@kernel
def write_masks(games: BatchArrays, masks: Array) -> None:
    states, episodes, _ = games
    for i in range(len(states)):
        write_mask(struct_of(states[i]), episodes[i].prune, masks[i])


@kernel
def write_revealed(games: BatchArrays, out: Array) -> None:
    states, episodes, _ = games
    for i in range(len(states)):
        write_observation(struct_of(states[i]), episodes[i].observation | REVEALED, out[i])


@kernel
def misalignment(memory: Array) -> int:
    """Return the bytes up to the next cache line. NumPy takes five times as long to give an address."""
    return -np.int64(memory.ctypes.data) % CACHE_LINE  # type: ignore[return-value]
