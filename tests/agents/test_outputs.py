"""Where every command puts its output, and what it does when that place is taken."""

import shutil
from pathlib import Path

import pytest

from spider_gym.support.files import remove_drafts, write_output

SAMPLES = Path(__file__).parents[1] / "samples"
RECORD = SAMPLES / "records/format-1-deal.txt"


@pytest.mark.parametrize("place", ["notes/out", "notes/deeper/out"])
@pytest.mark.parametrize(
    "line",
    [
        "eval greedy --games 1 --csv {}.csv",
        "eval greedy --games 1 --records {}",
        "replay game.txt --out {}.html",
        "play --record {}.txt",
        "fit-search --games 1 --out {}.npz",
        "train --steps 128 --out {}",
        "benchmark --algos ppo --out {}",
        "dataset greedy --episodes 1 --root {}",
    ],
)
def test_a_file_in_the_way_is_named_and_kept(cli, monkeypatch, line, place):
    monkeypatch.setattr("spider_gym.render.window.has_screen", lambda: True)
    Path("game.txt").write_bytes(RECORD.read_bytes())
    Path("notes").write_text("mine")
    assert "notes is a file" in cli(line.format(place), code=2)
    assert Path("notes").read_text() == "mine"


@pytest.fixture
def home(cli, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    shutil.copytree(SAMPLES, home / "in")
    return home


@pytest.mark.parametrize(
    "line",
    [
        "eval greedy --games 1 --csv=~/out",
        "eval ~/in/run-format-1 --games 1 --records=~/out",
        "eval search --weights=~/in/search-format-1.npz --nodes 9 --time-limit 9 --games 1 --csv=~/out",
        "replay ~/in/records/format-1-deal.txt --out=~/out.html",
        "dataset random --episodes 1 --time-limit 3 --root=~/out",
        "train --algo bc --dataset=~/in/dataset-format-1 --init=~/in/run-format-1 "
        "--steps 1 --eval-games 0 --out=~/out",
        pytest.param(
            "fit-search --games 1 --nodes 9 --init=~/in/search-format-1.npz --out=~/out",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_tilde_is_the_home_folder(cli, home, line):
    cli(line)
    assert list(home.glob("out*"))
    assert not Path("~").exists()


def test_a_name_may_begin_with_a_tilde(cli):
    cli("eval greedy --games 1 --records ~games-of-nobody")
    assert Path("~games-of-nobody/deal-0.txt").exists()


@pytest.mark.parametrize(
    ("line", "file", "code"),
    [
        ("eval greedy --games 1 --csv out.csv", "out.csv", 2),
        ("eval greedy --games 1 --records .", "deal-0.txt", 0),
        (f"replay {RECORD} --out out.html", "out.html", 2),
    ],
    ids=["csv", "records", "replay"],
)
def test_a_file_that_appears_meanwhile_stays_and_so_does_the_result(
    cli, monkeypatch, caplog, line, file, code
):
    def and_another_process_is_quicker(descriptor):
        Path(file).write_text("theirs")

    monkeypatch.setattr("os.fsync", and_another_process_is_quicker)
    said = cli(line, code=code) + caplog.text
    ours = Path(file).with_stem(f"{Path(file).stem}-2")
    assert Path(file).read_text() == "theirs"
    assert len(ours.read_text()) > 50
    assert ours.name in said


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("eval greedy --games 1 --csv out/[a].csv", "[a].csv"),
        ("eval greedy --games 1 --records out", "deal-9.txt"),
        (f"replay {RECORD} --out out/a.html", "a.html"),
        ("train --steps 1 --eval-games 0 --set num_envs=16 --out out", "model.zip"),
        pytest.param("fit-search --games 1 --nodes 9 --out out/a", "a.checkpoint", marks=pytest.mark.slow),
    ],
    ids=["csv", "records", "replay", "train", "fit-search"],
)
def test_the_drafts_that_a_kill_left_are_removed_and_no_others(cli, line, file):
    Path("out").mkdir()
    for name in (file, "thesis.tex"):
        Path(f"out/.{name}.4242.tmp").touch()
    cli(line)
    assert [path.name for path in Path("out").glob(".*.tmp")] == [".thesis.tex.4242.tmp"]


def test_a_write_outlives_the_removal_of_its_draft(tmp_path, monkeypatch):
    removals = iter([lambda: remove_drafts(tmp_path, "*"), lambda: None])
    monkeypatch.setattr("os.fsync", lambda descriptor: next(removals)())
    assert write_output(tmp_path / "a.txt", "result", force=False).read_text() == "result"
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]
