from typing import Annotated

from typer import Option

import spider_agents
from spider_agents.cli import display, options
from spider_agents.variants import DEFAULT_ENV


def speed(
    env: options.Env = DEFAULT_ENV,
    num_envs: Annotated[
        int, options.whole(help="Games in a batch; 4 and 10 times as many are timed too.")
    ] = 1024,
    threads: Annotated[int, options.whole(help="For the rows that use several cores.")] = 2,
    seconds: Annotated[float, Option(help="How long to measure, in all.")] = 30.0,
    as_json: options.Json = False,
) -> None:
    """Time the single and vector envs beside their peers, and default training."""
    with display.progress_display() as progress:
        report = spider_agents.measure_speed(
            env, num_envs=num_envs, threads=threads, seconds=seconds, progress=progress
        )
    if as_json:
        display.print_json(report)
        return
    rows = (
        [
            row["name"],
            f"{row['games']:,}",
            f"{row['per_second']:,.0f}",
            f"{row['ratio']:.2f} x {row['peer']}" if row["peer"] else "",
        ]
        for row in report["rows"]
    )
    display.print_rows([report["env"], "games", "a second", "ratio"], rows)
    for note in report["notes"]:
        print(note)
