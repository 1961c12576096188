"""Each entry's difference from its baseline, as a row and as a sentence."""

from collections.abc import Iterator, Mapping

from spider_agents.benchmarking.reports import estimates
from spider_agents.benchmarking.reports.estimates import FEWEST_RUNS, MOST_SEEDS, Samples
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, best_first
from spider_agents.benchmarking.reports.settings import side_by_side
from spider_agents.benchmarking.reports.words import counted, listed
from spider_agents.benchmarking.results import Benchmark, Row, select

_MOST_LISTED = 6  # settings in a heading


def difference_rows(
    baselines: Mapping[str, str], scores: Mapping[str, Mapping[str, Samples]]
) -> Iterator[Row]:
    """Yield a row for each entry and env. `scores` holds the samples by env, and then by name."""
    pairs = {
        (env, name, baseline): (samples[name][0], samples[baseline][0])
        for name, baseline in baselines.items()
        for env, samples in scores.items()
        if env != ALL_ENVS and name in samples and baseline in samples
    }
    for (env, name, baseline), (ours, theirs) in pairs.items():
        found = estimates.difference(ours, theirs, len(pairs))
        row = {
            **{
                "env": env,
                "name": name,
                "baseline": baseline,
                "runs": len(ours),
                "baseline_runs": len(theirs),
            },
            **{"difference": found.value, "low": found.low, "high": found.high, "p_value": found.p_value},
            "verdict": ("ahead" if found.value > 0 else "behind") if found.significant else "undecided",
            "seeds_needed": None if found.significant else estimates.seeds_needed(ours, theirs, len(pairs)),
        }
        yield row | {"sentence": _sentence(row)}


def _sentence(row: Row) -> str:
    opening, size = f"On {row['env']}, {row['name']}", f"{row['difference']:+,.0f} points"
    decided = row["verdict"] != "undecided"
    if row["low"] is not None:
        size += f" (95% interval: {row['low']:+,.0f} to {row['high']:+,.0f})"
    elif decided:
        size += f" (p = {row['p_value']:.2g}; an interval takes {FEWEST_RUNS} seeds)"
    if decided:
        return (
            f"{opening} is {row['verdict']}{' of' * (row['verdict'] == 'ahead')} {row['baseline']}: {size}."
        )
    undecided = f"{opening} cannot be told from {row['baseline']}: {size}."
    if min(row["runs"], row["baseline_runs"]) == 1:
        return f"{undecided} One seed decides nothing, and an interval takes {FEWEST_RUNS}."
    seeds = row["seeds_needed"]
    count = f"about {seeds:,} seeds" if seeds else f"over {MOST_SEEDS:,} seeds"
    of_each = " of each" * (not seeds or seeds > row["baseline_runs"])
    return f"{undecided} A difference of that size would take {count}{of_each}."


def shown_differences(results: Benchmark) -> list[Row]:
    best = best_first(results.summary)
    return [row for row in results.differences if row["name"] in best]


def verdicts(results: Benchmark) -> Iterator[tuple[str, list[str]]]:
    """Yield, for each entry in the figures, a sentence on what sets it apart, and then its verdicts."""
    group = {row["name"]: row["group"] for row in results.summary}
    for name, baseline in dict.fromkeys((row["name"], row["baseline"]) for row in shown_differences(results)):
        settings = [row[0] for row in side_by_side(results, [name, baseline])[1]]
        few = (
            counted(len(settings), "setting")
            if len(settings) > _MOST_LISTED
            else listed(settings or ["no setting"])
        )
        apart = " They are ranked apart." * (group[name] != group[baseline])
        sentences = [row["sentence"] for row in select(results.differences, name=name)]
        yield f"{name} differs from {baseline} in {few}.{apart}", sentences


def correction(results: Benchmark) -> str:
    """Return a sentence on the correction for several comparisons, if there are several."""
    count = len(results.differences)
    return f"Differences are corrected for {count:,} comparisons, by Bonferroni's method." * (count > 1)
