"""Stepping many episodes in one call, on one thread or several."""

import numpy as np

from spider_gym.engine.episode import advance, begin, is_over
from spider_gym.engine.jit import inlined, inner, kernel
from spider_gym.engine.lanes import (
    CACHE_LINE,
    add_atomically,
    copy_some,
    fence,
    prefetch,
    read_atomically,
    unsigned,
)
from spider_gym.engine.legal import SOURCE, TARGET, write_mask
from spider_gym.engine.observe import (
    FEATURES,
    REVEALED,
    refresh_summary,
    write_features,
    write_observation,
    write_revealed_features,
)
from spider_gym.engine.state import ACTIONS, DECK, EVENTS, GAME, PLAYING, WON, Struct, struct_of
from spider_gym.support import Array

# The rows of a batch's `numbers` and `flags`.
NUMBERS = ("score", "time", "deal", "outcome")
FLAGS = ("terminated", "truncated", "illegal", "is_success")

Games = tuple[Array, Array, Array]  # states, episodes, and the listed deals
Outputs = tuple[Array, ...]  # observations, masks, events, numbers, flags

# Each stage of a step runs over a block of games before the next begins: its loop is then short enough for
# the processor to work on several games at once, and reads nothing that is still being written.
_BLOCK = 8
_SHARE = 64  # games that a thread takes at a time
_UNCACHED_GAMES = 3000  # so many observations would push the games out of the caches
_SPINS = 200_000

COUNTER = CACHE_LINE // 8  # the distance between the threads' counters

_PACKETS_AT, _CARDS_AT = (GAME.fields[name][1] for name in ("packets", "cards"))  # type: ignore[index]


@inlined
def _write_info(g: Struct, episode: Struct, i: int, out: Outputs) -> None:
    _, _, events, numbers, flags = out
    copy_some(events[i], g.events, EVENTS)
    numbers[0, i], numbers[1, i], numbers[2, i], numbers[3, i] = g.score, g.time, g.deal, g.outcome
    flags[0, i], flags[1, i] = g.outcome != PLAYING, episode.truncated
    flags[2, i], flags[3, i] = g.illegal, g.outcome == WON


@inner
def _report_revealed(games: Games, first: int, last: int, features: Array) -> None:
    for i in range(first, last):
        g = struct_of(games[0][unsigned(i)])
        refresh_summary(g)
        write_revealed_features(g, features[unsigned(i)], True)


@inner
def _report(games: Games, first: int, last: int, out: Outputs) -> None:
    tables, episodes, masks = games[0].view(GAME)[:, 0], games[1], out[1]
    features = out[0].view(np.float32)
    kind, prune = episodes[0].observation, episodes[0].prune
    for i in range(first, last if kind == FEATURES else first):
        refresh_summary(tables[unsigned(i)])
    for i in range(first, last):
        write_mask(tables[unsigned(i)], prune, masks[unsigned(i)])
    for i in range(first, last):
        _write_info(tables[unsigned(i)], episodes[unsigned(i)], unsigned(i), out)
    uncached = len(tables) >= _UNCACHED_GAMES and features.ctypes.data % CACHE_LINE == 0
    if uncached and kind == FEATURES + REVEALED:
        _report_revealed(games, first, last, features)
    elif kind != FEATURES:
        for i in range(first, last):
            write_observation(tables[unsigned(i)], kind, features[unsigned(i)])
    elif uncached:
        for i in range(first, last):
            write_features(tables[unsigned(i)], features[unsigned(i)], True)
    else:
        for i in range(first, last):
            write_features(tables[unsigned(i)], features[unsigned(i)], False)


@kernel
def restart(games: Games, chosen: Array, draw: Array, shown: Array, out: Outputs) -> None:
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
    """A large batch outgrows the fast caches, so ask early for the parts of a game that its step needs."""
    for at in range(0, _PACKETS_AT, CACHE_LINE):
        prefetch(state, at)
    for pile in (SOURCE[action], TARGET[action]):
        prefetch(state, _CARDS_AT + DECK * pile)
        prefetch(state, _CARDS_AT + DECK * pile + 24)


@inner
def _play(games: Games, actions: Array, first: int, last: int, rewards: Array) -> None:
    states, episodes, deals = games
    tables = states.view(GAME)[:, 0]
    for i in range(first, last):
        i, ahead = unsigned(i), unsigned(min(i + _BLOCK, len(states) - 1))
        _fetch(states[ahead], unsigned(actions[ahead]))
        if is_over(tables[i], episodes[i]):
            begin(states[i], episodes[i], deals, True)
            rewards[i] = 0.0
        else:
            rewards[i] = advance(tables[i], episodes[i], actions[i])


@inlined
def _step_part(
    games: Games, actions: Array, rewards: Array, out: Outputs, counters: Array, part: int
) -> None:
    size, parts, done = len(actions), len(counters) // COUNTER - 1, 0
    start, end = size * part // parts, size * (part + 1) // parts
    while True:
        at = start + add_atomically(counters, COUNTER * part, _SHARE)
        if at >= end:
            break
        for first in range(at, min(at + _SHARE, end), _BLOCK):
            last = min(first + _BLOCK, end)
            _play(games, actions, first, last, rewards)
            _report(games, first, last, out)
            done += last - first
    fence()
    add_atomically(counters, COUNTER * parts, done)


@kernel
def step(games: Games, actions: Array, rewards: Array, out: Outputs, counters: Array, thread: int) -> int:
    """Step every game, or restart it if it was over. Returns -1, with nothing played, if an action is no id.

    Any number of threads may make the same call. Each begins on a part of its own, and then helps with the
    others, so one that comes late holds nobody up. `counters` starts as zeros, and counts the games taken
    from each part, then those done. Thread 0 waits a moment for the rest, and returns the games done.
    """
    size, parts, valid = len(actions), len(counters) // COUNTER - 1, True
    for i in range(size):
        valid &= (actions[i] >= 0) & (actions[i] < ACTIONS)
    if not valid:
        return -1
    for turn in range(parts):
        _step_part(games, actions, rewards, out, counters, (thread + turn) % parts)
    for _ in range(_SPINS * (thread == 0)):
        if read_atomically(counters, COUNTER * parts) == size:
            break
    return read_atomically(counters, COUNTER * parts)


@kernel
def games_done(counters: Array) -> int:
    return read_atomically(counters, len(counters) - COUNTER)


@kernel
def write_masks(games: Games, masks: Array) -> None:
    states, episodes, _ = games
    for i in range(len(states)):
        write_mask(struct_of(states[i]), episodes[i].prune, masks[i])


@kernel
def write_revealed(games: Games, out: Array) -> None:
    states, episodes, _ = games
    for i in range(len(states)):
        write_observation(struct_of(states[i]), episodes[i].observation | REVEALED, out[i])


@kernel
def misalignment(memory: Array) -> int:
    """The bytes up to the next cache line. NumPy takes five times as long to tell an address."""
    return -np.int64(memory.ctypes.data) % CACHE_LINE  # type: ignore[return-value]
