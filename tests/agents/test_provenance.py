"""A benchmark's entry is one thing: results of other code, files or defaults never pass for its own."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import spider_agents
from spider_agents.benchmarking.reports.verdicts import verdicts
from spider_agents.benchmarking.run import learn
from spider_agents.support.source_files import own_modules

SAMPLES = Path(__file__).parents[1] / "samples"
KEYS = {"envs": "SpiderLight-v0", "seeds": 1, "steps": 128, "games": 2, "curve_games": 1, "curve_points": 1}
PPO = {"name": "p", "algo": "ppo", "num_envs": 8, "rollout_steps": 16, "batch_size": 64}
RUNS = Path("out/runs/SpiderLight-v0/p")
FILES = {
    "mine.py": """
import spider_agents
from torch import nn

from shared.base import Base
from shared.sizes import WIDTH


class Network(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(192, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 237))

    def forward(self, observations, masks):
        outputs = self.layers(observations)
        return outputs[:, :236], outputs[:, 236]


class Algo(Base):
    def update(self):
        self.games.step(self.games.masks.float().argmax(1))


def train(env, steps, seed, config):
    yield steps, player()


def player():
    from shared import late

    return spider_agents.make(late.AGENT)
""",
    "shared/base.py": "from spider_agents import Algorithm\nclass Base(Algorithm): defaults = {'rate': 0.1}",
    "shared/sizes.py": "WIDTH = 4",
    "shared/late.py": "AGENT = 'greedy'",
    "shared/unused.py": "",
    "config.txt": "a",
}
NETWORK, ALGO = PPO | {"policy": "mine:Network"}, {"name": "p", "algo": "mine:Algo"}
GENERATOR, INIT = {"name": "p", "algo": "mine:train", "config": "config.txt"}, PPO | {"init": "start"}


def forget_modules():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "shared")]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def files(jobs_in_this_process, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Python would miss an edit within the same second
    monkeypatch.setattr("spider_agents.benchmarking.provenance._loaded", set())
    monkeypatch.syspath_prepend(Path.cwd())  # as in a worker
    Path("shared").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    shutil.copy(SAMPLES / "run-format-1/policy.safetensors", "start")
    forget_modules()
    yield
    forget_modules()


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))
    forget_modules()


def other_model():
    shutil.copy(SAMPLES / "run-format-2/policy.safetensors", "start")


def benchmark(sweep, out="out", **keys):
    return spider_agents.benchmark(out, **{**KEYS, "references": [], "sweep": sweep, **keys})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def names(*folders):
    return sorted(run["name"] for run in spider_agents.load_benchmark(*folders).runs)


CHANGES = {
    "network": (NETWORK, lambda: edit("mine.py", "nn.ReLU", "nn.Tanh"), "the module mine"),
    "imported constant": (NETWORK, lambda: edit("shared/sizes.py", "4", "8"), "the module shared.sizes"),
    "base class": (ALGO, lambda: edit("shared/base.py", "0.1", "0.2"), r"rate \(0.1 against 0.2\)"),
    "late import": (GENERATOR, lambda: edit("shared/late.py", "greedy", "random"), "the module shared.late"),
    "named file": (GENERATOR, lambda: edit("config.txt", "a", "b"), "config.txt"),
    "init": (INIT, other_model, "start"),
}


@pytest.mark.parametrize(("sweep", "change", "named"), CHANGES.values(), ids=CHANGES)
def test_a_changed_entry_is_refused_and_both_ways_out_work(sweep, change, named):
    assert not benchmark(sweep).failures
    benchmark(sweep, "same", seed=1)
    assert names("out", "same/results.zip") == ["p", "p"]
    change()
    before = contents("out")
    for seeds in (1, 2):
        with pytest.raises(ValueError, match=f"(?=.*{named}).* has changed since the runs of 'p'.*{RUNS}"):
            benchmark(sweep, seeds=seeds)
    assert contents("out") == before
    benchmark(sweep, "new", seed=2)
    assert names("out", "new/results.zip") == ["p (out)", "p (results.zip)"]
    assert "no setting" not in next(verdicts(spider_agents.load_benchmark("out", "new")))[0]
    RUNS.rename("earlier")
    assert len(benchmark(sweep, seeds=2).runs) == 2
    assert names("out", "new") == ["p"] * 3


@pytest.mark.parametrize(
    ("agent", "change"), [("start", other_model), ("mine:player", CHANGES["late import"][1])]
)
def test_a_changed_reference_is_refused(agent, change):
    benchmark(PPO, references=agent)
    change()
    with pytest.raises(ValueError, match=f"has changed since the games of '{agent}'") as refusal:
        benchmark(PPO, references=agent)
    Path(str(refusal.value).rpartition(": ")[2]).unlink()
    assert benchmark(PPO, references=agent).references


def test_edits_that_change_no_result_are_no_other_code():
    benchmark(ALGO)
    edit(
        "mine.py", "class Algo(Base):", 'class Algo( Base ):  # mine\n    "Plays."\n\n    uses = ("search",)'
    )
    edit("mine.py", "def player", "train.uses = ('search',)\ndef player")
    Path("shared/unused.py").write_text("x = 1")
    assert [(run["name"], run["uses"]) for run in benchmark(ALGO, seeds=2).runs] == [("p", "search")] * 2


def test_a_run_that_failed_starts_again_with_the_mended_code_and_its_settings():
    edit("mine.py", "argmax", "argmix")
    assert benchmark(ALGO).failures
    edit("mine.py", "argmix", "argmax")
    edit("shared/base.py", "0.1", "0.2")
    assert not benchmark(ALGO).failures
    assert json.loads((RUNS / "seed-0/result.json").read_text())["all_settings"]["rate"] == 0.2
    assert Path("out/set-aside", RUNS.relative_to("out"), "seed-0/checkpoint.safetensors").exists()


@pytest.mark.parametrize(("change", "sweep"), [CHANGES[name][1::-1] for name in ("network", "named file")])
def test_an_edit_while_the_command_runs_gives_no_result_under_the_old_checksum(change, sweep, monkeypatch):
    monkeypatch.setattr("spider_agents.benchmarking.schedule.learn", lambda *job: change() or learn(*job))
    (cause,) = benchmark(sweep).failures.values()
    assert "has changed since this command began" in cause


@pytest.mark.parametrize("change", [{"code": "other"}, {"all_settings": {"rate": 9}}])
def test_a_mix_that_an_earlier_release_left_in_a_folder_is_two_entries(change):
    benchmark(ALGO, seeds=3)
    for number in range(3):
        result = json.loads((file := RUNS / f"seed-{number}/result.json").read_text())
        del result["modules"], result["inputs"]
        file.write_text(json.dumps(result | (change if number == 1 else {})))
    assert names("out") == ["p (out)", "p (out)", "p (out) 2"]
    assert (
        "differs from other runs of its name" in spider_agents.report("out", out="paper").report.read_text()
    )


@pytest.mark.parametrize("sweep", [NETWORK, INIT])
def test_runs_of_an_earlier_release_get_no_more_seeds_of_what_they_did_not_record(sweep, caplog):
    benchmark(sweep)
    result = json.loads((file := RUNS / "seed-0/result.json").read_text())
    file.write_text(json.dumps({key: result[key] for key in result if key not in ("modules", "inputs")}))
    assert len(benchmark(sweep).runs) == 1
    assert "do not say whether" in caplog.text
    with pytest.raises(ValueError, match="for more runs, choose another folder"):
        benchmark(sweep, seeds=2)
    benchmark(sweep, "new", seed=1)
    assert names("out", "new") == ["p (new)", "p (out)"]


def test_a_runs_folder_that_a_generator_reads_counts_as_its_model():
    shutil.copytree(SAMPLES / "run-format-1", "run")
    benchmark(GENERATOR | {"config": "run"})
    shutil.copy(SAMPLES / "run-format-2/policy.safetensors", "run")
    with pytest.raises(ValueError, match=r"run/policy\.safetensors has changed"):
        benchmark(GENERATOR | {"config": "run"})


def test_a_folder_of_0_2_0_reports_grows_and_is_held_to_its_code_and_model():
    zipfile.ZipFile(SAMPLES / "benchmark-2c4d677.zip").extractall()
    sweep = [NETWORK | {"name": "aux"}, PPO | {"name": "tuned", "init": "start.safetensors"}]
    scores = [run["mean_score"] for run in spider_agents.load_benchmark("out").runs]
    assert [run["mean_score"] for run in benchmark(sweep).runs] == scores == [160, 2497.5]
    assert not benchmark(sweep, seeds=2).failures
    assert names("out") == names("out/results.zip") == ["aux", "aux", "tuned", "tuned"]
    for run in Path("out").rglob("seed-1"):
        shutil.rmtree(run)
    edit("mine.py", "nn.ReLU", "nn.Tanh")
    shutil.copy("start", "start.safetensors")
    for entry, named in zip(sweep, ("the code", "start.safetensors"), strict=True):
        with pytest.raises(ValueError, match=f"{named} has changed"):
            benchmark(entry)


def test_only_the_users_modules_that_the_code_imports_count():
    assert list(own_modules(["mine:Algo", "ppo"])) == ["mine", "shared.base", "shared.late", "shared.sizes"]
    Path("shared/__init__.py").write_text("from . import unused\nimport numpy, json, nowhere")
    assert list(own_modules(["shared.sizes:WIDTH"])) == ["shared", "shared.sizes", "shared.unused"]
    assert "shared" not in sys.modules
