"""The ways in which people type, save and damage a text."""

import re

from hypothesis import strategies as st

HABITS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "cp1252 title": lambda text: f"Partie gelöst\n\n{text}".encode("cp1252"),
    "comments": lambda text: text.replace("\n", "  # note: this\n\n"),
    "pasted from Markdown": lambda text: f"A title\n```text\n{text}```\n",
    "upper case": str.upper,
    "lower case": str.lower,
    "tabs": lambda text: text.replace(" ", "\t"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "commas": lambda text: text.replace(" ", ", "),
    "spreadsheet padding": lambda text: text.replace("\n", ";;\n;;\n"),
    "indented": lambda text: text.replace("\n", " \n   ").replace(":", " :"),
    "no space before numbers": lambda text: re.sub(r"(pile|packet) (\d)", r"\1\2", text),
    "no last line end": str.rstrip,
}


def counted_from_one(text):
    return re.sub(r"(pile|packet) (\d)", lambda match: f"{match[1]} {int(match[2]) + 1}", text)


@st.composite
def _edited(draw, text):
    pieces = re.findall(r"\w+|\W", text)
    odd = ["", "[?]", "(illegal)", "-1", "10", "9" * 30, "²", "٣", "\0", "\ud800", '"', "♥", "undo", "#"]
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(pieces) - 1))
        pieces[at] = draw(st.sampled_from(pieces) | st.sampled_from(odd) | st.text(max_size=3))
    text = "".join(pieces)
    return draw(st.sampled_from([text, text[:at], text.encode("utf-8", "replace")]))


def mangled(text):
    """Return a strategy for `text` with a few slips, which get further into a parser than noise does."""
    return st.one_of(
        _edited(text), st.permutations(text.splitlines()).map("\n".join), st.text() | st.binary()
    )
