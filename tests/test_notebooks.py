"""Every notebook runs from top to bottom, and keeps what it trains in `runs/<its name>/`."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from patience import PATIENCE

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def code(notebook):
    return "\n".join(cell.source for cell in code_cells(notebook))


def shown(notebook, *kinds):
    """What the cells print, and their outputs of these kinds."""
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    texts = [output.get("data", {}).get(kind, "") for output in outputs for kind in kinds]
    return "\n".join([*texts, *(output.get("text", "") for output in outputs)])


@each_notebook
def test_a_notebook_is_stored_with_its_outputs_and_no_absolute_path(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    text = shown(notebook, "text/plain", "text/markdown")
    assert not re.findall(r"(?<![\w./:<])/[\w.-]+/[\w.-]+", text)


@each_notebook
def test_a_notebook_uses_no_temporary_folder_and_stays_in_its_own(path):
    assert not re.findall(r"tempfile|/tmp\b|chdir|%cd", code(nbformat.read(path, as_version=4)))


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_and_leaves_its_runs_behind(path, tmp_path, monkeypatch):
    monkeypatch.setenv("SPIDER_GYM_QUICK", "1")
    notebook = nbformat.read(path, as_version=4)
    place = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, timeout=None, startup_timeout=PATIENCE, resources=place).execute()

    # So few games leave groups empty, which a conclusion has to put into words.
    assert not re.findall(r"\b(?:nan|inf)\b", shown(notebook, "text/markdown"))
    home = tmp_path / "runs" / path.stem
    assert [file for file in tmp_path.rglob("*") if file.is_file() and home not in file.parents] == []
    if re.search(r"\b(train|benchmark)\(", code(notebook)):
        assert list(home.rglob("policy.safetensors"))
