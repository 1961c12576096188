"""Each entry's difference from its baseline, as a row and as a sentence."""

import math
from collections.abc import Iterator, Mapping

from spider_agents.benchmarking.reports import estimates
from spider_agents.benchmarking.reports.estimates import FEWEST_RUNS, MOST_SEEDS, Samples
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, best_first
from spider_agents.benchmarking.reports.settings import side_by_side
from spider_agents.benchmarking.reports.words import counted, listed
from spider_agents.benchmarking.results import Benchmark, Row, select

_MOST_LISTED = 8  # settings in a heading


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
        yield row | {"sentence": _sentence(row, len(pairs))}


def interval_of(row: Row) -> tuple[int, int]:
    """Return a difference's interval, rounded outwards so that one which holds zero shows it."""
    return math.floor(row["low"]), math.ceil(row["high"])


def corrected_for(comparisons: int) -> str:
    return f", corrected for {comparisons:,} comparisons" * (comparisons > 1)


def _sentence(row: Row, comparisons: int) -> str:
    opening, size = f"On {row['env']}, {row['name']}", f"{row['difference']:+,.0f} points"
    decided = row["verdict"] != "undecided"
    if row["low"] is not None:
        low, high = interval_of(row)
        size += f" (95% interval{corrected_for(comparisons)}: {low:+,} to {high:+,})"
    elif decided:
        size += (
            f" (p = {row['p_value']:.2g}{corrected_for(comparisons)}; an interval takes {FEWEST_RUNS} seeds)"
        )
    if decided:
        return (
            f"{opening} is {row['verdict']}{' of' * (row['verdict'] == 'ahead')} {row['baseline']}: {size}."
        )
    undecided = f"{opening} cannot be told from {row['baseline']}: {size}."
    if not estimates.can_differ(row["runs"], row["baseline_runs"], comparisons):
        undecided += (
            f" No verdict is possible with {counted(row['runs'], 'seed')} against {row['baseline_runs']}."
        )
    if min(row["runs"], row["baseline_runs"]) == 1:
        return f"{undecided} An interval takes {FEWEST_RUNS}."
    seeds = row["seeds_needed"]
    count = f"about {seeds:,} seeds" if seeds else f"over {MOST_SEEDS:,} seeds"
    whose = "each" if not seeds or seeds > row["baseline_runs"] else row["name"]
    return f"{undecided} If that difference is real, it would take {count} of {whose} to show."


def shown_differences(results: Benchmark) -> list[Row]:
    best = best_first(results.summary)
    return [row for row in results.differences if row["name"] in best]


def verdicts(results: Benchmark) -> Iterator[tuple[str, list[str]]]:
    """Yield, for each entry in the figures, a sentence on what sets it apart, and then its verdicts."""
    group = {row["name"]: row["group"].lower() for row in results.summary}
    for name, baseline in dict.fromkeys((row["name"], row["baseline"]) for row in shown_differences(results)):
        rows = side_by_side(results, [name, baseline])[1]
        # Of many, those that both have say the most.
        named = [row[0] for row in rows if len(rows) <= _MOST_LISTED or all(row)][:_MOST_LISTED]
        more = [counted(len(rows) - len(named), "other setting")] * (len(rows) > len(named))
        few = listed(named + more or ["no setting"])
        why = "; ".join(f"{each} is among those {group[each]}" for each in (name, baseline) if group[each])
        apart = f" They are ranked apart: {why}." * (group[name] != group[baseline])
        sentences = [row["sentence"] for row in select(results.differences, name=name)]
        yield f"{name} differs from {baseline} in {few}.{apart}", sentences


def correction(results: Benchmark) -> str:
    """Return a sentence on the correction for several comparisons, if there are several."""
    count = len(results.differences)
    return f"Differences are corrected for {count:,} comparisons, by Bonferroni's method." * (count > 1)
