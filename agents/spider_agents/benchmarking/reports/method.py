"""A comparison's method, as a paragraph for a paper."""

from collections import Counter
from collections.abc import Collection, Iterator

from spider_agents.benchmarking import teacher
from spider_agents.benchmarking.reports.estimates import FEWEST_RUNS, RESAMPLES
from spider_agents.benchmarking.reports.merging import Comparison, Line
from spider_agents.benchmarking.reports.ranking import ALL_ENVS, off_budget
from spider_agents.benchmarking.reports.settings import protocol_differences
from spider_agents.benchmarking.reports.tables import highest_scores
from spider_agents.benchmarking.reports.verdicts import correction
from spider_agents.benchmarking.reports.words import counted, listed
from spider_agents.benchmarking.results import Benchmark, select
from spider_agents.players.cycle_guard import PATIENCE


def _span(numbers: Collection[int], thing: str) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,} to " * (low < high) + counted(high, thing)


def seeds_in(comparison: Comparison) -> str:
    seeds = Counter((line.name, task) for line in comparison.lines for task, _ in line.runs)
    return _span(seeds.values(), "seed")


def snapshots_in(comparison: Comparison) -> str:
    games = _span([line.curve_games for line in comparison.lines], "validation deal")
    return f"At up to {counted(comparison.plan.curve_points, 'point')} of a run, a snapshot played {games}."


def normalisation(comparison: Comparison) -> str:
    highest = highest_scores(comparison)
    units = listed(f"{highest[task]:,} on {task}" for task in comparison.tasks)
    return (
        f"Over several environments, each score is divided by all the points on offer ({units}), and the "
        "interquartile mean is that of all their runs together. For each end of its interval, every "
        "environment gets one more run, as low or as high as any."
    )


def method(comparison: Comparison, results: Benchmark) -> str:
    parts = _protocol(comparison), _training(comparison), _statistics(comparison, results)
    return " ".join(
        filter(None, (each for part in (*parts, _exceptions(comparison, results)) for each in part))
    )


def _protocol(comparison: Comparison) -> Iterator[str]:
    plan, lines = comparison.plan, comparison.lines
    versions = sorted({version for line in lines for version in line.versions})
    yield f"We used {listed(comparison.tasks)} of spider-gym{' ' + listed(versions) if versions else ''}."
    yield (
        f"Each algorithm had a budget of {counted(plan.steps, 'environment step')} a run, with "
        f"{seeds_in(comparison)} on each environment."
    )
    yield (
        f"The final policy of each run played the first {counted(plan.games, 'test deal')}, which are "
        "disjoint from the training deals; no checkpoint was chosen."
    )
    yield (
        f"A policy{' that has no rule of its own' * any(line.own_rule for line in lines)} plays its "
        "highest-scored legal action, passes over those that repeat a position, and resigns after "
        f"{PATIENCE} moves without progress."
    )
    yield snapshots_in(comparison)


def _training(comparison: Comparison) -> Iterator[str]:
    """Yield a sentence for each set of entries that learned from the same reward and inputs."""
    alike: dict[str, list[str]] = {}
    for line in comparison.lines:
        alike.setdefault(_set_up(line), []).append(line.name)
    for set_up, names in alike.items():
        yield f"{'All runs' if len(alike) == 1 else 'The runs of ' + listed(names)} used {set_up}."
    if pooled := [line.name for line in comparison.lines if line.settings.get("deals")]:
        yield (
            f"We trained {listed(pooled)} on a fixed pool of deals, which the setting deals gives. A run's "
            "gap is its score in its pool, less that on the test deals."
        )
    if staged := [line.name for line in comparison.lines if line.settings.get("curriculum")]:
        yield f"We trained {listed(staged)} with a curriculum."


def _set_up(line: Line) -> str:
    settings = line.settings
    masks = "pruned masks" if settings.get("prune") else "masks of all legal actions"
    known = {"reward": f'the reward "{settings.get("reward")}"', "prune": masks}
    known |= {"observation": f'the observation "{settings.get("observation")}"'}
    known |= {"policy": f'the network "{settings.get("policy")}"'}
    parts = ["a dataset"] * (line.base == "bc") + [words for key, words in known.items() if key in settings]
    nouns = {"reward": "reward", "prune": "masks", "observation": "observation", "policy": "network"}
    own = [nouns[key] for key in known if key not in settings and (key, line.base) != ("reward", "bc")]
    parts += [f"the {listed(own)} that their own code chose"] if own else []
    if line.move_features is None:
        return f"{listed(parts)}; whether they read spider-gym's move features was not recorded"
    return f"{listed(parts)}, with{'out' * (not line.move_features)} spider-gym's move features"


def _statistics(comparison: Comparison, results: Benchmark) -> Iterator[str]:
    scores = select(results.summary, metric="mean_score")
    stratified = ", stratified by environment" * bool(select(scores, env=ALL_ENVS))
    yield (
        "Following Agarwal et al. (2021), we report the interquartile mean over runs, performance profiles "
        "and the probability of improvement."
    )
    yield normalisation(comparison) * bool(select(scores, env=ALL_ENVS))
    if any(row["low"] is not None for row in scores):
        yield (
            "The 95% intervals of interquartile means and of their differences are expanded percentile "
            f"intervals (Hesterberg, 2014) from {RESAMPLES:,} bootstrap resamples of the runs{stratified}. "
            "Those of probabilities are Clopper and Pearson's."
        )
    if any(row["low"] is None for row in scores):
        yield f"With under {FEWEST_RUNS} seeds we give no interval, since it would not keep its level."
    if any(row["p_value"] is not None for row in results.differences):
        yield "There, a difference's p is the larger one of Mann and Whitney's test and Welch's."
    yield correction(results)
    if len(results.differences) > 1 and any(row["low"] is not None for row in results.differences):
        yield (
            "For that, each interval is widened by the ratio of Student's quantiles at the two levels, but "
            "not beyond the least and the greatest difference between two runs."
        )


def _exceptions(comparison: Comparison, results: Benchmark) -> Iterator[str]:
    lines = comparison.lines
    if published := [line.name for line in lines if line.published]:
        yield f"The runs of {listed(published)} are those published with spider-gym."
    for line in lines:
        if line.base == "bc":
            dataset = teacher.described(comparison.plan, line.entry)
            yield f"The steps of {line.name} are examples shown, from {dataset}."
        if (steps := off_budget(select(results.runs, name=line.name))) is not None:
            yield f"A run of {line.name} took {counted(steps, 'step')}."
        if differences := protocol_differences(comparison, line):
            yield f"The protocol of {line.name} differs from the published one ({', '.join(differences)})."
    if privileged := [f"{line.name} ({', '.join(line.entry.uses)})" for line in lines if line.entry.uses]:
        yield f"We rank {listed(privileged)} apart, for privileged information in training."
    if own_rule := [line.name for line in lines if line.own_rule]:
        yield f"We rank {listed(own_rule)} apart, for choosing actions by another rule."
