"""A benchmark's folder: its plan, and what has finished so far."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spider_agents.benchmarking.plan import Plan, Run
from spider_agents.evaluation import results
from spider_agents.evaluation.results import check_like, check_summary, read_result
from spider_agents.registry import file_name
from spider_agents.support.folders import holding, is_occupied, set_aside
from spider_agents.training import run_folder
from spider_agents.training.run_folder import RunFolder
from spider_gym.support.files import PathLike, notify, read_json, remove_drafts, user_path, write_json

FORMAT = 1


def _read(file: Path, newest_format: int, check: Callable[[Any], None]) -> dict[str, Any] | None:
    way_out = "Move that file away, and the same command does its job again"
    return read_result(file, newest_format, check, way_out) if file.exists() else None


def _check_run(result: dict[str, Any]) -> None:
    if "curve" in result:
        check_like(result, {"seed": 0, "steps": 0, "cpu_seconds": 0, "evaluation": {}, "curve": []})
        check_summary(result["evaluation"])
        if "pool" in result:
            check_summary(result["pool"])
        for point in result["curve"] or [{}]:
            check_like(point, dict.fromkeys(("steps", "cpu_seconds", "win_rate", "mean_score"), 0))


class BenchmarkFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = user_path(path).absolute()
        self._plan = self.path / "benchmark.json"

    def run(self, run: Run) -> Path:
        return self.path / "runs" / run.env / file_name(run.entry.name) / f"seed-{run.number}"

    def reference(self, agent: str, env: str) -> Path:
        return self.path / "references" / env / f"{file_name(agent)}.json"

    def dataset(self, env: str, observation: str) -> Path:
        return self.path / "datasets" / (env if observation == "features" else f"{env}-{observation}")

    def result(self, run: Run) -> dict[str, Any] | None:
        """None until the run has finished."""
        file = RunFolder(self.run(run)).result
        result = _read(file, run_folder.FORMAT, _check_run) or {}
        return result if "curve" in result else None

    def reference_result(self, agent: str, env: str) -> dict[str, Any] | None:
        file = self.reference(agent, env)
        return _read(file, results.FORMAT, check_summary)

    def input(self, name: str, suffix: str) -> Path:
        return self.path / "inputs" / f"{file_name(name)}{suffix}"

    def set_aside(self, work: Path, why: str) -> None:
        """Makes room for a job to start again."""
        place = set_aside(work, self.path / "set-aside" / work.relative_to(self.path))
        notify(f"moved {work} to {place}, to start that job again: {why}")

    @contextmanager
    def claimed(self, plan: Plan) -> Iterator[None]:
        """Locked, and new or begun with the same plan."""
        self._check(plan)
        with holding(self.path / ".lock", f"{self.path} is in use by another benchmark"):
            self._check(plan)  # again: another may have begun and ended meanwhile
            for pattern in ("", "inputs", "references/*", "runs/*/*", "datasets", "datasets/*"):
                for each in self.path.glob(f"{pattern}/") if pattern else [self.path]:
                    remove_drafts(
                        each, "*.json", "*.csv", "*.png", "report.md", "*.error.txt", "*.safetensors"
                    )
            if not self._plan.exists():
                write_json(self._plan, {"format": FORMAT, **plan.as_json()})
            yield

    def _check(self, plan: Plan) -> None:
        if not self._plan.exists():
            if is_occupied(self.path):
                raise ValueError(
                    f"{self.path} is not an empty folder, and holds no benchmark: choose another"
                )
            return
        stored = read_json(self._plan, FORMAT)
        for key, value in plan.as_json().items():
            if key not in stored:
                raise ValueError(f"{self._plan} is damaged: it lacks {key}")
            if stored[key] != value:
                old, new = _in_words(stored[key]), _in_words(value)
                change = f"was {old}, and is now {new}" if old != new else f"{new} has changed"
                raise ValueError(
                    f"{self.path} holds a benchmark with different settings: "
                    f"{'algos' if key == 'entries' else key} {change}. Choose another folder"
                )


def _in_words(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_in_words, value))}]"
    return str(value.get("name") if isinstance(value, dict) else value)
