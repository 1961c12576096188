"""A report's statistics, and the levels that they keep. `make simulation` measures those more exactly."""

import math

import numpy as np
import pytest
import simulation
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spider_agents.benchmarking.reports import estimates

NORMAL, NARROW_BASELINE, FAILING, *OVER_ENVS = simulation.synthetic()
SCORES = st.floats(0, 6000)


@given(
    st.integers(1, 12).flatmap(
        lambda n: st.lists(st.lists(SCORES, min_size=n, max_size=n), min_size=1, max_size=3)
    )
)
def test_the_iqm_is_rliables(samples):
    expected = stats.trim_mean(samples, 0.25, axis=None)
    assert estimates.interquartile_mean(samples).value == pytest.approx(expected, abs=1e-6)


def test_an_env_with_more_runs_gets_no_more_weight():
    few, many = [1, 2, 3, 40], [0, 5, 6, 7]
    assert estimates.interquartile_mean([few, many * 3]).value == pytest.approx(4)


@pytest.mark.parametrize("runs", range(1, 10))
def test_no_interval_is_given_for_under_eight_runs(runs):
    few, many = list(range(runs)), list(range(30))
    found = [
        estimates.interquartile_mean([few]),
        estimates.interquartile_mean([many, few]),
        estimates.difference(many, few),
        estimates.probability_of_improvement([many], [few]),
        *estimates.performance_profile([few], [0.5]),
    ]
    assert {(each.low is None, each.high is None) for each in found} == {(runs < 8, runs < 8)}


def test_the_chance_to_beat_counts_pairs_env_by_env():
    assert estimates.probability_of_improvement([[1, 2, 5]], [[2, 3]]).value == pytest.approx(2.5 / 6)
    assert estimates.probability_of_improvement([[2, 3], [10, 11]], [[0, 1], [20, 21]]).value == 0.5
    assert estimates.probability_of_improvement([[1] * 10], [[0] * 30]) == pytest.approx((1, 0.025**0.1, 1))


def test_a_profile_is_the_share_of_runs_above_each_score():
    found = estimates.performance_profile([[1, 2, 3, 4], [3, 5]], [0, 2, 3, 5])
    assert [each.value for each in found] == [1, 0.75, 0.375, 0]
    (found,) = estimates.performance_profile([range(10)], [6])
    assert found[1:] == pytest.approx(stats.binomtest(3, 10).proportion_ci())


def test_ties_give_no_smaller_p_than_the_seeds_allow():
    assert estimates.p_value([4, 5, 6], [1, 2, 3]) == pytest.approx(2 / 20)
    assert estimates.p_value([5, 5, 5], [0, 0, 0]) == pytest.approx(2 / 20)
    assert estimates.p_value([1, 1, 1], [1, 1, 1]) == estimates.p_value([2], [2]) == 1
    assert estimates.p_value([9], [0, 0, 0]) == pytest.approx(2 / 4)
    assert estimates.p_value(range(10), range(3, 13)) == estimates.p_value(range(3, 13), range(10))


@pytest.mark.parametrize("runs", [1, 2, 5, 8, 11])
def test_runs_that_all_score_the_same_do_not_differ(runs):
    first, second = [4595.1] * runs, [4595.1] * 9
    assert not estimates.difference(first, second).significant
    assert estimates.seeds_needed(first, second) is None


def test_few_runs_that_vary_widely_do_not_beat_many_that_lie_close():
    baseline = np.linspace(-10, 10, 30)
    assert estimates.p_value([20, 300, 900], baseline) < 0.001
    assert not estimates.difference([20, 300, 900], baseline).significant
    assert estimates.difference([280, 300, 320], baseline).significant


@pytest.mark.parametrize("runs", [5, 10])
def test_more_comparisons_ask_for_more(runs):
    scores = stats.norm.ppf((np.arange(runs) + 0.5) / runs)
    first = scores + 7 / runs**0.6
    assert [estimates.difference(first, scores, count).significant for count in (1, 100)] == [True, False]


@given(*[st.lists(SCORES, min_size=8, max_size=12)] * 2, st.integers(1, 50))
def test_an_interval_holds_only_differences_that_the_runs_allow(first, second, comparisons):
    value, low, high, _ = estimates.difference(first, second, comparisons)
    assert min(first) - max(second) <= low <= value + 1e-6
    assert value - 1e-6 <= high <= max(first) - min(second)


def test_runs_with_two_modes_are_behind_if_each_one_is():
    assert estimates.difference([0] * 5 + [4900] * 5, range(5200, 5230), 16).significant


@pytest.mark.parametrize("runs", [(1, 30), (2, 2), (3, 3), (3, 5), (4, 4), (2, 30), (7, 7), (8, 8)])
@pytest.mark.parametrize("comparisons", [1, 4, 100, 1000])
def test_it_is_known_whether_so_few_runs_can_give_a_verdict(runs, comparisons):
    far_apart = estimates.difference(1e9 + np.arange(runs[0]), np.arange(runs[1]), comparisons)
    assert estimates.can_differ(*runs, comparisons) == far_apart.significant
    # Equal algorithms too lie so far apart, in two of all the orders of their runs.
    assert far_apart.significant * comparisons * 2 / math.comb(sum(runs), runs[0]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("comparisons", [1, 6])
def test_the_seeds_needed_tell_the_difference_about_four_times_in_five(comparisons):
    scores, rng = stats.norm.ppf((np.arange(10) + 0.5) / 10), np.random.default_rng(0)
    seeds = estimates.seeds_needed(scores + 0.8, scores, comparisons)
    pairs = rng.normal([[0.8], [0]], 1, (200, 2, seeds))
    assert 0.7 < np.mean([estimates.difference(*pair, comparisons).significant for pair in pairs]) < 0.92


@pytest.mark.slow
@pytest.mark.parametrize("trial", simulation.COVERAGE.values())
def test_intervals_cover_the_truth(trial):
    cases = [NORMAL, NARROW_BASELINE, FAILING, *OVER_ENVS * (trial in simulation.OVER_ENVS)]
    assert min(simulation.rate(trial, 8, 300, case) for case in cases) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("trial", simulation.FALSE_DIFFERENCES.values())
@pytest.mark.parametrize("runs", [3, 5, 8])
def test_equal_algorithms_seldom_differ(trial, runs):
    assert max(simulation.rate(trial, runs, 150, case) for case in (NORMAL, FAILING)) <= 0.06


@pytest.mark.slow
def test_the_same_interval_would_miss_with_five_runs(monkeypatch):
    monkeypatch.setattr(estimates, "FEWEST_RUNS", 5)
    assert simulation.rate(simulation.iqm, 5, 300, FAILING) < 0.93
