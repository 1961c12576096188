"""The manual's examples run, its links lead somewhere, and its results are up to date."""

import re
import shlex
import sys
from importlib import import_module
from pathlib import Path

import leaderboard
import pytest
import scoreboard
from processes import run_here
from sb3_contrib import MaskablePPO
from sections import PAGE as RESULTS
from sections import with_section

import spider_gym
from spider_agents.cli import main
from spider_agents.parallel.local_workers import LocalWorkers
from spider_agents.training.learner import Learner

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "agents/README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]


# Commands run with these sizes at most.
SMALL = {"--steps": 2048, "--games": 2, "--episodes": 4, "--seeds": 2, "--minutes": 0.01, "--seconds": 0.2}
UNSAID = {
    "train": {"--eval-games": 2, "--steps": 2048},
    "fit-search": {"--games": 20, "--nodes": 50},
    "eval": {"--games": 2},
    "benchmark": {"--steps": 2048, "--games": 2, "--seeds": 1},
    "speed": {"--seconds": 0.2},
}
INSTEAD = {"--steps": ("--minutes", "--resume"), "--games": ("--deals",)}


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shrunk(words):
    words = list(words)
    for i, word in enumerate(words[:-1]):
        if word in SMALL and float(words[i + 1]) > SMALL[word]:
            words[i + 1] = str(SMALL[word])
        elif word == "--deals":
            first = int(words[i + 1].partition(":")[0])
            words[i + 1] = f"{first}:{first + 2}"
    # A track keeps its protocol, so that its runs match the published ones. `_hurried` makes them short.
    for flag, size in {} if "--track" in words else UNSAID.get(words[0], {}).items():
        if not {flag, *INSTEAD.get(flag, ())} & set(words):
            words += [flag, str(size)]
    return words


def _hurried(update):
    """In a run of a million steps, each update counts for half of them."""

    def counted(learner, share_done):
        row = update(learner, share_done)
        learner.algorithm.steps += 500_000 * (learner.settings.steps == 1_000_000)
        return row

    return counted


def run_commands(block):
    """Lines that set things up, such as `make` and `pip`, are for `.ci/run` to try."""
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("spider-gym "):
            with pytest.raises(SystemExit) as stop:
                main(shrunk(shlex.split(line, comments=True)[1:]))
            assert not stop.value.code, line
            if "--published" in line:
                ranks = Path(shlex.split(line, comments=True)[-1], "summary.csv").read_text()
                assert all(name in ranks for name in ("mine:Network", "dqn"))


def imported_anew(module, folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, module, None)  # so that the test's end removes it
    del sys.modules[module]
    return import_module(module)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    if page.stem == "jax":
        pytest.importorskip("jax", reason="`make jax` runs this page")
    monkeypatch.setattr(Learner, "update", _hurried(Learner.update))
    monkeypatch.setattr(MaskablePPO, "learn", lambda model, steps, learn=MaskablePPO.learn: learn(model, 1))
    monkeypatch.setattr(LocalWorkers, "run", run_here)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    for folder in ("agents", "benchmarks", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    variables = {"__name__": "example"}
    for language, block in examples(page):
        if language == "sh":
            run_commands(block)
        else:
            if file := re.match(r"# (\w+)\.py\n", block):  # a module, for the examples after it
                (tmp_path / f"{file[1]}.py").write_text(block)
                variables |= vars(imported_anew(file[1], tmp_path, monkeypatch))
            else:
                exec(compile(block, name(page), "exec"), variables)


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                if target.is_file() and target.suffix == ".md"
                else []
            )
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((name(page), file, anchor))
    assert not broken


def test_the_agents_results_are_those_that_are_committed():
    for section, text, page in leaderboard.sections():
        assert page.read_text() == with_section(page.read_text(), section, text)
        assert page.read_text() != with_section(page.read_text(), section, text.replace("%", "0%"))


@pytest.mark.slow
def test_the_tracks_results_are_those_of_the_published_runs():
    text = scoreboard.section(scoreboard.standings())
    assert RESULTS.read_text() == with_section(RESULTS.read_text(), "tracks", text)


def test_every_section_is_filled_and_no_other_page_has_a_measured_rate():
    assert not re.search(r"-->\s*<!-- end", RESULTS.read_text())
    for page in set(ROOT.glob("docs/*.md")) - {RESULTS}:
        assert not re.findall(r"\d\.\d+%", page.read_text()), page


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"^::: (.*)", (ROOT / "docs/reference.md").read_text(), re.M))
    surface = (ROOT / "tests/public.txt").read_text()
    public = set(re.findall(r"^(spider_(?:gym(?:\.wrappers|\.jax)?|agents)\.\w+)(?:\(|$)", surface, re.M))
    only_pickled = {f"spider_agents.{each}" for each in ("Mlp", "MlpCards", "StructuredCards")}
    assert public - listed == {"spider_gym.wrappers", *only_pickled}


def test_the_citation_names_this_version():
    assert f"\nversion: {spider_gym.__version__}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.parametrize(
    ("wins", "verdict"), [(700, "is behind"), (1060, "cannot be told apart"), (1120, "is ahead")]
)
def test_the_leaderboard_claims_only_a_difference_that_a_test_finds(wins, verdict):
    text = leaderboard.beside_the_expert({"win_rate": wins / 2000, "games": 2000})
    assert verdict in text
    assert "48.7% (43.1% to 54.3%)" in text
