"""Write the agents' results from benchmarks/results, after playing any that is missing there."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sections import PAGE, README, machine, table, write_section

import spider_agents
from spider_agents.cli.display import progress_display
from spider_agents.evaluation.results import rows_as_csv
from spider_agents.evaluation.statistics import rate_interval, unpaired_rate_interval, with_interval
from spider_gym import RULES, Game, Games, Outcome
from spider_gym.support.files import read_json, write_atomically, write_json

RESULTS = Path(__file__).parent / "results"

AGENTS = ("search", "pretrained", "greedy", "random")
GAMES, FEWER_GAMES = 2000, {"SpiderTwoSuit-v0.search": 500, "SpiderFourSuit-v0.search": 300}
EXPERT_ENV, EXPERT = "SpiderClassic-v0", (149, 306)  # Steve Brown's wins and games
SOLVER_RUNS: dict[str, dict[str, Any]] = {
    "SpiderLight-v0.solver": {"env": "SpiderLight-v0", "games": 1000},
    "SpiderLight-v0.solver-best": {"env": "SpiderLight-v0", "games": 100, "nodes": 100_000, "best": True},
    "SpiderTwoSuit-v0.solver": {"env": "SpiderTwoSuit-v0", "games": 100},
}

ABOUT = {
    "SpiderLight-v0": "one suit, joker, undo",
    "SpiderTwoSuit-v0": "two suits, joker, undo",
    "SpiderFourSuit-v0": "four suits, joker, undo",
    "SpiderClassic-v0": "four suits, no joker, no undo",
}
_EXPERT = """\
The expert Steve Brown [won](https://plus.maths.org/content/spider-solitaire) {rate} of {games} games,
with four suits and no undo, on other deals. His exact rules are not known. At the 5% level, `search`
{verdict} him: the difference is {gap} points, by Newcombe's interval.

These games of `search` take hours to play. For a paired comparison with your own planner, use
[its result on each deal](../benchmarks/results/SpiderClassic-v0.search.csv).
"""


@torch.no_grad()
def by_bare_argmax(env: str, count: int) -> dict[str, Any]:
    """Play the first test deals with the shipped policy's best-scored action, until each game ends."""
    model, games = (
        spider_agents.load_model("pretrained", env),
        Games([Game(RULES[env], n) for n in range(count)]),
    )
    wins = 0
    while len(games):
        scores = model(games.observation(model.observation), games.action_mask(model.prune))[0]
        games.step(scores.argmax(1).numpy())
        wins += int(np.sum(games.outcome == Outcome.WON))
        games = games[games.outcome == Outcome.PLAYING]
    return {"format": 1, "env": env, "games": count, "wins": wins}


def play_missing() -> None:
    with progress_display() as progress:
        for env, agent in product(ABOUT, AGENTS):
            if not (path := RESULTS / f"{env}.{agent}.json").exists():
                games = FEWER_GAMES.get(path.stem, GAMES)
                played = spider_agents.evaluate(agent, env, games=games, jobs=0, progress=progress)
                if (env, agent) == (EXPERT_ENV, "search"):
                    write_atomically(path.with_suffix(".csv"), rows_as_csv([played]))
                write_json(path, played.summary() | {"machine": machine()})
        for env in ABOUT:
            if not (path := RESULTS / f"{env}.argmax.json").exists():
                write_json(path, by_bare_argmax(env, GAMES))
        for name, run in SOLVER_RUNS.items():
            if not (path := RESULTS / f"{name}.json").exists():
                solved = spider_agents.solve_deals(**run, jobs=0, progress=progress)
                del solved["rows"]
                write_json(path, solved | {"machine": machine()})


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def _agent_row(result: dict[str, Any]) -> dict[str, str]:
    return {
        "Agent": f"`{result['agent']}`" + " (trained on other rules)" * bool(result["notes"]),
        "Games": f"{result['games']:,}",
        "Wins": with_interval(result["win_rate"], result["win_rate_ci"], ".1%"),
        "Mean score": with_interval(result["mean_score"], result["mean_score_ci"], ",.0f"),
        "Moves a win": _cell(result["moves_per_win"], ".0f"),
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
        "Moves a win": _cell(result["moves_per_win"], ".0f"),
        "CPU s a game": _cell(result["cpu_seconds_per_game"], ".2f"),
    }


def _rate(wins: int, games: int) -> str:
    return with_interval(wins / games, rate_interval(wins, games), ".1%")


def beside_the_expert(result: dict[str, Any]) -> str:
    ours = round(result["win_rate"] * result["games"]), result["games"]
    low, high = unpaired_rate_interval(ours, EXPERT)
    gap = with_interval(100 * (ours[0] / ours[1] - EXPERT[0] / EXPERT[1]), (100 * low, 100 * high), "+.1f")
    verdict = "is ahead of" if low > 0 else "is behind" if high < 0 else "cannot be told apart from"
    return _EXPERT.format(rate=_rate(*EXPERT), games=EXPERT[1], gap=gap, verdict=verdict)


def _timed_on(results: list[dict[str, Any]]) -> str:
    return f"Timed on {'; '.join(sorted({each['machine'] for each in results}))}."


def _env_section(env: str, results: dict[str, Any]) -> str:
    ranked = sorted((results[f"{env}.{agent}"] for agent in AGENTS), key=lambda each: -each["mean_score"])
    argmax = results[f"{env}.argmax"]
    parts = [
        f"### {env}\n",
        table([_agent_row(each) for each in ranked]),
        f"By a bare argmax, `pretrained` wins {_rate(argmax['wins'], argmax['games'])} of the same games.\n"
        f"{_timed_on(ranked)}\n",
    ]
    return "\n".join(parts + [beside_the_expert(results[f"{env}.search"])] * (env == EXPERT_ENV))


def sections() -> list[tuple[str, str, Path]]:
    """Return the name, the text and the page of each section."""
    results = {path.stem: read_json(path, 1) for path in RESULTS.glob("*.json")}
    solved = [results[name] for name in SOLVER_RUNS]
    wins = [
        {"Id": f"`{env}`: {ABOUT[env]}"}
        | {f"`{agent}`": f"{results[f'{env}.{agent}']['win_rate']:.1%}" for agent in AGENTS[:3]}
        for env in ABOUT
    ]
    return [
        ("agents", "\n".join(_env_section(env, results) for env in ABOUT), PAGE),
        ("solver", f"{table(list(map(_solver_row, solved)))}\n{_timed_on(solved)}", PAGE),
        ("wins", table(wins), README),
    ]


if __name__ == "__main__":
    play_missing()
    for section in sections():
        write_section(*section)
