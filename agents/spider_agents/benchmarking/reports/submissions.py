"""These are the checks of runs that are sent in for the published results, beyond those of any report."""

from collections.abc import Iterator

from spider_agents.benchmarking.provenance import differences
from spider_agents.benchmarking.reports.sources import Source
from spider_agents.benchmarking.tracks import TRACKS

FEWEST_SEEDS = 5
MOST_OVERRUN = 0.02  # of the budget, since a run ends with a whole update


def objections(source: Source, track: str) -> Iterator[str]:
    """Yield the reasons why a source's entries cannot be listed on this track."""
    protocol = TRACKS[track].protocol
    for entry in source.plan.entries:
        runs = [finished for finished in source.runs if finished.run.entry.name == entry.name]
        tasks = [finished.run.task for finished in runs]
        faults = [
            f"it has under {FEWEST_SEEDS} seeds on {env}"
            for env in protocol["envs"]
            if tasks.count(env) < FEWEST_SEEDS
        ]
        faults += [
            f"its {key} is none of the track's {values}"
            for key, values in TRACKS[track].conditions.items()
            if entry.settings.get(key) not in values
        ]
        if len(runs) < sum(entry.seeds.values()):
            faults.append("some of its runs have failed or not finished")
        if any(finished.result["steps"] > (1 + MOST_OVERRUN) * protocol["steps"] for finished in runs):
            faults.append(f"a run took over {1 + MOST_OVERRUN:.0%} of the budget")
        if not all(finished.games and finished.result.get("versions") for finished in runs):
            faults.append("a run lacks its versions or its games.csv")
        if any(differences(runs[0].result, finished.result) for finished in runs):
            faults.append("its runs differ in their code, input files or defaults")
        if faults:
            yield f"{entry.name} of {source.name} is not ready to be sent in: {'; '.join(faults)}"
