"""PPO from late starts: some games begin with runs already completed, where a win is within reach.

    spider-gym train --algo spider_agents.baselines.late_starts:LateStarts --env SpiderClassic-v0 --out DIR

Such a position is shuffled like a deal, so no teacher and no search is needed.
"""

import random

from spider_agents import PPO, Batch
from spider_gym import Game, Rules

RANKS = "A23456789TJQK"


def late_position(rules: Rules, runs: int) -> Game:
    """Return a new table with the cards of so many runs, and their share of the packets."""
    suits = random.sample("SHDC"[: rules.suits] * (8 // rules.suits), runs)
    cards = random.sample([rank + suit for suit in suits for rank in RANKS], 13 * runs)
    lines = []
    for packet in range(5 - 5 * runs // 8, 5):
        first, *others = (cards.pop() for _ in range(10))
        shown = [first if rules.open_stock else f"[{first}]", *(f"[{card}]" for card in others)]
        lines.append(f"packet {packet}: {' '.join(shown)}")
    for pile in range(10):
        top, *below = cards[pile::10]
        lines.append(f"pile {pile}: {' '.join(f'[{card}]' for card in below)} {top}")
    return Game.from_text("\n".join(lines), rules)


class LateStarts(PPO):
    # The chance of a late start falls in a straight line, from `late_rate` to 0.
    defaults = {"late_rate": 0.9, "fewest_runs": 2}  # noqa: RUF012

    def step(self) -> Batch:
        step = super().step()
        late = [
            (game.index, self.games.game(game.index).rules)
            for game in self.games.ended
            if random.random() < self.settings.late_rate * (1 - self.share_done)
        ]
        for index, rules in late:
            self.games.set_start(index, late_position(rules, random.randint(self.settings.fewest_runs, 7)))
        return step
