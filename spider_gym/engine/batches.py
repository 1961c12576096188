"""Stepping many episodes in one call, on one thread or several."""

import numpy as np

from spider_gym.engine.chunks import ThreadPool, first_chunk, next_chunk
from spider_gym.engine.episode import advance, begin, is_over
from spider_gym.engine.jit import by_output, inlined, inner, kernel
from spider_gym.engine.lanes import CACHE_LINE, copy_some, fence, prefetch, unsigned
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

# Each stage of a step runs over a block of games before the next begins: its loop is then short enough for
# the processor to work on several games at once, and reads nothing that is still being written.
_BLOCK = 16
_AHEAD = 4  # games
CHUNK = 64  # games that a thread takes at a time
_UNCACHED_GAMES = 3000  # from this size on, cached observations would evict the games

_PACKETS_AT, _CARDS_AT = (GAME.fields[name][1] for name in ("packets", "cards"))  # type: ignore[index]


@inlined
def _write_info(g: Struct, episode: Struct, i: int, out: Outputs) -> None:
    _, _, events, numbers, flags = out
    copy_some(events[i], g.events, EVENTS)
    numbers[0, i], numbers[1, i], numbers[2, i], numbers[3, i] = g.score, g.time, g.deal, g.outcome
    flags[0, i], flags[1, i] = g.outcome != PLAYING, episode.truncated
    flags[2, i], flags[3, i] = g.illegal, g.outcome == WON


@inner
def _observe_features(structs: Array, kind: int, first: int, last: int, out: Array) -> None:
    uncached = len(structs) >= _UNCACHED_GAMES and out.ctypes.data % CACHE_LINE == 0
    for i in range(first, last):
        refresh_summary(structs[unsigned(i)])
    for i in range(first, last):
        g, row = structs[unsigned(i)], out[unsigned(i)]
        if uncached:
            write_features(g, row, True)
        else:
            write_features(g, row, False)
        if kind & REVEALED:
            append_unseen(g, row, uncached)


@inner
def _observe_compact(structs: Array, kind: int, first: int, last: int, out: Array) -> None:
    for i in range(first, last):
        refresh_summary(structs[unsigned(i)])
    for i in range(first, last):
        write_compact(structs[unsigned(i)], kind, out[unsigned(i)])


@inner
def _observe_cards(structs: Array, kind: int, first: int, last: int, out: Array) -> None:
    for i in range(first, last):
        write_observation(structs[unsigned(i)], kind, out[unsigned(i)])


_observe = by_output(float32=_observe_features, uint8=_observe_compact, int32=_observe_cards)


@inner
def _report(games: BatchArrays, first: int, last: int, out: Outputs) -> None:
    structs, episodes, masks = games[0].view(GAME)[:, 0], games[1], out[1]
    kind, prune = episodes[0].observation, episodes[0].prune
    for i in range(first, last):
        write_mask(structs[unsigned(i)], prune, masks[unsigned(i)])
    for i in range(first, last):
        _write_info(structs[unsigned(i)], episodes[unsigned(i)], unsigned(i), out)
    _observe(structs, kind, first, last, out[0])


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
        prefetch(state, _CARDS_AT + DECK * pile + 24)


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
def are_ids(actions: Array) -> bool:
    valid = True
    for i in range(len(actions)):
        valid &= (actions[i] >= 0) & (actions[i] < ACTIONS)
    return valid


@kernel
def step(games: BatchArrays, actions: Array, rewards: Array, out: Outputs, pool: ThreadPool) -> int:
    """Step every game, or restart it if it was over."""
    chunk = first_chunk(pool)
    while chunk >= 0:
        end = min(CHUNK * (chunk + 1), len(actions))
        for first in range(CHUNK * chunk, end, _BLOCK):
            last = min(first + _BLOCK, end)
            _play(games, actions, first, last, rewards)
            _report(games, first, last, out)
        chunk = next_chunk(pool)
    return chunk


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
