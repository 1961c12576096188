"""Run the manual's first examples once each, in runs/single/, and write their results."""

import re
import shutil
from pathlib import Path
from typing import Any

import torch
from sections import PAGE, machine, table, write_section

import spider_agents
from spider_agents.evaluation.statistics import with_interval
from spider_agents.support.clock import cpu_time

OUT = Path("runs/single")
MCTS_ENV, MCTS_GAMES = "SpiderFourSuit-v0", 200


def row(name: str, agent: Any, steps: int, seconds: float) -> dict[str, str]:
    played = spider_agents.evaluate(agent, games=1000)
    return {
        "Run": name,
        "Steps": f"{steps:,}",
        "Seconds": f"{seconds:.0f}",
        "Wins": with_interval(played.win_rate, played.win_rate_ci, ".1%"),
        "Mean score": f"{played.mean_score:,.0f}",
    }


def trained(name: str, folder: str, **settings: Any) -> dict[str, str]:
    result = spider_agents.train(OUT / folder, resume=True, eval_games=0, **settings)
    return row(name, str(OUT / folder), result["steps"], result["seconds"])


def with_sb3(policy: str) -> dict[str, str]:
    """Run the manual's own example up to the end of its training, with this policy."""
    example = re.findall(r"```python\n(.*?)print", PAGE.with_name("sb3.md").read_text(), re.S)[0]
    variables, started = dict[str, Any](), cpu_time()
    exec(example.replace("(SpiderPolicy,", f"({policy},"), variables)
    model = variables["model"]
    return row(f"MaskablePPO with `{policy}`", model, model.num_timesteps, cpu_time() - started)


def mcts() -> str:
    search, policy = (
        spider_agents.evaluate(name, MCTS_ENV, games=MCTS_GAMES, jobs=0)
        for name in ("examples.mcts:Mcts", "pretrained")
    )
    low, high = spider_agents.difference(search, policy)["win_rate_ci"]
    gain = with_interval(100 * (search.win_rate - policy.win_rate), (100 * low, 100 * high), "+.1f")
    return (
        f"On the first {MCTS_GAMES} test deals of `{MCTS_ENV}`, [the MCTS example](planning.md#mcts) wins "
        f"{search.win_rate:.1%}, at {search.summary()['cpu_seconds_per_game']:.1f} CPU-seconds a game.\n"
        f"Paired by deal, that is {gain} points from its policy, `pretrained`."
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = [
        trained("`spider-gym train`", "default"),
        trained("`spider-gym train --steps 500000`", "short", steps=500_000),
        *map(with_sb3, ("SpiderPolicy", '"MlpPolicy"')),
    ]
    write_section("single runs", f"{table(rows)}\n{mcts()} All were timed on {machine()}.")
    shutil.copy(OUT / "default/learning-curve.png", PAGE.parent / "images")
