"""Fonts for names in any script."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from matplotlib import font_manager, get_cachedir, rc_context, rcParams
from matplotlib.font_manager import FontProperties

from spider_gym.files import notify


def _lacks(families: list[str], letters: set[str]) -> set[str]:
    font = font_manager.get_font(font_manager.findfont(FontProperties(family=families)))
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


@contextmanager
def fonts_for(names: Iterable[str]) -> Iterator[None]:
    """Falls back on any installed font that has a letter. If none has, it says so just once."""
    families = list(rcParams["font.family"])
    missing = _lacks(families, set("".join(names)))
    # Matplotlib's Last Resort font has a box for every letter.
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        if not font.name.startswith("Last Resort") and font.weight == 400 and font.style == "normal"
    }
    for family in sorted(installed):
        if missing and (left := _lacks([family], missing)) != missing:
            families, missing = [*families, family], left
    if missing:
        notify(
            f"no font here has {''.join(sorted(missing))[:20]!r}, so the plots show boxes. Install one, "
            f"delete the font list in {get_cachedir()}, and run the same command again"
        )
    with rc_context({"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        yield
