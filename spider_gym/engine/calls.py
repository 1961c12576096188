"""The kernels that `Game` and `View` call. They take a game's bytes: Numba is slow to accept a struct."""

from spider_gym.engine import deal, legal, moves, observe
from spider_gym.engine.jit import atomic
from spider_gym.engine.piles import measure
from spider_gym.engine.state import EVENTS, PILES, PLAYING, STOCK_CHANGED, struct_of
from spider_gym.support import Array


@atomic
def lay_out(state: Array, rules: Array, number: int) -> None:
    deal.lay_out(state, rules[0], number)


@atomic
def derive_fields(state: Array) -> None:
    """Derive the fields that a position's text leaves out."""
    g = struct_of(state)
    for pile in range(PILES):
        measure(g, pile)
    g.stale |= STOCK_CHANGED
    g.outcome = moves.outcome_of(g)


@atomic
def step(state: Array, action: int, events: Array) -> tuple[int, int, bool]:
    """Play an action and return the points, the outcome and whether it was illegal.

    If the game had ended, nothing is played and the outcome is -1.
    """
    g = struct_of(state)
    if g.outcome != PLAYING:
        return 0, -1, False
    moves.play(g, action)
    for event in range(EVENTS):
        events[event] = g.events[event]
    return g.points, g.outcome, g.illegal


@atomic
def mask(state: Array, prune: bool, out: Array) -> None:
    legal.write_mask(struct_of(state), prune, out)


@atomic
def resolve(state: Array, action: int) -> tuple[int, int, int]:
    return legal.resolve(struct_of(state), action)


@atomic
def observation(state: Array, kind: int, out: Array) -> None:
    observe.write_observation(struct_of(state), kind, out)


@atomic
def conceal(state: Array) -> None:
    deal.conceal(struct_of(state))


@atomic
def list_unknown(state: Array, pool: Array) -> int:
    return deal.list_unknown(struct_of(state), pool)


@atomic
def fill_unknown(state: Array, pool: Array) -> None:
    deal.fill_unknown(struct_of(state), pool)
