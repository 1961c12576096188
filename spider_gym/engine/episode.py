"""A game as an episode: which deal comes next, rewards and cut-offs, and the single step."""

import numpy as np

from spider_gym.engine.deal import below, lay_out
from spider_gym.engine.jit import atomic, inlined, inner
from spider_gym.engine.lanes import copy_some, count_bits
from spider_gym.engine.legal import write_mask
from spider_gym.engine.moves import clear_events, play
from spider_gym.engine.observe import summarise_move, write_observation
from spider_gym.engine.state import (
    COMPLETED,
    EVENTS,
    PACKED_RULES,
    PLAYING,
    SPLIT,
    STUCK,
    TURNED,
    UNDONE,
    WON,
    Struct,
    face_down,
    struct_of,
)
from spider_gym.support import Array

SHAPED, SCORE, WIN_ONLY = range(3)
REWARDS = ("shaped", "score", "win")

# The shaped reward. A second, an undo and the joker keep the ratio that they have in the score.
TURN_REWARD = 0.2
RUN_REWARD = 1.0
EMPTY_REWARD = 0.2
WIN_REWARD = 8.0
SECOND_COST = 0.01
UNDO_COST = 0.1
JOKER_COST = 0.2

EPISODE = np.dtype(
    [
        # The next deal is first + step * i for a random i below count: a number, or an index into a list.
        ("first", "i8"),
        ("step", "i8"),
        ("count", "i8"),
        ("stream", "u8"),
        ("rules", PACKED_RULES),  # of the next game
        ("listed", "?"),
        ("reward", "i1"),
        ("observation", "i1"),
        ("prune", "?"),
        ("stall_limit", "i4"),  # 0: none
        ("step_limit", "i4"),  # 0: none
        ("steps", "i4"),
        ("stalled", "i4"),
        ("best_progress", "i2"),
        ("truncated", "?"),
    ],
    align=True,
)


@inlined
def progress(g: Struct) -> int:
    """Return a number that rises with each card turned, run completed and packet dealt."""
    return g.runs - face_down(g) - count_bits(g.stock)


@inlined
def is_over(g: Struct, episode: Struct) -> bool:
    return g.outcome != PLAYING or episode.truncated


@inner
def begin(state: Array, episode: Struct, deals: Array, draw: bool) -> None:
    if draw:
        episode.stream, i = below(episode.stream, episode.count)
        deal = episode.first + episode.step * i
        lay_out(state, episode.rules, deals[deal] if episode.listed else deal)
    g = struct_of(state)
    clear_events(g)
    episode.steps, episode.stalled, episode.truncated = 0, 0, False
    episode.best_progress = progress(g)


@inlined
def advance(g: Struct, episode: Struct, action: int) -> float:
    """Play one step and return its reward."""
    empty, joker_used, stale = g.empty, g.joker_used, g.stale
    play(g, action)
    if action < SPLIT and not (stale or g.illegal):
        summarise_move(g)

    episode.steps += 1
    episode.truncated = episode.steps == episode.step_limit
    if episode.stall_limit:
        reached = progress(g)
        episode.stalled = 0 if reached > episode.best_progress else episode.stalled + 1
        episode.best_progress = max(episode.best_progress, reached)
        episode.truncated |= episode.stalled >= episode.stall_limit and g.outcome == PLAYING
    return reward_of(g, episode.reward, empty, joker_used)


@inlined
def reward_of(g: Struct, kind: int, empty: int, joker_used: bool) -> float:
    """Return the latest step's reward. `empty` and `joker_used` are the game's fields before it."""
    if kind == SCORE:
        return g.points / 100
    if kind == WIN_ONLY:
        return 1.0 if g.outcome == WON else 0.0
    if not (g.points | g.outcome | (g.empty ^ empty) | (g.joker_used != joker_used)):
        return -SECOND_COST  # a shortcut: for most steps the sum below comes to this
    # The three gains are differences between states, so a cycle of moves cancels them and leaves the costs.
    reward = TURN_REWARD * g.events[TURNED] + RUN_REWARD * g.events[COMPLETED]
    reward += EMPTY_REWARD * (count_bits(g.empty) - count_bits(empty))
    reward -= SECOND_COST + UNDO_COST * g.events[UNDONE] + JOKER_COST * (g.joker_used > joker_used)
    if g.outcome == WON:
        reward += WIN_REWARD
    elif g.outcome == STUCK:
        reward -= SECOND_COST * (g.rules.time_limit - g.time)
    return reward


@atomic
def step_one(
    state: Array, episode_bytes: Array, action: int, observation: Array, mask: Array, events: Array
) -> tuple[float, int, bool, bool, int, int, int]:
    """Step the single env. If the episode was over, nothing is played and the outcome is -1."""
    g, episode = struct_of(state), episode_bytes.view(EPISODE)[0]
    if is_over(g, episode):
        return 0.0, -1, False, False, 0, 0, 0
    reward = advance(g, episode, action)
    write_observation(g, episode.observation, observation)
    write_mask(g, episode.prune, mask)
    copy_some(events, g.events, EVENTS)
    return reward, g.outcome, episode.truncated, g.illegal, g.score, g.time, g.deal
