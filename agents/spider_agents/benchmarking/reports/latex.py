"""Tables and the method in LaTeX. Each file needs no package, and compiles alone or by `\\input`."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from spider_agents.benchmarking.reports.estimates import FEWEST_RUNS
from spider_agents.benchmarking.reports.ranking import (
    ALL_ENVS,
    cells,
    estimate_in,
    groups,
    marked,
    metrics_beside,
    ranking,
)
from spider_agents.benchmarking.reports.settings import side_by_side
from spider_agents.benchmarking.reports.verdicts import correction, interval_of
from spider_agents.benchmarking.results import Benchmark, Row, select
from spider_agents.evaluation.statistics import with_interval

# The columns' widths in em. A name has the rest.
_RANKS = {"rank": 1.0, "name": 0, "score": 9.3, "won": 3.4, "runs": 2.1}
_GAPS = {"": 0, "pool": 3.0, "test": 3.0, "gap": 9.8}
_DIFFERENCES = {"": 0, "difference": 12.5, "verdict": 4.6}
_SIDE_BY_SIDE = 3  # entries in a table of settings
_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu mu nu xi pi rho sigma tau upsilon "
    "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega pm times to le ge approx infty"
)
_SYMBOLS = dict(zip("αβγδεζηθικλμµνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ±×→≤≥≈∞", _NAMES.split(), strict=True))  # noqa: RUF001
_COMMANDS = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "-`'[]*"},  # or they would form ligatures, or options of \\
    **{letter: f"${letter}$" for letter in "<>|"},
    **{letter: f"\\texttt{{\\char{ord(letter)}}}" for letter in '"\\^~'},
    **{letter: f"$\\{name}$" for letter, name in _SYMBOLS.items()},
    **{letter: letter for letter in "ßæÆœŒøØłŁ"},
    **{"\u2013": "--", "\u2014": "---", "\u2019": "{'}", "\u00b2": "$^2$"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)

# Where a long name may go on in a new line.
_BREAKS = re.compile(r"(?<=[:=_/])(?=\w)|(?<=[.,;|}\\])(?=[^\W\d])")
_NARROW_BREAKS = re.compile(rf"{_BREAKS.pattern}|(?<=[a-z])(?=[A-Z{{])|(?<=[^\W_]{{10}})(?=[^\W_])")

# LaTeX lets \@nodocument be \relax once a document has begun.
_BEGIN = r"""\expandafter\ifx\csname @nodocument\endcsname\relax\def\spidergymend{}\else
\documentclass{article}\def\spidergymend{\end{document}}\begin{document}\fi"""
_END = r"\spidergymend"


def text(words: str, breaks: re.Pattern[str] = _BREAKS) -> str:
    """Escape text for LaTeX. A letter that might need a package or another font shows as its code."""
    pieces = breaks.split(unicodedata.normalize("NFC", " ".join(words.split())))
    return r"\allowbreak{}".join("".join(map(_letter, piece)) for piece in pieces)


def _letter(letter: str) -> str:
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if letter in _COMMANDS or " " <= letter <= "~":
        return _COMMANDS.get(letter, letter)
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{base}}}"
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def _file(comment: str, *lines: str) -> str:
    return "\n".join([f"% {comment}", _BEGIN, *lines, _END, ""])


def method_file(paragraph: str) -> str:
    comment = "The method of a spider-gym benchmark. Compile this file, or \\input it."
    return _file(comment, r"{\sloppy", text(paragraph), r"\par}")


def ranks_file(results: Benchmark) -> str:
    """Return the LaTeX file of ranks, with a table for each env so that a page can break between them."""
    tables: list[str] = []
    for title, env in groups(results).items():
        rows: list[Sequence[str] | str] = []
        for section in ranking(results, env):
            rows += [section.title] * bool(section.title)
            rows += cells(section, list(_RANKS))
        tables += _table(title, _RANKS, rows)
        for baseline in dict.fromkeys(row["baseline"] for row in select(results.differences, env=env)):
            rows = [
                _difference_row(results, row)
                for row in select(results.differences, env=env, baseline=baseline)
            ]
            tables += _table(f"Differences in score from {marked(results, baseline)}", _DIFFERENCES, rows)
        if env != ALL_ENVS and (pooled := select(results.summary, env=env, metric="gap")):
            rows = [_gap_row(results, gap) for gap in pooled]
            tables += _table("Scores in the pool of deals, and on test deals", _GAPS, rows)
    note = (
        f"Interquartile means, with 95% bootstrap intervals where there are at least {FEWEST_RUNS} runs on "
        f"each environment. {correction(results)}"
        + " The gap is the interquartile mean of the runs' own gaps."
        * bool(select(results.summary, metric="gap"))
    )
    return _tables_file("The ranks", *tables, rf"\noindent {text(note)}\par")


def settings_file(results: Benchmark) -> str:
    """Return the LaTeX file of all settings: first those that differ, a few entries at a time."""
    names = list(dict.fromkeys(row["name"] for row in results.settings))
    shared, differing = side_by_side(results, names)
    tables: list[str] = []
    for start in range(0, len(names) * bool(differing), _SIDE_BY_SIDE):
        part = slice(start, start + _SIDE_BY_SIDE)
        rows = [[setting, *values[part]] for setting, *values in differing if any(values[part])]
        tables += _text_table(["", *names[part]], rows)
    return _tables_file("The hyperparameters", *tables, *_text_table(["", "all entries"], shared))


def _tables_file(content: str, *lines: str) -> str:
    return _file(
        f"{content} of a spider-gym benchmark. Compile this file, or \\input it in a table.",
        r"{\footnotesize\setlength{\tabcolsep}{0.3em}\ifdim\linewidth>38em\setlength{\linewidth}{38em}\fi",
        *lines,
        "}",
    )


def _difference_row(results: Benchmark, row: Row) -> list[str]:
    size = with_interval(row["difference"], None if row["low"] is None else interval_of(row), "+,.0f")
    test = "" if row["p_value"] is None else f", p = {row['p_value']:.2g}"
    return [marked(results, row["name"]), size + test, row["verdict"]]


def _gap_row(results: Benchmark, gap: Row) -> list[str]:
    own = metrics_beside(results, gap)
    scores = (f"{own[metric]['iqm']:,.0f}" for metric in ("pool_mean_score", "mean_score"))
    return [gap["name"], *scores, estimate_in(gap, ",.0f")]


def _table(title: str, widths: Mapping[str, float], rows: Sequence[Sequence[str] | str]) -> Iterator[str]:
    """Yield the lines of a table as wide as the text. A row that is a single string is a heading."""

    def across(style: str, words: str) -> str:
        column = r"p{\dimexpr\linewidth-0.6em}"
        return rf"\multicolumn{{{len(widths)}}}{{{column}}}{{\raggedright\{style}{{{text(words)}}}}} \\"

    rest = rf"p{{\dimexpr\linewidth-{sum(widths.values()) + 0.6 * len(widths):.1f}em}}"
    yield rf"\noindent\begin{{tabular}}{{{''.join('r' if width else rest for width in widths.values())}}}"
    yield from (across("textbf", title), r"\hline")
    heads = (rf"\makebox[{width}em][r]{{{'' if name == 'rank' else name}}}" for name, width in widths.items())
    yield " & ".join(head * bool(width) for head, width in zip(heads, widths.values(), strict=True)) + r" \\"
    yield r"\hline"
    for row in rows:
        if isinstance(row, str):
            yield across("textit", row)
        else:
            yield " & ".join(map(_cell, row, widths.values())) + r" \\"
    yield from (r"\hline", r"\end{tabular}\par\medskip")


def _text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a table as wide as the text, whose cells wrap."""

    def line(row: Sequence[str]) -> str:
        return " & ".join(rf"\raggedright {text(cell, _NARROW_BREAKS)}" for cell in row) + r" \tabularnewline"

    rest = rf"p{{\dimexpr(\linewidth-8.6em)/{len(header) - 1}-0.6em}}"
    yield rf"\noindent\begin{{tabular}}{{p{{8em}}{rest * (len(header) - 1)}}}"
    yield from (r"\hline", line(header), r"\hline", *map(line, rows), r"\hline", r"\end{tabular}\par\medskip")


def _cell(words: str, width: float) -> str:
    if not width:
        return rf"\raggedright {text(words)}"
    return text(words).replace("{-}", "$-$").replace(" to ", ", ")
