"""The options that several commands share."""

import json
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from typer import BadParameter, Option

_RULES = "Changes to the env's rules"


def _whole_number(text: str | int) -> int:
    """1000000, 1_000_000 or 1e6. In 1.000 the dot may group thousands, so that is refused."""
    with suppress(InvalidOperation):
        number = Decimal(text)
        if number.is_finite() and number.adjusted() < 100 and number == int(number):
            if not re.fullmatch(r"\d{1,3}\.000", str(text).strip()):
                return int(number)
            raise BadParameter(f"{text!r} could be {int(number)} or {int(number)}000: leave out the dot")
    raise BadParameter(f"{text!r} is not a whole number")


def whole(**keywords: Any) -> Any:
    return Option(parser=_whole_number, metavar="<int>", **keywords)


Env = Annotated[str, Option(help="The env's id.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int, whole(help="Processes to use; 0 for every core. The results do not depend on it.")]
Ray = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", help="Run the jobs on a Ray cluster: HOST:PORT, ray://HOST:PORT, auto or local."
    ),
]
Nodes = Annotated[int | None, whole(help="The effort of search: tables appraised for each plan.")]
Force = Annotated[bool, Option("--force", help="Replace an output file that exists.")]
Deals = Annotated[
    str | None, Option(metavar="A:B", help="Deals A to B-1. Validation deals start at 1000000.")
]

Suits = Annotated[int | None, whole(help="1, 2 or 4.", rich_help_panel=_RULES)]
Jokers = Annotated[int | None, whole(help="0 or 1.", rich_help_panel=_RULES)]
UndoDepth = Annotated[int | None, whole(help="Moves kept for undo, 0 to 5.", rich_help_panel=_RULES)]
OpenStock = Annotated[
    bool | None,
    Option(
        "--open-stock/--closed-stock",
        help="Packets show a card, and any may be dealt.",
        rich_help_panel=_RULES,
    ),
]
TimeLimit = Annotated[int | None, whole(help="Seconds on the clock.", rich_help_panel=_RULES)]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def rule_changes(
    suits: int | None,
    jokers: int | None,
    undo_depth: int | None,
    open_stock: bool | None,
    time_limit: int | None,
) -> dict[str, Any]:
    return given(
        suits=suits, jokers=jokers, undo_depth=undo_depth, open_stock=open_stock, time_limit=time_limit
    )


def deal_range(text: str | None) -> range | None:
    if text is None:
        return None
    with suppress(BadParameter, ValueError):
        first, end = map(_whole_number, text.split(":"))
        if 0 <= first < end:
            return range(first, end)
    raise ValueError(f"--deals takes A:B with A below B, such as 1000000:1000500, not {text!r}")


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """The NAME=VALUE pairs of `--set`. A value is read as JSON, or else as text."""
    values = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or not equals:
            raise ValueError(f"--set takes NAME=VALUE, not {text!r}")
        try:
            parsed = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except (ValueError, RecursionError):
            parsed = int(value) if re.fullmatch(r"[0-9]+(_[0-9]{3})+", value) else value
        values[name.replace("-", "_")] = parsed
    return values
