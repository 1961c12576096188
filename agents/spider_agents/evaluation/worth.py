"""What a rule, or the sight of every card, is worth: the same deals played with it and without."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from spider_agents.evaluation.results import Evaluation, GameResult, difference
from spider_agents.evaluation.statistics import mean_interval
from spider_gym import Rules

Played = Evaluation | dict[str, Any]  # from `evaluate` or `solve_deals`


def worth(first: Played, second: Played) -> dict[str, Any]:
    """Return what `difference` does, for rules that may differ. Either side may come from `solve_deals`.

    It adds `score_per_win`, over the deals that both won. The solver scores only its wins, so with it there
    is no `mean_score`.
    """
    ours, theirs = _evaluation(first), _evaluation(second)
    if [row.deal for row in ours.rows] != [row.deal for row in theirs.rows]:
        raise ValueError(f"{ours.agent} and {theirs.agent} did not play the same deals")
    if ours.rules.suits != theirs.rules.suits:
        raise ValueError("with another number of suits a deal has other cards, so the games make no pairs")
    metrics = difference(ours, replace(theirs, rules=ours.rules))
    if isinstance(first, dict) or isinstance(second, dict):
        metrics |= {"mean_score": None, "mean_score_ci": None, "reads_unseen_cards": True}
    gains = [a.score - b.score for a, b in zip(ours.rows, theirs.rows, strict=True) if a.won and b.won]
    interval = mean_interval(gains)
    return metrics | {
        "both_won": len(gains),
        "score_per_win": fmean(gains) if gains else None,
        "score_per_win_ci": interval and list(interval),
    }


def _evaluation(played: Played) -> Evaluation:
    if isinstance(played, Evaluation):
        return played
    if not isinstance(played, dict) or not {"reads_unseen_cards", "rules", "rows"} <= played.keys():
        raise ValueError(f"expected what evaluate or solve_deals returns, not {type(played).__name__}")
    rows = (
        GameResult(row["deal"], row["verdict"], row["score"] or 0, row["moves"] or 0, False, 0, 0, 0.0)
        for row in played["rows"]
    )
    return Evaluation(
        "the solver, which reads unseen cards", Rules(**played["rules"]), 0, {}, (), tuple(rows)
    )
