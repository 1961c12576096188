from pathlib import Path
from typing import Annotated, Any

from typer import Option

import spider_agents
from spider_agents.cli import options
from spider_agents.interactive.positions import read_position
from spider_agents.registry import Recipe
from spider_agents.variants import chosen_env, rules_of
from spider_gym.kernels import MAX_POSITION_SIZE
from spider_gym.support.files import opened


@options.with_rules
def play(
    deal: Annotated[int | None, options.whole(help="Start with this deal, not a random one.")] = None,
    position: Annotated[
        str | None, Option(metavar="FILE", help="Start from this position; - for standard input.")
    ] = None,
    env: options.ModelsEnv = None,
    agent: Annotated[
        str | None, Option(help="Watch this agent: a built-in one, a run's folder or module:factory.")
    ] = None,
    assigned: options.AgentOptions = None,
    speed: Annotated[float, Option(help="The agent's moves a second.")] = 2.0,
    seed: Annotated[
        int | None, options.whole(help="For new deals, a position's unknown cards and the agent.")
    ] = None,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Save the game here; later games get -2, -3 and so on.")
    ] = None,
    force: options.Force = False,
    trust_code: options.TrustCode = False,
    **changes: Any,
) -> None:
    """Play in a window with the mouse, or watch an agent."""
    given = options.agent_options({}, assigned)
    learned = {agent: Recipe.of(agent, given, trust_code).checked_rules(0)} if agent and env is None else {}
    rules = rules_of(chosen_env(env, learned, changes), changes)
    text = None
    if position is not None:
        with opened(position, MAX_POSITION_SIZE) as text:
            read_position(text, rules)  # here, so that an error names the file
    spider_agents.play(
        rules,
        deal=deal,
        position=text,
        agent=agent,
        options=given,
        trust_code=trust_code,
        speed=speed,
        seed=seed,
        record=record,
        force=force,
        report=print,
    )
