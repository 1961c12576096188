"""Random play, legal and illegal, under every rule setting, with the invariants checked at each step.

NUMBA_BOUNDSCHECK=1 python tests/env/soak.py 100000000
"""

import resource
import sys
from collections import Counter
from itertools import cycle, product

import gymnasium
import numba
import numpy as np
from tables import small_game

from spider_gym import EVENT_POINTS, RULES, Event, Outcome, Rules
from spider_gym.engine.jit import inner, kernel
from spider_gym.engine.legal import is_legal, resolve
from spider_gym.engine.state import ALL_PILES, FACE, GAME, RANK, UNSEEN

GAMES = 256
SETTINGS = [
    *RULES.values(),
    *(
        Rules(*rules, clock)
        for rules, clock in zip(
            product((1, 2, 4), (0, 1), range(6), (True, False)), cycle((600, 1, 1200, 37, 250))
        )
    ),
]
FAULTS = ("cards lost", "face-down cards", "a pile's top", "a finished run", "mask", "counters", "ending")


@inner
def _fault_in_pile(g, pile, counts):
    height, down = g.height[pile], g.down[pile]
    for i in range(104):
        card = g.cards[pile, i]
        counts[card & FACE] += 1
        if (card != 0) != (i < height) or (card & UNSEEN and i >= down):
            return 1
    if down >= max(height, 1):
        return 1
    run = min(height, 1)
    while run < height - down and g.cards[pile, height - run - 1] == g.cards[pile, height - run] + 1:
        run += 1
    top = g.cards[pile, height - 1] & RANK if height else 0
    if g.run[pile] != run or g.top[pile] != top or g.empty >> pile & 1 != (height == 0):
        return 2
    return 3 if run == 13 else -1


@inner
def _fault(g, mask, prune, counts):
    counts[:] = 0
    counts[g.joker] += 1
    for pile in range(10):
        fault = _fault_in_pile(g, pile, counts)
        if fault >= 0:
            return fault
        for packet in range(5):
            counts[g.packets[packet, pile] & FACE] += 1
    for card in range(1, 64):
        copies = 8 // g.rules.suits * (card >> 4 < g.rules.suits) - g.foundations[card >> 4]
        if counts[card] != copies * (1 <= card & RANK <= 13):
            return 0
    legal = shown = 0
    for action in range(236):
        allowed = is_legal(g, action)
        legal, shown = legal + allowed, shown + mask[action]
        if not g.outcome and (mask[action] > allowed or (mask[action] < allowed and not prune)):
            return 4
    if not shown or (g.outcome and shown < 236):
        return 4
    if g.score < 0 or not 0 <= g.bonuses <= 10 or not 0 <= g.undos <= min(g.rules.undo_depth, g.kept):
        return 5
    outcome = 1 if g.runs == 8 else 2 if g.time == g.rules.time_limit else 0 if legal else 3
    return -1 if g.outcome == outcome else 6


@kernel
def first_fault(games, masks, prune, counts):
    """Return the index of the first faulty game and that of its fault, or (0, -1)."""
    for i in range(len(games)):
        fault = _fault(games[i], masks[i], prune, counts)
        if fault >= 0:
            return i, fault
    return 0, -1


@kernel
def choose(games, masks, noise, actions, allowed):
    """Choose mostly moves that join runs, so that games get far; else any legal id, or any id at all."""
    for i in range(len(games)):
        g, best, actions[i] = games[i], -1, noise[i] % 236
        for action in range(236 * (noise[i] % 19 != 0)):
            if masks[i, action] and not g.outcome:
                worth = noise[i] * (2 * action + 1) % 1009
                if action < 100 and noise[i] % 7:
                    source, target, count = resolve(g, action)
                    worth += 2000 * (count == g.run[source] and g.height[target] > 0)
                worth += 4000 * (action == 235 and noise[i] % 11 == 0)
                if worth > best:
                    best, actions[i] = worth, action
        allowed[i] = is_legal(g, actions[i])


def soak_one(rules, steps, rng, number):
    prune = number % 3 == 1
    envs = gymnasium.make_vec(
        "SpiderLight-v0",
        GAMES,
        **vars(rules),
        prune=prune,
        observation={3: "cards", 5: "compact"}.get(number % 7, "features"),
        reward=("shaped", "score", "win")[number // 3 % 3],
        stall_limit=(None, 80)[number % 2],
        threads=1 + (number % 11 == 5),
    )
    envs.reset(seed=int(rng.integers(2**63)))
    # Some games begin near their end: random play would never win a whole one with several suits.
    near = np.arange(GAMES) < 32
    _, info = envs.reset(
        options={"reset_mask": near, "game": [small_game(rules, rng) for _ in range(4)] * 64}
    )
    games, high = envs._batch.states.view(GAME)[:, 0], envs.single_observation_space.high
    masks, going = envs.action_masks().view(np.int8), np.ones(GAMES, bool)
    actions, allowed, counts, seen = np.empty(GAMES, int), np.empty(GAMES, bool), np.empty(64, int), Counter()
    for _ in range(steps):
        choose(games, masks, rng.integers(2**40, size=GAMES), actions, allowed)
        score, time, cards = games["score"].copy(), games["time"].copy(), games["cards"][~allowed & going]
        observations, rewards, terminated, truncated, info = envs.step(actions)
        masks, events = info["action_mask"], info["events"]
        game, fault = first_fault(games, masks, prune, counts)
        assert fault < 0, f"{FAULTS[fault]}, after action {actions[game]}:\n{envs.game(game).to_text()}"
        assert np.array_equal(info["illegal"], ~allowed & going)
        assert np.array_equal(games["cards"][info["illegal"]], cards)
        assert np.array_equal(info["score"], (score + events @ EVENT_POINTS) * going)
        assert np.array_equal(info["time"], (time + 1) * going)
        games["stale"] = ALL_PILES  # The step has updated the piles' features, and this counts them anew.
        assert np.array_equal(observations, envs._batch.report().observations)
        assert observations.min() >= 0
        assert (observations <= high).all()
        assert np.isfinite(rewards).all()
        going = ~(terminated | truncated)
        seen.update(Outcome(outcome).name.lower() for outcome in info["outcome"][terminated])
        seen["steps"] += GAMES
        seen["illegal"] += int(info["illegal"].sum())
        seen["undos"] += int(events[:, Event.UNDO].sum())
        seen["undone runs"] += int((events[:, Event.COMPLETED] < 0).sum())
    envs.close()
    return seen


def soak(steps):
    """Play under every setting. Return counts of what happened, and the peak memory in kB after each."""
    rng, seen, memory = np.random.default_rng(0), Counter(), []
    for number, rules in enumerate(SETTINGS):
        seen += soak_one(rules, -(-steps // GAMES // len(SETTINGS)), rng, number)
        memory.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return seen, memory


if __name__ == "__main__":
    seen, memory = soak(int(sys.argv[1]))
    print(dict(seen), f"bounds checks: {bool(numba.config.BOUNDSCHECK)}", sep="\n")
    print(f"peak memory: {memory[7] // 1024} MB after eight settings, {memory[-1] // 1024} MB after all")
    sys.exit("memory grew" if memory[-1] > memory[7] + 20_000 else 0)
