"""The kernels that `Game` and `View` call. They take a game's bytes: Numba is slow to accept a record."""

from spider_gym.engine import deal, legal, moves, observe
from spider_gym.engine.jit import atomic
from spider_gym.engine.piles import measure
from spider_gym.engine.state import EVENTS, PILES, PLAYING, STOCK_CHANGED, Array, record


@atomic
def lay_out(state: Array, rules: Array, number: int) -> None:
    deal.lay_out(state, rules[0], number)


@atomic
def take_stock(state: Array) -> None:
    """Derive what a position's text leaves out."""
    g = record(state)
    for pile in range(PILES):
        measure(g, pile)
    g.stale |= STOCK_CHANGED
    g.outcome = moves.judge(g)


@atomic
def step(state: Array, action: int, events: Array) -> tuple[int, int, bool]:
    """Returns the points, the outcome (-1, with nothing played, if the game had ended) and `illegal`."""
    g = record(state)
    if g.outcome != PLAYING:
        return 0, -1, False
    moves.play(g, action)
    for event in range(EVENTS):
        events[event] = g.events[event]
    return g.points, g.outcome, g.illegal


@atomic
def mask(state: Array, prune: bool, out: Array) -> None:
    legal.write_mask(record(state), prune, out)


@atomic
def resolve(state: Array, action: int) -> tuple[int, int, int]:
    return legal.resolve(record(state), action)


@atomic
def features(state: Array, out: Array) -> None:
    observe.refresh_summary(record(state))
    observe.write_features(record(state), out, False)


@atomic
def revealed(state: Array, out: Array) -> None:
    observe.write_revealed(record(state), out)


@atomic
def cards(state: Array, reveal: bool, out: Array) -> None:
    observe.write_cards(record(state), reveal, out)


@atomic
def conceal(state: Array) -> None:
    deal.conceal(record(state))


@atomic
def list_unknown(state: Array, pool: Array) -> int:
    return deal.list_unknown(record(state), pool)


@atomic
def fill_unknown(state: Array, pool: Array) -> None:
    deal.fill_unknown(record(state), pool)
