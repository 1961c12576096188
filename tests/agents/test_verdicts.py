"""What a report says of an entry against its baseline, and of all that sets the two apart."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import spider_agents
import spider_gym
from spider_agents import PPO, load_benchmark, report
from spider_agents.algorithms import make_settings
from spider_agents.baselines import maskable_ppo
from spider_agents.benchmarking.entry import Entry
from spider_agents.benchmarking.introspection import method_of
from spider_agents.benchmarking.plan import make_plan
from spider_agents.benchmarking.reports import compared
from spider_agents.benchmarking.reports.merging import merged
from spider_agents.benchmarking.reports.selection import selected
from spider_agents.benchmarking.reports.verdicts import verdicts
from spider_agents.benchmarking.results import select
from spider_agents.benchmarking.tracks import TRACKS

SAMPLES = Path(__file__).parents[1] / "samples"
LIGHT, TWO = "SpiderLight-v0", "SpiderTwoSuit-v0"
KEYS = {"envs": LIGHT, "seeds": 2, "steps": 100, "games": 2, "curve_games": 1, "curve_points": 1}
GUESS = "toy_algorithms:guess"
SMALL = {"num_envs": 4, "rollout_steps": 25, "batch_size": 20}

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")


def benchmark(out, *sweep, **keys):
    results = spider_agents.benchmark(out, sweep=list(sweep), references=[], **KEYS | keys)
    assert not results.failures
    return results


def by_rule(env, steps, seed, rule="scores", choices=np.random.default_rng, **rules):
    agent = spider_agents.from_scores(lambda observations, masks: masks * 1.0)
    yield steps, agent if rule == "scores" else spider_agents.from_policy(lambda _, mask: mask.argmax(-1))


class Same(PPO):
    pass


class Wider(spider_agents.Structured):
    pass


@pytest.mark.parametrize(
    ("seeds", "verdict", "words"),
    [
        (1, "undecided", "No verdict is possible with 1 seed against 1"),
        (
            3,
            "undecided",
            r"cannot be told from weak: \+[\d,]+ points\. No verdict .* about 8 seeds of each to show\.$",
        ),
        (5, "ahead", r"ahead of weak: \+[\d,]+ points \(p = 0\.0079; an interval takes 8 seeds\)"),
        (8, "ahead", r"ahead of weak: \+[\d,]+ points \(95% interval: \+[\d,]+ to \+[\d,]+\)\.$"),
    ],
)
def test_the_verdict_is_a_sentence_in_the_page_and_the_terminal(cli, seeds, verdict, words):
    strong = {"name": "strong", "algo": "toy_algorithms:greedy_at_last"}
    results = benchmark("a", {"name": "weak", "algo": GUESS}, strong, seeds=seeds)
    (row,), (weak, greedy) = results.differences, select(results.summary, metric="mean_score")
    assert (row["verdict"], row["difference"]) == (verdict, greedy["iqm"] - weak["iqm"])
    assert re.search(words, row["sentence"])
    assert row["sentence"] in results.report.read_text()
    assert row["sentence"] in cli("report a --out out")
    assert ("we give no interval" in Path("out/method.tex").read_text()) == (seeds < 8)
    (back,) = load_benchmark("a", baseline="strong").differences
    assert (back["name"], back["difference"]) == ("weak", -row["difference"])
    assert back["verdict"] == verdict.replace("ahead", "behind")


def test_p_values_are_corrected_for_the_comparisons_in_the_report():
    sweep = {"name": "g", "algo": GUESS, "pauses": [1, 2]}
    results = benchmark("a", {"name": "strong", "algo": "toy_algorithms:greedy_at_last"}, sweep, seeds=5)
    alone = load_benchmark("a", only="g pauses=1", baseline="strong")
    assert results.differences[0]["p_value"] == 2 * alone.differences[0]["p_value"]
    assert results.improvement[0]["corrected_p_value"] == 3 * results.improvement[0]["p_value"]
    assert "corrected for 2 comparisons" in Path("a/ranks.tex").read_text()
    assert "corrected for 2 comparisons" in results.differences[0]["sentence"]


def test_the_row_over_all_envs_is_the_iqm_of_all_normalised_scores():
    results = benchmark("a", {"algo": GUESS}, envs=[LIGHT, "SpiderClassic-v0"], seeds=3)
    shares = [run["mean_score"] / (6030 if run["env"] == LIGHT else 9030) for run in results.runs]
    (row,) = select(results.summary, env="all", metric="mean_score")
    assert row["iqm"] == pytest.approx(stats.trim_mean(shares, 0.25))
    assert f"6,030 on {LIGHT} and 9,030 on SpiderClassic-v0" in results.report.read_text()


def test_the_same_scores_under_another_rule_are_ranked_apart():
    results = benchmark("a", {"name": "x", "algo": by_rule, "rule": ["scores", "policy"]})
    assert [row["rank"] for row in select(results.summary, metric="mean_score")] == [1, 1]
    assert "apart: x rule=policy is among those with their own rule" in results.report.read_text()
    assert re.search("own rule for actions.*\n.*rule=.*policy", Path("a/ranks.tex").read_text())


@pytest.mark.parametrize(("pauses", "games"), [(1, 2), (2, 1)])
def test_an_area_of_fewer_snapshots_or_games_has_no_rank(pauses, games):
    benchmark("a", {"name": "whole", "algo": GUESS}, curve_points=2, curve_games=2)
    benchmark("b", {"name": "less", "algo": GUESS, "pauses": pauses}, curve_points=2, curve_games=games)
    results = report("a", "b", out="out")
    assert [row["rank"] for row in select(results.summary, metric="curve_area")] == [1, None]
    assert "**less** has no rank by area" in results.report.read_text()


def test_every_setting_that_differs_is_in_sight_with_the_defaults():
    sweeps = [{"name": "p", "algo": "ppo", **SMALL}, {"name": "q", "algo": Same, "stall_limit": 7, **SMALL}]
    page = benchmark("a", *sweeps, {"name": "r", "algo": "ppo", "policy": "mlp", **SMALL}, seeds=1).report
    assert page.read_text().partition("|  | p | q | r |\n")[2].split("\n\n")[0].splitlines()[1:] == [
        "| algo | ppo | test_verdicts:Same | ppo |",
        "| policy | structured | structured | mlp |",
        "| width | 32 | 32 | 256 |",
        "| stall_limit | 40 | 7 | 40 |",
        "| move features | true | true | false |",
    ]
    assert "q differs from p in algo and stall_limit." in page.read_text()
    assert (
        'The runs of r used the reward "shaped", pruned masks, the observation "features" and the network '
        '"mlp", without spider-gym\'s move features.'
    ) in page.read_text()
    table = Path("a/settings.tex").read_text().replace(r"\allowbreak{}", "").replace(r"\_", "_")
    assert all(f" {name} &" in table for name in vars(PPO.Settings)["__annotations__"])


def test_of_many_differences_those_that_both_entries_have_are_named():
    results = load_benchmark(track="standard", only="a2c", baseline="ppo")
    assert re.fullmatch(
        r"a2c differs from ppo in .*width.* and \d other settings\.", next(verdicts(results))[0]
    )


def test_the_method_names_pools_and_curricula():
    sweeps = [{"name": "p", "deals": 5}, {"name": "c", "curriculum": {"0": {"jokers": 0}, "0.5": {}}}]
    benchmark("a", *({"algo": "ppo", **SMALL, **sweep} for sweep in sweeps), seeds=1)
    assert re.search(
        "trained p on a fixed pool.*trained c with a curriculum", Path("a/method.tex").read_text()
    )


def test_a_generators_defaults_are_recorded():
    results = benchmark("a", {"algo": by_rule, "jokers": 0}, seeds=1)
    settings = {row["setting"]: row["value"] for row in results.settings}
    expected = {"rule": "scores", "choices": "default_rng", "jokers": 0, "prune": False}
    assert settings.items() >= expected.items()
    assert "the reward and network that their own code chose, without" in results.report.read_text()


@pytest.mark.parametrize(
    ("kind", "network", "reads"),
    [(Wider, "structured", True), (spider_agents.Relational, "relational", False), (None, None, True)],
)
def test_what_an_agent_reads_is_seen_through_any_function(kind, network, reads):
    module = kind and kind(spider_gym.SpiderEnv().observation_space, 8)

    @torch.no_grad()
    def scores(observations, masks):
        if module:
            return module(torch.as_tensor(observations), torch.as_tensor(masks))[0]
        return masks * len(spider_gym.move_features(observations, masks).actions)

    found = method_of(Entry("", GUESS, {}, {}), spider_agents.from_scores(scores), spider_gym.Rules())
    assert (found["network"], found["move_features"]) == (network, reads)


@pytest.mark.parametrize("track", TRACKS)
@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", Same])
def test_a_name_has_the_same_settings_with_and_without_a_track(track, algo):
    on_track = make_plan({"track": track, "algos": [algo]}).entries
    assert [each[:3] for each in on_track] == [
        each[:3] for each in make_plan({"sweep": {"algo": algo, **TRACKS[track].conditions}}).entries
    ]


def test_the_outside_check_has_the_settings_of_ppo():
    parameters = inspect.signature(maskable_ppo.train).parameters.values()
    theirs = {each.name: each.default for each in parameters if each.default is not each.empty}
    ours = vars(make_settings({}))
    assert theirs.items() <= ours.items()
    assert PPO.Settings.__annotations__.keys() - theirs.keys() == {"prune", "curriculum", "critic"}


def test_the_outside_check_counts_a_stalled_game_as_lost():
    envs = maskable_ppo.StallIsLoss(spider_agents.SpiderVecEnv(LIGHT, 1, stall_limit=1))
    envs.reset()
    _, _, dones, infos = envs.step(np.array([235]))
    assert (dones[0], infos[0]["TimeLimit.truncated"]) == (True, False)
    (run,) = benchmark("a", {"algo": maskable_ppo.train, **SMALL}, seeds=1, steps=200).runs
    assert run["steps"] == 200


def beside_published(sweep, track="standard", **choice):
    """Return what is shown and the baselines, as if this small entry had had the published budget."""
    benchmark("a", {"name": "mine", **sweep}, seeds=1, envs=TWO)
    sources = [*compared([Path("a")], False, None).sources, *compared([], True, track).sources]
    _, part = selected(merged(sources), choice.get("only"), choice.get("baseline"))
    return [line.name for line in part.lines if line.published], part.baselines


@pytest.mark.parametrize(
    ("sweep", "shown", "baseline"),
    [
        ({"algo": Same, **SMALL}, ["ppo"], "ppo"),
        ({"algo": Same, "reward": "score", **SMALL}, ["ppo reward=score"], "ppo reward=score"),
        ({"algo": "ppo", "policy": Wider, **SMALL}, ["ppo"], "ppo"),
        ({"algo": "a2c", "policy": "mlp", "num_envs": 4}, ["a2c", "ppo policy=mlp"], "a2c"),
        ({"algo": Same, "policy": "relational", **SMALL}, ["ppo policy=relational"], "ppo policy=relational"),
        ({"algo": by_rule}, ["ppo", "ppo policy=relational"], "ppo"),
    ],
)
def test_an_entry_is_set_beside_the_baselines_that_it_has_to_do_with(sweep, shown, baseline):
    names, baselines = beside_published(sweep)
    assert (names, baselines["mine"]) == (shown, baseline)


@pytest.mark.parametrize(("deals", "nearest"), [(10, 10), (10_000, 100)])
def test_on_a_pool_the_baseline_has_the_nearest_pool(deals, nearest):
    _, baselines = beside_published({"algo": Same, "deals": deals, **SMALL}, "generalisation")
    assert baselines == {"mine": f"ppo deals={nearest}"}


def test_only_and_baseline_choose_among_the_published_too():
    names, baselines = beside_published({"algo": by_rule}, only=["mine,dqn"], baseline="a2c")
    assert (names, baselines) == (["a2c", "dqn"], {"mine": "a2c", "dqn": "a2c"})


def test_only_takes_a_name_with_a_comma_and_refuses_an_unknown_one(cli):
    benchmark("a", *({"name": name, "algo": GUESS, "pauses": len(name)} for name in ("a", "x, y", "other")))
    cli("report a --out out --only a --only", "x, y")
    assert "other" not in Path("out/runs.csv").read_text() + Path("out/ranks.tex").read_text()
    assert "x, y differs from a in pauses." in Path("out/report.md").read_text()
    for option in ("--only", "--baseline"):
        assert "did you mean 'other'" in cli(f"report a --out new {option} othr", code=2)
    assert not Path("new").exists()


def test_the_tables_keep_the_published_entries_that_the_page_leaves_out(cli):
    keys = {"algos": "toy_algorithms:resigns", "envs": LIGHT, "seeds": 1, "references": []}
    spider_agents.benchmark("a", **keys)
    printed = cli("report a --published --out out")
    assert "dqn" in Path("out/summary.csv").read_text()
    assert "dqn" not in printed + Path("out/ranks.tex").read_text()
    assert re.search("`--only` can bring in: .*dqn", Path("out/report.md").read_text())


@pytest.mark.parametrize(
    ("sample", "version", "stall_is_loss"),
    [("benchmark-format-1", "not known", ""), ("benchmark-format-2", "0.2.0", "false")],
)
def test_runs_of_earlier_releases_are_marked_beside_the_published_ones(
    monkeypatch, sample, version, stall_is_loss
):
    monkeypatch.setattr("spider_agents.benchmarking.reports.sources._MUST_AGREE", {})  # Samples are small.
    results = report(SAMPLES / sample, published=True, out="out")
    for run in select(results.runs, env=LIGHT):
        assert run["protocol"].startswith(f"version {version}") == (run["source"] != "published")
    assert select(results.settings, name="ppo", setting="move features")[0]["value"] is True
    assert ".dev" not in Path("out/method.tex").read_text()
    assert "differs from the published one (version" in Path("out/method.tex").read_text()
    assert re.search(
        rf"^\| stall_is_loss \| {stall_is_loss} \|.* true \|", results.report.read_text(), re.MULTILINE
    )
