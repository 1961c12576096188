"""A benchmark's folder takes more seeds, entries and envs, and its entries may change the rules."""

import json
import shutil
from pathlib import Path

import pytest

import spider_agents
from spider_agents.benchmarking.results import select
from spider_gym import TRAINING_DEALS

SAMPLES = Path(__file__).parents[1] / "samples"
LIGHT, TWO_SUITS = "SpiderLight-v0", "SpiderTwoSuit-v0"
KEYS = {"envs": LIGHT, "seeds": 1, "steps": 128, "games": 2, "curve_games": 1, "curve_points": 1}
GUESS, ANY_RULES = "toy_algorithms:guess", "toy_algorithms:any_rules"
PPO = {"name": "p", "algo": "ppo", "num_envs": 8, "rollout_steps": 16, "batch_size": 64}

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")


def benchmark(out="out", **keys):
    results = spider_agents.benchmark(out, **{**KEYS, "references": [], **keys})
    assert not results.failures
    return results


def stamps(folder="out"):
    files = (*Path(folder, "runs").rglob("*"), *Path(folder, "references").rglob("*"))
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files if path.is_file()}


def scores(results):
    return {
        (run["name"], run["env"], run["number"]): (run["seed"], run["mean_score"]) for run in results.runs
    }


def test_a_grown_benchmark_has_the_runs_of_a_whole_one_and_touches_none_twice():
    keys, before = {"algos": [GUESS], "references": ["random"]}, {}
    for more in ({}, {"seeds": 2}, {"algos": [ANY_RULES, GUESS]}, {"envs": [TWO_SUITS, LIGHT]}):
        keys |= more
        grown = benchmark(**keys)
        assert before.items() < stamps().items()
        before = stamps()
    whole = benchmark("whole", **keys)
    assert scores(grown) == scores(whole)
    assert sorted(map(str, grown.references)) == sorted(map(str, whole.references))


def test_a_command_trains_only_what_it_names_and_reports_all():
    benchmark(algos=GUESS, seeds=3, references="random")
    results = benchmark(algos=ANY_RULES, envs=TWO_SUITS)
    assert sorted(scores(results)) == [(ANY_RULES, TWO_SUITS, 0), *((GUESS, LIGHT, n) for n in range(3))]
    assert [row["env"] for row in results.references] == [LIGHT]
    assert "4 of 4 runs finished" in results.report.read_text()
    before = stamps()
    assert scores(benchmark(algos=GUESS)) == scores(results)
    assert stamps() == before


@pytest.mark.parametrize("key", ["steps", "games", "seed", "curve_games", "curve_points"])
def test_another_protocol_is_refused(key):
    benchmark(algos=GUESS)
    with pytest.raises(ValueError, match=f"{key} was {KEYS.get(key, 0)}, and is now 9"):
        benchmark(algos=GUESS, **{key: 9})


def test_a_name_keeps_its_settings_while_it_has_runs():
    sweep = {"name": "mine", "algo": GUESS, "pauses": 1}
    benchmark(sweep=sweep)
    plan = Path("out/benchmark.json").read_bytes()
    with pytest.raises(ValueError, match=r"'mine' was .*'pauses': 1.* another name"):
        benchmark(sweep=sweep | {"pauses": 2})
    assert Path("out/benchmark.json").read_bytes() == plan
    shutil.rmtree(f"out/runs/{LIGHT}/mine")
    assert benchmark(sweep=sweep | {"pauses": 2}).runs[0]["set_pauses"] == 2


@pytest.mark.parametrize("stored_in", ["result.json", "settings.json"])
def test_new_seeds_keep_the_defaults_that_the_first_ones_had(stored_in, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setitem(spider_agents.PPO.Settings.__init__.__kwdefaults__, "width", 8)
        benchmark(sweep=PPO)
    if stored_in == "settings.json":  # as in format 1
        file = Path(f"out/runs/{LIGHT}/p/seed-0/result.json")
        stored = json.loads(file.read_text())
        file.write_text(
            json.dumps({k: v for k, v in stored.items() if k not in ("versions", "all_settings")})
        )
    benchmark(sweep=[PPO, PPO | {"name": "new", "epochs": 2}], seeds=2)
    widths = {
        name: json.loads(Path(f"out/runs/{LIGHT}/{name}/seed-1/settings.json").read_text())["settings"][
            "width"
        ]
        for name in ("p", "new")
    }
    assert widths == {"p": 8, "new": 32}
    assert "keep them: width=8" in caplog.text
    assert "new differs from p in width and epochs." in Path("out/report.md").read_text()


def test_any_setting_of_a_generator_counts():
    sweep = {"name": "mine", "algo": "toy_algorithms:overruns", "callback": "a"}
    benchmark(sweep=sweep)
    with pytest.raises(ValueError, match="another name"):
        benchmark(sweep=sweep | {"callback": "b"})


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_benchmark_grows(version):
    shutil.copytree(SAMPLES / f"benchmark-format-{version}", "out")
    before, old = stamps(), spider_agents.load_benchmark("out")
    grown = benchmark(algos=GUESS, steps=8192, curve_games=30, curve_points=10)
    assert before.items() < stamps().items()
    assert scores(old).items() < scores(grown).items()
    assert grown.references == old.references != []


def test_an_entry_with_other_rules_trains_plays_and_is_ranked_under_them():
    results = benchmark(
        sweep=[PPO | {"jokers": [0, 1]}, {"algo": ANY_RULES, "jokers": 0}], references="greedy"
    )
    changed, run = f"{LIGHT} with jokers=0", Path(f"out/runs/{LIGHT}/p,jokers=0/seed-0")
    ranked = {(row["env"], row["name"]) for row in results.summary}
    assert ranked == {(changed, "p jokers=0"), (changed, f"{ANY_RULES} jokers=0"), (LIGHT, "p jokers=1")}
    assert {row["env"] for row in results.improvement} == {changed}
    again = spider_agents.evaluate(run, games=2, jokers=0)
    assert not again.notes  # it would say so if the model had learned under other rules
    assert [row["score"] for row in select(results.games, name="p jokers=0")] == [r.score for r in again.rows]
    assert next(Path("out").rglob("given.txt")).read_text() == "shaped None {'jokers': 0}"
    for env, jokers in ((changed, 0), (LIGHT, 1)):
        (greedy,) = select(results.references, env=env)
        assert greedy["mean_score"] == spider_agents.evaluate("greedy", games=2, jokers=jokers).mean_score


def test_every_run_keeps_its_versions_and_a_row_for_each_test_deal():
    results = benchmark(algos=GUESS, sweep=PPO)
    assert [(row["name"], row["deal"]) for row in results.games] == [
        (n, d) for n in (GUESS, "p") for d in (0, 1)
    ]
    files = list(Path("out").rglob("result.json"))
    assert len(files) == 2
    for file in files:
        assert {"spider-gym", "python", "numpy", "torch", "pytest"} <= json.loads(file.read_text())[
            "versions"
        ].keys()


def test_a_generator_on_a_pool_gets_its_gap():
    from toy_algorithms import _agent

    results = benchmark(track="generalisation", algos=ANY_RULES, envs=TWO_SUITS)
    assert [run["set_deals"] for run in results.runs] == [1, 10, 100]
    for run, gap, size in zip(results.runs, select(results.summary, metric="gap"), (1, 2, 2), strict=True):
        pool = spider_agents.evaluate(_agent(run["seed"]), TWO_SUITS, deals=TRAINING_DEALS[:size])
        assert gap["iqm"] == pool.mean_score - run["mean_score"]
    assert "## Generalisation" in results.report.read_text()
