import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spider_agents.benchmarking.plan import KEYS, Plan, make_plan
from spider_agents.benchmarking.plan_file import parse_plan
from spider_agents.registry import file_name
from spider_agents.training.algorithms import setting_names

ROOT = Path(__file__).parents[2]
STANDARD = (ROOT / "benchmarks/standard.toml").read_text()


def names(**keys):
    return [entry.name for entry in make_plan(keys).entries]


def test_the_published_sweep_trains_plain_ppo_only_once():
    plan = make_plan(parse_plan(STANDARD.encode()))
    others = ["ppo policy=mlp", "ppo reward=score", "ppo reward=win"]
    assert [entry.name for entry in plan.entries] == [*names(), *others]
    assert plan == Plan(plan.entries)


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
    seeds = {run.name: run.seed for run in make_plan({"seeds": 50}).runs()}
    ordered = sorted(seeds.values())
    # A vector env seeds its games seed + i.
    assert min(b - a for a, b in pairwise(ordered)) > 1024
    few = make_plan({"algos": "dqn", "envs": "SpiderTwoSuit-v0", "seeds": 2}).runs()
    assert all(seeds[run.name] == run.seed for run in few)
    assert not {run.seed for run in make_plan({"seed": 1}).runs()} & set(ordered)


@pytest.mark.parametrize(
    "content",
    [
        STANDARD.encode("utf-8-sig"),
        STANDARD.replace("\n", "\r\n").encode("utf-16"),
        STANDARD.encode("utf-16-le"),
        ("# año\n" + STANDARD.replace(" = ", " =\t")).encode("cp1252"),
        f"format = 1\nsteps = 1e6\n{STANDARD}".rstrip().encode(),
    ],
    ids=range(5),
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert make_plan(parse_plan(content)) == make_plan(parse_plan(STANDARD.encode()))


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
    assert plan.as_json()["seeds"] >= 1


@given(st.text(max_size=200), st.text(max_size=200))
def test_names_become_safe_and_distinct_folders(first, second):
    assert re.fullmatch(r"[a-z0-9=][a-z0-9.,=_-]{0,90}", file_name(first))
    assert (file_name(first) == file_name(second)) == (first == second)
    assert file_name("ppo") != file_name("PPO")


def test_a_whole_float_changes_no_name_and_no_seed():
    first, second = (make_plan({"sweep": {"algo": "dqn", "buffer_size": size}}) for size in (1e5, 100_000))
    assert repr(first.runs()) == repr(second.runs())
