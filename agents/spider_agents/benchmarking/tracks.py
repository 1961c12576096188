"""The tracks: protocols under which results are published, with their baselines."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.algorithms.curriculum import leaves_pool
from spider_agents.benchmarking.sweeps import sweeps_in
from spider_gym.support.checks import one_of

_LIGHT, _TWO_SUITS = "SpiderLight-v0", "SpiderTwoSuit-v0"
_CURRICULUM = {"0": {"suits": 1}, "0.1": {"suits": 2}, "0.5": {}}
_MASKABLE_PPO = "spider_agents.baselines.maskable_ppo:train"
_LEVEL_REPLAY = "spider_agents.baselines.level_replay:LevelReplay"
_LATE_STARTS = "spider_agents.baselines.late_starts:LateStarts"


class Track(NamedTuple):
    protocol: dict[str, Any]
    baselines: list[dict[str, Any]]  # sweeps
    references: list[str]
    conditions: dict[str, list[Any]]  # settings that every entry gets


TRACKS = {
    "standard": Track(
        {"envs": [_LIGHT, _TWO_SUITS], "steps": 1_000_000, "seeds": 10},
        [
            {"algo": ["ppo", "a2c", "dqn"], "seeds": 30},
            {"algo": "bc"},
            {"algo": "ppo", "policy": ["relational", "mlp"]},
            {"algo": "ppo", "reward": ["score", "win"]},
            {"name": "sb3 MaskablePPO", "algo": _MASKABLE_PPO},
        ],
        ["random", "greedy", "pretrained", "search"],
        {},
    ),
    "hard": Track(
        {"envs": ["SpiderFourSuit-v0", "SpiderClassic-v0"], "steps": 10_000_000, "seeds": 5},
        [
            {"algo": ["ppo", "dqn"]},
            {"name": "ppo with curriculum", "algo": "ppo", "curriculum": _CURRICULUM},
            {"name": "ppo from late starts", "algo": _LATE_STARTS},
        ],
        ["random", "greedy", "pretrained"],
        {},
    ),
    "generalisation": Track(
        {"envs": [_TWO_SUITS], "steps": 1_000_000, "seeds": 10},
        [{"algo": "ppo"}, {"name": "level replay", "algo": _LEVEL_REPLAY}],
        ["random", "greedy"],
        {"deals": [1, 10, 100]},
    ),
    "sparse": Track(
        {"envs": [_LIGHT], "steps": 1_000_000, "seeds": 10},
        [{"algo": ["ppo", "dqn"]}],
        ["random", "greedy"],
        {"reward": ["win"]},
    ),
}


def track_name(name: Any) -> str:
    return one_of("track", name, TRACKS)


def published_file(name: str) -> Path:
    return Path(__file__).with_name("published") / f"{name}.zip"


def keys_on_track(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the track's keys with the given ones. Entries of one's own replace its baselines."""
    track = TRACKS[track_name(name)]
    if given.keys() & {"algos", "sweep"}:
        sweeps, references = sweeps_in(given), []
    else:
        sweeps, references = [dict(sweep) for sweep in track.baselines], track.references
        for sweep in sweeps if "seeds" in given else ():
            sweep.pop("seeds", None)
    for sweep in sweeps:
        for key, values in track.conditions.items():
            wanted = sweep.setdefault(key, values)
            for each in wanted if isinstance(wanted, list | tuple) else [wanted]:
                if condition := unmet_condition(name, {key: each}):
                    raise ValueError(f"on the {name} track, {condition}, and not {each!r}")
    others = {key: value for key, value in given.items() if key != "algos"}
    return {**track.protocol, "references": references, **others, "sweep": sweeps}


def unmet_condition(track: str, settings: Mapping[str, Any]) -> str | None:
    """Describe the track's condition that these settings miss. A pool may have any size."""
    for key, values in TRACKS[track].conditions.items():
        if key == "deals" and not isinstance(settings.get(key), int | float):
            return "deals is the size of a pool"
        if key != "deals" and settings.get(key) not in values:
            return f"{key} is {' or '.join(map(repr, values))}"
    return None


def check_pool(track: str, name: str, settings: Mapping[str, Any]) -> None:
    """Refuse an entry whose curriculum has deals beyond the pool that its track gives it."""
    if "deals" in TRACKS[track].conditions and leaves_pool(settings.get("deals"), settings.get("curriculum")):
        raise ValueError(
            f"{name} is not of the {track} track: a stage of its curriculum has deals outside its pool, "
            f"deals={settings.get('deals')}"
        )


def tracks_of(settings: Mapping[str, Any]) -> list[str]:
    """Return the tracks that an entry with these settings belongs to, if its budget and rules are theirs."""
    if settings.get("deals") and not leaves_pool(settings["deals"], settings.get("curriculum")):
        return ["generalisation"]
    return ["sparse"] if settings.get("reward") == "win" else ["standard", "hard"]
