"""`move_features` against a card-by-card reading of what docs/features.md says of each column."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from driver import DEAL, UNDO
from positions import fits, lies_on, positions, runs_of

from spider_gym import layout, move_features, observe
from spider_gym.layout import ACTION_COUNT, ACTION_SOURCE, ACTION_TARGET, EMPTY_PILE, JOKER

PAGE = Path(__file__).parents[2] / "docs/features.md"


def openings(places):
    movable = [(pile, *runs_of(pile)[:2]) for pile in places[:JOKER] if fits(runs_of(pile)[0], places)]
    return {
        "joining": sum(fits(run, places, True) for _, run, _ in movable),
        "ordering": sum(bool(under) and not lies_on(run, under) for _, run, under in movable),
        "turning": sum(not under and len(run) < len(pile) for pile, run, under in movable),
        "emptying": sum(len(run) == len(pile) for pile, run, _ in movable),
        "joker_fits": fits(places[JOKER], places),
        "joker_fits_suit": fits(places[JOKER], places, True),
        "top_ranks": len({pile[-1].rank for pile in places[:JOKER] if pile and pile[-1].face_up}),
    }


def pile_columns(places, seen, p):
    runs, tops = runs_of(places[p]), [runs_of(place)[:2] for place in places]
    top, hidden = runs[0][:1], [card for card in places[p] if not card.face_up][-1:]
    remembered = [card for card in hidden if seen[f"pile{p}_remembered_rank"]]
    sizes = {"face_down": 3, "face_up": 13, "runs": 4, "breaks": 3, "chain": 8}
    columns = {name: seen[f"pile{p}_{name}"] / divisor for name, divisor in sizes.items()}
    for n, (run, under) in enumerate(pairwise(runs[:4])):
        columns |= {f"run{n}_rank": run[0].rank / 13 if run else 0, f"run{n}_length": len(run) / 6}
        columns |= {f"run{n}_fits": fits(run, places), f"run{n}_fits_suit": fits(run, places, True)}
        columns[f"run{n}_has_king"] = any(card.rank == 13 for card in run)
        columns[f"run{n}_in_order"] = lies_on(run, under)
    return columns | {
        "suit_ranks": len({card.rank for run, _ in tops for card in run if top and card.suit == top[0].suit})
        / 13,
        "empty": not top,
        "no_face_down": not hidden,
        "one_run": bool(top) and not runs[1],
        "ace_on_top": bool(top) and top[0].rank == 1,
        "takes_suit": any(lies_on(run, top, True) for run, _ in tops),
        "takes_unordered": any(lies_on(run, top) and not lies_on(run, under) for run, under in tops),
        "takes_joker": lies_on(places[JOKER], top),
        "rank_twice": bool(top) and sum(pile[-1].rank == top[0].rank for pile in places[:JOKER] if pile) > 1,
        "remembered": bool(remembered),
        "remembered_fits": fits(remembered, places),
    }


def table_columns(places, seen):
    def total(name):
        return sum(seen[f"pile{p}_{name}"] for p in range(10))

    packets = sum(seen[f"packet{k}_left"] for k in range(5))
    cards, empty = sum(map(len, places)), sum(not pile for pile in places[:JOKER])
    copied = {"completed": 4, "empty_bonuses": 10, "undos": 5, "joker_rank": 13}
    copied |= dict.fromkeys(("joker_free", "joker_used", "last_revealed"), 1)
    return {
        **{name: seen[name] / divisor for name, divisor in copied.items()},
        **{
            name: total(name) / divisor
            for name, divisor in {"face_down": 20, "runs": 20, "breaks": 10}.items()
        },
        **{name: count / 3 for name, count in openings(places).items()},
        **{"packets": packets / 3, "no_packet": packets == 0, "one_packet": packets == 1},
        **{"empty_piles": empty / 3, "one_empty": empty > 0, "two_empty": empty > 1},
        **{
            "cannot_deal_again": packets > 0 and cards < 10,
            "completing_ends_deals": packets > 0 and cards < 23,
        },
        **{"several_suits": seen["suits"] > 1, "four_suits": seen["suits"] == 4},
        **{"joker_has_card": seen["joker_rank"] > 0, "joker_has_king": seen["joker_rank"] == 13},
        **{"time_left": min(seen["time_left"], 400) / 400, "cards": cards / 50},
        "no_face_down": total("face_down") == 0,
    }


def card_move(places, seen, source, target, count):
    run, onto = runs_of(places[source])[0], runs_of(places[target])[0]
    count = count or (onto[0].rank - run[0].rank if onto else len(run))
    after = list(places)
    after[source], after[target] = places[source][:-count], places[target] + places[source][-count:]
    joined, before = len(runs_of(after[target])[0]), openings(places)
    last_source, empties = seen["last_source"] - 1, source != JOKER and not after[source]
    again = (source, count) == (seen["last_target"] - 1, seen["last_count"])
    return {
        **{f"{name}_change": number - before[name] for name, number in openings(after).items()},
        **{"onto_card": bool(onto), "to_empty": not onto and target != JOKER},
        **{"to_joker": target == JOKER, "from_joker": source == JOKER},
        **{"count": count / 6, "highest_rank": run[count - 1].rank / 13},
        **{"whole_run": count == len(run), "moves_king": run[count - 1].rank == 13},
        **{"turns_card": bool(after[source]) and not after[source][-1].face_up, "empties_pile": empties},
        **{
            "joins_suit": joined > count,
            "joined_length": joined / 6,
            "length_change": (joined - len(run)) / 6,
        },
        "completes_run": joined == 13,
        "ends_deals": joined == 13 and table_columns(places, seen)["completing_ends_deals"],
        **{"moves_again": again, "reverses": again and target == last_source},
        **{"from_last_source": source == last_source, "to_last_source": target == last_source},
        "first_joker_use": target == JOKER and not seen["joker_used"],
        "earns_bonus": empties and seen["empty_bonuses"] < 10,
    }


def move_columns(places, seen, piles, action):
    source, target = ACTION_SOURCE[action], ACTION_TARGET[action]
    if action < DEAL:
        target = [*map(len, places)].index(0) if target == EMPTY_PILE else target
        own = card_move(places, seen, source, target, ACTION_COUNT[action])
        target = target if places[target] else -1
    elif action < UNDO:
        rank, suit, top_rank, top_suit = (
            seen[f"{card}_{part}"]
            for card in (f"packet{action - DEAL}", "pile0_run0")
            for part in ("rank", "suit")
        )
        lands = (top_rank == rank + 1) * (bool(rank) + 0.5 * (top_suit == (suit or 1)))
        target, own = (
            0,
            {"deal": 1, "deal_fits_or_undo_revealed": lands, "deal_rank_or_undo_points": rank / 13},
        )
    else:
        source, target = seen["last_target"] - 1, seen["last_source"] - 1
        own = {"undo": 1, "deal_fits_or_undo_revealed": seen["last_revealed"]}
        own["deal_rank_or_undo_points"] = seen["last_points"] / 100
    for end, place in (("source", source), ("target", target)):
        own |= (
            {f"{end}_{name}": number for name, number in piles[place].items()} if 0 <= place < JOKER else {}
        )
    return dict.fromkeys(layout.MOVE_COLUMNS, 0) | own


@pytest.fixture(scope="module")
def batch():
    games = list(positions())
    return games, observe(games), np.array([game.action_mask() for game in games])


@pytest.mark.slow
def test_each_column_means_what_the_manual_says(batch):
    games, observations, masks = batch
    features, rows = move_features(observations, masks), {"piles": [], "table": [], "moves": []}
    for game, observation in zip(games, observations, strict=True):
        places, seen = [*game.piles, (game.joker,) * bool(game.joker)], layout.decode_features(observation)
        rows["piles"] += (piles := [pile_columns(places, seen, p) for p in range(10)])
        rows["table"].append(table_columns(places, seen))
        rows["moves"] += [move_columns(places, seen, piles, action) for action in game.legal_actions()]
    for field, names in zip(
        rows, (layout.PILE_COLUMNS, layout.TABLE_COLUMNS, layout.MOVE_COLUMNS), strict=True
    ):
        for name, column in zip(names, getattr(features, field).reshape(-1, len(names)).T, strict=True):
            np.testing.assert_allclose(column, [row[name] for row in rows[field]], 1e-6, err_msg=name)
            assert column.any() or name == "target_ace_on_top", name
    assert np.array_equal([features.games, features.actions], masks.nonzero())


def test_the_manual_has_every_column():
    named = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", PAGE.read_text(), re.M))))
    assert {*layout.PILE_COLUMNS, *layout.TABLE_COLUMNS, *layout.MOVE_COLUMNS[64:]} <= named


def test_every_form_of_a_batch_gives_the_same(batch):
    games, observations, masks = batch
    expected, compact = move_features(observations, masks), observe(games, "compact")
    observations.flags.writeable = False
    for form in (compact, compact.astype(np.float32), observations, observations.astype(np.float16)):
        assert all(map(np.array_equal, move_features(form, masks != 0), expected))
    assert all(map(np.array_equal, move_features(np.asfortranarray(compact), masks.tolist()), expected))
    assert [len(each) for each in move_features(observations[:0], masks[:0])] == [0] * 5


@pytest.mark.parametrize("kind", ["features", "compact", "cards"])
@pytest.mark.parametrize(
    "change", [lambda x: x - 0.3, lambda x: x / 7, lambda x: x * np.nan, lambda x: x + np.inf]
)
def test_one_observation_of_no_game_is_refused(batch, kind, change):
    observations = observe(batch[0], kind).astype(np.float32)
    observations[-1] = change(observations[-1])
    with pytest.raises(ValueError, match="must not be normalised"):
        move_features(observations, batch[2])


def test_a_mask_that_is_to_be_added_to_logits_is_refused(batch):
    with pytest.raises(ValueError, match="never negative"):
        move_features(batch[1], np.where(batch[2], 0, -np.inf))


def test_other_shapes_are_refused(batch):
    games, observations, masks = batch
    for given in (
        (observations[0], masks[0]),
        (observations, masks[1:]),
        (observe(games, "cards")[:, 1:], masks),
        (1, 1),
    ):
        with pytest.raises(ValueError, match="takes a batch of observations"):
            move_features(*given)
