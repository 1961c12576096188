"""Draw docs/images/reliability.png: `search.win_probability` against the games won, on validation deals.

The script first plays the games of any result that is missing from benchmarks/results.
"""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import spider_agents
from spider_gym import RULES, VALIDATION_DEALS, Game, Outcome, layout
from spider_gym.kernels import UNDO
from spider_gym.support import Array
from spider_gym.support.files import read_json, write_atomically, write_json

RESULTS = Path(__file__).parent / "results"
PLOT = Path(__file__).parents[1] / "docs" / "images" / "reliability.png"

GAMES = {"SpiderClassic-v0": 250, "SpiderFourSuit-v0": 2000, "SpiderTwoSuit-v0": 500, "SpiderLight-v0": 2000}
EDGES = np.linspace(0, 1, 11)
FEWEST_GAMES = 10  # A bin with fewer games is not drawn.
_REVEALED = layout.FEATURE_NAMES.index("last_revealed")


def forecasts(env: str, deal: int) -> tuple[list[float], bool]:
    """Play a game. Return the forecasts at its start and after each new card, and whether it was won."""
    agent: Any = spider_agents.make("search")
    game, made, action = Game(RULES[env], deal), [], None
    while not game.outcome:
        view = game.view()
        if not game.time or (action != UNDO and view.observation("features")[_REVEALED]):
            made.append(agent.win_probability(view))
        if (action := agent.act(view)) is None:
            break
        game.step(action)
    return made, game.outcome == Outcome.WON


def binned(games: list[tuple[list[float], bool]]) -> list[dict[str, Any]]:
    """Return the mean forecast and the win rate of each bin.

    The forecasts of a game share its outcome, so the intervals come from resampling whole games.
    """
    counts = np.array([np.histogram(made, EDGES)[0] for made, _ in games])
    sums = np.array([np.histogram(made, EDGES, weights=made)[0] for made, _ in games])
    won, rng = np.array([won for _, won in games]), np.random.default_rng(0)

    def row(count: Array, total: Array, won: Array) -> dict[str, Any]:
        drawn = rng.integers(len(count), size=(2000, len(count)))
        shares = (count * won)[drawn].sum(1) / count[drawn].sum(1)
        return {
            "games": len(count),
            "forecasts": int(count.sum()),
            "mean": round(total.sum() / count.sum(), 4),
            "won": round((count * won).sum() / count.sum(), 4),
            "won_ci": np.quantile(shares, [0.025, 0.975]).round(4).tolist(),
        }

    bins = zip(counts.T, sums.T, counts.T > 0, strict=True)
    return [row(count[used], total[used], won[used]) for count, total, used in bins if used.any()]


def result_of(env: str) -> dict[str, Any]:
    if not (path := RESULTS / f"{env}.reliability.json").exists():
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            games = list(threads.map(partial(forecasts, env), VALIDATION_DEALS[: GAMES[env]]))
        wins = sum(won for _, won in games)
        write_json(path, {"format": 1, "env": env, "games": len(games), "wins": wins, "bins": binned(games)})
    return read_json(path, 1)


def plot(results: list[dict[str, Any]]) -> bytes:
    figure = Figure(figsize=(3 * len(results), 3.4), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(results), sharey=True), results, strict=True):
        bins = [each for each in result["bins"] if each["games"] >= FEWEST_GAMES]
        means, won, intervals = (np.array([each[key] for each in bins]) for key in ("mean", "won", "won_ci"))
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        axes.errorbar(means, won, abs(intervals.T - won), fmt="o", markersize=4)
        axes.set(title=f"{result['env']}, {result['games']:,} games", xlabel="win_probability")
    figure.axes[0].set_ylabel("share won, with 95% interval")
    figure.savefig(image := io.BytesIO(), format="png", dpi=90)
    return image.getvalue()


if __name__ == "__main__":
    write_atomically(PLOT, plot([result_of(env) for env in GAMES]))
