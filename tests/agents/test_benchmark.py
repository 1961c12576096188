import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from processes import is_running, started, wait_for

import spider_agents
from spider_agents.benchmarking.plan import make_plan
from spider_agents.benchmarking.reports.figures.plots import on_grid
from spider_agents.benchmarking.results import select

ROOT = Path(__file__).parents[2]
SMALL = "--envs SpiderLight-v0 --games 3"


@pytest.fixture(autouse=True)
def working_folder(cli, tmp_path):
    shutil.copy(Path(__file__).with_name("toy_algorithms.py"), tmp_path)
    (tmp_path / "signals").mkdir()


def write_plan(text):
    Path("plan.toml").write_text(f"curve_games = 2\ncurve_points = 4\nreferences = []\n{text}")


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def finished(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path(folder).rglob("result.json")}


def test_a_curve_holds_only_measured_points():
    plan = make_plan({"steps": 100, "curve_points": 4})
    points = [{"steps": 60, "mean_score": 8}, {"steps": 110, "mean_score": 3}]
    assert on_grid(plan, points, "mean_score") == [8, 8, 3, 3]


@pytest.mark.slow
def test_failures_are_reported_while_the_others_go_on_and_only_they_run_again(cli):
    algos = ",".join(f"toy_algorithms:{name}" for name in ("dies", "raises", "greedy_at_last"))
    write_plan("[[sweep]]\nalgo = 'toy_algorithms:guess'\nname = '=<i>$x$ | y'")
    line = f"benchmark plan.toml --algos {algos} --seeds 2 --steps 100 {SMALL} --references greedy --out out"
    errors = cli(line, code=1)
    assert "dies on SpiderLight-v0, seed 1: its process died (signal 9" in errors
    assert "raises on SpiderLight-v0, seed 0: RuntimeError" in errors
    assert sum("Traceback" in path.read_text() for path in Path("out").rglob("*.error.txt")) == 2
    report = Path("out/report.md").read_text()
    assert "4 of 8 runs finished" in report
    assert "&lt;b&gt;it \\| broke" in report
    assert "=&lt;i&gt;\\$x\\$ \\| y" in report
    assert "chooses its actions in its own way" in report
    assert "it has 1 of 4 snapshots" in report

    runs, greedy = table("out/runs.csv"), spider_agents.evaluate("greedy", games=3).mean_score
    best, guessed = select(runs, algo="toy_algorithms:greedy_at_last"), select(runs, name="'=<i>$x$ | y")
    assert [float(run["mean_score"]) for run in best] == pytest.approx([greedy] * 2)
    assert float(table("out/references.csv")[0]["mean_score"]) == pytest.approx(greedy)
    (only,) = select(table("out/curves.csv"), algo="toy_algorithms:greedy_at_last", number="0")
    assert best[0]["curve_area"] == only["mean_score"]
    assert guessed[0]["mean_score"] != guessed[1]["mean_score"]
    curve = select(table("out/curves.csv"), algo="toy_algorithms:guess", number="1")
    assert [point["steps"] for point in curve] == ["25", "50", "75", "100"]
    assert float(guessed[1]["curve_area"]) == pytest.approx(np.mean([float(p["mean_score"]) for p in curve]))
    assert [row["rank"] for row in select(table("out/summary.csv"), metric="mean_score")] == ["1", "1"]
    assert [row["probability"] for row in table("out/improvement.csv")] == ["1.0", "0.0"]

    before = finished("out")
    Path("mended").touch()
    assert "Report: out/report.md" in cli(line)
    assert len(finished("out")) == 8
    assert before.items() <= finished("out").items()
    assert not list(Path("out").rglob("*.error.txt"))
    assert "raises** took 50 steps for a budget of 100" in Path("out/report.md").read_text()


@pytest.mark.slow
def test_an_algorithm_that_breaks_the_protocol_is_told_so():
    results = spider_agents.benchmark("out", algos="toy_algorithms:returns", seeds=1, references=[], jobs=1)
    assert [cause.split(", but")[0] for cause in results.failures.values()] == [
        "toy_algorithms:returns must yield (steps, agent) as it learns"
    ] * 2
    assert "0 of 2 runs finished" in results.report.read_text()


@pytest.mark.slow
def test_a_folder_in_use_is_refused_and_a_kill_frees_it_and_ends_its_workers(cli):
    write_plan(
        "algos = ['toy_algorithms:guess']\n[[sweep]]\nalgo = 'toy_algorithms:waits'\nsignals = 'signals'"
    )
    line = f"benchmark plan.toml --seeds 1 --steps 100 {SMALL} --jobs 1 --out out"
    with started(line) as process:
        (worker,) = wait_for(lambda: list(Path("signals").iterdir()), process)
        assert "in use" in cli(line, code=2)
    wait_for(lambda: not is_running(worker.name))
    before = finished("out")
    assert len(before) == 1
    assert "steps was 100, and is now 200" in cli(line, "--steps", 200, code=2)
    cli(line)
    assert len(finished("out")) == 2
    assert before.items() <= finished("out").items()


@pytest.mark.slow
def test_every_built_in_algorithm_runs_and_bc_gets_a_teacher():
    results = spider_agents.benchmark(
        "out", envs="SpiderLight-v0", seeds=1, steps=4096, games=2, curve_games=1, references=[], jobs=1
    )
    assert not results.failures
    assert [run["algo"] for run in results.runs] == ["ppo", "a2c", "dqn", "bc"]
    assert "**bc** learns from a teacher (10 games of the agent pretrained)" in results.report.read_text()
    for run in results.runs:
        again = spider_agents.evaluate(f"out/runs/SpiderLight-v0/{run['algo']}/seed-0", games=2)
        assert again.mean_score == run["mean_score"]
    assert results.runs[-1]["mean_score"] > 0


@pytest.mark.slow
def test_the_worked_example_learns():
    shutil.copy(ROOT / "examples/masked_ppo.py", ".")
    keys = {"envs": "SpiderLight-v0", "seeds": 1, "games": 1, "references": []}
    short, long = (
        spider_agents.benchmark(
            str(steps), algos="masked_ppo:train", steps=steps, curve_points=1, curve_games=50, **keys
        ).curves[0]["mean_score"]
        for steps in (1, 250_000)
    )
    assert long > short + 600


def test_someone_elses_folder_is_left_alone(cli):
    assert "not an empty folder" in cli("benchmark --references none --out .", code=2)
    assert "not an empty folder" in cli("benchmark --references none --out toy_algorithms.py", code=2)
    assert not Path(".lock").exists()


@pytest.mark.slow
def test_a_stored_benchmark_still_gives_its_report(cli):
    shutil.copytree(ROOT / "tests/samples/benchmark-format-1", "out")
    before = finished("out")
    line = "benchmark --algos ppo --envs SpiderLight-v0 --seeds 2 --steps 8192 --games 2 --references random"
    cli(line, "--out", "out")
    assert finished("out") == before
    stored = [json.loads(before[path][1])["evaluation"]["mean_score"] for path in before]
    assert float(table("out/summary.csv")[0]["iqm"]) == np.mean(stored)
    assert all(Path("out", name).exists() for name in ("curves-by-steps.png", "curves-by-time.png"))

    next(iter(before)).write_text("{")
    assert "result.json is damaged" in cli(line, "--out", "out", code=2)


@pytest.mark.slow
def test_names_in_any_script_give_at_most_one_notice(recwarn, caplog):
    sweep = {"algo": "toy_algorithms:greedy_at_last", "name": "蜘蛛纸牌 \U000f0001"}
    spider_agents.benchmark(
        "out", sweep=sweep, seeds=1, steps=9, games=1, curve_games=1, references=[], jobs=1
    )
    assert not [each for each in recwarn if "Glyph" in str(each.message)]
    assert caplog.text.count("no font here") == 1
    assert "蜘蛛纸牌" in Path("out/report.md").read_text("utf-8")
