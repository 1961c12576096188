"""The table of ranks and the method in LaTeX. Each needs no package, and compiles alone or by `\\input`."""

import unicodedata
from collections.abc import Iterator

from spider_agents.benchmarking.reports.ranking import cells, groups, ranking
from spider_agents.benchmarking.results import Benchmark

_COLUMNS = ("rank", "name", "score", "games won", "runs")

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi"
)
_COMMANDS = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "-`'[]*"},  # or they would form ligatures, or options of \\
    **{letter: f"${letter}$" for letter in "<>|"},
    **{letter: f"\\texttt{{\\char{ord(letter)}}}" for letter in '"\\^~'},
    **{letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφ", _GREEK.split(), strict=True)},
    **{letter: letter for letter in "ßæÆœŒøØłŁ"},
    **{"\u2013": "--", "\u2014": "---", "\u2019": "{'}", "\u00d7": r"$\times$", "\u00b2": "$^2$"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)

# LaTeX lets \@nodocument be \relax once a document has begun.
_BEGIN = r"""\expandafter\ifx\csname @nodocument\endcsname\relax\def\spidergymend{}\else
\documentclass{article}\def\spidergymend{\end{document}}\begin{document}\fi"""
_END = r"\spidergymend"


def text(words: str) -> str:
    """A letter that pdfLaTeX cannot set with its own fonts shows as its code."""
    return "".join(map(_letter, unicodedata.normalize("NFC", " ".join(words.split()))))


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
    return _file("The method of a spider-gym benchmark. Compile this file, or \\input it.", text(paragraph))


def ranks_file(results: Benchmark) -> str:
    return _file(
        "Interquartile means, with 95% bootstrap intervals. Compile this file, or \\input it in a table.",
        r"{\footnotesize\setlength{\tabcolsep}{4pt}\noindent",
        r"\begin{tabular}{r p{10em} r r r}",
        r"\hline",
        r" & algorithm & score & games won & runs \\",
        *_rows(results),
        r"\hline",
        r"\end{tabular}}",
    )


def _rows(results: Benchmark) -> Iterator[str]:
    def across(style: str, words: str) -> str:
        return rf"\multicolumn{{{len(_COLUMNS)}}}{{l}}{{\{style}{{{text(words)}}}}} \\"

    for title, env in groups(results).items():
        yield from (r"\hline", across("textbf", title))
        for section in ranking(results, env):
            yield from [across("textit", section.title)] * bool(section.title)
            for rank, name, *figures in cells(section, _COLUMNS):
                figures = [text(figure).replace(" to ", "--") for figure in figures]
                yield " & ".join([rank, rf"\raggedright {text(name)}", *figures]) + r" \\"
