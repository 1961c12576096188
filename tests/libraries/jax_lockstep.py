"""The JAX env plays beside the vector env, and some of its games beside `spider_gym.reference` too.

`make soak` runs this file for ten million steps.
"""

import sys
from collections import Counter

import gymnasium
import jax
import numpy as np
from onlooker import Onlooker
from soak import choose
from tables import ALL_RULES, dead_end, small_game

import spider_gym.jax
from spider_gym import VALIDATION_DEALS, Event, Game, Outcome
from spider_gym.engine.state import GAME, fields
from spider_gym.layout import decode_features

GAMES, SMALL, WATCHED = 256, 64, (0, 1, 2, 3, 252, 253, 254, 255)
KEYWORDS = [
    {},
    {"prune": True, "stall_limit": 80},
    {"reward": "score"},
    {"prune": True},
    {"reward": "win", "stall_limit": 30},
]


def one(states, index):
    return jax.tree.map(lambda rows: rows[index], states)


def kept_moves(game):
    g = fields(game._state)
    return g["history"][g["latest"] - np.arange(g["kept"])].tolist()


def assert_same_game(ours, theirs):
    assert ours.to_text() == theirs.to_text()
    assert (ours.foundations, ours.outcome, ours.undos) == (theirs.foundations, theirs.outcome, theirs.undos)
    assert kept_moves(ours) == kept_moves(theirs)
    assert np.array_equal(ours.observation(), theirs.observation())


def assert_as_the_reference(state, reference, action, pruned):
    assert reference.watch(action) == (state.events.tolist(), state.illegal)
    assert decode_features(state.observation) == reference.features()
    assert Outcome(state.outcome).name.lower() == reference.outcome
    if not state.terminated:
        shown, legal = set(np.flatnonzero(state.action_mask)), set(reference.legal_moves())
        assert shown <= legal if pruned else shown == legal


def play_a_batch(env, step, envs, rng, limit):
    """Play until half of the games have ended, and return counts of what happened."""
    deals = rng.choice(VALIDATION_DEALS[:100_000], GAMES - SMALL)
    # Some games begin near their end: random play would never win a whole one with several suits.
    games = [small_game(env.rules, rng) for _ in range(SMALL)]
    games[0] = dead_end(env.rules) if env.rules.suits == 4 else games[0]
    firsts = jax.device_get([env.from_game(game) for game in games])
    states = jax.tree.map(lambda rest, *rows: np.concatenate([rows, rest]), env.from_deals(deals), *firsts)
    games += [Game(env.rules, deal) for deal in deals]
    references = {i: Onlooker(games[i]) for i in WATCHED}
    observations, info = envs.reset(options={"game": games})
    assert np.array_equal(states.observation, observations)
    structs, going = envs._batch.states.view(GAME)[:, 0], np.ones(GAMES, bool)
    actions, allowed, seen = np.empty(GAMES, int), np.empty(GAMES, bool), Counter()
    for time in range(limit):
        choose(structs, info["action_mask"], rng.integers(2**40, size=GAMES), actions, allowed)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        before, states = states, jax.device_get(step(states, actions))
        wanted = info | {"observation": observations, "terminated": terminated, "truncated": truncated}
        for name in wanted.keys() & {*states._fields, "score", "time"}:
            assert np.array_equal(getattr(states, name)[going], wanted[name][going]), name
        np.testing.assert_allclose(states.reward, rewards * going, atol=1e-5)
        for name in ("observation", "terminated", "truncated"):
            assert np.array_equal(getattr(states, name)[~going], getattr(before, name)[~going]), name
        for i in np.extract(going[list(WATCHED)], WATCHED):
            assert_as_the_reference(one(states, i), references[i], actions[i], env.prune)
            seen["beside the reference"] += 1

        # Convert a game both ways, by preference one with a completed run to undo, and play on from that.
        i = (going * (rng.random(GAMES) + (structs["history"]["completed"] > 0).any(1))).argmax()
        if time % 4 == 0:
            assert_same_game(env.to_game(one(states, i)), envs.game(i))
            position = jax.tree.map(np.array, states.position)
            jax.tree.map(
                lambda rows, new, i=i: rows.__setitem__(i, new),
                position,
                env.from_game(envs.game(i)).position,
            )
            states = states._replace(position=position)

        events = info["events"][going]
        seen.update(Outcome(outcome).name.lower() for outcome in info["outcome"][going & terminated])
        seen.update(steps=len(events), illegal=sum(info["illegal"][going]), truncated=sum(truncated[going]))
        seen.update({"undos": sum(events[:, Event.UNDO]), "undone runs": sum(events[:, Event.COMPLETED] < 0)})
        going &= ~(terminated | truncated)
        if going.mean() < 0.5:
            break
    return seen


def lockstep(rules, keywords, steps):
    env = spider_gym.jax.make("SpiderLight-v0", **vars(rules), **keywords)
    envs = gymnasium.make_vec("SpiderLight-v0", GAMES, **vars(rules), **keywords)
    step, rng, seen = jax.jit(jax.vmap(env.step)), np.random.default_rng(0), Counter()
    while seen["steps"] < steps:
        seen += play_a_batch(env, step, envs, rng, limit=steps // GAMES * 2)
    return seen


if __name__ == "__main__":
    total = Counter()
    for number, rules in enumerate(ALL_RULES.values()):
        total += lockstep(rules, KEYWORDS[number % len(KEYWORDS)], int(sys.argv[1]) // len(ALL_RULES))
    print({name: int(count) for name, count in total.items()})
