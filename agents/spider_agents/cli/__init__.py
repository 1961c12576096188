"""The `spider-gym` command. It reads arguments and prints; the work is done by `spider_agents`."""

from typing import Annotated

import typer

import spider_gym
from spider_agents.cli.benchmark import benchmark, report
from spider_agents.cli.dataset import dataset
from spider_agents.cli.endings import plain_endings
from spider_agents.cli.evaluate import evaluate
from spider_agents.cli.fit_search import fit_search
from spider_agents.cli.hint import hint
from spider_agents.cli.play import play
from spider_agents.cli.replay import replay
from spider_agents.cli.solve import solve
from spider_agents.cli.speed import speed
from spider_agents.cli.train import train
from spider_agents.support.own_code import importing_from_here

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("train")(train)
app.command("eval")(evaluate)
app.command("benchmark")(benchmark)
app.command("report")(report)
app.command("solve")(solve)
app.command("play")(play)
app.command("hint")(hint)
app.command("replay")(replay)
app.command("dataset")(dataset)
app.command("fit-search")(fit_search)
app.command("speed")(speed)


def _print_version(asked: bool) -> None:
    if asked:
        print(spider_gym.__version__)
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Spider solitaire for reinforcement learning."""


def main(arguments: list[str] | None = None) -> None:
    with plain_endings(), importing_from_here():
        app(arguments, prog_name="spider-gym")
