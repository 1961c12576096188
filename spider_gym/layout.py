"""Public layouts of the observations, the move features and the actions. The arrays are read-only."""

import numpy as np

from spider_gym.engine import legal, observe, state
from spider_gym.support import Array

__all__ = [
    "ACTION_COUNT",
    "ACTION_SOURCE",
    "ACTION_TARGET",
    "CARDS_COUNTERS",
    "CARDS_JOKER",
    "CARDS_PACKETS",
    "CARDS_PILES",
    "COMPACT_TABLE",
    "EMPTY_PILE",
    "FEATURE_DIVISORS",
    "FEATURE_NAMES",
    "FEATURE_SCALES",
    "FIRST_PACKET",
    "JOKER",
    "MOVE_COLUMNS",
    "NOWHERE",
    "PILE_COLUMNS",
    "PILE_FEATURE_NAMES",
    "REMEMBERED",
    "TABLE_COLUMNS",
    "UNKNOWN",
    "decode_features",
    "expand_compact",
]


def _frozen(values: Array | list[int], dtype: type) -> Array:
    array: Array = np.array(values, dtype)
    array.flags.writeable = False
    return array


# Places: 0-9 are the piles.
JOKER = state.JOKER
FIRST_PACKET = state.FIRST_PACKET  # packet k is FIRST_PACKET + k
EMPTY_PILE = state.EMPTY_PILE  # the leftmost empty pile
NOWHERE = state.NOWHERE  # a deal's target; an undo's source and target

ACTION_SOURCE = _frozen(legal.SOURCE, np.int64)
ACTION_TARGET = _frozen(legal.TARGET, np.int64)
ACTION_COUNT = _frozen(legal.COUNT, np.int64)  # cards moved; 0 where the position decides it

# "features": ten blocks of PILE_FEATURE_NAMES, then the rest of the state.
PILE_FEATURE_NAMES = tuple(name for name, _, _ in observe.PILE_COLUMNS)
FEATURE_NAMES = tuple(name for name, _, _ in observe.COLUMNS)
FEATURE_DIVISORS = _frozen([divisor for _, divisor, _ in observe.COLUMNS], np.float32)
FEATURE_SCALES = _frozen(observe.SCALE, np.float32)

# "compact": `(compact @ COMPACT_TABLE) * FEATURE_SCALES` is "features", exactly.
_UNIT = np.eye(len(FEATURE_NAMES))
COMPACT_TABLE = _frozen(
    np.vstack([_UNIT, *(_UNIT[i] * 2**shift for i, shift in observe.UPPER_BYTES)]), np.float32
)

# "cards": 0 is no card, and 13 * suit + rank a face-up one (suits S, H, D, C are 0-3).
REMEMBERED = observe.REMEMBERED  # added to a known card that lies face down
UNKNOWN = observe.UNKNOWN
CARDS_PILES = slice(0, observe.PACKETS_START)  # reshape to (10, 104): bottom card first
CARDS_PACKETS = slice(observe.PACKETS_START, observe.JOKER_INDEX)  # reshape to (5, 10)
CARDS_JOKER = observe.JOKER_INDEX
CARDS_COUNTERS = {name: CARDS_JOKER + 1 + i for i, (name, _) in enumerate(observe.COUNTERS)}

# The columns of `move_features`, which docs/features.md explains.
PILE_COLUMNS = (
    *("face_down", "face_up", "runs", "breaks", "chain", "run0_rank", "run0_length", "run1_rank"),
    *("run1_length", "run2_rank", "run2_length", "suit_ranks", "empty", "no_face_down", "one_run"),
    *("run0_has_king", "run1_has_king", "ace_on_top", "run0_in_order", "run1_in_order"),
    *("run0_fits_suit", "run0_fits", "run1_fits_suit", "run1_fits", "run2_fits_suit", "run2_fits"),
    *("takes_suit", "takes_unordered", "rank_twice", "takes_joker", "remembered", "remembered_fits"),
)
_OPENINGS = ("joining", "ordering", "turning", "emptying", "joker_fits_suit", "joker_fits", "top_ranks")
TABLE_COLUMNS = (
    *("packets", "joker_rank", "completed", "empty_bonuses", "undos", "time_left", "empty_piles", "cards"),
    *("face_down", "runs", "breaks", "no_packet", "one_packet", "completing_ends_deals", "cannot_deal_again"),
    *(
        "no_face_down",
        "one_empty",
        "two_empty",
        "several_suits",
        "four_suits",
        "joker_free",
        "joker_has_card",
    ),
    *("joker_has_king", "joker_used", "last_revealed", *_OPENINGS),
)
MOVE_COLUMNS = (
    *(f"{place}_{name}" for place in ("source", "target") for name in PILE_COLUMNS),
    *("onto_card", "to_empty", "to_joker", "from_joker", "whole_run", "turns_card", "empties_pile"),
    *("joins_suit", "completes_run", "ends_deals", "moves_king", "moves_again", "reverses"),
    *("from_last_source", "to_last_source", "first_joker_use", "earns_bonus"),
    *("count", "joined_length", "length_change", "highest_rank", *(f"{name}_change" for name in _OPENINGS)),
    *("deal", "undo", "deal_fits_or_undo_revealed", "deal_rank_or_undo_points"),
)


def decode_features(observation: Array) -> dict[str, int]:
    """Return one "features" observation as a dict from feature names to integers."""
    if np.shape(observation) != FEATURE_DIVISORS.shape:
        raise ValueError(f"expected {len(FEATURE_NAMES)} features, not the shape {np.shape(observation)}")
    return dict(zip(FEATURE_NAMES, np.rint(observation * FEATURE_DIVISORS).astype(int).tolist(), strict=True))


def expand_compact(observations: Array) -> Array:
    """Convert "compact" observations of any batch shape to "features". Revealed cards carry over."""
    compact, plain = np.asarray(observations), len(COMPACT_TABLE)
    if compact.shape[-1:] not in ((plain,), (plain + observe.REVEALED_FEATURES,)):
        raise ValueError(f'expected the {plain} bytes of "compact", not the shape {compact.shape}')
    numbers = compact[..., : len(FEATURE_NAMES)].astype(np.float32)
    for at, (i, shift) in enumerate(observe.UPPER_BYTES, len(FEATURE_NAMES)):
        numbers[..., i] += compact[..., at].astype(np.float32) * 2**shift
    numbers *= FEATURE_SCALES
    if compact.shape[-1] == plain:
        return numbers
    unseen = compact[..., plain:] / observe.HIGH[observe.COMPACT + observe.REVEALED][plain:]
    return np.concatenate([numbers, unseen], -1, dtype=np.float32)
