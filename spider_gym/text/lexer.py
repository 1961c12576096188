"""Text as people type and save it, reduced to numbered `key: value` lines."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spider_gym.support.files import decode

MAX_LINES = 250_000

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufe0e\ufe0f\ufeff\x1a]")


class Line(NamedTuple):
    number: int
    key: str  # lower case, with single spaces; empty on a line without a colon
    value: str  # with single spaces for all separators
    typed: str  # the whole line as it stands

    def error(self, cause: str, kind: type[ValueError] = ValueError) -> ValueError:
        return kind(f"line {self.number}: {cause}")

    @contextmanager
    def blamed(self, part: str = "") -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self.error(f"{part}{error}") from None

    def whole_number(self, largest: int) -> int:
        if not re.fullmatch("[0-9]{1,20}", self.value) or int(self.value) > largest:
            cause = f"must be plain digits, from 0 to {largest}, not {self.value[:20]!r}"
            raise self.error(f"{self.key} {cause}")
        return int(self.value)

    def yes_or_no(self) -> bool:
        answer = {"yes": True, "true": True, "no": False, "false": False}.get(self.value.lower())
        if answer is None:
            raise self.error(f"{self.key} must be yes or no, not {self.value[:20]!r}")
        return answer


def plain_words(text: str) -> str:
    return " ".join(re.sub("[_-]", " ", text).lower().split())


def read_lines(text: str | bytes, max_size: int, is_content: Callable[[str], object]) -> list[Line]:
    """Split text into lines, without blank ones, `#` comments, code fences and a title.

    The title is all lines above the first with a colon. One that `is_content` accepts is refused: it may be
    an optional line that lacks its colon, which would otherwise be lost in silence.
    """
    if not isinstance(text, str | bytes):
        raise ValueError(f"expected text, not {type(text).__name__}")
    if len(text) > max_size:
        raise ValueError(
            f"too long: over {max_size:,} {'bytes' if isinstance(text, bytes) else 'characters'}"
        )
    text = decode(text) if isinstance(text, bytes) else text
    rows = re.split("\r{0,2}\n|[\r\x85\u2028\u2029]", text, maxsplit=MAX_LINES)
    if len(rows) > MAX_LINES:
        raise ValueError(f"too long: over {MAX_LINES:,} lines")
    lines: list[Line] = []
    for number, typed in enumerate(rows, start=1):
        content = unicodedata.normalize("NFKC", INVISIBLE.sub("", typed)).partition("#")[0]
        content = " ".join(re.sub("[,;]", " ", content).split())
        key, colon, value = content.partition(":")
        if colon and plain_words(key):
            lines.append(Line(number, plain_words(key), value.strip(), typed))
        elif content and not re.fullmatch(r"``` ?\w*", content):
            line = Line(number, "", content, typed)
            if lines or colon:
                lines.append(line)
            elif (words := plain_words(content)) and is_content(words):
                raise line.error(f"{content[:40]!r} is no title: a colon is missing, or a line above it")
    return lines


def check_format(lines: list[Line], known: int) -> None:
    """Refuse an unknown format. Call this first: a later format may have lines that this one lacks."""
    for line in lines:
        if line.key == "format" and line.value != str(known):
            raise line.error(f"format {line.value[:20]!r} is unknown; this release reads format {known}")
