"""The legal actions, worked out from observations, for the calls in which SB3 passes no masks."""

import numpy as np

from spider_gym import EVENT_POINTS, Event, layout
from spider_gym.kernels import PACKETS, PILES, RANKS, RUNS, UNDO
from spider_gym.support import Array

_UNDO_COST = -EVENT_POINTS[Event.UNDO]
_SPLITS = np.flatnonzero(layout.ACTION_TARGET == layout.EMPTY_PILE)

# These fields decide the masks, with a row for each game: each pile's top `rank` and run `length`, whether
# each packet is `left` and `shown`, and single numbers under their features' names.
Fields = dict[str, Array]


def legal_actions(observations: Array, kind: str) -> tuple[Array, Array]:
    """Return the env's unpruned masks for a batch, and for each game whether its mask is certain.

    "cards" does not hold the points of the last move, which decide whether the player can pay for an undo.
    Where that matters, the mask allows the undo and is not certain.
    """
    fields = _read_cards(observations) if kind == "cards" else _read_features(observations, kind)
    rank, length, left = fields["rank"], fields["length"], fields["left"]
    joker = fields["joker_rank"][:, None]
    empty = rank == 0
    any_empty = empty.any(1, keepdims=True)
    gap = rank[:, None, :] - rank[:, :, None]  # by source and target
    pairs = ~empty[:, :, None] & (empty[:, None, :] | ((gap > 0) & (gap <= length[:, :, None])))
    splits = any_empty & (layout.ACTION_COUNT[_SPLITS] < length[:, layout.ACTION_SOURCE[_SPLITS]])
    to_joker = ~empty & (fields["jokers"][:, None] > 0) & (joker == 0)
    from_joker = (joker > 0) & (empty | (rank == joker + 1))
    deals = left & ~any_empty & (fields["shown"] | (left.cumsum(1) == 1))  # a closed stock deals in order
    undo = (fields["undos"] > 0) & (fields["score"] - fields.get("last_points", 0) >= _UNDO_COST)
    masks = np.hstack([pairs.reshape(len(rank), -1), splits, to_joker, from_joker, deals, undo[:, None]])
    ended = (fields["completed"] == RUNS) | (fields["time_left"] == 0)
    certain = ended | ~masks[:, UNDO] | ("last_points" in fields)
    masks[ended | ~masks.any(1)] = True
    return masks, certain


def _read_features(observations: Array, kind: str) -> Fields:
    features = layout.expand_compact(observations) if kind == "compact" else observations
    numbers = np.rint(features * layout.FEATURE_DIVISORS).astype(np.int64)
    fields = dict(zip(layout.FEATURE_NAMES, numbers.T, strict=True))

    def columns(name: str, count: int) -> Array:
        return np.stack([fields[name.format(i)] for i in range(count)], 1)

    return fields | {
        "rank": columns("pile{}_run0_rank", PILES),
        "length": columns("pile{}_run0_length", PILES),
        "left": columns("packet{}_left", PACKETS) > 0,
        "shown": columns("packet{}_rank", PACKETS) > 0,
    }


def _read_cards(observations: Array) -> Fields:
    codes = observations.astype(np.int64)
    piles = codes[:, layout.CARDS_PILES].reshape(len(codes), PILES, -1)
    heights = (piles > 0).sum(2, keepdims=True) - np.arange(RANKS)
    cards = np.take_along_axis(piles, (heights - 1).clip(0), 2) * (heights > 0)  # from the top down
    top, depths = cards[..., 0], np.arange(RANKS)
    rank = _rank(top)
    in_run = (cards == top[..., None] + depths) & (rank[..., None] + depths <= RANKS) & (cards > 0)
    first = codes[:, layout.CARDS_PACKETS][:, ::PILES]
    return {name: codes[:, column] for name, column in layout.CARDS_COUNTERS.items()} | {
        "rank": rank,
        "length": in_run.cumprod(2).sum(2),
        "left": first > 0,
        "shown": first <= layout.REMEMBERED,
        "joker_rank": _rank(codes[:, layout.CARDS_JOKER]),
    }


def _rank(codes: Array) -> Array:
    return np.where(codes > 0, (codes - 1) % RANKS + 1, 0)
