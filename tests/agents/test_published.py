"""The runs that ship in the package, and how a user's are set beside them."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest
import scoreboard

import spider_agents
from spider_agents.algorithms import make_settings
from spider_agents.benchmarking.plan import make_plan
from spider_agents.benchmarking.reports.sources import published_track
from spider_agents.benchmarking.reports.submissions import objections
from spider_agents.benchmarking.results import select
from spider_agents.benchmarking.stored import shared_settings
from spider_agents.benchmarking.tracks import TRACKS, published_file

LIGHT = "SpiderLight-v0"
RESIGNS = "toy_algorithms:resigns"

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")


def benchmark(**keys):
    keys = {"algos": RESIGNS, "seeds": 1, "references": []} | keys
    assert not spider_agents.benchmark(
        "mine", **{key: value for key, value in keys.items() if value != ()}
    ).failures
    return "mine"


@pytest.mark.parametrize("track", TRACKS)
def test_a_published_track_is_whole_and_is_what_its_command_trains(track):
    source, plan = published_track(track), make_plan({"track": track})
    assert (source.plan, source.unfinished) == (plan, [])
    assert len(source.references) == len(plan.references) * len(plan.envs)
    assert not list(objections(source, track))
    for run, result, _ in source.runs:
        assert result["seed"] == plan.seed_of(run)
        if run.entry.uses_train:
            assert result["all_settings"] == shared_settings(vars(make_settings(plan.settings(run))))


def test_the_published_runs_are_small_and_hold_no_model_and_no_path():
    assert sum(published_file(track).stat().st_size for track in TRACKS) < 5_000_000
    for track in TRACKS:
        with zipfile.ZipFile(published_file(track)) as archive:
            assert {Path(name).suffix for name in archive.namelist()} == {".json", ".csv"}
            assert not any(b"/" in archive.read(name) for name in archive.namelist())


@pytest.mark.slow
def test_with_no_folder_the_standard_track_is_reported(cli):
    assert re.search(r"^a2c .* 30$", cli("report --published --out out"), re.MULTILINE)
    assert "300 of 300 runs finished" in Path("out/report.md").read_text()


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        (
            {"envs": "SpiderClassic-v0", "steps": 10**7},
            {"ppo", "dqn", "ppo with curriculum", "ppo from late starts"},
        ),
        ({"track": "sparse"}, {"ppo reward=win", "dqn reward=win"}),
        (
            {"track": "generalisation"},
            {f"{name} deals={size}" for name in ("ppo", "level replay") for size in (1, 10, 100)},
        ),
    ],
)
def test_only_the_runs_that_match_are_added(keys, names):
    results = spider_agents.load_benchmark(benchmark(**keys), published=True)
    assert {run["name"] for run in select(results.runs, source="published")} == names
    assert len({row["env"] for row in (*results.runs, *results.references)}) == 1


def test_a_users_name_stays_apart_from_a_published_one():
    folder = benchmark(algos=(), sweep={"algo": RESIGNS, "name": "ppo"}, envs=LIGHT)
    results = spider_agents.load_benchmark(folder, published=True)
    assert [len(select(results.runs, name=name)) for name in ("ppo", "ppo (published)", "dqn")] == [1, 30, 30]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"steps": 999}, "999 in mine, and 1,000,000 in the standard track"),
        ({"games": 7}, "7 in mine, and 300 in the standard track"),
        (
            {"algos": (), "sweep": {"algo": RESIGNS, "jokers": 0}},
            f"the rules differ: {LIGHT} with jokers=0 in mine",
        ),
    ],
)
def test_if_nothing_matches_the_difference_is_named(cli, keys, message):
    assert message in cli("report --published --out out", benchmark(envs=LIGHT, **keys), code=2)


@pytest.mark.slow
def test_a_result_is_checked_and_then_listed_on_the_scoreboard(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(scoreboard, "SUBMISSIONS", tmp_path)
    monkeypatch.setattr(scoreboard, "TRACKS", ["sparse"])
    Path("sparse").mkdir()
    shutil.copy(Path(benchmark(track="sparse"), "results.zip"), "sparse/mine.zip")
    spider_agents.report("sparse/mine.zip", track="sparse", out="check")
    assert f"under 5 seeds on {LIGHT}" in caplog.text
    with pytest.raises(ValueError, match="under 5 seeds"):
        scoreboard.section(scoreboard.standings())
    shutil.copy(Path(benchmark(track="sparse", seeds=5), "results.zip"), "sparse/mine.zip")
    assert f"Sent in as mine.zip: {RESIGNS} reward=win." in scoreboard.section(scoreboard.standings())
    shutil.copy(Path(benchmark(envs=LIGHT, seeds=5), "results.zip"), "sparse/mine.zip")
    with pytest.raises(ValueError, match="its reward is none of the track's"):
        scoreboard.section(scoreboard.standings())
