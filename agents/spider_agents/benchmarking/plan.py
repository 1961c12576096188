"""What a benchmark runs: the protocol, and the algorithms with their settings."""

import hashlib
import inspect
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.models import policy_file
from spider_agents.registry import Recipe, make
from spider_agents.support.own_code import code_name, imported, names_code, plain
from spider_agents.training.algorithms import (
    ALGORITHMS,
    is_algorithm,
    make_settings,
    setting_names,
    settings_class,
)
from spider_agents.training.callback import checked_callback
from spider_agents.training.runs import check_network
from spider_agents.training.settings import OfflineSettings, Whole
from spider_agents.variants import env_id
from spider_gym import TEST_DEALS
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import SEED_RANGE, one_of, whole_number
from spider_gym.support.extras import require

STANDARD_ALGOS = ("ppo", "a2c", "dqn", "bc")
MAX_ENTRIES = 500

_RANGES = {
    "steps": (1, 10**13),
    "seeds": (1, 1000),
    "seed": SEED_RANGE,
    "games": (1, len(TEST_DEALS)),
    "curve_games": (1, 100_000),
    "curve_points": (1, 1000),
}
_OF_THE_PROTOCOL = ("env", "steps", "minutes", "seed", "eval_games", *RULE_NAMES)


class Entry(NamedTuple):
    """An algorithm with its settings: a line in the plots."""

    name: str
    algo: str
    settings: dict[str, Any]

    @property
    def uses_train(self) -> bool:
        """Or else it is a generator, which runs by itself."""
        return self.algo in ALGORITHMS or is_algorithm(imported(self.algo))

    @property
    def offline(self) -> bool:
        return self.algo in ALGORITHMS and issubclass(settings_class(self.algo), OfflineSettings)

    @property
    def run_settings(self) -> dict[str, Any]:
        """For `make_settings`."""
        return {"algo": self.algo} | {key: value for key, value in self.settings.items() if key != "callback"}

    @property
    def needs_teacher(self) -> bool:
        return self.offline and self.settings.get("dataset") is None


class Run(NamedTuple):
    entry: Entry
    env: str
    number: int  # among the entry's seeds
    seed: int

    @property
    def name(self) -> str:
        return f"{self.entry.name} on {self.env}, seed {self.number}"


@dataclass(frozen=True)
class Plan:
    """The defaults are the standard protocol."""

    entries: tuple[Entry, ...]
    envs: tuple[str, ...] = ("SpiderLight-v0", "SpiderTwoSuit-v0")
    steps: int = 1_000_000
    seeds: int = 3
    seed: int = 0
    games: int = 300
    curve_games: int = 30
    curve_points: int = 10
    references: tuple[str, ...] = ("random", "greedy", "pretrained", "search")

    def runs(self) -> list[Run]:
        """Seed by seed, so that a benchmark that is stopped has some of everything."""
        return [
            Run(entry, env, number, self._seed(entry, env, number))
            for number in range(self.seeds)
            for entry in self.entries
            for env in self.envs
        ]

    def settings(self, run: Run) -> dict[str, Any]:
        """What `train` gets for a run, but for a callback."""
        return {
            "env": run.env,
            "steps": self.steps,
            "seed": run.seed,
            "eval_games": 0,
            "threads": 1,
        } | run.entry.run_settings

    def share(self, steps: int) -> int:
        """How many of the curve's snapshots are due after so many steps."""
        return steps * self.curve_points // self.steps

    def _seed(self, entry: Entry, env: str, number: int) -> int:
        """Whatever else is in the benchmark. It has 31 bits, which any library takes."""
        unfelt = ("callback", "device") if entry.uses_train else ()
        settings = {key: value for key, value in entry.settings.items() if key not in unfelt}
        identity = json.dumps([self.seed, entry.algo, settings, env, number], sort_keys=True)
        return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:4]) >> 1

    def as_json(self) -> dict[str, Any]:
        content = {**vars(self), "entries": [entry._asdict() for entry in self.entries]}
        return dict(json.loads(json.dumps(content)))


KEYS = ("algos", "sweep", *(field.name for field in fields(Plan) if field.name != "entries"))


def make_plan(given: Mapping[str, Any], trust_code: bool = False) -> Plan:
    """From the keys of a benchmark's file. Whatever can be found wrong before training is refused here."""
    for key in given:
        if (
            key not in KEYS
            and key in (*setting_names(), "callback")
            and key not in (*_OF_THE_PROTOCOL, "algo")
        ):
            raise ValueError(f"{key} is a setting of an algorithm: put it in a [[sweep]]")
        one_of("key", key, KEYS)
    chosen: dict[str, Any] = {
        key: whole_number(key, given[key], *_RANGES[key]) for key in _RANGES if key in given
    }
    if "envs" in given:
        chosen["envs"] = tuple(dict.fromkeys(map(env_id, _names("envs", given["envs"]))))
    if "references" in given:
        wanted = given["references"] not in ([], (), "", "none")
        chosen["references"] = _names("references", given["references"]) if wanted else ()
        for name in chosen["references"]:
            make(name, trust_code=trust_code)
    algos = _names("algos", given["algos"]) if "algos" in given else ()
    entries = _entries(algos, given.get("sweep", []))
    for entry in entries:
        if init := inputs_of(entry).get("init"):
            Recipe.of(init, trust=trust_code or code_of(entry)).make(0)
    return Plan(entries, **chosen)


def _names(key: str, value: Any) -> tuple[str, ...]:
    names = value = _named(value)
    if isinstance(value, str):
        names = [name for name in value.split(",") if name.strip()]
    elif isinstance(value, list | tuple):
        names = [_named(each) for each in value]
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{key} must be one name or several, not {value!r}")
    return tuple(dict.fromkeys(name.strip() for name in names))


def _named(value: Any) -> Any:
    return code_name(value) if callable(value) else value


def _entries(algos: Sequence[str], sweeps: Any) -> tuple[Entry, ...]:
    sweeps = [sweeps] if isinstance(sweeps, Mapping) else sweeps
    if not isinstance(sweeps, list | tuple) or not all(isinstance(sweep, Mapping) for sweep in sweeps):
        raise ValueError(f"a sweep must be a table of settings, under [[sweep]], not {sweeps!r}")
    if not algos and not sweeps:
        algos = STANDARD_ALGOS
    plain = [{"algo": algos}] if algos and all("algo" in sweep for sweep in sweeps) else []
    entries: dict[str, Entry] = {}
    for sweep in (*plain, *sweeps):
        if "algo" not in sweep and not algos:
            raise ValueError(f"a sweep needs the key 'algo', unless algos are listed. It has {list(sweep)}")
        for entry in _crossed({"algo": algos, **sweep}):
            entries.setdefault(_checked_identity(entry), entry)
            if len(entries) > MAX_ENTRIES:
                raise ValueError(f"the sweeps make over {MAX_ENTRIES:,} combinations")
    names = [entry.name for entry in entries.values()]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two different algorithms or settings are both named {name!r}")
    return tuple(entries.values())


def _crossed(sweep: dict[str, Any]) -> Iterator[Entry]:
    title = sweep.pop("name", None)
    if title is not None and not (isinstance(title, str) and title.strip() and min(title) >= " "):
        raise ValueError(f"a sweep's name must be a line of text, not {title!r}")
    names = _names("algo", sweep["algo"])
    sweep["algo"] = [name.lower() if name.lower() in ALGORITHMS else name for name in names]
    choices = {key: value if isinstance(value, list | tuple) else [value] for key, value in sweep.items()}
    for key, values in choices.items():
        if not values:
            raise ValueError(f"a sweep lists no value for {key}")
    if math.prod(map(len, choices.values())) > MAX_ENTRIES:
        raise ValueError(f"a sweep makes over {MAX_ENTRIES:,} combinations")
    for values in itertools.product(*choices.values()):
        settings = {key: plain(key, _named(value)) for key, value in zip(choices, values, strict=True)}
        checks = settings_class(settings["algo"]).checks() if settings["algo"] in ALGORITHMS else {}
        for key, value in settings.items():
            if isinstance(checks.get(key), Whole) and isinstance(value, float) and value.is_integer():
                settings[key] = int(value)  # or 1e5 would get another name and other seeds than 100000
        # A sweep's own name stands for all that it does not vary.
        words = [
            value if key == "algo" else f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in settings.items()
            if not title or len(choices[key]) > 1
        ]
        yield Entry(" ".join([title.strip(), *words] if title else words), settings.pop("algo"), settings)


def _checked_identity(entry: Entry) -> str:
    """Equal for entries that would train alike, such as `ppo` and `ppo` with a default spelt out."""
    for key in entry.settings:
        if key == "algos":
            raise ValueError("unknown key 'algos' in a sweep: did you mean 'algo'?")
        if key in _OF_THE_PROTOCOL or key in KEYS:
            raise ValueError(
                f"a sweep cannot set {key}: all runs share one protocol, whose keys go above the sweeps"
            )
    try:
        if not names_code(entry.algo):
            one_of("algo", entry.algo, ALGORITHMS)
    except ValueError as error:
        raise ValueError(
            f"{error}, module:Class, or module:factory, such as examples.masked_ppo:train"
        ) from None
    if not entry.uses_train:
        _check_generator(entry)
        return json.dumps([entry.algo, entry.settings], sort_keys=True)
    known = (*setting_names(entry.algo, *ALGORITHMS), "callback", "name")
    for key in entry.settings:
        one_of("setting", key, [name for name in known if name not in _OF_THE_PROTOCOL])
    require(settings_class(entry.algo).EXTRA, entry.algo)
    inputs_of(entry)
    try:
        settings = make_settings(entry.run_settings)
        checked_callback(entry.settings.get("callback"), settings)
        for name in code_of(entry):
            if name.startswith("__main__:"):
                raise ValueError(
                    f"its runs cannot import {name} from a script or notebook: move it to a module"
                )
        if not settings.init:
            check_network(settings)
        return repr((settings, entry.settings.get("callback")))
    except ValueError as error:
        raise ValueError(f"{entry.name}: {error}") from None


def code_of(entry: Entry) -> list[str]:
    """The names that its runs may have to import."""
    if not entry.uses_train:
        return [entry.algo]
    return [entry.algo, make_settings(entry.run_settings).policy, entry.settings.get("callback") or ""]


def _check_generator(entry: Entry) -> None:
    signature = inspect.signature(imported(entry.algo))
    if all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()):
        for key in entry.settings:
            one_of(f"setting of {entry.algo}", key, signature.parameters)
    folder = {"folder": Path()} if "folder" in signature.parameters else {}
    try:
        signature.bind(env="", steps=1, seed=0, **entry.settings, **folder)
    except TypeError as error:
        raise ValueError(f"{entry.algo} must take env, steps, seed and its settings: {error}") from None


def inputs_of(entry: Entry) -> dict[str, Path]:
    """The settings that name a file or a folder, which a run on another machine needs a copy of."""
    inputs = {}
    if entry.uses_train and entry.settings.get("init") not in (None, "pretrained"):
        inputs["init"] = policy_file(str(entry.settings["init"])).absolute()
    if entry.offline and not entry.needs_teacher:
        from spider_agents.offline.examples import Dataset

        inputs["dataset"] = Dataset(str(entry.settings["dataset"])).data.absolute()
    return inputs
