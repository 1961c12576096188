"""Numbers and lists in a sentence."""

from collections.abc import Iterable


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def listed(words: Iterable[object]) -> str:
    *others, final = map(str, words)
    return f"{', '.join(others)} and {final}" if others else final
