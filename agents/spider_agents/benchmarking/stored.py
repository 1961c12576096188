"""Reading and checking a benchmark's small files, in its folder or its `results.zip`."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from spider_agents.algorithms.settings import VALIDATION
from spider_agents.benchmarking.plan import FORMAT, Plan, Run
from spider_agents.benchmarking.provenance import file_checksum
from spider_agents.evaluation import results
from spider_agents.evaluation.results import GameResult, check_like, check_summary, parse_result, rows_in_csv
from spider_agents.registry import file_name
from spider_agents.training import run_folder
from spider_agents.training.run_folder import RESULT_FILE, SETTINGS_FILE, as_trained
from spider_agents.variants import name_of
from spider_gym import RULES, Rules
from spider_gym.support.files import decode, notify

PLAN_FILE, GAMES_FILE, ARCHIVE = "benchmark.json", "games.csv", "results.zip"
MAX_SIZE = 50_000_000  # bytes of one file

_OF_ONE_RUN = (
    "env",
    "rules",
    "seed",
    "steps",
    "minutes",
    "threads",
    "device",
    "eval_games",
    "init",
    "dataset",
    *VALIDATION,
)
_WAY_OUT = "Move that file away, and the benchmark's command does its job again"


def shared_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return those of a run's settings that its entry's other runs must have too."""
    return {key: value for key, value in settings.items() if key not in _OF_ONE_RUN}


def run_place(run: Run) -> str:
    return f"runs/{run.env}/{file_name(run.entry.name)}/seed-{run.number}"


def task_folder(rules: Rules) -> str:
    return task if (task := name_of(rules)) in RULES else file_name(task)


def reference_place(agent: str, rules: Rules) -> str:
    return f"references/{task_folder(rules)}/{file_name(agent)}.json"


class StoredBenchmark:
    def __init__(self, root: Path | zipfile.Path) -> None:
        self._root = root

    def place(self, place: str) -> str:
        """Return where this file is. Up to 0.2.0, a name that Windows reserves got no underscore."""
        plain = place.replace("/_", "/")
        return plain if plain != place and (self._root / plain).exists() else place

    def _bytes(self, place: str) -> bytes | None:
        if not (file := self._root / self.place(place)).is_file():
            return None
        try:
            with file.open("rb") as stream:
                content = stream.read(MAX_SIZE + 1)
        except Exception as error:  # zipfile and its decompressors have a dozen kinds
            if isinstance(file, Path):
                raise
            raise ValueError(f"{file} cannot be unpacked: {error}") from None
        if len(content) > MAX_SIZE:
            raise ValueError(f"{file} is too long: over {MAX_SIZE:,} bytes")
        return content

    def _read(self, place: str, newest: int, check: Callable[[Any], Any], way_out: str = _WAY_OUT) -> Any:
        """Return what `check` makes of a JSON file, or None if there is none."""
        if (content := self._bytes(place)) is None:
            return None
        return parse_result(content, str(self._root / self.place(place)), newest, check, way_out)

    def plan(self) -> Plan | None:
        return self._read(PLAN_FILE, FORMAT, Plan.from_json, "Its runs cannot be read without it")

    def result(self, plan: Plan, run: Run) -> dict[str, Any] | None:
        """Return the run's result, or None until it has finished."""
        result = self._read(
            f"{run_place(run)}/{RESULT_FILE}", run_folder.FORMAT, partial(_checked, plan, run)
        )
        if result and "all_settings" in result:
            result["all_settings"] = as_trained(result["all_settings"])
        # At first only `settings.json` had the versions and all settings, and a generator has no such file.
        if result and "versions" not in result:
            result = self.begun_with(run) | result
        return result and self.with_inputs(result, *map(run.entry.settings.get, ("init", "dataset")))

    def with_inputs(self, result: dict[str, Any], *names: Any) -> dict[str, Any]:
        """Add `inputs` to a result of 0.2.0 or before, whose folder kept each model and dataset by name."""
        inputs = {}
        for name in map(str, filter(None, names)) if "inputs" not in result else ():
            model = self._root / self.place(f"inputs/{file_name(name)}.safetensors")
            if isinstance(model, Path) and model.is_file():
                inputs[name] = file_checksum(model)
            elif about := self._read(f"inputs/{file_name(name)}.json", 1, dict):
                inputs[name] = about.get("checksum")
        return result | {"inputs": inputs} if inputs else result

    def check_no_renamed_runs(self, plan: Plan) -> None:
        """Refuse a folder in which runs are missing while results lie where the plan does not look."""
        if isinstance(self._root, Path):
            files = [
                file.relative_to(self._root).as_posix() for file in self._root.glob(f"runs/**/{RESULT_FILE}")
            ]
        else:
            files = [
                name for name in self._root.root.namelist() if re.fullmatch(f"runs/.*/{RESULT_FILE}", name)
            ]
        places = {self.place(run_place(run)) for run in plan.runs()}
        unlisted = sorted(file for file in files if "/".join(file.split("/")[:4]) not in places)
        if not unlisted:
            return
        fault = f"{self._root / unlisted[0]} is of no run that {PLAN_FILE} lists"
        if missing := sorted(place for place in places if f"{place}/{RESULT_FILE}" not in files):
            raise ValueError(
                f"{fault}, and {missing[0]} is missing. If a folder or an entry was renamed, give it its "
                "name back. If those runs are not wanted, move them out of runs/"
            )
        notify(f"{fault}, so it is left out")

    def begun_with(self, run: Run) -> dict[str, Any]:
        """Return the `versions` and `all_settings` of a run of `train`, finished or not, if it has them."""

        def check(stored: dict[str, Any]) -> dict[str, Any]:
            check_like(stored, {"versions": {}, "settings": {}})
            return {
                "versions": stored["versions"],
                "all_settings": shared_settings(as_trained(stored["settings"])),
            }

        with suppress(ValueError):
            return self._read(f"{run_place(run)}/{SETTINGS_FILE}", run_folder.FORMAT, check) or {}
        return {}

    def games(self, run: Run, result: dict[str, Any]) -> list[GameResult]:
        """Return a row for each test deal. Runs of format 1 kept none."""
        place, played = f"{run_place(run)}/{GAMES_FILE}", result["evaluation"]
        if (content := self._bytes(place)) is None:
            return []
        try:
            rows = sorted(rows_in_csv(decode(content)))
            if [row.deal for row in rows] != list(range(int(played["games"]))):
                raise ValueError(f"it must have one row for each of the deals {played['deals']}")
            means = fmean(row.won for row in rows), fmean(row.score for row in rows)
            if not all(map(math.isclose, means, (played["win_rate"], played["mean_score"]))):
                raise ValueError(f"its wins and scores are not those of {RESULT_FILE}")
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"{self._root / place} is damaged: {error}. Without that file, the run counts but has no rows"
            ) from None
        return rows

    def reference(self, plan: Plan, agent: str, rules: Rules) -> dict[str, Any] | None:
        played = self._read(
            reference_place(agent, rules), results.FORMAT, partial(_checked_games, plan, rules)
        )
        return played and self.with_inputs(played, agent)

    def failure(self, run: Run) -> str | None:
        content = self._bytes(f"{run_place(run)}.error.txt")
        return content.decode(errors="replace").partition("\n\n")[0] if content else None

    def archive(self, plan: Plan) -> bytes:
        """Return all that a report needs, and no model. The same results give the same bytes."""
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for place in self._small_files(plan):
                if content := self._bytes(place):
                    archive.writestr(zipfile.ZipInfo(place), content, zipfile.ZIP_DEFLATED, 9)
        return packed.getvalue()

    def _small_files(self, plan: Plan) -> Iterator[str]:
        yield PLAN_FILE
        for run in plan.runs():
            if result := self.result(plan, run):
                names = RESULT_FILE, GAMES_FILE, *[SETTINGS_FILE] * ("budget" not in result)
                yield from (f"{run_place(run)}/{name}" for name in names)
        yield from (
            reference_place(agent, rules) for rules in plan.tasks().values() for agent in plan.references
        )


def _check_same(stored: dict[str, Any], **expected: Any) -> None:
    for key, value in expected.items():
        if stored.get(key) != value:
            raise ValueError(f"its {key} is {stored.get(key)!r}, where {PLAN_FILE} gives {value!r}")


def _check_numbers(stored: Any, *keys: str) -> None:
    check_like(stored, dict.fromkeys(keys, 0))
    for key in keys:
        if not 0 <= stored[key] <= (1 if key == "win_rate" else 2**64):
            raise ValueError(f"it has no proper {key}")


def _check_optional(stored: dict[str, Any]) -> None:
    optional = {"versions": {}, "all_settings": {}, "modules": {}, "inputs": {}, "code": "", "method": {}}
    check_like(optional | stored, optional)
    check_like({"defaults": {}} | stored.get("method", {}), {"defaults": {}})


def _checked_games(plan: Plan, rules: Rules, played: dict[str, Any]) -> dict[str, Any]:
    check_summary(played)
    _check_optional(played)
    _check_numbers(played, "win_rate", "mean_score")
    _check_same(played, deals=f"0:{plan.games}", games=plan.games, rules=asdict(rules))
    return played


def _checked(plan: Plan, run: Run, result: dict[str, Any]) -> dict[str, Any] | None:
    if "curve" not in result:  # `train` wrote it
        return None
    _check_optional(result)
    check_like(result, {"evaluation": {}, "curve": [], "settings": {}})
    _check_numbers(result, "seed", "steps", "cpu_seconds")
    _checked_games(plan, run.rules, result["evaluation"])
    if "pool" in result:
        check_summary(result["pool"])
        _check_numbers(result["pool"], "win_rate", "mean_score")
    for point in result["curve"] or [{}]:
        _check_numbers(point, "steps", "cpu_seconds", "win_rate", "mean_score")
    about = {
        "budget": plan.steps,
        **result,
        "settings": run.entry._replace(settings=result["settings"]).hyperparameters,
    }
    _check_same(about, env=run.env, name=run.entry.name, number=run.number, budget=plan.steps)
    _check_same(about, algo=run.entry.algo, settings=run.entry.hyperparameters)
    return result
