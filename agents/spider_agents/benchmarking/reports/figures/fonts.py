"""Fonts for names in any script."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from matplotlib import font_manager, get_cachedir, rc_context, rcParams

from spider_gym.support.files import notify


def _lacks(families: list[str], letters: set[str]) -> set[str]:
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=families)))
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


def _families(letters: set[str]) -> list[str]:
    families = list(rcParams["font.family"])
    missing = _lacks(families, letters)
    for family in sorted(font_manager.get_font_names()) if missing else ():
        # Matplotlib's Last Resort font has a box for every letter.
        if not family.startswith("Last Resort") and (left := _lacks([family], missing)) != missing:
            families, missing = [*families, family], left
    if missing:
        notify(
            f"no font here has {''.join(sorted(missing))[:20]!r}, so the plots show boxes. Install one, "
            f"delete the font list in {get_cachedir()}, and run the same command again"
        )
    return families


@contextmanager
def fonts_for(names: Iterable[str]) -> Iterator[None]:
    """Fall back on any installed font that has a letter of these names. If none has it, say so once."""
    logger = logging.getLogger(font_manager.__name__)
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)  # it would name each font that lacks a weight
        stack.enter_context(rc_context({"font.family": _families(set("".join(names)))}))
        yield
