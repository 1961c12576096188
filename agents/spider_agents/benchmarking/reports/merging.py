"""Runs from several sources as one comparison: which are seeds of one entry, and what each is called."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from typing import Any

from spider_agents.algorithms import ALGORITHMS
from spider_agents.benchmarking import provenance
from spider_agents.benchmarking.entry import PRIVILEGES, Entry
from spider_agents.benchmarking.plan import Plan
from spider_agents.benchmarking.provenance import Provenance
from spider_agents.benchmarking.reports.sources import PUBLISHED, Finished, Source
from spider_agents.benchmarking.results import Row
from spider_agents.support.own_code import names_code


@dataclass(eq=False)
class Line:
    """An entry, with its runs from all sources."""

    entry: Entry
    published: bool
    curve_games: int  # the fewest of any source
    sources: list[str] = field(default_factory=list)
    runs: dict[tuple[str, int], Finished] = field(default_factory=dict)  # by task and seed
    provenances: list[Provenance] = field(default_factory=list)  # of its runs, without repeats
    differences: list[str] = field(default_factory=list)  # from earlier lines of its name

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def origin(self) -> str:
        return PUBLISHED if self.published else " + ".join(self.sources)

    def differences_from(self, other: "Line") -> list[str]:
        pairs = product(other.provenances, self.provenances)
        return list(dict.fromkeys(each for pair in pairs for each in provenance.differences(*pair)))

    def takes(self, other: "Line") -> bool:
        """Return whether `other` holds more runs of this entry. A seed that both ran must score the same."""
        if (self.name, self.published) != (other.name, other.published):
            return False
        twins = [(self.runs[key], other.runs[key]) for key in self.runs.keys() & other.runs.keys()]
        related = bool(twins or set(self.sources) & set(other.sources))
        return (
            self.entry.trains_like(other.entry)
            and not self.differences_from(other)
            and all(_scores(a) == _scores(b) for a, b in twins)
            and (related or (self.records(other) and other.records(self)))
        )

    def records(self, other: "Line") -> bool:
        """Return whether the runs record their code and input files. Older releases' runs may not."""
        settings = self.entry.settings
        needed = {"code"} if names_code(self.entry.algo) or names_code(settings.get("policy")) else set()
        needed |= {"inputs"} if settings.get("init") or settings.get("dataset") else set()
        return all(
            needed <= ours.keys() and not provenance.unrecorded(ours, theirs, self.entry)
            for ours, theirs in product(self.provenances, other.provenances)
        )

    def add(self, other: "Line") -> None:
        uses = tuple(each for each in PRIVILEGES if each in self.entry.uses + other.entry.uses)
        self.entry = self.entry._replace(uses=uses)
        self.curve_games = min(self.curve_games, other.curve_games)
        self.sources += [name for name in other.sources if name not in self.sources]
        self.provenances += [each for each in other.provenances if each not in self.provenances]
        self.runs |= {key: run for key, run in other.runs.items() if key not in self.runs}

    @property
    def tasks(self) -> set[str]:
        return {task for task, _ in self.runs}

    @property
    def results(self) -> list[dict[str, Any]]:
        return [finished.result for finished in self.runs.values()]

    @property
    def _method(self) -> dict[str, Any]:
        """What a run has recorded of its code and its agent. Version 0.2.0 and before recorded nothing."""
        return next((dict(result["method"]) for result in self.results if "method" in result), {})

    @property
    def settings(self) -> dict[str, Any]:
        """Its settings with their defaults, and what its agent was seen to read."""
        method, recorded = self._method, self.results[0].get("all_settings", {})
        network = {"policy": method["network"]} if method.get("network") else {}
        seen = {key: method[key] for key in ("observation", "prune") if key in method}
        given = self.entry.hyperparameters
        return {"algo": self.entry.algo, **network, **method.get("defaults", {}), **recorded, **given, **seen}

    @property
    def is_built_in(self) -> bool:
        return self.entry.algo in ALGORITHMS and not names_code(self.settings.get("policy"))

    @property
    def base(self) -> Any:
        """The built-in algorithm that it is or derives from, or None."""
        return self.entry.algo if self.entry.algo in ALGORITHMS else self._method.get("base")

    @property
    def network(self) -> Any:
        """The built-in network that it has or derives from, or else its own."""
        default = "structured" if self.is_built_in else None  # for runs that recorded no settings
        return self._method.get("network") or self.settings.get("policy", default)

    @property
    def move_features(self) -> bool | None:
        """Whether its agent reads the move features, or None if that is not known."""
        if "move_features" in self._method:
            return bool(self._method["move_features"])
        structured = self.network == "structured" and self.settings.get("observation") != "cards"
        return structured if self.is_built_in else None

    @property
    def own_rule(self) -> bool:
        """Whether its agents choose their actions by another rule than the protocol's."""
        return any(result["evaluation"]["notes"] for result in self.results)

    @property
    def snapshots(self) -> int:
        return min(len(result["curve"]) for result in self.results)

    @property
    def versions(self) -> list[str]:
        found = {str(result.get("versions", {}).get("spider-gym", "")) for result in self.results}
        if self.published:  # These runs are made shortly before the release that ships them.
            found = {version.partition(".dev")[0] for version in found}
        return sorted(found - {""})


def _scores(finished: Finished) -> list[float]:
    return [finished.result["evaluation"]["mean_score"], finished.result["evaluation"]["win_rate"]]


@dataclass(frozen=True)
class Comparison:
    sources: Sequence[Source]
    tasks: list[str]
    lines: list[Line]
    references: list[Row]  # `env`, `name`, and what the agent's games gave
    baselines: dict[str, str] = field(default_factory=dict)  # by the name of the entry that is compared
    left_out: list[str] = field(default_factory=list)  # the names of entries that only the tables hold

    @property
    def plan(self) -> Plan:
        """Return the first source's plan, for the settings that all sources share."""
        return self.sources[0].plan

    def lacks_snapshots(self, line: Line) -> bool:
        """Return whether its area is of fewer snapshots than were due, or of fewer games than others'."""
        most_games = max(each.curve_games for each in self.lines)
        return line.snapshots < self.plan.curve_points or line.curve_games < most_games

    def results(self) -> list[dict[str, Any]]:
        return [result for line in self.lines for result in line.results]


def merged(sources: Sequence[Source]) -> Comparison:
    lines: list[Line] = []
    for new in (line for source in sources for line in _lines(source)):
        if same := next((line for line in lines if line.takes(new)), None):
            same.add(new)
        else:
            namesakes = (line for line in lines if (line.name, line.published) == (new.name, new.published))
            new.differences = list(dict.fromkeys(d for line in namesakes for d in new.differences_from(line)))
            lines.append(new)
    names = _told_apart([(line.name, line.origin) for line in lines])
    for line, name in zip(lines, names, strict=True):
        line.entry = line.entry._replace(name=name)
    references = list(_references(sources))
    played = {task for line in lines for task in line.tasks} | {row["env"] for row in references}
    tasks = dict.fromkeys(task for source in sources for task in source.plan.tasks() if task in played)
    return Comparison(sources, list(tasks), lines, references)


def _lines(source: Source) -> Iterator[Line]:
    """Yield a line for each entry and provenance: a folder of an earlier release may hold a mix."""
    lines: dict[str, dict[str, Line]] = {entry.name: {} for entry in source.plan.entries}
    for finished in source.runs:
        run, result, _ = finished
        recorded = {key: result[key] for key in provenance.KEYS if key in result}
        new = Line(
            run.entry, source.published, source.plan.curve_games, [source.name], provenances=[recorded]
        )
        lines[run.entry.name].setdefault(repr(recorded), new).runs[run.task, result["seed"]] = finished
    return (line for of_entry in lines.values() for line in of_entry.values())


def _references(sources: Sequence[Source]) -> Iterator[Row]:
    """Yield a row for each fixed agent and task. One that scored the same in two sources counts once."""
    found: dict[str, dict[tuple[str, float], tuple[str, Row]]] = {}
    for source in sources:
        origin = PUBLISHED if source.published else source.name
        for (task, agent), played in source.references.items():
            found.setdefault(task, {}).setdefault((agent, played["mean_score"]), (origin, played))
    for task, agents in found.items():
        names = _told_apart([(agent, origin) for (agent, _), (origin, _) in agents.items()])
        for name, (_, played) in zip(names, agents.values(), strict=True):
            yield {**played, "env": task, "name": name}


def _told_apart(named: Sequence[tuple[str, str]]) -> list[str]:
    """Return unique labels, adding origins to equal names. Beside a published name, a user's stays bare."""
    labels: list[str] = []
    for name, origin in named:
        rivals = [
            other for each, other in named if each == name and (other != PUBLISHED or origin == PUBLISHED)
        ]
        label = f"{name} ({origin})" if len(rivals) > 1 else name
        numbered = (label + f" {number}" * (number > 1) for number in count(1))
        labels.append(next(each for each in numbered if each not in labels))
    return labels
