"""A game record: the rules, a start, and the actions played from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from spider_gym.cards import Card
from spider_gym.engine.state import DEAL, UNDO, fields
from spider_gym.game import Game, state_of, why_illegal
from spider_gym.rules import Rules, action_id, checked, deal_number
from spider_gym.support.checks import flag
from spider_gym.text import positions, records
from spider_gym.text.lexer import Line


@dataclass(frozen=True, init=False, repr=False)
class Record:
    """A recorded game. `start` is a deal's number or a position's text. Illegal actions are kept too.

    Attributes:
        ending: "won", "timeout", "stuck", "resigned" or "unfinished".
        score: The score at the end.
        illegal: The indexes of the illegal actions.
    """

    rules: Rules
    start: int | str
    actions: tuple[int, ...]
    player: str | None
    ending: str
    score: int = field(compare=False)
    illegal: tuple[int, ...] = field(compare=False)

    def __init__(
        self,
        rules: Rules | None,
        start: int | str,
        actions: Iterable[int] = (),
        *,
        player: str | None = None,
        resigned: bool = False,
    ) -> None:
        """Replay and check the actions. `resigned` says why they stop before the end, if they do."""
        if not isinstance(actions, Iterable) or isinstance(actions, str | bytes):
            raise ValueError(f"actions must be a list of action ids, not {type(actions).__name__}")
        if not isinstance(player, str | None):
            raise ValueError(f"player must be a name, not {player!r}")
        rules = checked(rules)
        if isinstance(start, str | bytes):
            check = _Check(rules, positions.read(start, rules, np.random.default_rng(0)).position)
        else:
            check = _Check(rules, deal_number(start))
        for number, action in enumerate(actions, 1):
            try:
                check.play(action_id(action))
            except ValueError as error:
                raise ValueError(f"move {number}: {error}") from None
        stopped = "resigned" if flag("resigned", resigned) else "unfinished"
        vars(self).update(
            rules=rules,
            start=check.start,
            actions=tuple(check.actions),
            player=player or None,
            ending=check.game.outcome.name.lower() if check.game.outcome else stopped,
            score=check.game.score,
            illegal=tuple(check.illegal),
        )

    @classmethod
    def from_text(cls, text: str | bytes) -> Self:
        """Read a record and check it against the engine. A ValueError names the first bad line."""
        typed = records.TypedRecord(text)
        check = _Check(typed.rules, typed.start)
        for move in typed.moves():
            with move.line.blamed(f"move {move.number}, {move.words}: "):
                illegal = check.play(move.action)
                if illegal and not move.marked_illegal:
                    raise ValueError(typed.refusal(why_illegal(check.game, move.action)))
                if move.marked_illegal and not illegal:
                    raise ValueError("it is marked illegal, but the rules allow it")
        resigned = typed.result == "resigned"
        record = cls(typed.rules, check.start, check.actions, player=typed.player, resigned=resigned)
        _agree(typed.lines.get("result"), typed.result, record.ending)
        _agree(typed.lines.get("final score"), typed.final_score, record.score)
        return record

    def to_text(self) -> str:
        header = records.header(self.rules, self.start, self.player, self.ending, self.score)
        return header + records.move_list(self.actions, self.illegal)

    def games(self) -> Iterator[Game]:
        """Yield a copy of the game at the start and after each action."""
        game = _first_game(self.rules, self.start)
        yield game.copy()
        for action in self.actions:
            game.step(action)
            yield game.copy()

    def to_html(self) -> str:
        """Return a self-contained HTML page that replays the game."""
        from spider_gym.render.page import replay_page

        return replay_page(self)

    def _repr_html_(self) -> str:
        from spider_gym.render.page import framed

        return framed(self.to_html(), repr(self))

    def __repr__(self) -> str:
        start = "a position" if isinstance(self.start, str) else f"deal {self.start}"
        return f"<Record of {start}: {self.ending}, {len(self.actions)} moves, score {self.score}>"


def _first_game(rules: Rules, start: int | str) -> Game:
    # Any filling of the `[?]` will do, since a record never shows one.
    return Game.from_text(start, rules, 0) if isinstance(start, str) else Game(rules, start)


def _agree(line: Line | None, stated: object, replayed: object) -> None:
    if line and stated != replayed:
        raise line.error(f"the {line.key} is given as {stated}, but after these moves it is {replayed}")


def _unknown_depth(cards: tuple[Card, ...]) -> int:
    return max((depth for depth, card in enumerate(cards, 1) if not card.rank), default=0)


class _Check:
    """A replay that checks a record's actions one by one."""

    def __init__(self, rules: Rules, start: int | positions.Position) -> None:
        self._position = None if isinstance(start, int) else start
        self.start = start if isinstance(start, int) else positions.write(start, rules)
        self._stay_down = [_unknown_depth(pile) for pile in self._position.piles] if self._position else []
        self.game = _first_game(rules, self.start)
        self.actions: list[int] = []
        self.illegal: list[int] = []

    def play(self, action: int) -> bool:
        """Play an action, and return whether it was illegal."""
        if self.game.outcome:
            raise ValueError(f"the game has already ended ({self.game.outcome.name.lower()})")
        illegal = self.game.step(action).illegal
        if illegal:
            self.illegal.append(len(self.actions))
        elif self._position and (
            (DEAL <= action < UNDO and _unknown_depth(self._position.packets[action - DEAL]))
            or (fields(state_of(self.game))["down"] < self._stay_down).any()
        ):
            raise ValueError(
                "it shows a card that the position gives as [?]; name that card there, as in [7]"
            )
        self.actions.append(action)
        return illegal
