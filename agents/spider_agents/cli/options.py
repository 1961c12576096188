"""The options that several commands share."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from spider_agents.variants import DEFAULT_ENV

_PANEL: dict[str, Any] = {"rich_help_panel": "Changes to the env's rules"}


def _whole_number(text: str | int) -> int:
    """Parse 1000000, 1_000_000 or 1e6. Refuse 1.000, where the dot may group thousands."""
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
ModelsEnv = Annotated[
    str | None, Option(help="The env's id.", show_default=f"a model's own rules, or else {DEFAULT_ENV}")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int, whole(help="Processes to use; 0 for every core. The results do not depend on it.")]
Ray = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", help="Run the jobs on a Ray cluster: HOST:PORT, ray://HOST:PORT, auto or local."
    ),
]
Upload = Annotated[
    list[Path] | None,
    Option(metavar="PATH", help="With --ray: another file or folder in the working folder that jobs read."),
]
Nodes = Annotated[int | None, whole(help="The effort of search: positions evaluated for each plan.")]
Force = Annotated[bool, Option("--force", help="Replace an output file that exists.")]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Import the network or algorithm that a stored model or run names.")
]
AgentOptions = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="An option of the agent, such as a factory's."),
]
Deals = Annotated[
    str | None, Option(metavar="A:B", help="Deals A to B-1. Validation deals start at 1000000.")
]


RULE_FLAGS = {  # one for each field of `Rules`
    "suits": Annotated[int | None, whole(help="1, 2 or 4.", **_PANEL)],
    "jokers": Annotated[int | None, whole(help="0 or 1.", **_PANEL)],
    "undo_depth": Annotated[int | None, whole(help="Moves kept for undo, 0 to 5.", **_PANEL)],
    "open_stock": Annotated[
        bool | None,
        Option("--open-stock/--closed-stock", help="Packets show a card, and any may be dealt.", **_PANEL),
    ],
    "time_limit": Annotated[int | None, whole(help="Seconds on the clock.", **_PANEL)],
}


def with_rules(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends in `**rules` a flag for each rule, and pass it those that the user set."""

    @wraps(command)
    def run(**options: Any) -> None:
        rules = given(**{name: options.pop(name) for name in RULE_FLAGS})
        command(**options, **rules)

    *own, _ = signature(command).parameters.values()
    for name, kind in RULE_FLAGS.items():
        own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    vars(run)["__signature__"] = Signature(own)
    return run


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def deal_range(text: str | None) -> range | None:
    if text is None:
        return None
    with suppress(BadParameter, ValueError):
        first, end = map(_whole_number, text.split(":"))
        if 0 <= first < end:
            return range(first, end)
    raise ValueError(f"--deals takes A:B with A below B, such as 1000000:1000500, not {text!r}")


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """Parse the NAME=VALUE pairs of `--set`. A value is JSON, or else a string. A.B=1 is A={"B": 1}."""
    values: dict[str, Any] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or not equals:
            raise ValueError(f"--set takes NAME=VALUE, not {text!r}")
        try:
            parsed = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except (ValueError, RecursionError):
            parsed = int(value) if re.fullmatch(r"[0-9]+(_[0-9]{3})+", value) else value
        name, dot, key = name.replace("-", "_").partition(".")
        if dot and not isinstance(values.setdefault(name, {}), dict):
            raise ValueError(f"{name} is given twice")
        values[name] = values[name] | {key: parsed} if dot else parsed
    return values


def agent_options(flags: dict[str, Any], texts: list[str] | None) -> dict[str, Any]:
    if "seed" in (chosen := with_assignments(flags, texts)):
        raise ValueError("an agent's seed cannot be given by --set: a factory gets one from the command")
    return chosen


def with_assignments(flags: dict[str, Any], texts: list[str] | None) -> dict[str, Any]:
    assigned = assignments(texts)
    for name in assigned.keys() & flags.keys():
        raise ValueError(f"{name} is given twice")
    return flags | assigned
