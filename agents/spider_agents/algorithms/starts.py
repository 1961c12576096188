"""The deals and games that an algorithm may choose to start from."""

from typing import Any

from spider_agents.algorithms.curriculum import stage_deals
from spider_agents.algorithms.pools import pool_of, searchable, training_deal
from spider_agents.variants import name_of
from spider_gym import Game, View


class AllowedStarts:
    """A start must have the rules, and be in the pool, of a stage of the run.

    Any stage will do, so that a game which an algorithm has kept stays valid when the next stage begins.
    """

    def __init__(self, settings: Any) -> None:
        stages = range(settings.stage(0), settings.stage(1) + 1)
        self._rules = dict.fromkeys(map(settings.stage_rules, stages))
        pools = {id(deals): deals for deals in (stage_deals(vars(settings), stage) for stage in stages)}
        self._pools = [] if id(None) in pools else [searchable(pool_of(deals)) for deals in pools.values()]

    def checked(self, start: Any) -> int | Game:
        if isinstance(start, View | str | bytes):
            way = "view.sample()" if isinstance(start, View) else "Game.from_text(text, rules)"
            raise ValueError(f"a start is a deal or a Game, such as {way}, not a {type(start).__name__}")
        if not isinstance(start, Game):
            return self._checked_deal(start)
        if start.outcome:
            raise ValueError(f"cannot start from a game that has ended ({start.outcome.name.lower()})")
        if start.rules not in self._rules:
            ours = " and ".join(map(name_of, self._rules))
            raise ValueError(f"cannot start from a game of {name_of(start.rules)}: this run plays {ours}")
        if start.deal >= 0:
            self._checked_deal(start.deal)
        elif self._pools:
            raise ValueError("this run keeps to a pool of deals, and a position or a sample is of no deal")
        return start

    def _checked_deal(self, value: Any) -> int:
        deal = training_deal("a start", value)
        if self._pools and not any(deal in pool for pool in self._pools):
            raise ValueError(
                f"cannot start from deal {deal}: it is not in this run's pool, the setting deals"
            )
        return deal
