"""Each script writes its figures into a marked section of docs/results.md, or of the README."""

import os
import platform
import re
from pathlib import Path

from spider_gym.support.files import write_atomically

README = Path(__file__).parents[1] / "README.md"
PAGE = README.parent / "docs/results.md"


def with_section(page: str, name: str, text: str) -> str:
    """Return the page with this text between the section's two markers."""
    before, marker, rest = page.partition(f' writes the section "{name}". -->\n')
    if not marker:
        raise ValueError(f"the page has no section {name!r}")
    return f"{before}{marker}\n{text.strip()}\n\n{rest[rest.index('<!-- end -->') :]}"


def write_section(name: str, text: str, page: Path = PAGE) -> None:
    write_atomically(page, with_section(page.read_text(), name, text))


def table(rows: list[dict[str, str]]) -> str:
    """Return rows as a Markdown table, with their keys as its header."""
    lines = [list(rows[0]), ["---", *["--:"] * (len(rows[0]) - 1)], *(list(row.values()) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def machine() -> str:
    """Name the processor with its family and model, since a virtual machine may hide the rest."""
    about = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.*?)\s*: (.*)", about.read_text(), re.M)) if about.exists() else {}
    name = fields.get("model name", platform.machine())
    model = f"family {fields['cpu family']}, model {fields['model']}, " if "cpu family" in fields else ""
    return f"{name} ({model}{os.cpu_count()} cores, {platform.system()})"
