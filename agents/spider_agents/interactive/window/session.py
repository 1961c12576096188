"""The games of one window: the one in progress, how search does on it, and their records."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Event

from spider_agents.players.search import SearchAgent
from spider_gym import Game, Record, Rules
from spider_gym.support.files import write_output

SLOWEST, FASTEST = 0.25, 32.0  # an agent's moves a second

_PENDING = "Search is still playing..."
_ENDINGS = {
    "won": "won with",
    "timeout": "ran out of time with",
    "stuck": "got stuck with",
    "resigned": "gave up with",
    "unfinished": "stopped with",
}


class Session:
    def __init__(
        self,
        rules: Rules,
        start: int | str,
        deals: Iterator[int],
        player: str,
        path: Path | None,
        force: bool,
        report: Callable[[str], None],
    ) -> None:
        self.rules, self.player, self._deals, self._report = rules, player, deals, report
        self.records: list[Record] = []
        self.trouble = ""  # why a record could not be saved
        self._path, self._force = path, force
        self._saved = 0
        self._search, self._rival_thread = SearchAgent(), ThreadPoolExecutor(1)
        _compile_the_engine(rules)
        self._begin(start)

    def _begin(self, start: int | str) -> None:
        self.start = start
        self.game = Game.from_text(start, self.rules) if isinstance(start, str) else Game(self.rules, start)
        self.view = self.game.view()  # a new object after each change
        self.actions: list[int] = []
        self.result: Record | None = None
        self._left = Event()
        self._rival: Future[Record] = self._rival_thread.submit(
            self._play_rival, self.game.copy(), start, self._left
        )
        if self.game.outcome:
            self.finish()

    def _play_rival(self, game: Game, start: int | str, left: Event) -> Record:
        self._search.reset()
        actions = []
        while not left.is_set() and (action := self._search.act(game.view())) is not None:
            actions.append(action)
            game.step(action)
        return Record(self.rules, start, actions, player="search", resigned=not left.is_set())

    def step(self, action: int) -> None:
        self.game.step(action)
        self.actions.append(action)
        self.view = self.game.view()
        if self.game.outcome:
            self.finish()

    def finish(self, resigned: bool = False) -> None:
        if self.result is None:
            self.result = Record(self.rules, self.start, self.actions, player=self.player, resigned=resigned)
            self.records.append(self.result)
            try:
                self._save()
            except OSError as error:  # the next game's end tries again, and so does `close`
                self.trouble = f"Not saved: {error}"

    def _save(self) -> None:
        while self._path and self._saved < len(self.records):
            text = self.records[self._saved].to_text()
            path = write_output(self._path, text, self._force and not self._saved)
            self._saved, self.trouble = self._saved + 1, ""
            self._report(f"Saved {path}")

    @property
    def title(self) -> str:
        return "position" if isinstance(self.start, str) else f"deal {self.start}"

    def verdict(self) -> str:
        """Describe the finished game's result, and search's on the same game once that is known."""
        assert self.result
        name = self.player if len(self.player) <= 20 else f"...{self.player[-17:]}"  # a run's path
        own = _sentence("You" if name == "human" else name, self.result)
        if self.player == "search":
            return own
        return f"{own}  {_sentence('Search', self._rival.result()) if self.compared else _PENDING}"

    @property
    def compared(self) -> bool:
        return self._rival.done()

    def again(self, same: bool) -> None:
        self._leave()
        self._begin(self.start if same else next(self._deals))

    def _leave(self) -> None:
        if self.actions:
            self.finish()
        if self.result:
            self._report(f"{self.title}: {self.verdict().removesuffix(_PENDING).rstrip()}")
        self._left.set()

    def close(self) -> None:
        try:
            if not self.records:
                self.finish()
            self._leave()
            self._save()
        except OSError:
            for record in self.records[self._saved :] if self._path else ():
                logging.getLogger("spider_agents").error("# This game was not saved\n%s", record.to_text())
            raise
        finally:
            self._left.set()
            self._rival_thread.shutdown(wait=False, cancel_futures=True)


def _sentence(name: str, record: Record) -> str:
    moves = len(record.actions)
    return f"{name} {_ENDINGS[record.ending]} {record.score:,} points in {moves} move{'s' * (moves != 1)}."


def _compile_the_engine(rules: Rules) -> None:
    """Compile the engine first. Numba compiles serially, so a first move would wait for all of search."""
    game = Game(rules, 0)
    game.step(game.legal_actions()[0])
    Game.from_text(game.view().to_text(), rules, 0)
    Game(Rules(), 0).describe(210)
