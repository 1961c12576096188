"""One report from several folders, which trains nothing and refuses what does not compare."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import spider_agents
from spider_agents import load_benchmark, report
from spider_agents.benchmarking.reports import latex
from spider_agents.benchmarking.reports.figures import style
from spider_agents.benchmarking.reports.figures.plots import draw_all
from spider_agents.benchmarking.reports.sources import read_source
from spider_agents.benchmarking.results import select

SAMPLES = Path(__file__).parents[1] / "samples"
OLD, NEW = SAMPLES / "benchmark-format-1", SAMPLES / "benchmark-format-2"
LIGHT = "SpiderLight-v0"
KEYS = {"envs": LIGHT, "seeds": 2, "steps": 8192, "games": 2, "curve_games": 1, "references": []}
GUESS, ANY_RULES = "toy_algorithms:guess", "toy_algorithms:any_rules"
ODD_NAME = '[a]_b & 5% of $x^2$ #{~}\\input{nowhere} <é|λ> "蜘" -- !` *'

pytestmark = pytest.mark.usefixtures("jobs_in_this_process")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def benchmark(out, algo=ANY_RULES, name="mine", settings=None, **keys):
    results = spider_agents.benchmark(
        out, sweep={"name": name, "algo": algo, **(settings or {})}, **KEYS | keys
    )
    assert not results.failures
    return out


def seeds(results):
    return {row["name"]: row["runs"] for row in select(results.summary, env=LIGHT, metric="mean_score")}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_folders_of_both_formats_with_unlike_seeds_make_one_report(cli):
    before = contents(benchmark("a", seeds=3))
    printed = cli("report a", OLD, "--out", "both")
    assert re.search(r"^ppo +\d", printed, re.MULTILINE)
    assert contents("a") == before
    results = load_benchmark("a", OLD)
    assert seeds(results) == {"mine": 3, "ppo": 2}
    for name in (
        "runs",
        "games",
        "curves",
        "summary",
        "improvement",
        "profiles",
        "references",
        "differences",
    ):
        frame, stored = pandas.DataFrame(getattr(results, name)), pandas.read_csv(f"both/{name}.csv")
        assert stored.shape == (len(frame), len(frame.columns) + 1)
    by_run = pandas.DataFrame(results.games).groupby("seed", sort=False).score.mean()
    assert list(by_run) == [run["mean_score"] for run in select(results.runs, source="a")]
    assert "**ppo** has 2 runs without rows" in Path("both/report.md").read_text()


def test_a_report_imports_no_code_that_a_folder_names_and_no_torch():
    benchmark("a")
    code = "import sys, spider_agents; spider_agents.load_benchmark('a')"
    code += "; print({'torch', 'toy_algorithms'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"steps": 100}, "budgets (steps) differ: 8,192 in a, and 100 in b"),
        ({"games": 3}, "test deals (games) differ: 2 in a, and 3 in b"),
        ({"curve_points": 2}, "(curve_points) differ: 10 in a, and 2 in b"),
        ({"settings": {"jokers": 0}}, f"rules of {LIGHT} differ: jokers=1 in a, and jokers=0 in b"),
    ],
)
def test_unlike_runs_are_refused(cli, keys, message):
    assert message in cli("report --out out", benchmark("a"), benchmark("b", **keys), code=2)
    assert not Path("out").exists()


def test_one_entry_gathers_its_seeds_and_envs_and_counts_each_run_once():
    benchmark("a"), benchmark("more", seeds=3), benchmark("other", seed=1)
    benchmark("two", envs="SpiderTwoSuit-v0")
    results = load_benchmark(["a", "./a", "more"], "other", "two", "a/results.zip")
    assert seeds(results) == {"mine": 5}
    assert select(results.summary, env="all", metric="mean_score")[0]["runs"] == 7


def test_other_settings_or_other_code_under_one_name_stay_apart(monkeypatch):
    benchmark("a"), benchmark("b", settings={"reward": "win"})
    toys = sys.modules["toy_algorithms"]
    monkeypatch.setattr(toys, "_agent", lambda seed: spider_agents.make("greedy"))
    benchmark("c")
    assert seeds(load_benchmark("a", "b", "c")) == {"mine (a)": 2, "mine (b)": 2, "mine (c)": 2}


def test_other_defaults_under_one_name_stay_apart():
    for folder in ("a", "b"):
        shutil.copytree(NEW, folder)
    for file in Path("b").rglob("result.json"):
        file.write_text(file.read_text().replace('"width": 32', '"width": 64'))
    assert {"ppo (a)", "ppo (b)"} <= seeds(load_benchmark("a", "b")).keys()


def test_a_privileged_entry_is_ranked_apart():
    results = report(benchmark("a"), benchmark("b", "toy_algorithms:searches", "aided"), out="out")
    mine, aided = select(results.summary, metric="mean_score")
    assert aided["iqm"] > mine["iqm"]
    assert (mine["rank"], aided["rank"], aided["uses"]) == (1, 1, "search")
    assert re.search(
        r"mine \|.*\n.*With privileged information.*\n\| aided \(search\)", results.report.read_text()
    )


def test_a_report_replaces_only_what_it_wrote(cli, caplog):
    assert "holds no report" in cli("report --out .", OLD, code=2)
    report(OLD, out="out")
    Path("out/ranks.tex").write_text("edited")
    Path("out/notes.txt").write_text("mine")
    report(benchmark("a"), out="out")
    assert "mine" in Path("out/ranks.tex").read_text()
    assert contents("out/set-aside") == {Path("out/set-aside/ranks.tex"): b"edited"}
    assert Path("out/notes.txt").exists()
    assert "set-aside" in caplog.text


def test_a_stored_archive_reads_as_its_folder_does():
    packed, folder = load_benchmark(NEW.with_suffix(".zip")), load_benchmark(NEW)
    assert (len(packed.runs), len(packed.references)) == (3, 2)
    assert (packed.summary, packed.games, packed.curves) == (folder.summary, folder.games, folder.curves)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_report_keeps_its_columns_and_tells_its_files_from_edited_ones(version):
    stored = SAMPLES / f"report-format-{version}"
    shutil.copytree(stored, "out")
    Path("out/method.tex").write_text("edited")
    report(NEW, OLD, out="out")
    assert contents("out/set-aside") == {Path("out/set-aside/method.tex"): b"edited"}
    for file in stored.glob("*.csv"):
        assert set(pandas.read_csv(file)) <= set(pandas.read_csv(Path("out", file.name)))


@pytest.mark.parametrize("content", ['{"mine": 1}', '{"format": 1}', "[]", "words"])
def test_a_file_with_the_manifests_name_is_not_lost(cli, content):
    Path("paper").mkdir()
    for folder in ("paper", benchmark("a")):
        Path(folder, "report.json").write_text(content)
    assert "holds no report" in cli("report a --out paper", code=2)
    assert "is a benchmark's folder" in cli("report a --out a", code=2)
    benchmark("a")
    assert Path("a/set-aside/report.json").read_text() == Path("paper/report.json").read_text() == content


def test_other_code_with_other_seeds_stays_apart_under_the_ends_of_its_paths():
    code, algo = Path("edited_toys.py"), "edited_toys:any_rules"
    shutil.copy("toy_algorithms.py", code)
    benchmark("ann/runs", algo)
    code.write_text(code.read_text() + "CHANGED = True")
    benchmark("bob/runs", algo, seed=1)
    assert seeds(load_benchmark(Path("ann/runs").absolute(), "bob/runs")).keys() == {
        "mine (ann/runs)",
        "mine (bob/runs)",
    }


def test_a_run_far_from_its_budget_is_marked_wherever_it_is_ranked():
    out = report(benchmark("a", "toy_algorithms:overruns"), out="out").report.parent
    assert all(
        "81,920 steps" in (out / name).read_text() for name in ("report.md", "ranks.tex", "method.tex")
    )


def test_a_late_entry_on_one_env_is_shown_and_hides_no_comparison(monkeypatch):
    monkeypatch.setattr("spider_agents.benchmarking.reports.ranking.MOST_SHOWN", 3)
    keys = KEYS | {"envs": [LIGHT, "SpiderTwoSuit-v0"], "seeds": 1, "curve_points": 1}
    sweep = {"name": "g", "algo": GUESS, "pauses": [1, 2, 3]}
    spider_agents.benchmark("a", sweep=sweep, **keys)
    spider_agents.benchmark("a", algos="toy_algorithms:greedy_at_last", **keys | {"envs": LIGHT})
    assert select(load_benchmark("a").profiles, name="toy_algorithms:greedy_at_last")
    sweep |= {"name": "g pauses=1", "pauses": 1}
    results = spider_agents.benchmark("a", sweep=sweep, **keys | {"envs": "SpiderClassic-v0"})
    assert len(select(results.summary, env="all", metric="mean_score")) == 3
    assert f"### {LIGHT} and SpiderTwoSuit-v0, normalised" in results.report.read_text()


def test_failed_runs_are_named():
    spider_agents.benchmark("a", algos="toy_algorithms:raises", **KEYS)
    assert list(report("a", OLD, out="out").failures.values()) == ["RuntimeError: <b>it | broke</b>"] * 2
    assert "it \\| broke" in Path(benchmark("a"), "report.md").read_text()


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("seed-0/games.csv", ",resigned,", ",won,", "not those of result.json"),
        ("seed-0/games.csv", "v0,1,", "v0,0,", "one row for each of the deals 0:2"),
        ("seed-0/games.csv", ",", ";", "split at commas"),
        ("seed-0/result.json", '"deals": "0:2"', '"deals": "5:7"', "its deals is '5:7'"),
        ("seed-0/result.json", '"jokers": 1', '"jokers": 0', "its rules"),
        ("seed-0/result.json", '"budget": 8192', '"budget": 9', "its budget is 9"),
        ("seed-1/result.json", '"number": 1', '"number": 0', "its number is 0"),
        ("seed-1/result.json", '"mean_score":', '"mean_score": NaN, "was":', "no proper mean_score"),
        ("../../../benchmark.json", '"format": 2', '"format": 3', "newer spider-gym"),
    ],
)
def test_files_that_disagree_are_refused(cli, file, old, new, message):
    file = Path(shutil.copytree(NEW, "a"), "runs", LIGHT, "ppo", file)
    file.write_text(file.read_text().replace(old, new))
    errors = cli("report a --out out", code=2)
    assert message in errors
    assert file.name in errors


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rows_that_a_spreadsheet_sorted_and_saved_read_the_same(encoding):
    file = Path(shutil.copytree(NEW, "a"), "runs", LIGHT, "ppo/seed-0/games.csv")
    header, *rows = file.read_text().replace("True", "TRUE").replace("False", "FALSE").splitlines()
    file.write_bytes("\r\n".join([header, *reversed(rows), "," * 10, " "]).encode(encoding))
    assert load_benchmark("a").games == load_benchmark(NEW).games != []


def test_what_is_no_benchmark_is_refused(cli):
    archive = Path(benchmark("a"), "results.zip").read_bytes()
    Path("cut.zip").write_bytes(archive[:-99])
    Path("spoilt.zip").write_bytes(archive[:60] + bytes(20) + archive[80:])
    with zipfile.ZipFile("huge.zip", "w", zipfile.ZIP_DEFLATED) as huge:
        huge.writestr("benchmark.json", bytes(60_000_000))
    causes = {
        "nowhere": "does not exist",
        "a/runs": "has no benchmark.json",
        "a/report.md": "neither a benchmark's folder",
        "cut.zip": "nor a whole results.zip",
        "spoilt.zip": "cannot be unpacked",
        "huge.zip": "too long",
    }
    with pytest.raises(ValueError, match="is empty"):
        load_benchmark(Path().glob("nothing*"))
    for path, cause in causes.items():
        assert cause in cli(f"report {path} --out out", code=2)


def places(content):
    """Each key or index in it, with what holds that."""
    for key in content if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places(content[key])


@pytest.mark.slow
@settings(max_examples=settings().max_examples * 3, suppress_health_check=list(HealthCheck))
@given(st.data(), st.sampled_from([None, True, -1, 0, 1.5, 1e308, 10**400, "", "x", [], [1], {}, {"a": []}]))
def test_any_value_in_a_stored_file_gives_a_report_or_a_value_error(data, value):
    shutil.copytree(NEW, "a", dirs_exist_ok=True)
    file = data.draw(st.sampled_from(sorted(Path("a").rglob("*.json"))))
    content = json.loads(file.read_text())
    found = list(places(content))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = value
    file.write_text(json.dumps(content))
    try:
        results = report("a", out="out")
    except ValueError as error:
        cause = str(error)
    else:
        cause = file.name if results.report.exists() else ""
    assert re.search(r"\.json|\.csv", cause)


def compiles(file):
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", file], capture_output=True
    )
    assert not done.returncode, done.stdout.decode(errors="replace")[-2000:]
    return Path(Path(file).name).with_suffix(".pdf").exists()


@needs_latex
def test_the_latex_files_compile_alone_and_in_a_paper():
    report(
        benchmark("a", "toy_algorithms:searches", ODD_NAME),
        benchmark("b", name="examples.masked_ppo:train"),
        NEW,
        out="out",
    )
    body = r"\input{out/method}\begin{table}\input{out/ranks}\end{table}\input{out/settings}"
    body += r"\typeout{the paper went on}"
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\textwidth=3.25in\begin{{document}}{body}\end{{document}}"
    )
    assert all(map(compiles, ["out/ranks.tex", "out/method.tex", "out/settings.tex", "paper.tex"]))
    log = Path("paper.log").read_text("latin-1")
    assert "the paper went on" in log
    assert "Overfull" not in log.partition("ranks.tex")[2]


@needs_latex
def test_any_letter_compiles():
    letters = [*range(0x500), *range(0x1E00, 0x2200), 0xD800, 0xFEFF, 0x1F577]
    Path("all.tex").write_text(latex.method_file(" ".join(map(chr, letters))), "utf-8")
    assert compiles("all.tex")


@pytest.mark.slow
def test_each_plot_is_a_vector_pdf_of_one_columns_width(monkeypatch):
    monkeypatch.setattr("spider_agents.benchmarking.reports.files.draw_all", draw_all)
    spider_agents.benchmark("a", sweep={"name": ODD_NAME * 3, "algo": GUESS, "pauses": [1, 2]}, **KEYS)
    pictures = re.findall(r"\]\((.*?)\.png\)", report("a", NEW, out="out").report.read_text())
    assert len(pictures) == 7
    for name in pictures:
        pdf = Path(f"out/{name}.pdf").read_bytes()
        assert f"/MediaBox [ 0 0 {72 * style.WIDTH:g} ".encode() in pdf
        assert not re.search(rb"/Subtype /(Image|Type3)", pdf)


def test_no_two_lines_look_alike_in_grey():
    results = spider_agents.benchmark(
        "a",
        sweep={"algo": GUESS, "pauses": list(range(1, 17))},
        **KEYS | {"seeds": 1, "games": 1, "curve_points": 1},
    )
    legend = style.Legend(spider_agents.benchmarking.reports.compared([Path("a")], False, None), results)
    assert len({(look["marker"], look["linestyle"]) for look in map(legend.look, legend.names)}) == 16


@pytest.mark.parametrize(
    "old", ["runs/SpiderLight-v0/mine/seed-1", "runs/SpiderLight-v0/mine", "runs/SpiderLight-v0"]
)
def test_a_renamed_folder_is_named_and_not_trained_again(old):
    Path(benchmark("a"), old).rename(f"a/{old}-old")
    before = contents("a")
    for call in (load_benchmark, benchmark):
        with pytest.raises(ValueError, match=f"{old}-old.* give it its name back"):
            call("a")
    assert contents("a") == before


def test_a_renamed_entry_is_named():
    plan = Path(benchmark("a"), "benchmark.json")
    plan.write_text(plan.read_text().replace('"mine"', '"ours"'))
    with pytest.raises(ValueError, match=r"mine/seed-0.*/ours/seed-0 is missing"):
        load_benchmark("a")


def test_a_run_that_is_gone_and_a_copy_of_one_are_told_of(caplog):
    runs = Path(benchmark("a"), "runs", LIGHT, "mine")
    shutil.copytree(runs / "seed-0", runs / "copy")
    assert len(load_benchmark("a").runs) == 2
    assert "copy/result.json is of no run" in caplog.text
    for name in ("copy", "seed-1"):
        shutil.rmtree(runs / name)
    assert len(load_benchmark("a").runs) == 1
    assert f"no result for mine on {LIGHT}, seed 1" in caplog.text


@pytest.mark.slow
def test_any_flipped_bit_in_an_archives_list_of_files_is_named_or_harmless():
    def read():
        source = read_source(Path("flipped.zip"), "")
        return source.plan, source.runs, source.references

    whole = Path(benchmark("a", references="random"), "results.zip").read_bytes()
    Path("flipped.zip").write_bytes(whole)
    expected, listed, refusals = read(), whole.index(b"PK\1\2"), []
    for bit in (*range(0, 8 * listed, 53), *range(8 * listed, 8 * len(whole))):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        Path("flipped.zip").write_bytes(flipped)
        try:
            assert read() == expected
        except ValueError as error:
            refusals.append(str(error))
    assert refusals
    assert all("flipped.zip" in message for message in refusals)


def test_a_report_keeps_the_archive_that_it_reads():
    shutil.copytree(benchmark("a"), "paper", ignore=shutil.ignore_patterns("runs", "benchmark.json"))
    for _ in range(2):
        assert len(report("paper/results.zip", out="paper").runs) == 2
    assert Path("paper/results.zip").read_bytes() == Path("a/results.zip").read_bytes()


def test_a_benchmark_keeps_an_archive_that_is_the_last_copy_of_some_runs():
    benchmark("a")
    benchmark("a", name="more")
    assert not Path("a/set-aside").exists()
    before = Path("a/results.zip").read_bytes()
    shutil.rmtree("a/runs")
    benchmark("a", name="other")
    assert Path("a/set-aside/results.zip").read_bytes() == before
