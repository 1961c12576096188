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
    "CARDS_MOVE_COLUMNS",
    "CARDS_PACKETS",
    "CARDS_PILES",
    "CARDS_PILE_COLUMNS",
    "CARDS_TABLE_COLUMNS",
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


JOKER = state.JOKER
"""The joker is place 10. Places 0 to 9 are the piles."""
FIRST_PACKET = state.FIRST_PACKET
"""Packet k is place `FIRST_PACKET + k`, from 11 to 15."""
EMPTY_PILE = state.EMPTY_PILE
"""Place 16 stands for the leftmost empty pile."""
NOWHERE = state.NOWHERE
"""Place -1 is a deal's target, and an undo's source and target."""

ACTION_SOURCE = _frozen(legal.SOURCE, np.int64)
"""Each action takes its cards from this place."""
ACTION_TARGET = _frozen(legal.TARGET, np.int64)
"""Each action puts its cards on this place."""
ACTION_COUNT = _frozen(legal.COUNT, np.int64)
"""Each action moves this many cards. It is 0 where the position decides it."""

PILE_FEATURE_NAMES = tuple(name for name, _, _ in observe.PILE_COLUMNS)
"""The observation `features` starts with a block of these columns for each pile."""
FEATURE_NAMES = tuple(name for name, _, _ in observe.COLUMNS)
"""These are all the columns of `features`."""
FEATURE_DIVISORS = _frozen([divisor for _, divisor, _ in observe.COLUMNS], np.float32)
"""Each column of `features` is a whole number over its divisor."""
FEATURE_SCALES = _frozen(observe.SCALE, np.float32)
"""Each scale is 1 over a divisor."""

_UNIT = np.eye(len(FEATURE_NAMES))
COMPACT_TABLE = _frozen(
    np.vstack([_UNIT, *(_UNIT[i] * 2**shift for i, shift in observe.UPPER_BYTES)]), np.float32
)
"""`(compact @ COMPACT_TABLE) * FEATURE_SCALES` is exactly `features`."""

REMEMBERED = observe.REMEMBERED
"""The observation `cards` adds this to the code of a known card that lies face down.

A face-up card's code is `13 * suit + rank`, with the suits S, H, D and C as 0 to 3. No card is 0.
"""
UNKNOWN = observe.UNKNOWN
"""An unseen card has this code in `cards`."""
CARDS_PILES = slice(0, observe.PACKETS_START)
"""This part of `cards` holds the piles. Reshape it to (10, 104): each pile has its bottom card first."""
CARDS_PACKETS = slice(observe.PACKETS_START, observe.JOKER_INDEX)
"""This part of `cards` holds the packets. Reshape it to (5, 10)."""
CARDS_JOKER = observe.JOKER_INDEX
"""The joker's card has this index in `cards`."""
CARDS_COUNTERS = {name: CARDS_JOKER + 1 + i for i, (name, _) in enumerate(observe.COUNTERS)}
"""This maps each counter's name to its index in `cards`."""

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

# The columns of `move_features` for "cards". Each column of the summary has the factor on its change.
SUMMARY_COLUMNS = {
    **{
        "runs": 20,
        "breaks": 10,
        "run_lengths": 5,
        "kings_on_table": 2,
        "kings_on_cards": 3,
        "host_depths": 10,
    },
    **{"top_ranks": 5, "free_host_ranks": 5, "missing_hosts": 5, "unseen_fit": 10, "unseen_fit_free": 10},
    **{"unseen_host": 10, "unseen_join": 10, "free_orderings": 3, "ordering_nearness": 2},
    **{"empty_piles": 2, "joker_free": 1, "regainable_piles": 2, "has_place": 1, "face_down": 20},
    **{
        "piles_without_face_down": 3,
        "piles_in_order": 5,
        "effort": 20,
        "pile_nearness": 8,
        "bare_pile_nearness": 6,
    },
    **{"free_turns": 3, "possible_turns": 3, "turns_in_reach": 3, "exchangeable_piles": 3},
    **{"free_turn_nearness": 2, "turn_nearness": 2, "emptying_nearness": 2},
    **{"free_joins": 3, "joins_in_reach": 3, "costly_joins": 3, "join_nearness": 2, "all_joins_nearness": 4},
    **{"completed": 4, "suit_pieces": 5, "suit_effort": 7, "suit_lacking": 3, "suit_from_king": 3},
    **{"all_suits_nearness": 10, "completion_nearness": 8, "can_complete": 1},
}
_HOST = ("high_rank", "fits", "host_nearness", "unseen_hosts")
_RUN = (
    *("low_rank", "length", *_HOST, "unseen_guests", "unseen_suit_guests", "guest_nearness", "join_nearness"),
    *(
        "suit_missing",
        "has_king",
        "in_order",
        "is_last",
        "fits_suit",
        "can_uncover",
        "can_join",
        "join_is_free",
    ),
)
_CLEAR = tuple(
    f"clear_{name}"
    for name in ("effort", "nearness", "lacking", "spent", "joins", "possible", "free", "in_reach")
)
CARDS_PILE_COLUMNS = (
    *("face_down", "face_up", "runs", "chains", "kings_on_cards", "free_joins", "remembered_rank", "empty"),
    *("no_face_down", "one_run", "one_chain", "remembered_fits", "remembered_fits_suit", *_CLEAR),
    *(f"run{n}_{name}" for n in range(4) for name in _RUN),
    *(f"chain{n}_{name}" for n in range(3) for name in ("runs", *_HOST)),
)
CARDS_TABLE_COLUMNS = (
    *(f"packets_{count}" for count in range(state.PACKETS + 1)),
    *("packets", "joker_rank", "empty_bonuses", "undos", "score", "time_left", "joker_has_card"),
    *(
        "joker_has_king",
        "joker_fits",
        "joker_fits_suit",
        "joker_used",
        "several_suits",
        "four_suits",
        "jokers",
    ),
    *("cannot_deal_again", "completing_ends_deals", *SUMMARY_COLUMNS),
    *(
        f"rank{rank}_{name}"
        for rank in range(1, state.RANKS + 1)
        for name in ("unseen", "on_top", "surplus", "host_nearness", "guest_nearness")
    ),
    *(
        f"suit{n}_{name}"
        for n in range(4)
        for name in ("missing", "pieces", "effort", "longest", "all_face_up")
    ),
)
CARDS_MOVE_COLUMNS = (
    *("onto_card", "to_empty", "to_joker", "from_joker", "whole_run", "was_in_order", "moves_king"),
    *("joins_suit", "turns_card", "empties_pile", "earns_bonus", "completes_run", "ends_deals"),
    *("first_joker_use", "count", "joined_length", "length_change", "highest_rank", "deal", "undo"),
    *("towards_free_turn", "towards_turn", "towards_turn_shallowness", "towards_turn_joins"),
    *("towards_emptying", "towards_join", "joins_nearer", "joins_farther"),
    *(f"{place}_after_{name}" for place in ("source", "target") for name in (*_RUN, *_CLEAR)),
    *(f"{name}_change" for name in SUMMARY_COLUMNS),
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
