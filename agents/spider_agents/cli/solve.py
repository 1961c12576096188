import sys
from typing import Annotated, Any

from typer import Option

import spider_agents
from spider_agents.cli import display, options
from spider_agents.evaluation.ceiling import FORMAT
from spider_agents.evaluation.statistics import with_interval
from spider_agents.interactive.positions import read_position
from spider_agents.players.solver import DEFAULT_NODES
from spider_agents.variants import DEFAULT_ENV, name_of, rules_of
from spider_gym import Game
from spider_gym.kernels import MAX_POSITION_SIZE, Numbering
from spider_gym.support.checks import checked_seed
from spider_gym.support.files import opened

_LABEL = "The solver reads the unseen cards."


@options.with_rules
def solve(
    deal: Annotated[int | None, options.whole(help="Solve this deal.")] = None,
    position: Annotated[
        str | None, Option(metavar="FILE", help="Solve the position in this file; - for standard input.")
    ] = None,
    games: Annotated[int | None, options.whole(help="Solve test deals 0 to N-1, and sum up.")] = None,
    deals: options.Deals = None,
    env: options.Env = DEFAULT_ENV,
    nodes: Annotated[int, options.whole(help="The budget for a game, in states expanded.")] = DEFAULT_NODES,
    best: Annotated[bool, Option("--best", help="Spend the whole budget on a higher score.")] = False,
    seed: Annotated[int, options.whole(help="Fills in a position's unknown cards.")] = 0,
    jobs: options.Jobs = 1,
    as_json: options.Json = False,
    **changes: Any,
) -> None:
    """Solve a game with all its cards in sight: won, proved lost, or unknown."""
    rules = rules_of(env, changes)
    if len(options.given(deal=deal, position=position, games=games, deals=deals)) != 1:
        raise ValueError("give one of --deal, --position, --games and --deals")
    if deal is None and position is None:
        show = display.print_json if as_json else _print_summary
        try:
            with display.progress_display() as progress:
                summary = spider_agents.solve_deals(
                    rules,
                    games=games,
                    deals=options.deal_range(deals),
                    nodes=nodes,
                    best=best,
                    jobs=jobs,
                    progress=progress,
                )
        except BaseException as stop:
            if finished := getattr(stop, "finished", None):
                show(finished)
                print(f"Stopped after {finished['games']:,} games.", file=sys.stderr)
            raise
        show(summary)
        return

    if position is None:
        game, numbering, guessed = Game(rules, deal), Numbering(), False
    else:
        seed = checked_seed(seed)
        with opened(position, MAX_POSITION_SIZE) as text:
            game, numbering, guessed = read_position(text, rules, seed)
    notes = [f"The [?] cards were filled in by seed {seed}; the verdict is for that guess only."] * guessed
    notes += ["Piles and packets are numbered as in the position."] * any(numbering)
    solution = spider_agents.solve(game, nodes=nodes, best=best)
    moves = []
    for action in solution.actions:
        moves.append(numbering.write(game.describe(action)))
        game.step(action)
    if as_json:
        about = {"format": FORMAT, "reads_unseen_cards": True, "env": name_of(rules), "deal": game.deal}
        display.print_json({**about, **solution._asdict(), "moves": moves, "notes": notes})
        return
    for number, words in enumerate(moves, 1):
        print(f"{number:4}. {words}")
    verdicts = {
        "won": f"won in {len(moves)} moves, with a score of {solution.score}.",
        "lost": "lost: no line of play wins.",
        "unknown": f"unknown: no win and no proof in {solution.nodes:,} nodes.",
    }
    print(verdicts[solution.verdict], _LABEL, *notes)


def _print_summary(summary: dict[str, Any]) -> None:
    rows = [[verdict, f"{count:,}"] for verdict, count in summary["verdicts"].items()]
    rows.append(["shown winnable", with_interval(summary["win_rate"], summary["win_rate_ci"], ".1%")])
    if summary["verdicts"]["won"]:
        rows.append(["mean score of a win", f"{summary['score_per_win']:,.0f}"])
        rows.append(["highest score", f"{summary['highest_score']:,}"])
        rows.append(["moves a win", f"{summary['moves_per_win']:.1f}"])
    rows.append(["CPU seconds a game", f"{summary['cpu_seconds_per_game']:.3f}"])
    print(f"{summary['env']}, deals {summary['deals']}. {_LABEL}\n")
    display.print_rows(["", "solver"], rows)
