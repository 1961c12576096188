"""What a benchmark runs: the protocol, and its entries."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from spider_agents.algorithms import ALGORITHMS, make_settings, setting_names
from spider_agents.benchmarking.entry import PRIVILEGES, Entry, code_of, evident_privileges, inputs_of
from spider_agents.benchmarking.sweeps import KEYS, OF_THE_PROTOCOL, SEEDS, entries_of, names_in, sweeps_in
from spider_agents.benchmarking.tracks import check_pool, keys_on_track
from spider_agents.evaluation.results import check_like
from spider_agents.registry import Recipe, make
from spider_agents.variants import env_id, name_of
from spider_gym import TEST_DEALS, Rules
from spider_gym.support.checks import SEED_RANGE, one_of, whole_number

FORMAT = 2  # of benchmark.json
DEFAULT_SEEDS = 3

# What all runs of a folder share.
SHARED = {
    "steps": (1, 10**13),
    "seed": SEED_RANGE,
    "games": (1, len(TEST_DEALS)),
    "curve_games": (1, 100_000),
    "curve_points": (1, 1000),
}


class Run(NamedTuple):
    entry: Entry
    env: str
    number: int  # among the entry's seeds

    @property
    def name(self) -> str:
        return f"{self.entry.name} on {self.env}, seed {self.number}"

    @property
    def rules(self) -> Rules:
        return self.entry.rules_on(self.env)

    @property
    def task(self) -> str:
        """The name of its rules. Only runs of one task are ranked together."""
        return name_of(self.rules)


@dataclass(frozen=True)
class Plan:
    """A benchmark's entries and protocol. The defaults are the standard protocol."""

    entries: tuple[Entry, ...]
    envs: tuple[str, ...] = ("SpiderLight-v0", "SpiderTwoSuit-v0")
    steps: int = 1_000_000
    seed: int = 0
    games: int = 300
    curve_games: int = 30
    curve_points: int = 10
    references: tuple[str, ...] = ("random", "greedy", "pretrained", "search")

    def runs(self) -> list[Run]:
        """Return the runs seed by seed, so that a benchmark that is stopped has some of everything."""
        runs = [
            Run(entry, env, number)
            for entry in self.entries
            for env in self.envs
            for number in range(entry.seeds.get(env, 0))
        ]
        return sorted(runs, key=lambda run: run.number)

    def tasks(self) -> dict[str, Rules]:
        rules = (entry.rules_on(env) for env in self.envs for entry in self.entries if env in entry.seeds)
        return {name_of(each): each for each in rules}

    def settings(self, run: Run) -> dict[str, Any]:
        """Return what `train` gets for a run, but for a callback."""
        return {
            "env": run.env,
            "steps": self.steps,
            "seed": self.seed_of(run),
            "eval_games": 0,
            "threads": 1,
        } | run.entry.run_settings

    def share(self, steps: int) -> int:
        """Return how many of the curve's snapshots are due after so many steps."""
        return steps * self.curve_points // self.steps

    def seed_of(self, run: Run) -> int:
        """Return a run's seed, which no other entry changes. It has 31 bits, which any library takes."""
        settings = run.entry.hyperparameters if run.entry.uses_train else run.entry.settings
        identity = json.dumps([self.seed, run.entry.algo, settings, run.env, run.number], sort_keys=True)
        return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:4]) >> 1

    def grown_by(self, other: Self) -> Self:
        """Return a plan with the runs of both. Of two entries with one name, the other's settings hold."""
        entries = {entry.name: entry for entry in self.entries}
        for entry in other.entries:
            old = entries.get(entry.name, entry).seeds
            most = {env: max(count, old.get(env, 0)) for env, count in entry.seeds.items()}
            entries[entry.name] = entry._replace(seeds=old | most)
        return replace(
            self,
            entries=tuple(entries.values()),
            envs=tuple(dict.fromkeys(self.envs + other.envs)),
            references=tuple(dict.fromkeys(self.references + other.references)),
        )

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **vars(self), "entries": [entry._asdict() for entry in self.entries]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Read a stored plan, without importing the code that it names."""
        check_like(stored, {"entries": [], "envs": [], "references": [], **dict.fromkeys(SHARED)})
        envs = tuple(map(env_id, names_in("envs", stored["envs"])))
        entries = tuple(_stored_entry(entry, stored, envs) for entry in stored["entries"])
        if not entries or len({entry.name for entry in entries}) < len(entries):
            raise ValueError("it must list each entry once")
        references = names_in("references", stored["references"]) if stored["references"] else ()
        return cls(entries, envs, references=references, **_shared(stored))


def _shared(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: whole_number(key, keys[key], *SHARED[key]) for key in SHARED if key in keys}


def _stored_entry(stored: Any, plan: dict[str, Any], envs: tuple[str, ...]) -> Entry:
    check_like(stored, {"name": "", "algo": "", "settings": {}})
    if plan["format"] == 1:  # all entries had the same seeds, and none declared what it uses
        uses = evident_privileges(stored["algo"], stored["settings"]) if stored["algo"] in ALGORITHMS else ()
        stored = stored | {"seeds": dict.fromkeys(envs, plan.get("seeds")), "uses": list(uses)}
    check_like(stored, {"seeds": {}, "uses": []})
    seeds = {one_of("env", env, envs): whole_number("seeds", n, *SEEDS) for env, n in stored["seeds"].items()}
    uses = tuple(one_of("entry of uses", each, PRIVILEGES) for each in stored["uses"])
    entry = Entry(stored["name"], stored["algo"], stored["settings"], seeds, uses)
    for env in seeds:
        entry.rules_on(env)
    return entry


def make_plan(given: Mapping[str, Any], trust_code: bool = False) -> Plan:
    """Return the plan for a benchmark's keys, and refuse whatever can be found wrong before training."""
    for key in given:
        if key not in (*KEYS, *OF_THE_PROTOCOL, "algo") and key in (*setting_names(), "callback"):
            raise ValueError(f"{key} is a setting of an entry: put it in a [[sweep]]")
        one_of("key", key, KEYS)
    if on_track := given.get("track") is not None:
        given = keys_on_track(given["track"], given)
    chosen, seeds = _shared(given), whole_number("seeds", given.get("seeds", DEFAULT_SEEDS), *SEEDS)
    envs = tuple(dict.fromkeys(map(env_id, names_in("envs", given.get("envs", Plan.envs)))))
    if "references" in given:
        wanted = given["references"] not in ([], (), "", "none")
        chosen["references"] = names_in("references", given["references"]) if wanted else ()
        for name in chosen["references"]:
            make(name, trust_code=trust_code)
    entries = entries_of(sweeps_in(given), envs, seeds)
    for entry in entries:
        if on_track:  # A class's defaults may hold a curriculum too.
            settings = vars(make_settings(entry.run_settings)) if entry.uses_train else entry.settings
            check_pool(given["track"], entry.name, settings)
        if init := inputs_of(entry).get("init"):
            Recipe.of(init, trust=trust_code or code_of(entry)).make(0)
    return Plan(entries, envs, **chosen)
