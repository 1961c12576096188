"""The rules of Spider, in plain Python. Read them here, or copy this file to try a rule of your own.

It needs only the standard library. The envs run on a compiled engine, which the tests play beside this one.

    game = Game(Rules(suits=2), deal=7)
    while game.outcome == "playing":
        game.step(random.choice(list(game.legal_moves())))
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

PILES, PACKETS, KING = range(10), range(5), 13
JOKER, STOCK = 10, 11  # where cards lie, beside the piles. Packet k is STOCK + k
UNDO = 235
MAX_EMPTY_BONUSES = 10
POINTS = {
    "turned": 20,  # a face-down card of a pile
    "completed": 100,  # a run from king to ace
    "emptied": 100,  # a pile
    "won": 250,
    "no_joker": 100,  # won without it
    "seconds_left": 5,  # at the win
    "undo": -50,
}


@dataclass(frozen=True)
class Rules:
    suits: int = 1
    jokers: int = 1  # the joker is a free cell for one card
    undo_depth: int = 5  # the moves that are kept for undo
    open_stock: bool = True  # each packet shows its first card, and any of them may be dealt
    time_limit: int = 600  # seconds


@dataclass(frozen=True, eq=False)
class Card:
    rank: int  # 1 is the ace
    suit: int


class Move(NamedTuple):
    source: int
    target: int  # -1 for a deal, which goes to every pile
    cards: int


@dataclass
class Table:
    """The part of a game that an undo restores."""

    piles: list[list[Card]]  # each from its bottom card to its top one
    face_down: list[int]  # how many cards of each pile
    packets: dict[int, list[Card]]  # those not yet dealt
    joker: Card | None = None
    joker_used: bool = False
    empty_bonuses: int = 0
    foundations: list[int] = field(default_factory=list)  # the suits of the completed runs

    def copy(self) -> "Table":
        parts = [list(pile) for pile in self.piles], list(self.face_down), dict(self.packets)
        return Table(*parts, self.joker, self.joker_used, self.empty_bonuses, list(self.foundations))

    def run(self, pile: int) -> list[Card]:
        """Return the face-up cards on top of a pile that descend by one rank in one suit, highest first."""
        run: list[Card] = []
        for card in reversed(self.piles[pile][self.face_down[pile] :]):
            if run and (card.suit != run[0].suit or card.rank != run[0].rank + 1):
                break
            run.insert(0, card)
        return run

    def fits(self, card: Card, pile: int) -> bool:
        """Return whether a card may go on a pile: an empty one, or one whose top is one rank higher."""
        return not self.piles[pile] or self.piles[pile][-1].rank == card.rank + 1


class Game:
    def __init__(self, rules: Rules, deal: int) -> None:
        deck = shuffled_deck(rules.suits, deal)
        piles = [deck[pile:54:10] for pile in PILES]
        packets = {k: deck[54 + 10 * k : 64 + 10 * k] for k in PACKETS}
        self.table = Table(piles, [len(pile) - 1 for pile in piles], packets)
        self.rules, self.score, self.time = rules, 0, 0
        self.history: list[tuple[Table, Counter[str]]] = []  # the table before a move, and the move's events
        self.seen: set[Card] = set()  # what the player knows; no rule depends on it
        self.look()

    @property
    def outcome(self) -> str:
        if len(self.table.foundations) == 8:
            return "won"
        if self.time >= self.rules.time_limit:
            return "timeout"
        return "playing" if self.legal_moves() else "stuck"  # an undo that can be paid for counts

    def legal_moves(self) -> dict[int, Move | None]:
        """Return the legal moves by action id. An undo is not a move, so its value is None."""
        table, rules = self.table, self.rules
        empty = [pile for pile in PILES if not table.piles[pile]]
        moves: dict[int, Move | None] = {UNDO: None} if self.can_undo() else {}
        for pile in PILES:
            run = table.run(pile)
            for target in PILES:  # the part of the run that fits there, or all of it on an empty pile
                if counts := [n for n in range(1, len(run) + 1) if table.fits(run[-n], target)]:
                    moves[10 * pile + target] = Move(pile, target, max(counts))
            if empty:  # a shorter part goes to the leftmost empty pile only
                moves |= {100 + 11 * pile + n - 1: Move(pile, empty[0], n) for n in range(1, len(run))}
            if run and rules.jokers and not table.joker:
                moves[210 + pile] = Move(pile, JOKER, 1)
            if table.joker and table.fits(table.joker, pile):
                moves[220 + pile] = Move(JOKER, pile, 1)
        for packet in table.packets:
            if not empty and (rules.open_stock or packet == min(table.packets)):
                moves[230 + packet] = Move(STOCK + packet, -1, 10)
        return moves

    def step(self, action: int) -> Counter[str]:
        """Play an action in a game that has not ended. Return how often each event of POINTS happened."""
        moves, events = self.legal_moves(), Counter[str]()
        self.time += 1  # for any action, an undo too. An illegal one does nothing else
        if action in moves:
            events = self.play(move) if (move := moves[action]) else self.undo()
        self.score += points(events)
        return events

    def can_undo(self) -> bool:
        """Return whether a move is kept, and the score without that move's points can pay the 50."""
        return bool(self.history) and self.score - points(self.history[-1][1]) + POINTS["undo"] >= 0

    def undo(self) -> Counter[str]:
        """Take back the last move and its points. The clock runs on, and what was seen stays known."""
        self.table, events = self.history.pop()
        return Counter({event: -count for event, count in events.items()} | {"undo": 1})

    def play(self, move: Move) -> Counter[str]:
        before = self.table.copy()
        self.carry(move)
        events = self.settle(before)
        if len(self.table.foundations) == 8:
            seconds_left = self.rules.time_limit - self.time
            events.update(won=1, no_joker=int(not self.table.joker_used), seconds_left=seconds_left)
        self.history.append((before, events))
        if len(self.history) > self.rules.undo_depth:
            del self.history[0]
        return events

    def carry(self, move: Move) -> None:
        table = self.table
        if move.source >= STOCK:
            for pile, card in zip(table.piles, table.packets.pop(move.source - STOCK), strict=True):
                pile.append(card)
        elif move.source == JOKER and table.joker:
            table.piles[move.target].append(table.joker)
            table.joker = None
        elif move.target == JOKER:
            table.joker, table.joker_used = table.piles[move.source].pop(), True
        else:
            table.piles[move.target] += table.piles[move.source][-move.cards :]
            del table.piles[move.source][-move.cards :]
        self.look()

    def settle(self, before: Table) -> Counter[str]:
        """Finish a move: remove whole runs, turn cards and pay for emptied piles. Return the events."""
        table, events = self.table, Counter[str]()
        for pile, cards in enumerate(table.piles):
            had_cards = bool(cards or before.piles[pile])
            if len(table.run(pile)) == KING:
                table.foundations.append(cards[-1].suit)
                del cards[-KING:]
                events["completed"] += 1
            if cards and table.face_down[pile] == len(cards):
                table.face_down[pile] -= 1
                events["turned"] += 1
            if had_cards and not cards and table.empty_bonuses < MAX_EMPTY_BONUSES:
                table.empty_bonuses += 1
                events["emptied"] += 1
        self.look()
        return events

    def look(self) -> None:
        for cards, face_down in zip(self.table.piles, self.table.face_down, strict=True):
            self.seen.update(cards[face_down:])
        if self.rules.open_stock:
            self.seen.update(packet[0] for packet in self.table.packets.values())


def points(events: Counter[str]) -> int:
    return sum(POINTS[event] * count for event, count in events.items())


def shuffled_deck(suits: int, deal: int) -> list[Card]:
    """Return a deal's deck, the same on every machine: a Fisher-Yates shuffle driven by SplitMix64."""
    deck = [Card(rank, run % suits) for run in range(8) for rank in range(1, KING + 1)]
    stream, size = deal, len(deck)
    while size > 1:
        stream = draw = (stream + 0x9E3779B97F4A7C15) % 2**64
        draw = ((draw ^ (draw >> 30)) * 0xBF58476D1CE4E5B9) % 2**64
        draw = ((draw ^ (draw >> 27)) * 0x94D049BB133111EB) % 2**64
        draw ^= draw >> 31
        if draw < 2**64 - 2**64 % size:  # a higher one would favour the first cards
            deck[size - 1], deck[draw % size] = deck[draw % size], deck[size - 1]
            size -= 1
    return deck
