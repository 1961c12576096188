"""A window to play in, or to watch an agent in."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from spider_agents.interactive.positions import read_position
from spider_agents.interactive.window.session import FASTEST, SLOWEST, Session
from spider_agents.players.agent import Agent, own_rules
from spider_agents.registry import Recipe
from spider_agents.support.own_code import importing_from_here
from spider_agents.variants import chosen_env, rules_of
from spider_gym import VALIDATION_DEALS, Record, Rules
from spider_gym.kernels import deal_number
from spider_gym.support.checks import checked_seed, flag, real_number
from spider_gym.support.extras import require
from spider_gym.support.files import PathLike, check_new_file

_SHORT_DEALS = VALIDATION_DEALS[:9_000_000]  # seven digits are easy to note down


@importing_from_here()
def play(
    env: str | Rules | None = None,
    *,
    deal: int | None = None,
    position: str | bytes | None = None,
    agent: Agent | PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    speed: float = 2.0,
    seed: int | None = None,
    record: PathLike | None = None,
    force: bool = False,
    report: Callable[[str], None] = lambda line: None,
    **rules: Any,
) -> list[Record]:
    """Play with the mouse, or watch `agent` at `speed` moves a second. Return the records when it closes.

    The first game is `deal`, the text `position`, or a random deal. `seed` draws the deals and a position's
    `[?]`, and goes to the agent. `record` is a file for the first game; later ones get `-2`, `-3` and so on.
    `report` is told each game's result, and where it was saved. An agent's name gets `options` and
    `trust_code`. Without `env`, a model plays by its own rules. Other keywords change the rules.
    """
    speed = real_number("speed", speed, SLOWEST, FASTEST)
    seed = None if seed is None else checked_seed(seed)
    starts = _deals(np.random.default_rng(seed))
    if deal is not None and position is not None:
        raise ValueError("give a deal or a position, not both")
    name = "human"
    player = None
    if agent is not None:
        recipe = Recipe.of(agent, options, flag("trust_code", trust_code))
        name, player = recipe.name, recipe.make(seed)
    elif options:
        raise ValueError("options are for an agent: name one")
    played = rules_of(chosen_env(env, {name: own_rules(player)}, rules), rules)
    if position is not None:
        start: int | str = read_position(position, played, seed or 0).game.to_text()
    else:
        start = next(starts) if deal is None else deal_number(deal)

    require("render", "Playing in a window")
    from spider_agents.interactive.window.controls import Playing, Watching
    from spider_agents.interactive.window.window import Window
    from spider_gym.render.window import has_screen

    if not has_screen():
        raise OSError(
            "there is no screen to open a window on (on Linux, check DISPLAY and SDL_VIDEODRIVER). "
            "Without one, `spider-gym replay` makes a GIF or a page of a game"
        )
    file = None if record is None else check_new_file(record, force)
    with ExitStack() as stack:
        session = Session(played, start, starts, name, file, force, report)
        stack.callback(session.close)
        window = Window(Playing(session) if player is None else Watching(session, player, speed))
        stack.callback(window.close)
        while window.tick():
            pass
    return session.records


def _deals(rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield _SHORT_DEALS[rng.integers(len(_SHORT_DEALS))]
