import json
import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spider_agents.algorithms import setting_names
from spider_agents.benchmarking.plan import Plan, make_plan
from spider_agents.benchmarking.plan_file import parse_plan
from spider_agents.benchmarking.sweeps import KEYS
from spider_agents.registry import file_name

ROOT = Path(__file__).parents[2]
TUNING = (ROOT / "benchmarks/tuning.toml").read_text()


def names(**keys):
    return [entry.name for entry in make_plan(keys).entries]


def seeds_of(**keys):
    plan = make_plan(keys)
    return {run.name: plan.seed_of(run) for run in plan.runs()}


def test_entries_that_would_train_alike_run_once_with_the_most_seeds():
    plan = make_plan({"algos": "ppo", "sweep": {"algo": "ppo", "reward": ["shaped", "win"], "seeds": 7}})
    assert [entry.name for entry in plan.entries] == ["ppo", "ppo reward=win"]
    assert len(plan.runs()) == 2 * 2 * 7


def test_a_track_sets_its_keys_and_own_entries_replace_its_baselines():
    hard = make_plan({"track": "hard", "algos": "a2c", "seeds": 2})
    assert (hard.steps, hard.envs, hard.references) == (10**7, ("SpiderFourSuit-v0", "SpiderClassic-v0"), ())
    assert [run.entry.name for run in hard.runs()] == ["a2c"] * 4
    assert names(track="generalisation", algos="dqn") == [f"dqn deals={size}" for size in (1, 10, 100)]
    assert names(track="generalisation", sweep={"algo": "dqn", "deals": 10_000}) == ["dqn deals=10000"]
    assert names(track="sparse", sweep={"algo": "a2c", "gamma": 1}) == ["a2c gamma=1 reward=win"]
    assert len(make_plan({"track": "standard"}).runs()) == 2 * (3 * 30 + 6 * 10)
    assert len(make_plan({"track": "standard", "seeds": 1}).runs()) == 2 * 9


def test_without_a_track_the_defaults_are_those_of_the_first_release():
    plan = make_plan({})
    assert [(entry.name, entry.settings) for entry in plan.entries] == [
        (n, {}) for n in ("ppo", "a2c", "dqn", "bc")
    ]
    assert (len(plan.runs()), plan.steps, plan.games, len(plan.references)) == (24, 10**6, 300, 4)


def test_aids_come_from_the_settings_and_from_what_code_declares():
    sweeps = [
        {"algo": ["ppo", "bc", "examples.expert_iteration:Distil"]},
        {"algo": "a2c", "critic": "privileged", "init": "pretrained"},
        {"algo": "toy_algorithms:overruns", "init": "orthogonal"},
    ]
    uses = [entry.uses for entry in make_plan({"sweep": sweeps}).entries]
    assert uses == [(), ("teacher",), ("search",), ("teacher", "unseen cards"), ()]


def test_the_manuals_file_gives_the_names_that_it_lists():
    page = (ROOT / "docs/benchmark.md").read_text()
    plan = make_plan(parse_plan(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].encode()))
    assert len(plan.entries) == 6
    assert all(f"`{entry.name}`" in page for entry in plan.entries)


def test_a_sweep_crosses_its_lists():
    assert names(algos="PPO, a2c", sweep={"gamma": [0.9, 1], "prune": False}) == [
        f"{algo} gamma={gamma} prune=false" for algo in ("ppo", "a2c") for gamma in (0.9, 1)
    ]
    sweep = {"name": "small", "algo": "dqn", "width": 8, "reward": ["score", "win"]}
    assert names(algos=["ppo"], sweep=[sweep]) == ["ppo", "small reward=score", "small reward=win"]


def test_a_run_gets_one_thread_unless_its_entry_asks_for_more():
    plan = make_plan({"algos": "ppo", "sweep": [{"algo": "a2c", "threads": 2}]})
    assert {(run.entry.algo, plan.settings(run)["threads"]) for run in plan.runs()} == {
        ("ppo", 1),
        ("a2c", 2),
    }


def test_runs_have_seeds_of_their_own_that_depend_on_no_other_run():
    seeds = seeds_of(seeds=50)
    ordered = sorted(seeds.values())
    # Other libraries' vector envs seed their games with seed + i.
    assert min(b - a for a, b in pairwise(ordered)) > 1024
    assert seeds_of(algos="dqn", envs="SpiderTwoSuit-v0", seeds=2).items() <= seeds.items()
    assert not set(seeds_of(seed=1).values()) & set(ordered)
    assert seeds["ppo on SpiderLight-v0, seed 0"] == 698145843  # as in the stored sample of format 1


@pytest.mark.parametrize(
    "content",
    [
        TUNING.encode("utf-8-sig"),
        TUNING.replace("\n", "\r\n").encode("utf-16"),
        TUNING.encode("utf-16-le"),
        ("# año\n" + TUNING.replace(" = ", " =\t")).encode("cp1252"),
        f"format = 1\nsteps = 1e6\n{TUNING}".rstrip().encode(),
    ],
    ids=range(5),
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert make_plan(parse_plan(content)) == make_plan(parse_plan(TUNING.encode()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algos = ['pop']", "unknown algo 'pop': did you mean 'ppo'"),
        ("envs = ['SpiderLite-v0']", "did you mean 'SpiderLight-v0'"),
        ("stesp = 5", "did you mean 'steps'"),
        ("references = ['greddy']", "did you mean 'greedy'"),
        ("[[sweep]]\nalgo = 'ppo'\nlerning_rate = 0.1", "did you mean 'learning_rate'"),
        ("[[sweep]]\nalgo = 'ppo'\nreward = ['win', 'scor']", "did you mean 'score'"),
        ("[[sweep]]\nalgo = 'ppo'\nsteps = 5", "go above the sweeps"),
        ("[[sweep]]\nalgo = 'ppo'\ngamma = nan", "finite number"),
        ("[[sweep]]\nalgo = 'ppo'\ngamma = []", "no value for gamma"),
        ("[[sweep]]\nalgo = 'ppo'\ninit = 'nowhere'", "does not exist"),
        ("[[sweep]]\ngamma = 1", "needs the key 'algo'"),
        ("sweep = [{name='a', algo='ppo'}, {name='a', algo='dqn'}]", "both named 'a'"),
        (f"[[sweep]]\nalgo = 'ppo'\nwidth = {list(range(99))}\nepochs = {list(range(99))}", "combinations"),
        ("reward = 'win'", "put it in a [[sweep]]"),
        ("jokers = 0", "put it in a [[sweep]]"),
        ("[[sweep]]\nalgo = 'ppo'\njokers = 7", "jokers must be"),
        ("[[sweep]]\nalgo = 'ppo'\nseeds = [1, 2]", "a sweep's seeds must be an integer"),
        ("[[sweep]]\nalgo = 'toy_algorithms:guess'\njokers = 0", "needs a parameter jokers"),
        ("[[sweep]]\nalgo = 'toy_algorithms:any_rules'\njoker = 0", "did you mean 'jokers'"),
        ("algos = ['toy_algorithms:misdeclared']", "did you mean 'search'"),
        ("track = 'generalization'", "did you mean 'generalisation'"),
        ("track = 'sparse'\nalgos = ['toy_algorithms:guess']", "needs a parameter reward"),
        ("track = 'sparse'\n[[sweep]]\nalgo = 'ppo'\nreward = 'score'", "reward is 'win', and not 'score'"),
        ("seeds = 0", "seeds must be an integer"),
        ("steps = 1.5", "steps must be an integer"),
        ("algos = []", "one name or several"),
        ("algos = ['missing:train']", "no module 'missing'"),
        ("algos = ['toy_algorithms:takes_no_seed']", "must take env, steps, seed"),
        ("[[sweep]]\nalgo = 'toy_algorithms:guess'\npause = 2", "did you mean 'pauses'"),
        ("algos = [\u201cppo\u201d]", "curly quotes"),
        ("seeds\xa0= 2", "no-break spaces"),
        ("steps = 1\nsteps = 2", "line 2"),
        ("format = 2", "newer spider-gym"),
        ("# nothing", "sets nothing"),
        pytest.param("a = " + "[" * 5000, "not TOML", id="deep"),
        pytest.param("#" * 200_000, "too long", id="long"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(cli, tmp_path, text, message):
    shutil.copy(Path(__file__).with_name("toy_algorithms.py"), tmp_path)
    (tmp_path / "plan.toml").write_text(text, encoding="utf-8")
    assert message in cli("benchmark plan.toml --out out", code=2)
    assert not (tmp_path / "out").exists()


VALUES = st.recursive(
    st.sampled_from(["'ppo'", "'dqn'", "'mlp'", "'win'", "''", "true", "1979-05-27", "inf", "1e400", "0.5"])
    | st.integers(-2, 2**70).map(str),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda values: f"[{', '.join(values)}]")
        | inner.map("{{algo = {}}}".format)
    ),
    max_leaves=4,
)
LINES = st.builds("{} = {}".format, st.sampled_from(KEYS), VALUES)
SETTINGS = st.builds("{} = {}".format, st.sampled_from([*setting_names(), "name"]), VALUES)
FILES = st.builds(
    lambda top, sweep: "\n".join([*top, *["[[sweep]]", "algo = 'ppo'"] * bool(sweep), *sweep]).encode(),
    st.lists(LINES, max_size=2),
    st.lists(SETTINGS, max_size=2),
)


@settings(max_examples=settings().max_examples * 10)
@given(FILES | st.binary(max_size=40), st.integers(0, 80), st.just(b"") | st.binary(max_size=2))
def test_any_file_gives_a_plan_or_a_value_error(content, place, noise):
    try:
        plan = make_plan(parse_plan(content[:place] + noise + content[place:]))
    except ValueError:
        return
    assert plan.entries
    assert Plan.from_json(json.loads(json.dumps(plan.as_json()))) == plan


@given(st.text(max_size=200), st.text(max_size=200))
def test_names_become_safe_and_distinct_folders(first, second):
    assert re.fullmatch(r"[a-z0-9=][a-z0-9.,=_-]{0,90}", file_name(first))
    assert (file_name(first) == file_name(second)) == (first == second)
    assert file_name("ppo") != file_name("PPO")


def test_a_whole_float_changes_no_name_and_no_seed():
    first, second = (make_plan({"sweep": {"algo": "dqn", "buffer_size": size}}) for size in (1e5, 100_000))
    assert repr(first) == repr(second)
