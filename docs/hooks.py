"""These hooks give the site the repository's layout, so that a page's links work in both."""

import re
from pathlib import Path
from typing import Any

import typer.cli
import typer.main
from mkdocs.structure.files import File, Files

from spider_agents.cli import app

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    """Replace the files of docs/ with the pages, their styles, and every file that they link to."""
    pages = {ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")}
    linked = {
        (page.parent / target).resolve()
        for page in pages
        for target in re.findall(r'(?:\]\(|src=")([^)#"]+)', page.read_text())
    }
    for file in [file for file in files if file.src_dir == config.docs_dir]:
        files.remove(file)
    for path in sorted(filter(Path.is_file, pages | linked | {*ROOT.glob("docs/*.css")})):
        files.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, False))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Put each command's help in place of the marker."""
    group: Any = typer.main.get_command(app)
    commands = (
        typer.cli.get_docs_for_click(
            obj=command, ctx=typer.Context(command), indent=2, call_prefix="spider-gym"
        )
        for command in group.commands.values()
    )
    return re.sub("<!-- commands -->", lambda _: "\n".join(commands), markdown)
