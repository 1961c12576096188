"""Between a `Game` and a `Position`, on the host. The moves that an undo may take back go along."""

from itertools import pairwise
from typing import Any

import jax
import numpy as np

from spider_gym.engine import calls
from spider_gym.engine.state import (
    DECK,
    FACE,
    MAX_SCORE,
    MAX_UNDOS,
    PACKETS,
    PILES,
    PLAYING,
    RANK,
    RANKS,
    RUNS,
    UNDO,
    UNSEEN,
    Struct,
    fields,
    new_state,
)
from spider_gym.game import Game, game_of, state_of
from spider_gym.jax.position import PILE, Move, Position, Run, Table, blank, row
from spider_gym.rules import Rules, packed


def _runs(g: Struct, pile: int) -> list[tuple[int, int, int]]:
    """Return a run of zeros, and then the pile's runs from the bottom up."""
    runs = [(0, 0, 0)]
    for card in g["cards"][pile, g["down"][pile] : g["height"][pile]].tolist():
        under, length, chain = runs[-1]
        joins, fits = under == card + 1, under & RANK == (card & RANK) + 1
        runs[len(runs) - joins :] = [(card, 1 + joins * length, 1 + fits * chain)]
    return runs


def _table(g: Struct) -> Table:
    piles = [_runs(g, pile) for pile in range(PILES)]
    counts = [(len(runs) - 1, sum(0 < length == chain for _, length, chain in runs)) for runs in piles]
    numbers = *np.transpose(counts), g["height"] - g["down"], g["down"], g["stock"] >> np.arange(PACKETS) & 1
    top = Run(*np.transpose([runs[-1] for runs in piles]))
    return Table._make([top, *numbers, g["joker"], g["joker_used"], g["runs"], g["bonuses"]])


def from_game(game: Game) -> Position:
    position: Any = blank()
    now, earlier = fields(state_of(game)), game.copy()
    g = fields(state_of(earlier))
    for back in range(now["kept"]):
        move = Move(*(g["history"][g["latest"]][name] for name in Move._fields))
        g["undos"], g["score"], g["time"], g["outcome"] = 1, MAX_SCORE, 0, PLAYING  # to allow any undo
        earlier.step(UNDO)
        kept, found = jax.tree.leaves((position.moves, position.history)), jax.tree.leaves((move, _table(g)))
        for rows, value in zip(kept, found, strict=True):
            rows[back] = value
    # The earliest table has every card that lay face down on a later one.
    places = [cards[:down] for cards, down in zip(g["cards"], g["down"], strict=True)]
    places += [packet[packet > 0] for packet in g["packets"]]
    deck = np.concatenate(places)
    deck, starts = np.pad(deck, (0, DECK - len(deck))), np.cumsum([0, *map(len, places[:-1])])
    for pile in range(PILES):
        runs = _runs(now, pile)
        position.stacks[pile, : len(runs)] = runs
    filled = position._replace(table=_table(now), deck=deck & FACE, seen=deck < UNSEEN, starts=starts)
    filled = filled._replace(undos=now["undos"], score=now["score"], time=now["time"])
    return jax.tree.map(lambda like, value: np.array(value, like.dtype), position, filled)


def to_game(rules: Rules, position: Any) -> Game:
    state, table = new_state(), position.table
    g, deck = fields(state), position.deck | UNSEEN * ~position.seen
    for pile, (start, down, runs) in enumerate(
        zip(position.starts, table.face_down, table.runs, strict=False)
    ):
        stack = position.stacks[pile, 1 : runs + 1]
        cards = [*deck[start : start + down], *(low + i for low, n, _ in stack for i in reversed(range(n)))]
        g["cards"][pile, : len(cards)], g["height"][pile], g["down"][pile] = cards, len(cards), down
    g["packets"][table.stock] = deck[position.starts[PILES:][table.stock, None] + PILE]
    g["deal"], g["rules"], g["stock"] = -1, packed(rules)[0], table.stock @ (1 << np.arange(PACKETS))
    g["joker"], g["joker_used"], g["bonuses"] = table.joker, table.joker_used, table.empty_bonuses
    g["runs"], g["undos"] = table.completed, position.undos
    g["score"], g["time"] = position.score, position.time
    cards = np.hstack([g["cards"].ravel(), g["packets"].ravel(), g["joker"]]) & FACE
    for suit in range(rules.suits):
        g["foundations"][suit] = RUNS // rules.suits - (cards == 16 * suit + RANKS).sum()

    g["kept"], g["latest"] = np.count_nonzero(position.moves.count), MAX_UNDOS - 1
    tables = [table, *(row(position.history, back) for back in range(g["kept"]))]
    for back, (after, before) in enumerate(pairwise(tables)):
        move, kept = row(position.moves, back), g["history"][g["latest"] - back]
        lower = after.face_up + after.face_down < before.face_up + before.face_down
        completed = lower & (move.source != PILE)
        kept["source"], kept["target"], kept["count"], kept["points"], kept["revealed"] = move
        kept["turned"], kept["completed"] = [after.face_down < before.face_down, completed] @ (1 << PILE)
        kept["completed_suits"] = (completed * before.top.card >> 4) @ (1 << 2 * PILE)
        kept["bonuses"], kept["joker_used"] = before.empty_bonuses, before.joker_used
    calls.derive_fields(state)
    return game_of(state)
