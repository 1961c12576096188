"""A benchmark goes on from what an earlier attempt left, or sets it aside. It deletes nothing."""

import shutil
from pathlib import Path

import pytest

import spider_agents
from spider_agents.benchmarking.run import learn
from spider_agents.training.run_folder import RunFolder

SAMPLES = Path(__file__).parents[1] / "samples"
KEYS = {"envs": "SpiderLight-v0", "seeds": 1, "steps": 512, "games": 2, "curve_games": 1, "curve_points": 4}
PPO = {"name": "p", "algo": "ppo", "num_envs": 8, "rollout_steps": 16, "batch_size": 64}
RUN = Path("out/runs/SpiderLight-v0/p/seed-0")
ASIDE = Path("out/set-aside") / RUN.relative_to("out")

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")


class Killed(BaseException):
    pass


def benchmark(out="out", **keys):
    results = spider_agents.benchmark(out, **{**KEYS, "sweep": PPO, "references": [], **keys})
    assert not results.failures
    return results


def figures(results):
    return [row | {"cpu_seconds": 0} for row in (*results.runs, *results.curves, *results.references)]


def killed(steps=384, **keys):
    append_log = RunFolder.append_log

    def append_or_die(folder, row):
        if row["steps"] >= steps:
            raise Killed
        append_log(folder, row)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunFolder, "append_log", append_or_die)
        with pytest.raises(Killed):
            benchmark(**keys)


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("steps", [128, 384])
def test_a_killed_run_goes_on_to_the_same_model_and_curve(steps):
    killed(steps)
    drafts = [
        RUN / ".checkpoint.safetensors.12.tmp",
        Path("out/.report.md.12.tmp"),
        RUN / "..curve.json.7.tmp",
    ]
    for draft in drafts:
        draft.touch()
    assert figures(benchmark()) == figures(benchmark("whole"))
    assert len({path.read_bytes() for path in Path().rglob("policy.safetensors")}) == 1
    assert not Path("out/set-aside").exists()
    assert not any(draft.exists() for draft in drafts)


def spoil(name):
    return lambda: (killed(), (RUN / name).write_bytes(b"\xff\n"))


LEFTOVERS = {
    "extended": lambda: (benchmark(), spider_agents.train(RUN, resume=True, steps=640)),
    "evaluated again": lambda: (benchmark(), spider_agents.train(RUN, resume=True, eval_games=1)),
    "extended before its end": lambda: (killed(), spider_agents.train(RUN, resume=True, steps=640)),
    "finished without snapshots": lambda: (killed(), spider_agents.train(RUN, resume=True)),
    "lost its result": lambda: (benchmark(), (RUN / "result.json").unlink()),
    **{
        name: spoil(name)
        for name in ("checkpoint.safetensors", "settings.json", "progress.csv", ".curve.json")
    },
}


@pytest.mark.parametrize("leave", LEFTOVERS.values(), ids=LEFTOVERS)
def test_a_run_that_cannot_go_on_is_set_aside_whole(leave, caplog):
    leave()
    (RUN / "notes.txt").write_text("mine")
    before = files(RUN)
    assert figures(benchmark()) == figures(benchmark("whole"))
    assert files(ASIDE) == before
    assert str(ASIDE) in caplog.text


def test_each_attempt_of_an_own_algorithm_is_kept():
    for attempt_number in range(3):
        benchmark(sweep={"name": "p", "algo": "toy_algorithms:guess"})
        (RUN / "result.json").rename(RUN / f"attempt-{attempt_number}")
    assert (ASIDE / "attempt-0").exists()
    assert (ASIDE.with_name("seed-0-2") / "attempt-1").exists()


def test_a_run_that_is_being_extended_stays_where_it_is():
    killed()
    with RunFolder(RUN).locked(), pytest.raises(ValueError, match="in use"):
        benchmark()
    assert not Path("out/set-aside").exists()


@pytest.mark.parametrize(
    "damage", [("{", ""), ('"win_rate"', '"lost"'), ('"mean_score":', '"mean_score": null, "was":')]
)
@pytest.mark.parametrize("file", [RUN / "result.json", Path("out/references/SpiderLight-v0/random.json")])
def test_a_damaged_result_names_a_way_out_that_works(file, damage):
    before = figures(benchmark(references="random"))
    file.write_text(file.read_text().replace(*damage))
    with pytest.raises(ValueError, match=f"{file.name} is damaged.*Move that file away"):
        benchmark(references="random")
    file.unlink()
    assert figures(benchmark(references="random")) == before


def test_runs_start_from_a_model_as_it_was_when_the_command_began(monkeypatch):
    def replace_and_learn(*job):
        shutil.copy(SAMPLES / "dqn-run-format-1/policy.safetensors", "start")
        learn(*job)

    shutil.copytree(SAMPLES / "run-format-1", "start")
    keys = {"sweep": PPO | {"init": "start"}, "references": ["start"], "seeds": 2}
    expected = figures(benchmark("whole", **keys))
    killed(**keys)
    Path("out").rename("moved")
    next(Path("moved/inputs").iterdir()).write_bytes(b"broken")
    monkeypatch.setattr("spider_agents.benchmarking.schedule.learn", replace_and_learn)
    assert figures(benchmark("moved", **keys)) == expected
    assert not Path("moved/set-aside").exists()


def test_a_dataset_that_changed_is_refused_by_the_benchmark_and_by_a_run(monkeypatch):
    def record(seed):
        return str(spider_agents.make_dataset("random", "a-v0", root=".", episodes=1, seed=seed, force=True))

    keys = {**KEYS, "sweep": {"algo": "bc", "dataset": record(0), "batch_size": 8}, "references": []}
    monkeypatch.setattr("spider_agents.benchmarking.schedule.learn", lambda *job: record(1) and learn(*job))
    (cause,) = spider_agents.benchmark("out", **keys).failures.values()
    assert "has changed since" in cause
    monkeypatch.setattr("spider_agents.benchmarking.schedule.learn", learn)
    assert not spider_agents.benchmark("out", **keys).failures
    record(2)
    with pytest.raises(ValueError, match="has changed since"):
        spider_agents.benchmark("out", **keys)


@pytest.mark.slow
def test_a_damaged_teacher_is_recorded_again():
    sweep = {"algo": "bc", "batch_size": 8}
    killed(sweep=sweep)
    next(Path("out").rglob("*.hdf5")).write_bytes(b"broken")
    assert figures(benchmark(sweep=sweep)) == figures(benchmark("whole", sweep=sweep))
    assert next(Path("out/set-aside").rglob("*.hdf5")).read_bytes() == b"broken"


def ship_another_policy(monkeypatch):
    other = SAMPLES.parents[1] / "agents/spider_agents/models/pretrained/two-suit.safetensors"
    monkeypatch.setattr("spider_agents.models.pretrained.shipped_policy", lambda rules: other)


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [{"algo": "bc", "batch_size": 8}, PPO | {"init": "pretrained"}])
def test_runs_that_learned_from_other_shipped_policies_are_never_pooled(monkeypatch, sweep):
    benchmark("before", sweep=sweep)
    benchmark("again", sweep=sweep, seed=1)
    ship_another_policy(monkeypatch)
    benchmark("after", sweep=sweep, seed=2)
    names = [run["name"] for run in spider_agents.load_benchmark("before", "again", "after").runs]
    assert names[0] == names[1] != names[2]
    with pytest.raises(ValueError, match="pretrained has changed since"):
        benchmark("before", sweep=sweep, seeds=2)


@pytest.mark.slow
def test_the_games_of_an_earlier_teacher_are_recorded_again(monkeypatch):
    sweep = {"algo": "bc", "batch_size": 8}
    killed(sweep=sweep)
    ship_another_policy(monkeypatch)
    assert figures(benchmark(sweep=sweep)) == figures(benchmark("whole", sweep=sweep))
    assert list(Path("out/set-aside").rglob("*.hdf5"))


def test_runs_that_cannot_fit_together_are_refused(monkeypatch):
    monkeypatch.setattr("spider_gym.support.memory.memory_limit", lambda: 10**9)
    with pytest.raises(ValueError, match=r"4 runs at once .* lower jobs"):
        benchmark(seeds=9, jobs=4)
