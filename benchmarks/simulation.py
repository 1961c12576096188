"""Measure how often a report's intervals cover the truth, and how often it tells equal algorithms apart.

Runs are drawn from normal scores, from scores with two modes, and from each published entry's own runs.
The truth is the statistic of all the runs that are drawn from.
"""

import argparse
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import stats
from sections import write_section

import spider_agents
from spider_agents.benchmarking.reports import estimates, markdown
from spider_agents.benchmarking.results import select
from spider_agents.benchmarking.tracks import TRACKS
from spider_gym.support import Array

BASELINE_RUNS = 30
ENTRIES = 5  # that one report compares with the same baseline
RETRIED = 4  # cases

Population = Sequence[Array]  # an algorithm's possible scores on each env
Draw = Callable[[Population, int], list[list[float]]]


class Case(NamedTuple):
    name: str
    entry: Population
    baseline: Population


def synthetic() -> list[Case]:
    normal = stats.norm.ppf((np.arange(600) + 0.5) / 600)
    failing = normal - 20 * (np.arange(600) % 3 == 0)
    return [
        Case("normal scores", [normal], [normal]),
        Case("normal scores, and a narrow baseline", [normal], [normal / 3]),
        Case("a third fail", [failing], [normal]),
        Case("normal scores on two envs", [normal, 3 * normal + 1], [normal, normal + 1]),
        Case(
            "a tenth fail on the easier env",
            [normal + 30 - 20 * (np.arange(600) % 10 == 0), normal],
            [normal] * 2,
        ),
        Case("a third fail on one of two envs", [normal, failing], [normal, normal]),
    ]


def published() -> list[Case]:
    """Return each entry on each env, and on both envs of a track, against the track's first entry."""
    cases = []
    for track in TRACKS:
        runs = spider_agents.load_benchmark(track=track).runs
        names, envs = (list(dict.fromkeys(run[key] for run in runs)) for key in ("name", "env"))
        for name in names:
            for tasks in [[env] for env in envs] + [envs] * (len(envs) > 1):
                entry, baseline = (
                    [
                        np.array([run["mean_score"] for run in select(runs, name=each, env=env)])
                        for env in tasks
                    ]
                    for each in (name, names[0])
                )
                cases.append(Case(f"{name} on {' and '.join(tasks)}", entry, baseline))
    return cases


def _true_iqm(population: Population) -> float:
    return float(stats.trim_mean(np.repeat(population, 4), 0.25))  # Four copies make the quarters exact.


def _covers(found: Sequence[float | None], truth: float) -> bool:
    _, low, high, *_ = found
    return low is None or high is None or low - 1e-6 <= truth <= high + 1e-6


def iqm(case: Case, draw: Draw, runs: int) -> bool:
    return _covers(estimates.interquartile_mean(draw(case.entry, runs)), _true_iqm(case.entry))


def difference(case: Case, draw: Draw, runs: int) -> bool:
    found = estimates.difference(draw(case.entry, runs)[0], draw(case.baseline, BASELINE_RUNS)[0])
    return _covers(found, _true_iqm(case.entry) - _true_iqm(case.baseline))


def improvement(case: Case, draw: Draw, runs: int) -> bool:
    found = estimates.probability_of_improvement(draw(case.entry, runs), draw(case.baseline, BASELINE_RUNS))
    signs = [np.sign(np.subtract.outer(*pair)).mean() for pair in zip(case.entry, case.baseline, strict=True)]
    return _covers(found, (np.mean(signs) + 1) / 2)


def profile(case: Case, draw: Draw, runs: int) -> bool:
    threshold = np.quantile(case.entry, 0.3) + 1e-6
    (found,) = estimates.performance_profile(draw(case.entry, runs), [threshold])
    return _covers(found, np.mean(np.greater(case.entry, threshold)))


def two_equal(case: Case, draw: Draw, runs: int) -> bool:
    return estimates.difference(draw(case.entry, runs)[0], draw(case.entry, runs)[0]).significant


def equal_to_published(case: Case, draw: Draw, runs: int) -> bool:
    return estimates.difference(draw(case.entry, runs)[0], draw(case.entry, BASELINE_RUNS)[0]).significant


def any_of_several(case: Case, draw: Draw, runs: int) -> bool:
    (baseline,) = draw(case.entry, runs)
    found = (estimates.difference(draw(case.entry, runs)[0], baseline, ENTRIES) for _ in range(ENTRIES))
    return any(each.significant for each in found)


def rate(trial: Callable[[Case, Draw, int], bool], runs: int, trials: int, case: Case) -> float:
    rng = np.random.default_rng([runs, trials])

    def draw(population: Population, count: int) -> list[list[float]]:
        # Real runs seldom tie, as two draws of one published run would.
        return [(rng.choice(scores, count) + rng.normal(0, 1e-9, count)).tolist() for scores in population]

    return float(np.mean([trial(case, draw, runs) for _ in range(trials)]))


COVERAGE = {
    "an IQM's interval covers": iqm,
    "a difference's": difference,
    "a probability of improvement's": improvement,
    "a profile's": profile,
}
OVER_ENVS = (iqm, improvement, profile)  # A difference is of one env.
FALSE_DIFFERENCES = {
    "two equal algorithms differ": two_equal,
    f"the same, against {BASELINE_RUNS} runs": equal_to_published,
    f"any of {ENTRIES} equal ones differs": any_of_several,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3000, help="of the worst cases; all get a tenth")
    parser.add_argument("--runs", type=int, nargs="+", default=[3, 5, 8, 10, 11, 30])
    arguments = parser.parse_args()
    cases, rows = synthetic() + published(), []
    with ProcessPoolExecutor() as pool:
        for words, trial in (COVERAGE | FALSE_DIFFERENCES).items():
            rows.append([words])
            for runs in arguments.runs:
                if words in COVERAGE and runs < estimates.FEWEST_RUNS:
                    rows[-1].append("not shown")
                    continue
                worst = [case for case in cases if len(case.entry) == 1 or trial in OVER_ENVS]
                # The worst of many rates is partly bad luck, so those cases get more trials, with new draws.
                for trials in (arguments.trials // 10, arguments.trials):
                    rates = pool.map(partial(rate, trial, runs, trials), worst)
                    found = sorted(
                        zip(rates, worst, strict=True), key=itemgetter(0), reverse=words not in COVERAGE
                    )
                    worst = [case for _, case in found[:RETRIED]]
                print(f"{words}, {runs} runs: {found[0][0]:.1%} for {worst[0].name}", flush=True)
                rows[-1].append(f"{found[0][0]:.1%}")
    header = [f"The worst of {len(cases)} cases", *map(str, arguments.runs)]
    write_section("simulation", markdown.table(header, rows))


if __name__ == "__main__":
    main()
