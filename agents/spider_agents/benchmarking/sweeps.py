"""From sweeps to checked entries."""

import inspect
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spider_agents.algorithms import ALGORITHMS, is_algorithm, make_settings, setting_names, settings_class
from spider_agents.algorithms.pools import checked_deals
from spider_agents.algorithms.settings import VALIDATION, checks_of
from spider_agents.benchmarking.entry import PRIVILEGES, Entry, code_of, evident_privileges, inputs_of
from spider_agents.support.own_code import code_name, imported, names_code, plain
from spider_agents.training.callback import checked_callback
from spider_agents.training.runs import check_network
from spider_gym import TRAINING_DEALS
from spider_gym.kernels import RULE_NAMES
from spider_gym.support.checks import one_of, whole_number
from spider_gym.support.extras import require

STANDARD_ALGOS = ("ppo", "a2c", "dqn", "bc")
MAX_ENTRIES = 500
SEEDS = (1, 1000)
KEYS = (
    *("algos", "sweep", "envs", "steps", "seeds", "seed"),
    *("games", "curve_games", "curve_points", "references", "track"),
)
OF_THE_PROTOCOL = ("env", "steps", "minutes", "seed", "eval_games")


def names_in(key: str, value: Any) -> tuple[str, ...]:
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


def sweeps_in(given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the keys `algos` and `sweep` as sweeps that each name their algorithms."""
    algos = names_in("algos", given["algos"]) if "algos" in given else ()
    sweeps = given.get("sweep", [])
    sweeps = [sweeps] if isinstance(sweeps, Mapping) else sweeps
    if not isinstance(sweeps, list | tuple) or not all(isinstance(sweep, Mapping) for sweep in sweeps):
        raise ValueError(f"a sweep must be a dict of settings, under [[sweep]], not {sweeps!r}")
    if not algos and not sweeps:
        algos = STANDARD_ALGOS
    for sweep in sweeps:
        if "algo" not in sweep and not algos:
            raise ValueError(f"a sweep needs the key 'algo', unless algos are listed. It has {list(sweep)}")
    plain_runs: list[dict[str, Any]] = [{}] if algos and all("algo" in sweep for sweep in sweeps) else []
    return [{"algo": algos, **sweep} for sweep in (*plain_runs, *sweeps)]


def entries_of(sweeps: Sequence[dict[str, Any]], envs: Sequence[str], seeds: int) -> tuple[Entry, ...]:
    entries: dict[str, Entry] = {}
    for sweep in map(dict, sweeps):
        counts = dict.fromkeys(envs, whole_number("a sweep's seeds", sweep.pop("seeds", seeds), *SEEDS))
        for name, settings in _crossed(sweep):
            entry = Entry(name, settings.pop("algo"), settings, counts)
            identity = _checked_identity(entry)
            first = entries.setdefault(identity, entry._replace(uses=_privileges(entry)))
            entries[identity] = first._replace(seeds=max(first.seeds, counts, key=lambda each: each[envs[0]]))
            if len(entries) > MAX_ENTRIES:
                raise ValueError(f"the sweeps make over {MAX_ENTRIES:,} combinations")
    names = [entry.name for entry in entries.values()]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two different algorithms or settings are both named {name!r}")
    return tuple(entries.values())


def _crossed(sweep: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    title = sweep.pop("name", None)
    if title is not None and not (isinstance(title, str) and title.strip() and min(title) >= " "):
        raise ValueError(f"a sweep's name must be a line of text, not {title!r}")
    names = names_in("algo", sweep["algo"])
    sweep["algo"] = [name.lower() if name.lower() in ALGORITHMS else name for name in names]
    choices = {key: value if isinstance(value, list | tuple) else [value] for key, value in sweep.items()}
    for key, values in choices.items():
        if not values:
            raise ValueError(f"a sweep lists no value for {key}")
    sizes = choices.get("deals", ())
    if len(sizes) > 1 and all(isinstance(size, int) and size in TRAINING_DEALS for size in sizes):
        raise ValueError(
            f"a sweep tries each value of a list, so one pool is a list in a list: [{list(sizes)}]"
        )
    if math.prod(map(len, choices.values())) > MAX_ENTRIES:
        raise ValueError(f"a sweep makes over {MAX_ENTRIES:,} combinations")
    for values in itertools.product(*choices.values()):
        settings = {
            key: plain(key, _with_pools(key, _named(value)))
            for key, value in zip(choices, values, strict=True)
        }
        checks = checks_of(settings_class(settings["algo"])) if settings["algo"] in ALGORITHMS else {}
        for key, value in settings.items():
            is_whole = getattr(checks.get(key), "whole", False) or key in RULE_NAMES
            is_whole |= key == "deals" and key in checks
            if is_whole and isinstance(value, float) and value.is_integer():
                settings[key] = int(value)  # or 1e5 would get another name and other seeds than 100000
        uses_train = not names_code(settings["algo"]) or is_algorithm(imported(settings["algo"]))
        # A sweep's own name stands for all that it does not vary.
        words = [
            value if key == "algo" else f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in settings.items()
            if (not title or len(choices[key]) > 1) and not (key in VALIDATION and uses_train)
        ]
        yield " ".join([title.strip(), *words] if title else words), settings


def _with_pools(key: Any, value: Any) -> Any:
    """Return a setting with its pools of deals checked, and as JSON holds them."""
    if key == "deals" and value is not None:
        deals = checked_deals(key, value)
        return value if type(value) is float else deals  # A float has its own name and seeds in stored runs.
    if key == "curriculum" and isinstance(value, Mapping):
        return {
            share: stage | {"deals": _with_pools("deals", stage["deals"])}
            if isinstance(stage, dict) and "deals" in stage
            else stage
            for share, stage in value.items()
        }
    return value


def _privileges(entry: Entry) -> tuple[str, ...]:
    """Return the privileged information that its code declares, or that the settings of `train` show."""
    evident = (
        evident_privileges(entry.algo, vars(make_settings(entry.run_settings))) if entry.uses_train else ()
    )
    evident += ("teacher",) * entry.offline
    declared = () if entry.algo in ALGORITHMS else getattr(imported(entry.algo), "uses", ())
    what = f"{entry.algo}.uses"
    uses = [
        one_of(f"entry of {what}", each, PRIVILEGES)
        for each in (names_in(what, declared) if declared else ())
    ]
    return tuple(each for each in PRIVILEGES if each in (*uses, *evident))


def _checked_identity(entry: Entry) -> str:
    """Check an entry, and return a key that it shares with those that would train alike."""
    for key in entry.settings:
        if key == "algos":
            raise ValueError("unknown key 'algos' in a sweep: did you mean 'algo'?")
        if key in (*OF_THE_PROTOCOL, *KEYS) and key != "track":  # a generator may have a `track` of its own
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
    for env in entry.seeds:
        entry.rules_on(env)
    if not entry.uses_train:
        _check_generator(entry)
        return json.dumps([entry.algo, entry.settings], sort_keys=True)
    known = (*setting_names(entry.algo, *ALGORITHMS), "callback", "name", "seeds")
    for key in entry.settings:
        one_of("setting", key, [name for name in known if name not in OF_THE_PROTOCOL])
    require("offline" if entry.offline else "train", entry.algo)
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
        learning = {name: value for name, value in vars(settings).items() if name not in VALIDATION}
        return repr((learning, entry.settings.get("callback")))
    except ValueError as error:
        raise ValueError(f"{entry.name}: {error}") from None


def _check_generator(entry: Entry) -> None:
    signature = inspect.signature(imported(entry.algo))
    known = list(signature.parameters)
    rest = [name for name, each in signature.parameters.items() if each.kind == each.VAR_KEYWORD]
    if rest in ([], ["rules"]):  # `**rules` takes nothing else, so a misspelt setting is still found
        known += RULE_NAMES if rest else ()
        for key in entry.settings:
            if key in (*RULE_NAMES, "deals", "reward") and key not in known:
                raise ValueError(f"{entry.algo} needs a parameter {key}, to train with what its entry sets")
            one_of(f"setting of {entry.algo}", key, known)
    folder = {"folder": Path()} if "folder" in signature.parameters else {}
    try:
        signature.bind(env="", steps=1, seed=0, **entry.settings, **folder)
    except TypeError as error:
        raise ValueError(f"{entry.algo} must take env, steps, seed and its settings: {error}") from None
