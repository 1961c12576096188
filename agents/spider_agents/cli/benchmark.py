import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import spider_agents
from spider_agents.benchmarking.plan import DEFAULT_SEEDS, Plan
from spider_agents.benchmarking.reports import write_report
from spider_agents.benchmarking.reports.ranking import COLUMNS, cells, gaps, groups, ranking
from spider_agents.benchmarking.sweeps import STANDARD_ALGOS, names_in
from spider_agents.benchmarking.tracks import TRACKS
from spider_agents.cli import display, options


def _names(text: str, default: tuple[str, ...]) -> object:
    return Option(metavar="A,B", help=text, show_default=", ".join(default))


def benchmark(
    out: Annotated[
        Path, Option(help="The benchmark's folder. In one that exists, only what is missing is trained.")
    ],
    file: Annotated[
        Path | None, Argument(help="A TOML file, which can sweep settings. Options override it.")
    ] = None,
    algos: Annotated[
        list[str] | None, _names("Built-in ones, module:Class or module:factory.", STANDARD_ALGOS)
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Networks for the algorithms, or for ppo: afterstate, relational, mlp, module:Class.",
        ),
    ] = None,
    track: Annotated[
        str | None, Option(help=f"Sets the keys of a track: {', '.join(TRACKS)}. Options override them.")
    ] = None,
    envs: Annotated[list[str] | None, _names("The envs' ids.", Plan.envs)] = None,
    seeds: Annotated[
        int | None, options.whole(help="Runs of each algorithm on each env.", show_default=str(DEFAULT_SEEDS))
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
    upload: options.Upload = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Train algorithms with several seeds, and compare them. The defaults are the standard protocol."""
    lists = options.given(algos=algos, envs=envs, references=references)
    keys = options.given(seeds=seeds, steps=steps, games=games, seed=seed, track=track)
    keys |= {key: ",".join(texts) for key, texts in lists.items()}
    if policy:
        if file:
            raise ValueError(f"--policy would replace the sweeps of {file}: set policy in a [[sweep]] there")
        keys["sweep"] = {
            "algo": keys.pop("algos", "ppo"),
            "policy": list(names_in("policy", ",".join(policy))),
        }
    try:
        with display.progress_display() as progress:
            results = spider_agents.benchmark(
                out,
                file,
                jobs=jobs,
                ray=ray,
                upload=upload or (),
                trust_code=trust_code,
                progress=progress,
                **keys,
            )
    except KeyboardInterrupt:
        print("Stopped. The same command finishes the rest.", file=sys.stderr)
        raise Exit(130) from None

    _print_ranks(results, out)
    for name, cause in results.failures.items():
        print(f"Failed: {name}: {cause}", file=sys.stderr)
    if results.failures:
        print(f"Each has an .error.txt under {out}. The same command tries them again.", file=sys.stderr)
        raise Exit(1)


def report(
    out: Annotated[Path, Option(help="The report's folder.")],
    folders: Annotated[
        list[Path] | None, Argument(metavar="[DIR]...", help="Benchmark folders, or their results.zip.")
    ] = None,
    published: Annotated[bool, Option("--published", help="Add the published runs that match.")] = False,
    track: Annotated[
        str | None, Option(help=f"Add the published runs of this track: {', '.join(TRACKS)}.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="A,B", help="Report on these entries alone, published ones too.")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(help="The entry to compare the others with.", show_default="the nearest built-in one"),
    ] = None,
) -> None:
    """Compare the runs of benchmark folders, and train nothing. With no folder: the standard track."""
    _, results = write_report(folders or (), out, published, track, only, baseline)
    _print_ranks(results, out)
    for name, cause in results.failures.items():
        print(f"Left out, since it failed: {name}: {cause}", file=sys.stderr)


def _print_ranks(results: spider_agents.Benchmark, out: Path) -> None:
    from spider_agents.benchmarking.reports.verdicts import verdicts  # SciPy is slow to import.

    for title, env in groups(results).items():
        rows = []
        for section in ranking(results, env):
            rows += [[f"{section.title}:"]] * bool(section.title) + cells(section, ("name", *COLUMNS))
        display.print_rows([title, *COLUMNS], rows)
        print()
    header, rows = gaps(results)
    if rows:
        display.print_rows(header, rows)
        print()
    for heading, sentences in verdicts(results):
        print(heading, *sentences, sep="\n  ", end="\n\n")
    print(f"Report: {out / results.report.name}")
