"""What an agent did on some deals: a row for each game, their summary, and differences between agents."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, NamedTuple

from spider_agents.evaluation.starts import identity, recordable
from spider_agents.evaluation.statistics import Interval, mean_interval, paired_rate_interval, rate_interval
from spider_agents.variants import name_of
from spider_gym import Game, Record, Rules
from spider_gym.support.checks import integer, one_of
from spider_gym.support.files import PathLike, parse_json

FORMAT = 1
ENDINGS = ("won", "timeout", "stuck", "resigned")


class GameResult(NamedTuple):
    """How one game went.

    Attributes:
        ending: "won", "timeout", "stuck" or "resigned".
        moves: All the agent's steps, with undos and illegal actions.
        joker_used: Whether the joker counted as used at the end. An undo can take that back.
        cpu_seconds: Of the agent and the engine, without compiling. The games of a batch share its time.
        unreadable_replies: The illegal actions that were a language model's replies with no single move.
    """

    deal: int
    ending: str
    score: int
    moves: int
    joker_used: bool
    undos: int
    illegal_actions: int
    cpu_seconds: float
    unreadable_replies: int = 0

    @property
    def won(self) -> bool:
        return self.ending == "won"


@dataclass(frozen=True, repr=False)
class Evaluation:
    """One agent's games, with a `GameResult` for each in `rows`. `notes` says if it learned other rules."""

    agent: str
    rules: Rules
    seed: int
    options: dict[str, Any]
    notes: tuple[str, ...]
    rows: tuple[GameResult, ...]
    _actions: tuple[bytes, ...] = ()  # of each row's game
    _starts: tuple[Game, ...] = ()  # of each row's game, if they were given in place of deals

    @property
    def games(self) -> int:
        return len(self.rows)

    @property
    def win_rate(self) -> float:
        return fmean(row.won for row in self.rows)

    @property
    def win_rate_ci(self) -> Interval:
        """Return Wilson's 95% interval."""
        return rate_interval(sum(row.won for row in self.rows), self.games)

    @property
    def mean_score(self) -> float:
        return fmean(row.score for row in self.rows)

    def record(self, deal: int) -> Record:
        """Return the record of the game that was played on this deal, or from the start with this index."""
        if self._starts:
            index = integer("the index of a start", deal, 0, self.games - 1)
            return record_of(
                self.agent, self.rules, self.rows[index], self._actions[index], self._starts[index]
            )
        for row, actions in zip(self.rows, self._actions, strict=False):
            if row.deal == deal:
                return record_of(self.agent, self.rules, row, actions, row.deal)
        raise ValueError(f"{self.agent} did not play deal {deal!r} here")

    def summary(self) -> dict[str, Any]:
        """Return the dict that `spider-gym eval --json` prints.

        Beside its `format` and this object's fields, it has `env`, `deals`, `games`, `win_rate`,
        `win_rate_ci`, `mean_score`, `mean_score_ci`, `moves_per_win`, `joker_rate`, `undos_per_game`,
        `illegal_actions`, `unreadable_replies`, `endings` and `cpu_seconds_per_game`. With several agents,
        the command prints their `agents`, and the `differences` of the first from each other one.
        """
        wins = [row.moves for row in self.rows if row.won]
        score_interval = mean_interval([row.score for row in self.rows])
        return {
            "format": FORMAT,
            "agent": self.agent,
            "options": self.options,
            "seed": self.seed,
            "env": name_of(self.rules),
            "rules": asdict(self.rules),
            "deals": None if self._starts else deals_as_json([row.deal for row in self.rows]),
            "games": self.games,
            "win_rate": self.win_rate,
            "win_rate_ci": list(self.win_rate_ci),
            "mean_score": self.mean_score,
            "mean_score_ci": score_interval and list(score_interval),
            "moves_per_win": fmean(wins) if wins else None,
            "joker_rate": fmean(row.joker_used for row in self.rows),
            "undos_per_game": fmean(row.undos for row in self.rows),
            "illegal_actions": sum(row.illegal_actions for row in self.rows),
            "unreadable_replies": sum(row.unreadable_replies for row in self.rows),
            "endings": {ending: sum(row.ending == ending for row in self.rows) for ending in ENDINGS},
            "cpu_seconds_per_game": fmean(row.cpu_seconds for row in self.rows),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {self.agent} on {name_of(self.rules)}: {self.games} games, "
            f"{self.win_rate:.1%} won, mean score {self.mean_score:.0f}>"
        )


def parse_result(
    content: bytes, file: PathLike, newest_format: int, check: Callable[[Any], Any], way_out: str
) -> Any:
    """Parse a JSON file's content and return `check` of it. An error's message ends with `way_out`."""
    try:
        stored = parse_json(content, file, newest_format)
    except ValueError as error:
        raise ValueError(f"{error}. {way_out}") from None
    try:
        return check(stored)
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}. {way_out}") from None


def check_summary(summary: Any) -> None:
    """Raise `ValueError` unless a stored summary has the metrics that get printed and plotted."""
    row = GameResult(0, "resigned", 0, 0, False, 0, 0, 0.0)
    sample = Evaluation("", Rules(), 0, {}, (), (row,)).summary() | {"deals": None}
    del sample["unreadable_replies"]  # Earlier releases did not store it.
    check_like(summary, sample)


def check_like(stored: Any, sample: dict[str, Any]) -> None:
    """Check that `stored` has the keys of `sample`, with values of the same types. None allows any type."""
    for key, value in sample.items():
        kind = int | float if isinstance(value, int | float) else object if value is None else type(value)
        if not isinstance(stored, dict) or key not in stored or not isinstance(stored[key], kind):
            raise ValueError(f"it has no proper {key}")


def record_of(agent: str, rules: Rules, row: GameResult, actions: bytes, start: int | Game) -> Record:
    first, actions = recordable(start, actions) if isinstance(start, Game) else (start, actions)
    return Record(rules, first, list(actions), player=agent, resigned=row.ending == "resigned")


def deals_as_json(deals: Sequence[int]) -> str | list[int]:
    """Return consecutive deals as the string "A:B", and any others as a list."""
    in_order = list(deals) == list(range(deals[0], deals[0] + len(deals)))
    return f"{deals[0]}:{deals[-1] + 1}" if in_order else list(deals)


def _played(evaluation: Evaluation) -> list[Any]:
    return list(map(identity, evaluation._starts)) or [row.deal for row in evaluation.rows]  # noqa: SLF001


def difference(first: Evaluation, second: Evaluation) -> dict[str, Any]:
    """Return the first agent's metrics minus the second's, paired by deal or start, with 95% intervals."""
    if first.rules != second.rules or _played(first) != _played(second):
        what = "starts" if first._starts or second._starts else "deals"  # noqa: SLF001
        raise ValueError(
            f"{first.agent} and {second.agent} did not play the same {what} under the same rules"
        )
    pairs = list(zip(first.rows, second.rows, strict=True))
    only_first, only_second = sum(a.won > b.won for a, b in pairs), sum(a.won < b.won for a, b in pairs)
    scores = [a.score - b.score for a, b in pairs]
    score_interval = mean_interval(scores)
    return {
        "first": first.agent,
        "second": second.agent,
        "only_first_won": only_first,
        "only_second_won": only_second,
        "win_rate": (only_first - only_second) / len(pairs),
        "win_rate_ci": list(paired_rate_interval(only_first, only_second, len(pairs))),
        "mean_score": fmean(scores),
        "mean_score_ci": score_interval and list(score_interval),
    }


def text_cell(name: str) -> str:
    """Escape a name that starts like a formula, which a spreadsheet would run."""
    return "'" * name.startswith(tuple("=+-@\t\r")) + name


def rows_as_csv(evaluations: Iterable[Evaluation]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["agent", "env", *GameResult._fields, "format"])
    for evaluation in evaluations:
        agent = text_cell(evaluation.agent)
        for row in evaluation.rows:
            cells = row._replace(cpu_seconds=round(row.cpu_seconds, 5))
            writer.writerow([agent, name_of(evaluation.rules), *cells, FORMAT])
    return text.getvalue()


def rows_in_csv(text: str) -> list[GameResult]:
    """Return the games that `rows_as_csv` wrote."""
    rows, games = csv.DictReader(map(str.strip, text.splitlines()), restval=""), []
    needed = [name for name in (*GameResult._fields, "format") if name not in GameResult._field_defaults]
    if missing := [name for name in needed if name not in (rows.fieldnames or ())]:
        raise ValueError(f"its first line, split at commas, has no column {missing[0]}")
    try:
        for row in (row for row in rows if any(row.values())):
            if int(row["format"]) > FORMAT:
                raise ValueError("its format needs a newer spider-gym")
            counts = {name: int(row[name]) for name in ("deal", "score", "moves", "undos", "illegal_actions")}
            games.append(
                GameResult(
                    ending=one_of("ending", row["ending"], ENDINGS),
                    joker_used=one_of("joker_used", str(row["joker_used"]).title(), ("True", "False"))
                    == "True",
                    cpu_seconds=float(row["cpu_seconds"]),
                    unreadable_replies=int(row.get("unreadable_replies", 0)),
                    **counts,
                )
            )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {rows.line_num}: {error}") from None
    return games
