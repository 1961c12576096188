"""Write docs/leaderboard.md from benchmarks/results, after playing any result that is missing there."""

import os
import platform
import re
from itertools import product
from pathlib import Path
from typing import Any

import spider_agents
from spider_agents.cli.display import progress_display
from spider_agents.evaluation.results import rows_as_csv
from spider_agents.evaluation.statistics import rate_interval, unpaired_rate_interval, with_interval
from spider_gym.support.files import read_json, write_atomically, write_json

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "leaderboard.md"

AGENTS = ("search", "pretrained", "greedy", "random")
GAMES = {
    "SpiderLight-v0": 2000,
    "SpiderTwoSuit-v0": 500,
    "SpiderFourSuit-v0": 300,
    "SpiderClassic-v0": 2000,
}
EXPERT_ENV, EXPERT = "SpiderClassic-v0", (149, 306)  # Steve Brown's wins and games
SOLVER_RUNS: dict[str, dict[str, Any]] = {
    "SpiderLight-v0.solver": {"env": "SpiderLight-v0", "games": 1000},
    "SpiderLight-v0.solver-best": {"env": "SpiderLight-v0", "games": 100, "nodes": 100_000, "best": True},
    "SpiderTwoSuit-v0.solver": {"env": "SpiderTwoSuit-v0", "games": 100},
}

_INTRODUCTION = """\
# Leaderboard

<!-- Written by `make leaderboard`. Change benchmarks/leaderboard.py, not this page. -->

On each id, every agent plays the same test deals and sees only what a player would. A row is the output of
`spider-gym eval AGENT --env ID --games N`, with 95% intervals in brackets; [Agents](agents.md) describes the
players. `make leaderboard` writes this page, and first plays any result that is missing from
[benchmarks/results](../benchmarks/results). Each section names the machine of its CPU times.
"""
_EXPERT = """\
The difference is {gap} points, by Newcombe's interval for two independent rates.
At the 5% level, `search` {verdict} [his figure](https://plus.maths.org/content/spider-solitaire).
He played four suits without undo, on other deals. His exact rules are not known.

These games of `search` take hours to play. For a paired comparison with your own planner, use
[its result on each deal](../benchmarks/results/SpiderClassic-v0.search.csv).
"""
_CEILING = """\
## The ceiling: the solver

**The solver reads the unseen cards**, so it is no player and does not compare with the rows above. A deal
that it wins is shown to be winnable. Its scores are the best that it found; higher ones may exist.
"""


def _machine() -> str:
    about = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    return f"{name[1] if name else platform.machine()} ({os.cpu_count()} cores, {platform.system()})"


def play_missing() -> None:
    with progress_display() as progress:
        for env, agent in product(GAMES, AGENTS):
            if not (path := RESULTS / f"{env}.{agent}.json").exists():
                played = spider_agents.evaluate(agent, env, games=GAMES[env], jobs=0, progress=progress)
                if (env, agent) == (EXPERT_ENV, "search"):
                    write_atomically(path.with_suffix(".csv"), rows_as_csv([played]))
                write_json(path, played.summary() | {"machine": _machine()})
        for name, run in SOLVER_RUNS.items():
            if not (path := RESULTS / f"{name}.json").exists():
                solved = spider_agents.solve_deals(**run, jobs=0, progress=progress)
                del solved["rows"]
                write_json(path, solved | {"machine": _machine()})


def _markdown(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---", *["---:"] * (len(rows[0]) - 1)], *(list(row.values()) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def _agent_row(result: dict[str, Any]) -> dict[str, str]:
    return {
        "Agent": f"`{result['agent']}`" + " (trained on other rules)" * bool(result["notes"]),
        "Wins": with_interval(result["win_rate"], result["win_rate_ci"], ".1%"),
        "Mean score": with_interval(result["mean_score"], result["mean_score_ci"], ",.0f"),
        "Moves a win": _cell(result["moves_per_win"], ".0f"),
        "Undos a game": _cell(result["undos_per_game"], ".1f"),
        "CPU s a game": _cell(result["cpu_seconds_per_game"], ".4f"),
    }


def _solver_row(result: dict[str, Any]) -> dict[str, str]:
    flags = f"--env {result['env']} --games {result['games']}"
    return {
        "`spider-gym solve`": f"`{flags}" + f" --best --nodes {result['nodes']}" * result["best"] + "`",
        "Won": with_interval(result["win_rate"], result["win_rate_ci"], ".1%"),
        "Proved lost": str(result["verdicts"]["lost"]),
        "Unknown": str(result["verdicts"]["unknown"]),
        "Mean score of a win": _cell(result["score_per_win"], ",.0f"),
        "Highest": _cell(result["highest_score"], ",.0f"),
        "Moves a win": _cell(result["moves_per_win"], ".0f"),
        "CPU s a game": _cell(result["cpu_seconds_per_game"], ".2f"),
    }


def _player_row(name: str, wins: int, games: int) -> dict[str, str]:
    rate = with_interval(wins / games, rate_interval(wins, games), ".1%")
    return {"Player": name, "Games": f"{games:,}", "Wins": rate}


def beside_the_expert(result: dict[str, Any]) -> str:
    ours = round(result["win_rate"] * result["games"]), result["games"]
    low, high = unpaired_rate_interval(ours, EXPERT)
    gap = with_interval(100 * (ours[0] / ours[1] - EXPERT[0] / EXPERT[1]), (100 * low, 100 * high), "+.1f")
    verdict = "is ahead of" if low > 0 else "is behind" if high < 0 else "cannot be told apart from"
    rows = [_player_row("`search`", *ours), _player_row("Steve Brown, a human expert", *EXPERT)]
    return f"{_markdown(rows)}\n{_EXPERT.format(gap=gap, verdict=verdict)}"


def _timed_on(results: list[dict[str, Any]]) -> str:
    return f"Timed on {'; '.join(sorted({each['machine'] for each in results}))}."


def page() -> str:
    results = {path.stem: read_json(path, 1) for path in RESULTS.glob("*.json")}
    parts = [_INTRODUCTION]
    for env, games in GAMES.items():
        ranked = sorted((results[f"{env}.{agent}"] for agent in AGENTS), key=lambda each: -each["mean_score"])
        parts += [
            f"## {env}\n",
            f"Deals 0 to {games - 1:,}. {_timed_on(ranked)}\n",
            _markdown([_agent_row(each) for each in ranked]),
        ]
        if env == EXPERT_ENV:
            parts.append(beside_the_expert(results[f"{env}.search"]))
    solved = [results[name] for name in SOLVER_RUNS]
    return "\n".join([*parts, _CEILING, f"{_timed_on(solved)}\n", _markdown(list(map(_solver_row, solved)))])


if __name__ == "__main__":
    play_missing()
    write_atomically(PAGE, page())
