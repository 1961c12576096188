from typing import Annotated, Any

from typer import Argument

import spider_agents
from spider_agents.cli import display, options
from spider_agents.players.search.tree import MAX_NODES
from spider_agents.variants import DEFAULT_ENV, rules_of
from spider_gym.kernels import MAX_POSITION_SIZE
from spider_gym.support.checks import whole_number
from spider_gym.support.files import opened


@options.with_rules
def hint(
    file: Annotated[
        str, Argument(metavar="FILE", help="A position, with [?] for unknown cards; - for standard input.")
    ],
    env: options.Env = DEFAULT_ENV,
    nodes: options.Nodes = None,
    as_json: options.Json = False,
    **changes: Any,
) -> None:
    """Say the best move in a position, and the plan up to the next new card."""
    # Options are checked first, so that the file is not blamed for them.
    rules = rules_of(env, changes)
    nodes = None if nodes is None else whole_number("nodes", nodes, 1, MAX_NODES)
    with opened(file, MAX_POSITION_SIZE) as text:
        advice = spider_agents.hint(text, rules, nodes=nodes)
    if as_json:
        display.print_json(advice.summary())
    else:
        print(advice)
