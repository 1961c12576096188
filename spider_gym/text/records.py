"""Game records as text."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spider_gym.engine.deal import DEAL_LIMIT
from spider_gym.engine.state import MAX_SCORE, MAX_TIME_LIMIT
from spider_gym.rules import RULE_NAMES, RULES, Rules, nearest_id
from spider_gym.support.checks import one_of
from spider_gym.text import positions
from spider_gym.text.lexer import Line, check_format, plain_words, read_lines
from spider_gym.text.moves import Numbering, action_to_words, with_piles, words_to_action

FORMAT = 1
MAX_RECORD_SIZE = 12_000_000  # characters or bytes: room for the longest game that a clock allows, in UTF-16
ENDINGS = ("won", "timeout", "stuck", "resigned", "unfinished")

_RULE_KEYS = {plain_words(name): name for name in RULE_NAMES}
_KEYS = ("format", "rules", *_RULE_KEYS, "deal", "player", "result", "final score", "count from", "moves")
_NUMBER = r"(?:move )?(?P<number>[0-9]{1,9}) ?[.):]? ?"
_PLACE = r"(?:pile ?[0-9]{1,9}|joker)"
_WORDS = rf"undo|deal packet ?[0-9]{{1,9}}|(?:top ?[0-9]{{1,9}} of )?{_PLACE} to (?:{_PLACE}|empty pile)"
_MOVE = re.compile(rf"(?:{_NUMBER}|[-*] )?(?P<words>{_WORDS})(?P<mark> ?\( ?illegal ?\))?(?: |$)")
_LAST_FROM_ONE, _FIRST_FROM_ZERO = re.compile(r"(pile ?10|packet ?5)\b"), re.compile(r"(pile|packet) ?0+\b")
_LACKS_COLON = re.compile(
    rf"({'|'.join(_RULE_KEYS)}|final score|count from)\W+(\d+|yes|no|true|false)"
    rf"|result\W+({'|'.join(ENDINGS)})|(rules\W+)?spider\w+ v\d+"
)


def rule_lines(rules: Rules) -> list[str]:
    """Return a record's lines for these rules: the nearest env id, then how they differ from it."""
    env, changes = nearest_id(rules)
    words = {
        name: ("no", "yes")[value] if isinstance(value, bool) else value for name, value in changes.items()
    }
    return [f"rules: {env}", *(f"{plain_words(name)}: {value}" for name, value in words.items())]


def header(rules: Rules, start: int | str, player: str | None, ending: str, score: int) -> str:
    lines = [f"format: {FORMAT}", *rule_lines(rules)]
    lines.append(start.rstrip() if isinstance(start, str) else f"deal: {start}")
    if player:
        plain = player.isprintable() and player == player.strip() and not re.search('^"|#', player)
        lines.append(
            f"player: {player if plain else json.dumps(player, ensure_ascii=not player.isprintable())}"
        )
    return "\n".join([*lines, f"result: {ending}", f"final score: {score}", ""])


def move_list(actions: Sequence[int], illegal: Collection[int]) -> str:
    marked = set(illegal)
    moves = (f"{i + 1}. {action_to_words(a)}{' (illegal)' * (i in marked)}\n" for i, a in enumerate(actions))
    return "moves:\n" + "".join(moves)


class TypedMove(NamedTuple):
    line: Line
    number: int
    words: str
    action: int
    marked_illegal: bool


def _is_content(words: str) -> object:
    words = with_piles(words)
    return not _MOVE.sub("", words) or _LACKS_COLON.fullmatch(words) or positions.LACKS_COLON.fullmatch(words)


class TypedRecord:
    """A parsed record. Its moves are parsed as they are played, so that the first bad one is named."""

    def __init__(self, text: str | bytes) -> None:
        lines = read_lines(text, MAX_RECORD_SIZE, _is_content)
        check_format(lines, FORMAT)
        self.lines: dict[str, Line] = {}
        self._moves: list[Line] = []
        self._position: list[Line] = []
        for line in lines:
            self._sort(line)
        self.rules = self._rules()
        self.start, self._numbering = self._start()
        self.player = _name(self.lines["player"]) if "player" in self.lines else None
        self.final_score = self.result = None
        if line_of := self.lines.get("final score"):
            self.final_score = line_of.whole_number(2 * MAX_SCORE)
        if line_of := self.lines.get("result"):
            with line_of.blamed():
                self.result = one_of("result", line_of.value.lower()[:40], ENDINGS)

    def _sort(self, line: Line) -> None:
        if not line.key or re.fullmatch(_NUMBER, line.key):
            self._moves.append(line._replace(value=with_piles(f"{line.key} {line.value}".strip().lower())))
            return
        with line.blamed():
            name = one_of(
                "key", with_piles(line.key).rstrip(" 0123456789")[:40], dict.fromkeys(_KEYS + positions.KEYS)
            )
        if name not in _KEYS:
            self._position.append(line)
        elif name != line.key:
            raise line.error(f"{name!r} takes no number before its colon")
        elif name in self.lines:
            raise line.error(f"{name!r} was already given on line {self.lines[name].number}")
        else:
            self.lines[name] = line
            if name == "moves" and line.value:
                self._moves.append(line._replace(value=with_piles(line.value.lower())))

    def _rules(self) -> Rules:
        rules = Rules()
        if line := self.lines.get("rules"):
            ids = {plain_words(env): env for env in RULES}
            with line.blamed():
                rules = RULES[one_of("rules", ids.get(plain_words(line.value), line.value[:40]), RULES)]
        for key, name in _RULE_KEYS.items():
            if line := self.lines.get(key):
                is_flag = isinstance(getattr(rules, name), bool)
                value = line.yes_or_no() if is_flag else line.whole_number(MAX_TIME_LIMIT)
                with line.blamed():
                    rules = replace(rules, **{name: value})  # type: ignore[arg-type]
        return rules

    def _start(self) -> tuple[int | positions.Position, Numbering]:
        deal, count = self.lines.get("deal"), self.lines.get("count from")
        stated = count and Numbering(*[count.whole_number(1)] * 2)
        if deal and self._position:
            line = self._position[0]
            hint = "; the score at the end is the 'final score'" * (line.key == "score")
            raise line.error(f"{line.key!r} belongs to a position, but line {deal.number} names a deal{hint}")
        if deal:
            moves = " ".join(line.value for line in self._moves)
            from_one = bool(_LAST_FROM_ONE.search(moves)) and not _FIRST_FROM_ZERO.search(moves)
            return deal.whole_number(DEAL_LIMIT - 1), stated or Numbering(from_one, from_one)
        if not self._position:
            raise ValueError("no record found: it needs a line like 'deal: 7', or a position")
        try:
            position, numbering, *_ = positions.read_position(
                self._position, self.rules, np.random.default_rng(0)
            )
        except positions.OtherRules as error:
            raise ValueError(
                f"{error}. A record names its rules in a line like 'rules: SpiderTwoSuit-v0'"
            ) from None
        if count and stated != numbering:
            raise count.error("the position is numbered otherwise, and the moves count as it does")
        return position, numbering

    def moves(self) -> Iterator[TypedMove]:
        number = 0
        for line in self._moves:
            at = 0
            while at < len(line.value):
                number += 1
                match = _MOVE.match(line.value, at)
                words = match["words"] if match else re.sub(f"^{_NUMBER}", "", line.value[at:])[:60]
                with line.blamed(f"move {number}: "):
                    action = words_to_action(self._numbering.read(words))
                    if not match:
                        raise ValueError(f"cannot read {line.value[at : at + 60]!r}")
                    if match["number"] and int(match["number"]) != number:
                        raise ValueError(
                            f"it is numbered {match['number']}; is a move missing, or given twice?"
                        )
                yield TypedMove(line, number, words, action, bool(match["mark"]))
                at = match.end()

    def refusal(self, why_illegal: str) -> str:
        cause = f"illegal, as {self._numbering.write(why_illegal)}"
        if "count from" in self.lines or self._position:
            return cause
        if any(self._numbering):
            return f"{cause}. These moves seem to count from 1; if they do not, add 'count from: 0'"
        return f"{cause}. Piles count from 0, unless a line says 'count from: 1'"


def _name(line: Line) -> str:
    """Return the player's name from its line. It is free text, so it is taken as typed."""
    typed = re.split("[:\uff1a]", line.typed, maxsplit=1)[-1].strip()
    if not typed.startswith('"'):
        return typed.partition("#")[0].strip()
    try:
        name, end = json.JSONDecoder().raw_decode(typed)
    except ValueError:
        name, end = "", 0
    if not end or typed[end:].partition("#")[0].strip():
        raise line.error("a name that starts with a quote must end with one, as a JSON string does")
    return str(name)
