"""Which entries a report shows, and the baseline that each is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from spider_agents.benchmarking.reports.merging import Comparison, Line
from spider_agents.benchmarking.sweeps import names_in
from spider_gym.support.checks import one_of


def selected(comparison: Comparison, only: Any, baseline: Any) -> tuple[Comparison, Comparison]:
    """Return the comparison that the tables hold, and its part that the page and the figures show.

    Without `only`, that part leaves out the published entries that have nothing to do with a user's.
    """
    lines = {line.name: line for line in comparison.lines}
    chosen = None if baseline is None else lines[one_of("baseline", baseline, lines)]
    kept = shown = comparison.lines
    if only is not None:
        names = [one_of("entry", name, lines) for name in _names(only, lines)]
        kept = shown = [line for line in kept if line.name in names or line is chosen]
    elif own := [line for line in kept if not line.published]:
        related = {each.name for line in own for each in _related(line, _built_in(kept, published=True))}
        shown = [line for line in kept if not line.published or line.name in related or line is chosen]
    baselines = _baselines(shown) if chosen is None else {line.name: chosen.name for line in shown}
    baselines = {name: other for name, other in baselines.items() if name != other}
    whole = replace(comparison, lines=kept, baselines=baselines)
    return whole, replace(whole, lines=shown, left_out=[line.name for line in kept if line not in shown])


def _names(only: Any, known: dict[str, Line]) -> Sequence[str]:
    """Return the names in a text or a list of texts. An entry's whole name is not split at its commas."""
    texts = names_in("only", [only] if isinstance(only, str) else only)
    return [name for text in texts for name in ([text] if text in known else names_in("only", text))]


def _built_in(lines: Sequence[Line], published: bool) -> list[Line]:
    return [line for line in lines if line.is_built_in and line.published == published]


def _beside(line: Line, others: Sequence[Line]) -> list[Line]:
    return [other for other in others if other.tasks & line.tasks]


def _nearest(line: Line, others: Sequence[Line]) -> Line:
    """Return the entry that this one derives from. A loop of one's own is taken for a PPO."""
    settings = line.settings | {"policy": line.network}

    def distance(other: Line) -> tuple[bool, int, int, float]:
        given = other.entry.hyperparameters
        unlike = [(settings.get(key), value) for key, value in given.items() if settings.get(key) != value]
        gap = sum(abs(a - b) for a, b in unlike if isinstance(a, int | float) and isinstance(b, int | float))
        return other.base != (line.base or "ppo"), len(unlike), -len(given), gap

    return min(others, key=distance)


def _related(line: Line, baselines: Sequence[Line]) -> list[Line]:
    """Return the baseline that it derives from, and one with its network, or else with its inputs."""
    if not (baselines := _beside(line, baselines)):
        return []
    alike = [each for each in baselines if each.network == line.network]
    alike = alike or [each for each in baselines if each.move_features == line.move_features]
    return [_nearest(line, each) for each in (baselines, alike) if each]


def _baselines(lines: Sequence[Line]) -> dict[str, str]:
    """Pair a user's entries with the nearest built-in ones, and any other entry with the first baseline."""
    published = _built_in(lines, published=True)
    built_in = published or _built_in(lines, published=False)
    nearest = {
        line.name: _nearest(line, others)
        for line in lines
        if line not in built_in and (others := _beside(line, built_in))
    }
    firsts = [*nearest.values(), *built_in, *lines]
    rest = {line.name: _beside(line, firsts)[0] for line in lines if line not in nearest.values()}
    return {name: baseline.name for name, baseline in (rest | nearest).items()}
