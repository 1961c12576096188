"""Moves as words."""

import re
from typing import NamedTuple

from spider_gym.engine.legal import COUNT, SOURCE, TARGET
from spider_gym.engine.state import ACTIONS, EMPTY_PILE, FIRST_PACKET, JOKER, PACKETS, PILES, UNDO
from spider_gym.rules import action_id

_NUMBERED = re.compile(r"(pile|packet|top) ?([0-9]{1,9})")


def with_piles(words: str) -> str:
    """Replace "column", which many players say, with "pile"."""
    return re.sub(r"(?<![a-z])column", "pile", words)


def place_name(place: int) -> str:
    return {JOKER: "joker", EMPTY_PILE: "empty pile"}.get(place, f"pile {place}")


def _words(action: int) -> str:
    source, target = int(SOURCE[action]), int(TARGET[action])
    if action == UNDO:
        return "undo"
    if source >= FIRST_PACKET:
        return f"deal packet {source - FIRST_PACKET}"
    part = f"top {COUNT[action]} of " if target == EMPTY_PILE else ""
    return f"{part}{place_name(source)} to {place_name(target)}"


_WORDS = [_words(action) for action in range(ACTIONS)]
_IDS = {words: action for action, words in enumerate(_WORDS)}


def action_to_words(action: int) -> str:
    """Return an action's phrase, such as "pile 3 to pile 7"."""
    return _WORDS[action_id(action)]


def words_to_action(words: str) -> int:
    """Return the action for these words, in any case and spacing. This inverts `action_to_words`."""
    try:
        return _IDS[with_piles(" ".join(str(words).lower().split()))]
    except KeyError:
        examples = ", ".join(repr(_WORDS[action]) for action in (37, 134, 213, 227, 232, UNDO))
        raise ValueError(f"{words!r} is not a move; moves read like {examples}") from None


class Numbering(NamedTuple):
    """The numbers that someone's text gives to the first pile and the first packet."""

    pile: int = 0
    packet: int = 0

    def write(self, words: str) -> str:
        """Renumber the piles and packets in `words` from the engine's numbering to this one."""
        return _NUMBERED.sub(lambda m: f"{m[1]} {int(m[2]) + getattr(self, m[1], 0)}", words)

    def read(self, words: str) -> str:
        """Renumber the piles and packets in `words` from this numbering to the engine's."""

        def ours(match: re.Match[str]) -> str:
            kind, first = match[1], getattr(self, match[1], 0)
            number, count = int(match[2]) - first, PACKETS if kind == "packet" else PILES
            if kind != "top" and not 0 <= number < count:
                raise ValueError(f"there is no {match[0]}: here they run from {first} to {first + count - 1}")
            return f"{kind} {number}"

        return _NUMBERED.sub(ours, words)
