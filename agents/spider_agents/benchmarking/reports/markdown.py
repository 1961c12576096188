"""Markdown tables, with users' text escaped."""

import re
from collections.abc import Iterable, Sequence

from spider_agents.benchmarking.reports.ranking import Section, cells


def text(words: str) -> str:
    words = " ".join(words.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", words)


def _line(row: Iterable[str]) -> str:
    return f"| {' | '.join(row)} |"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> str:
    """Return a Markdown table whose first `words` columns hold text, and the others numbers."""
    rule = ["---"] * words + ["--:"] * (len(header) - words)
    return "\n".join(_line(map(text, row)) for row in (header, rule, *rows))


def ranks(sections: Sequence[Section], columns: Sequence[str]) -> str:
    lines = [table(["", *columns], [])]
    for section in sections:
        lines += [_line([f"*{section.title}*", *[""] * len(columns)])] * bool(section.title)
        lines += (_line(map(text, row)) for row in cells(section, ("name", *columns)))
    return "\n".join(lines)
