"""The kernels that `Games` calls. states: uint8[games, GAME.itemsize]"""

import numpy as np

from spider_gym.engine.deal import fill_unknown, mix
from spider_gym.engine.episode import reward_of
from spider_gym.engine.jit import atomic, inlined
from spider_gym.engine.legal import is_legal, write_mask
from spider_gym.engine.moves import play
from spider_gym.engine.observe import write_observation
from spider_gym.engine.state import ACTIONS, EVENTS, FACE, PACKETS, PILES, PLAYING, UNSEEN, struct_of
from spider_gym.support import Array


@atomic
def fill_all(states: Array, pools: Array) -> None:
    for i in range(len(states)):
        fill_unknown(struct_of(states[i]), pools[i])


@atomic
def step_all(states: Array, actions: Array, reward: int, rewards: Array, points: Array, events: Array) -> int:
    """Returns -1; or, with nothing played, the first game in progress whose action is not legal."""
    for i in range(len(states)):
        g = struct_of(states[i])
        if g.outcome == PLAYING and not (0 <= actions[i] < ACTIONS and is_legal(g, actions[i])):
            return i
    for i in range(len(states)):
        g = struct_of(states[i])
        if g.outcome == PLAYING:
            empty, joker_used = g.empty, g.joker_used
            play(g, actions[i])
            rewards[i], points[i] = reward_of(g, reward, empty, joker_used), g.points
            for event in range(EVENTS):
                events[i, event] = g.events[event]
    return -1


@atomic
def observe_all(states: Array, kind: int, out: Array) -> None:
    for i in range(len(states)):
        write_observation(struct_of(states[i]), kind, out[i])


@atomic
def mask_all(states: Array, prune: bool, out: Array) -> None:
    for i in range(len(states)):
        write_mask(struct_of(states[i]), prune, out[i])


@inlined
def _with_card(key: np.uint64, card: int, reveal: bool) -> np.uint64:
    shown = card & FACE if reveal or card < UNSEEN else 0
    return key * np.uint64(0x9E3779B97F4A7C15) + np.uint64(shown)


@atomic
def key_all(states: Array, reveal: bool, out: Array) -> None:
    """A hash of what `Game.key` holds; without `reveal`, of what the key of its view holds."""
    for i in range(len(states)):
        g = struct_of(states[i])
        key = np.uint64(g.joker + 256 * g.stock)
        for pile in range(PILES):
            key = mix(mix(key) + np.uint64(g.height[pile] + 256 * g.down[pile]))
            for at in range(g.height[pile]):
                key = _with_card(key, g.cards[pile, at], reveal)
            for packet in range(PACKETS):
                key = _with_card(key, g.packets[packet, pile], reveal)
        out[i] = mix(key)
