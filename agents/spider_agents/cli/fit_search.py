import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import spider_agents
from spider_agents.cli import display, options
from spider_agents.cli.endings import resumable
from spider_agents.training.search_fit import DEFAULTS, checkpoint_of


@options.with_rules
def fit_search(
    out: Annotated[Path, Option(help="The file for the weights. A checkpoint is kept beside it.")],
    env: options.ModelsEnv = None,
    games: Annotated[
        int | None, options.whole(help="Games of self-play.", show_default=str(DEFAULTS["games"]))
    ] = None,
    nodes: Annotated[
        int | None,
        options.whole(
            help="The search's budget for each plan in those games.", show_default=str(DEFAULTS["nodes"])
        ),
    ] = None,
    learning_rate: Annotated[
        float | None,
        Option(
            help="The initial rate, which falls to a twentieth. 0 only calibrates.",
            show_default=str(DEFAULTS["learning_rate"]),
        ),
    ] = None,
    init: Annotated[Path | None, Option(help="Start from these weights.")] = None,
    seed: Annotated[
        int | None, options.whole(help="Decides the deals and the first weights.", show_default="0")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the fit in that file.")] = False,
    force: options.Force = False,
    judge: Annotated[
        bool | None,
        Option(
            "--judge/--no-judge", help="Also fit the large value network.", show_default="if --init has one"
        ),
    ] = None,
    jobs: Annotated[int, options.whole(help="Threads; 0 is every core. They change no result.")] = 1,
    **rules: Any,
) -> None:
    """Fit the value networks of the search agent by self-play. Ctrl-C saves."""
    again = f"spider-gym fit-search --out {shlex.quote(str(out))} --resume"
    with resumable(again, checkpoint_of(out)), display.progress_display() as progress:
        record = spider_agents.fit_search(
            out,
            env,
            games=games,
            nodes=nodes,
            learning_rate=learning_rate,
            init=init,
            seed=seed,
            force=force,
            resume=resume,
            progress=progress,
            judge=judge,
            jobs=jobs,
            **rules,
        )
    print(
        f"Won {record['recent_win_rate']:.1%} of the latest games, after {record['cpu_seconds']} CPU seconds."
    )
    print(f"Weights: {out}")
