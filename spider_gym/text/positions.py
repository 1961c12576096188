"""Positions as text."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spider_gym.cards import RANK_NAMES, SUIT_LETTERS, Card
from spider_gym.engine.state import DECK, MAX_BONUSES, MAX_SCORE, PACKETS, PILES, RANKS, RUNS
from spider_gym.rules import EVENT_POINTS, Event, Rules
from spider_gym.support.checks import one_of
from spider_gym.text.lexer import Line, check_format, read_lines
from spider_gym.text.moves import Numbering, with_piles

FORMAT = 1
MAX_POSITION_SIZE = 100_000  # characters or bytes; a position has about 600

KEYS = ("pile", "packet", "joker", "joker used", "empty bonuses", "score", "time", "format")
LACKS_COLON = re.compile(
    r"(pile|column|packet) ?\d[\W\datjqkshdc]*|(score|time|empty bonuses|format)\W{0,3}\d+(\W.*|s)?"
    r"|joker\W{1,3}(used\W{1,3}\w+|\S{1,3})"
)
_RANKS = {name: rank for rank, name in enumerate(RANK_NAMES)} | {"1": 1, "T": 10, "0": 10}
_SYMBOLS = str.maketrans("♠♤♥♡❤♦♢♣♧", "SSHHHDDCC")
_TOKEN = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|[^\s\[(]+(?: [SHDC](?!\S))?|\S")
_CARD = re.compile(r"(10|[0-9ATJQK])([SHDC]?)|\?")
_NOTHING = ("", "-", "\u2013", "\u2014")


class OtherRules(ValueError):
    """A position that these rules cannot hold, although others might."""


class Position(NamedTuple):
    piles: tuple[tuple[Card, ...], ...]
    packets: tuple[tuple[Card, ...], ...]
    joker: Card | None
    joker_used: bool
    empty_bonuses: int
    score: int
    time: int


class Reading(NamedTuple):
    position: Position  # as written, with its `[?]`
    numbering: Numbering
    foundations: list[int]  # the suits of the runs that are missing


def write(position: Position, rules: Rules) -> str:
    def row(key: str, cards: tuple[Card, ...]) -> str:
        return " ".join([f"{key}:", *(card.text(rules.suits > 1) for card in cards)])

    lines = [
        *(row(f"pile {number}", pile) for number, pile in enumerate(position.piles)),
        *(row(f"packet {number}", packet) for number, packet in enumerate(position.packets) if packet),
        row("joker", (position.joker,)) if position.joker else "joker: -",
        f"joker used: {'yes' if position.joker_used else 'no'}",
        f"empty bonuses: {position.empty_bonuses}",
        f"score: {position.score}",
        f"time: {position.time}",
    ]
    return "\n".join(lines) + "\n"


def read(text: str | bytes, rules: Rules, rng: np.random.Generator) -> Reading:
    """Parse a position, or raise a ValueError that names the line and the cause."""
    return read_position(read_lines(text, MAX_POSITION_SIZE, LACKS_COLON.fullmatch), rules, rng)


def read_position(lines: list[Line], rules: Rules, rng: np.random.Generator) -> Reading:
    reader = _Reader(lines, rules)
    return Reading(reader.position(), reader.numbering, reader.completed_suits(rng))


class _Reader:
    def __init__(self, lines: list[Line], rules: Rules) -> None:
        self.rules = rules
        self.counts: Counter[tuple[int, str]] = Counter()
        self.only_suit = ""  # the letter that a one-suit position uses, if any
        self.lines: dict[tuple[str, int], Line] = {}
        check_format(lines, FORMAT)
        for line in lines:
            key = self._key(line)
            if key in self.lines:
                raise line.error(f"{line.key!r} was already given on line {self.lines[key].number}")
            self.lines[key] = line
        self.numbering = self._numbering()

    @staticmethod
    def _key(line: Line) -> tuple[str, int]:
        if not line.key:
            raise line.error(f"expected 'name: value', not {line.value[:40]!r}")
        numbered = re.fullmatch(r"(\D+?) ?([0-9]{1,9})", key := with_piles(line.key))
        with line.blamed():
            name = one_of("key", (numbered[1] if numbered else key)[:40], KEYS)
        if bool(numbered) != (name in ("pile", "packet")):
            raise line.error(f"{name!r} {'takes no' if numbered else 'needs a'} number")
        return name, int(numbered[2]) if numbered else 0

    def _numbering(self) -> Numbering:
        """Return the numbering. It starts at 1 if there is a pile 10 or a packet 5, and no number 0."""
        pile = ("pile", PILES) in self.lines and ("pile", 0) not in self.lines
        packet = (pile or ("packet", PACKETS) in self.lines) and ("packet", 0) not in self.lines
        return Numbering(int(pile), int(packet))

    def _numbered(self, name: str, count: int) -> Iterator[tuple[int, Line | None]]:
        """Yield the number of each pile or packet in order, with its line or None."""
        first = getattr(self.numbering, name)
        for (kind, number), line in self.lines.items():
            if kind == name and number >= first + count:
                raise line.error(f"no {name} {number}: they run from 0 to {count - 1}, or from 1 to {count}")
        for number in range(first, first + count):
            yield number, self.lines.get((name, number))

    def position(self) -> Position:
        if not self.lines:
            raise ValueError("no position found: expected lines like 'pile 0: [5] [4] 7 6'")
        piles = tuple(self._pile(number, line) for number, line in self._numbered("pile", PILES))
        packets = tuple(self._packet(line) if line else () for _, line in self._numbered("packet", PACKETS))
        joker = self._joker()
        used, bonuses = self._joker_used(joker), self._number("empty bonuses", MAX_BONUSES)
        time = self._number("time", self.rules.time_limit)
        score = self._number("score", MAX_SCORE + self._points_gone(piles, bonuses, time))
        return Position(piles, packets, joker, used, bonuses, score, time)

    def _points_gone(self, piles: tuple[tuple[Card, ...], ...], bonuses: int, time: int) -> int:
        """Return the points that can no longer be earned. The score's limit grows by them."""
        runs = (DECK - self.counts.total()) // RANKS
        turned = DECK - sum(not card.face_up for pile in piles for card in pile)
        events = {Event.TURNED: turned, Event.COMPLETED: runs, Event.EMPTIED: bonuses}
        if runs == RUNS:
            events |= {Event.WON: 1, Event.NO_JOKER: 1, Event.SECONDS_LEFT: self.rules.time_limit - time}
        return sum(EVENT_POINTS[event] * count for event, count in events.items())

    def _cards(self, line: Line) -> tuple[Card, ...]:
        if line.value in _NOTHING:
            return ()
        return tuple(
            self._card(line, token) for token in _TOKEN.findall(line.value.upper().translate(_SYMBOLS))
        )

    def _card(self, line: Line, token: str) -> Card:
        brackets = token[0] + token[-1]
        face_up = brackets not in ("[]", "()")
        match = _CARD.fullmatch((token if face_up else token[1:-1]).replace(" ", ""))
        if not match:
            raise line.error(f"{token[:20]!r} is not a card; cards read like 7, [QS] or (10H)")
        rank, suit = _RANKS[match[1] or "?"], match[2] or ""
        if not rank and brackets != "[]":
            raise line.error("only an unseen card can be unknown: write [?]")
        if rank:
            suit = self._suit(line, token, suit)
        self.counts[rank, suit] += 1
        copies = RUNS // self.rules.suits
        if rank and self.counts[rank, suit] > copies:
            name = Card(rank, suit, True, True).text(self.rules.suits > 1)
            raise line.error(
                f"too many of {name}: the deck has only {copies}", OtherRules if copies < RUNS else ValueError
            )
        if self.counts.total() > DECK:
            raise line.error(f"too many cards: the deck has only {DECK}")
        return Card(rank, suit, face_up, brackets != "[]")

    def _suit(self, line: Line, token: str, suit: str) -> str:
        letters = SUIT_LETTERS[: self.rules.suits]
        if self.rules.suits == 1:
            self.only_suit = self.only_suit or suit
            if suit and suit != self.only_suit:
                raise line.error(f"{token} brings a second suit, but these rules have one", OtherRules)
            return letters
        if not suit or suit not in letters:
            raise line.error(f"{token} needs one of this game's suits: {', '.join(letters)}", OtherRules)
        return suit

    def _pile(self, number: int, line: Line | None) -> tuple[Card, ...]:
        if line is None:
            other = f" (or {PILES}, if they count from 1)" * (number == 0)
            raise ValueError(f"pile {number}{other} is missing; an empty pile is written 'pile {number}:'")
        pile = self._cards(line)
        if pile and not pile[-1].face_up:
            raise line.error("the top card is face down")
        run = 0
        for under, card in zip((None, *pile), pile, strict=False):
            if under and under.face_up and not card.face_up:
                raise line.error("a face-down card lies on a face-up one")
            follows = under and under.face_up and (under.rank - 1, under.suit) == (card.rank, card.suit)
            run = run + 1 if follows else 1
            if run == RANKS:
                raise line.error("a run from king to ace would have left for the foundations")
        return pile

    def _packet(self, line: Line) -> tuple[Card, ...]:
        packet = self._cards(line)
        if not packet:
            return packet
        if len(packet) != PILES:
            raise line.error(f"a packet has {PILES} cards, not {len(packet)}; a dealt one has no line")
        if packet[0].face_up != self.rules.open_stock:
            shown = "face up: write it without" if self.rules.open_stock else "face down: write it in"
            raise line.error(f"under these rules a packet's first card is {shown} brackets", OtherRules)
        if any(card.face_up for card in packet[1:]):
            raise line.error("a packet's cards after the first are face down: write them in brackets")
        return packet

    def _joker(self) -> Card | None:
        line = self.lines.get(("joker", 0))
        cards = self._cards(line) if line else ()
        if not line or not cards:
            return None
        if not self.rules.jokers:
            raise line.error("these rules have no joker", OtherRules)
        if len(cards) > 1 or not cards[0].face_up:
            raise line.error("the joker holds one card, face up")
        return cards[0]

    def _joker_used(self, joker: Card | None) -> bool:
        line = self.lines.get(("joker used", 0))
        if line is None:
            return joker is not None
        used = line.yes_or_no()
        if joker and not used:
            raise line.error("the joker holds a card, so it was used")
        if used and not self.rules.jokers:
            raise line.error("these rules have no joker", OtherRules)
        return used

    def _number(self, name: str, largest: int) -> int:
        line = self.lines.get((name, 0))
        return line.whole_number(largest) if line else 0

    def completed_suits(self, rng: np.random.Generator) -> list[int]:
        """Return the suits of the missing runs, drawn at random where `[?]` leaves them open."""
        copies, missing = RUNS // self.rules.suits, DECK - self.counts.total()
        absent = {
            (rank, suit): copies - self.counts[rank, suit]
            for suit in SUIT_LETTERS[: self.rules.suits]
            for rank in range(1, RANKS + 1)
        }
        possible = []
        for index, suit in enumerate(SUIT_LETTERS[: self.rules.suits]):
            runs = min(absent[rank, suit] for rank in range(1, RANKS + 1))
            possible += [index] * runs
            for rank in range(1, RANKS + 1):
                absent[rank, suit] -= runs
        if missing % RANKS or missing // RANKS > len(possible):
            left = [Card(*card, True, True).text(self.rules.suits > 1) for card in Counter(absent).elements()]
            raise ValueError(
                f"the {missing} missing cards do not make whole runs. Beyond whole runs, the position lacks "
                f"{' '.join(left) or 'nothing'} and has {self.counts[0, '']} of [?]"
            )
        return rng.permutation(possible)[: missing // RANKS].tolist()
