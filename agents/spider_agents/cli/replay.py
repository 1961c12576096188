from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import spider_agents
from spider_agents.cli import display, options

_AGENT = (
    "A run's folder, pretrained, or a module:factory that scores actions: the page shows its top choices."
)


def replay(
    file: Annotated[str, Argument(metavar="FILE", help="A game record; - for standard input.")],
    out: Annotated[Path | None, Option(help="Write the game to this .html page or .gif.")] = None,
    agent: Annotated[str | None, Option(help=_AGENT)] = None,
    changes: options.AgentOptions = None,
    force: options.Force = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Check a game record against the engine, and make a page or a GIF of it."""
    if agent is not None and out is None:
        raise ValueError("--agent shows on a page: add --out with a name that ends in .html")
    if changes and agent is None:
        raise ValueError("--set is for an agent: name one with --agent")
    given = options.agent_options({}, changes)
    summary = spider_agents.replay(
        file, out, agent=agent, options=given, trust_code=trust_code, force=force
    ).summary()
    if as_json:
        display.print_json(summary)
        return
    start = "a position" if summary["deal"] < 0 else f"deal {summary['deal']}"
    illegal = f" ({summary['illegal_actions']:,} marked illegal)" * bool(summary["illegal_actions"])
    print(
        f"The record is sound: {summary['env']}, {start}, {summary['ending']} after "
        f"{summary['moves']:,} move{'s' * (summary['moves'] != 1)}{illegal}, score {summary['score']:,}."
    )
    print(f"Wrote {out}" if out else "To watch it, add --out game.html or --out game.gif.")
