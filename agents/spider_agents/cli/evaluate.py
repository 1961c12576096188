import sys
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import spider_agents
from spider_agents.cli import display, options
from spider_agents.evaluation.playing import DEFAULT_BATCH_SIZE, chosen_deals
from spider_agents.evaluation.record_folders import record_folders
from spider_agents.evaluation.results import FORMAT, Evaluation, rows_as_csv
from spider_agents.evaluation.statistics import with_interval
from spider_agents.parallel.ray_session import checked_for_ray
from spider_agents.registry import Recipe
from spider_agents.variants import chosen_env, rules_of
from spider_gym.support.checks import checked_seed
from spider_gym.support.files import check_new_file, write_output

_AGENTS = "random, greedy, search, pretrained, a run's folder, or module:factory. Several are compared."
BATCH_SIZE_HELP = "The most games that a model plays side by side. Lower it to save memory."


@options.with_rules
def evaluate(
    agents: Annotated[list[str], Argument(metavar="AGENT...", help=_AGENTS)],
    env: options.ModelsEnv = None,
    games: Annotated[int | None, options.whole(help="Play test deals 0 to N-1.", show_default="1000")] = None,
    deals: options.Deals = None,
    seed: Annotated[int, options.whole(help="Seeds the agents' own choices.")] = 0,
    nodes: options.Nodes = None,
    weights: Annotated[str | None, Option(help="Weights for search, from fit-search.")] = None,
    changes: options.AgentOptions = None,
    batch_size: Annotated[int, options.whole(help=BATCH_SIZE_HELP)] = DEFAULT_BATCH_SIZE,
    jobs: options.Jobs = 1,
    ray: options.Ray = None,
    upload: options.Upload = None,
    as_json: options.Json = False,
    csv: Annotated[Path | None, Option(help="Write a row for each game to this file.")] = None,
    records: Annotated[
        Path | None, Option(metavar="DIR", help="Write each game's record to this folder, for replay.")
    ] = None,
    force: options.Force = False,
    trust_code: options.TrustCode = False,
    **rules: Any,
) -> None:
    """Play agents on numbered deals, and report how they did."""
    numbers = options.deal_range(deals)
    own = {"search": options.given(nodes=nodes, weights=weights)}
    if own["search"] and "search" not in agents:
        raise ValueError("--nodes and --weights are for the search agent")
    # Every agent's files are read now. A wrong name, or a file in the way, should not wait for the others.
    recipes = _recipes(agents, own, changes, trust_code)
    uploads = checked_for_ray(ray, upload or (), [recipe.options.get("device") for recipe in recipes])
    elsewhere = ray not in (None, "local")
    learned = {recipe.name: recipe.checked_rules(checked_seed(seed), elsewhere) for recipe in recipes}
    played = rules_of(chosen_env(env, learned, rules), rules)
    csv = csv and check_new_file(csv, force)
    evaluations: list[Evaluation] = []
    try:
        with (
            record_folders(records, agents, chosen_deals(games, numbers), force) as folders,
            display.progress_display() as progress,
        ):
            for recipe in recipes:
                evaluations.append(
                    spider_agents.evaluate(
                        recipe,  # type: ignore[arg-type]
                        played,
                        games=games,
                        deals=numbers,
                        seed=seed,
                        batch_size=batch_size,
                        jobs=jobs,
                        ray=ray,
                        upload=uploads,
                        records=folders.get(recipe.name),
                        force=force,
                        progress=progress,
                    )
                )
    except BaseException as stop:
        evaluations += filter(None, [getattr(stop, "finished", None)])
        if evaluations:
            # A part of a result never replaces a whole one.
            kept = _report(evaluations, len(agents) > 1, as_json, csv, force=False)
            count = sum(evaluation.games for evaluation in evaluations)
            print(
                f"Stopped after {count:,} games." + f" Their rows are in {kept}" * bool(kept), file=sys.stderr
            )
        raise
    if (kept := _report(evaluations, len(agents) > 1, as_json, csv, force)) != csv:
        raise ValueError(f"{csv} appeared while these games were played, so their rows are in {kept}")


def _recipes(
    agents: list[str], own: dict[str, dict[str, Any]], changes: list[str] | None, trust_code: bool
) -> list[Recipe]:
    """Give each option to the agents that take it. If none does, all get it, and the first refuses it."""
    plain = {agent: Recipe.of(agent) for agent in agents} if changes else {}
    takers = {
        name: [agent for agent in agents if plain[agent].takes(name)] or agents
        for name in options.assignments(changes)
    }
    recipes = []
    for agent in agents:
        given = options.agent_options(own.get(agent, {}), changes)
        given = {name: value for name, value in given.items() if agent in takers.get(name, [agent])}
        recipes.append(Recipe.of(agent, given, trust_code))
    return recipes


def _report(
    evaluations: list[Evaluation], compared: bool, as_json: bool, csv: Path | None, force: bool
) -> Path | None:
    """Write the rows and print the result, each even if the other fails. Return the rows' file."""
    try:
        return csv and write_output(csv, rows_as_csv(evaluations), force)
    finally:
        _print(evaluations, compared, as_json)


def _print(evaluations: list[Evaluation], compared: bool, as_json: bool) -> None:
    summaries = [evaluation.summary() for evaluation in evaluations]
    pairs = (pair for pair in combinations(evaluations, 2) if pair[0].games == pair[1].games)
    differences = [spider_agents.difference(*pair) for pair in pairs]
    if as_json:
        together = {"format": FORMAT, "agents": summaries, "differences": differences}
        display.print_json(together if compared else summaries[0])
        return
    display.print_evaluations(summaries)
    if differences:
        print()
        rows = (
            [
                f"{each['first']} - {each['second']}",
                with_interval(each["win_rate"], each["win_rate_ci"], "+.1%"),
                with_interval(each["mean_score"], each["mean_score_ci"], "+,.0f"),
            ]
            for each in differences
        )
        display.print_rows(["paired difference (95% interval)", "wins", "mean score"], rows)
