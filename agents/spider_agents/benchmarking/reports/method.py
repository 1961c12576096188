"""A comparison's method, as a paragraph for a paper."""

from collections import Counter
from collections.abc import Collection, Iterable

from spider_agents.benchmarking.reports.estimates import RESAMPLES
from spider_agents.benchmarking.reports.merging import Comparison
from spider_agents.benchmarking.reports.ranking import off_budget
from spider_agents.benchmarking.results import Benchmark, select
from spider_agents.players.cycle_guard import PATIENCE


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def listed(words: Iterable[object]) -> str:
    *others, final = map(str, words)
    return f"{', '.join(others)} and {final}" if others else final


def _span(numbers: Collection[int], thing: str) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,} to " * (low < high) + counted(high, thing)


def seeds_in(comparison: Comparison) -> str:
    seeds = Counter((line.name, task) for line in comparison.lines for task, _ in line.runs)
    return _span(seeds.values(), "seed")


def snapshots_in(comparison: Comparison) -> str:
    games = _span([source.plan.curve_games for source in comparison.sources], "validation deal")
    return f"At up to {counted(comparison.plan.curve_points, 'point')} of a run, a snapshot played {games}."


def _releases(comparison: Comparison) -> str:
    found = {str(result.get("versions", {}).get("spider-gym", "")) for result in comparison.results()} - {""}
    return f"spider-gym {listed(sorted(found))}" if found else "spider-gym"


def method(comparison: Comparison, results: Benchmark) -> str:
    plan, lines = comparison.plan, comparison.lines
    own_ways = any(result["evaluation"]["notes"] for result in comparison.results())
    published = [line.name for line in lines if line.published]
    privileged = [f"{line.name} ({', '.join(line.entry.uses)})" for line in lines if line.entry.uses]
    sentences = [
        f"We used {listed(comparison.tasks)} of {_releases(comparison)}.",
        f"Each algorithm had a budget of {counted(plan.steps, 'environment step')} a run, with "
        f"{seeds_in(comparison)} on each environment.",
        f"The final policy of each run played the first {counted(plan.games, 'test deal')}, which are "
        "disjoint from the training deals; no checkpoint was chosen.",
        f"A policy{' that has no rule of its own' * own_ways} plays its highest-scored legal action, passes "
        f"over those that repeat a position, and resigns after {PATIENCE} moves without progress.",
        snapshots_in(comparison),
        "Following Agarwal et al. (2021), we report the interquartile mean over runs, performance profiles "
        "and the probability of improvement, with 95% percentile bootstrap intervals from "
        f"{RESAMPLES:,} resamples of the runs, stratified by environment. Scores are not normalised.",
    ]
    for line in lines:
        if line.entry.algo == "bc":
            sentences.append(f"The steps of {line.name} are examples shown.")
        if (steps := off_budget(select(results.runs, name=line.name))) is not None:
            sentences.append(f"A run of {line.name} took {counted(steps, 'step')}.")
    if published:
        sentences.append(f"The runs of {listed(published)} are those published with spider-gym.")
    if privileged:
        sentences.append(f"Ranked apart, for what they use in training, are {listed(privileged)}.")
    return " ".join(sentences)
