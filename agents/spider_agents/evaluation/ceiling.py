"""The solver on many deals: how many a player who sees every card can win, and how well."""

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from statistics import fmean
from typing import Any

from spider_agents.evaluation.playing import chosen_deals
from spider_agents.evaluation.results import deals_as_json
from spider_agents.evaluation.statistics import rate_interval
from spider_agents.parallel.local_workers import run_all
from spider_agents.players.solver import DEFAULT_NODES, MAX_NODES, solve
from spider_agents.support.clock import cpu_time
from spider_agents.support.progress import Progress, no_progress
from spider_agents.support.stopping import keeping
from spider_agents.variants import DEFAULT_ENV, name_of, rules_of
from spider_gym import Game, Rules
from spider_gym.support.checks import flag, whole_number

FORMAT = 1


def _solve_deal(rules: Rules, nodes: int, best: bool, deal: int) -> dict[str, Any]:
    started = cpu_time()
    solution = solve(Game(rules, deal), nodes=nodes, best=best)
    return {
        "deal": deal,
        "verdict": solution.verdict,
        "score": solution.score,
        "moves": len(solution.actions) or None,
        "cpu_seconds": round(cpu_time() - started, 4),
    }


def solve_deals(
    env: str | Rules = DEFAULT_ENV,
    *,
    games: int | None = None,
    deals: Iterable[int] | None = None,
    nodes: int = DEFAULT_NODES,
    best: bool = False,
    jobs: int = 1,
    progress: Progress = no_progress,
    **rules: Any,
) -> dict[str, Any]:
    """Run `solve` on the deals that `evaluate` would play, and return a summary with a row for each deal.

    If Ctrl-C or an error ends it early, the exception's `finished` sums up the deals before that, or is None.
    """
    played, numbers = rules_of(env, rules), chosen_deals(games, deals)
    nodes, best = whole_number("nodes", nodes, 1, MAX_NODES), flag("best", best)
    rows: list[dict[str, Any]] = []
    with keeping(lambda: _summary(played, nodes, best, rows) if rows else None):
        for row in run_all(partial(_solve_deal, played, nodes, best), numbers, jobs):
            rows.append(row)
            progress("solving", len(rows) / len(numbers))
    return _summary(played, nodes, best, rows)


def _summary(played: Rules, nodes: int, best: bool, rows: list[dict[str, Any]]) -> dict[str, Any]:
    wins = [row for row in rows if row["verdict"] == "won"]
    return {
        "format": FORMAT,
        "reads_unseen_cards": True,
        "env": name_of(played),
        "rules": asdict(played),
        "deals": deals_as_json([row["deal"] for row in rows]),
        "nodes": nodes,
        "best": best,
        "games": len(rows),
        "verdicts": {
            name: sum(row["verdict"] == name for row in rows) for name in ("won", "lost", "unknown")
        },
        "win_rate": len(wins) / len(rows),
        "win_rate_ci": list(rate_interval(len(wins), len(rows))),
        "score_per_win": fmean(row["score"] for row in wins) if wins else None,
        "highest_score": max((row["score"] for row in wins), default=None),
        "moves_per_win": fmean(row["moves"] for row in wins) if wins else None,
        "cpu_seconds_per_game": fmean(row["cpu_seconds"] for row in rows),
        "rows": rows,
    }
