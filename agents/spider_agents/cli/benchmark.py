import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import spider_agents
from spider_agents.benchmarking.plan import STANDARD_ALGOS, Plan
from spider_agents.benchmarking.ranking import groups, ranking
from spider_agents.cli import display, options


def _names(text: str, default: tuple[str, ...]) -> object:
    return Option(metavar="A,B", help=text, show_default=", ".join(default))


def benchmark(
    out: Annotated[
        Path, Option(help="The benchmark's folder. The same command again finishes what is left.")
    ],
    file: Annotated[
        Path | None, Argument(help="A TOML file, which can sweep settings. Options override it.")
    ] = None,
    algos: Annotated[
        list[str] | None, _names("Built-in ones, module:Class or module:factory.", STANDARD_ALGOS)
    ] = None,
    envs: Annotated[list[str] | None, _names("The envs' ids.", Plan.envs)] = None,
    seeds: Annotated[
        int | None, options.whole(help="Runs of each algorithm on each env.", show_default=str(Plan.seeds))
    ] = None,
    steps: Annotated[
        int | None, options.whole(help="Each run's budget.", show_default=str(Plan.steps))
    ] = None,
    games: Annotated[
        int | None, options.whole(help="Test deals for each final model.", show_default=str(Plan.games))
    ] = None,
    references: Annotated[
        list[str] | None, _names("Fixed agents to compare, or none.", Plan.references)
    ] = None,
    seed: Annotated[int | None, options.whole(help="Decides all the runs' seeds.", show_default="0")] = None,
    jobs: options.Jobs = 0,
    ray: options.Ray = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Train algorithms with several seeds, and compare them. The defaults are the standard protocol."""
    lists = options.given(algos=algos, envs=envs, references=references)
    keys = options.given(seeds=seeds, steps=steps, games=games, seed=seed)
    keys |= {key: ",".join(texts) for key, texts in lists.items()}
    try:
        with display.progress_display() as progress:
            results = spider_agents.benchmark(
                out, file, jobs=jobs, ray=ray, trust_code=trust_code, progress=progress, **keys
            )
    except KeyboardInterrupt:
        print("Stopped. The same command finishes the rest.", file=sys.stderr)
        raise Exit(130) from None

    for title, env in groups(results).items():
        header, rows = ranking(results, env)
        display.print_rows([title, *header[1:]], rows)
        print()
    print(f"Report: {out / results.report.name}")
    for name, cause in results.failures.items():
        print(f"Failed: {name}: {cause}", file=sys.stderr)
    if results.failures:
        print(f"Each has an .error.txt under {out}. The same command tries them again.", file=sys.stderr)
        raise Exit(1)
