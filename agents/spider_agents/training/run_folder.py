"""A run's folder: its files, its settings and its log. Importing this needs no torch."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from spider_agents.algorithms import algo_name, make_settings
from spider_agents.algorithms.settings import VALIDATION, RunSettings, is_offline
from spider_agents.models import POLICY_FILE
from spider_agents.support.folders import holding, is_occupied
from spider_agents.support.own_code import Trust, check_trusted, names_code
from spider_agents.support.versions import versions
from spider_gym.support import Array
from spider_gym.support.files import (
    PathLike,
    numbered,
    read_json,
    remove_drafts,
    user_path,
    write_atomically,
    write_json,
)

FORMAT = 1
CHECKPOINT_FORMAT = 4
RESULT_FILE, SETTINGS_FILE = "result.json", "settings.json"

# The dataset is among these, because it may move.
_CHANGEABLE = ("steps", "minutes", "threads", "device", "eval_games", "dataset", *VALIDATION)


def fixed_settings(settings: RunSettings) -> dict[str, Any]:
    """Return the settings that a resumed run cannot change."""
    return {name: value for name, value in asdict(settings).items() if name not in _CHANGEABLE}


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in settings if name != "rules"} | dict(settings.get("rules", {}))


def steps_in(checkpoint: Mapping[str, Array], settings: Any) -> tuple[int, int]:
    """Return the steps that a checkpoint had taken before its latest update, and after it."""
    if "steps" in checkpoint:
        before, after = checkpoint["steps"].tolist()
        return before, after
    rollouts = int(checkpoint["rollouts"])  # up to format 2, all were of one size
    size = 16 * settings.batch_size if is_offline(settings) else settings.num_envs * settings.rollout_steps
    return max(rollouts - 1, 0) * size, rollouts * size


def as_trained(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a run's stored settings, with those that did not exist yet as they were then in effect."""
    return ({"stall_is_loss": False} if settings.get("stall_limit") is not None else {}) | settings


class RunFolder:
    def __init__(self, path: PathLike, trust: Trust = False) -> None:
        self.path, self.trust = user_path(path), trust
        self.settings = self.path / SETTINGS_FILE
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.policy = self.path / POLICY_FILE
        self.sb3_model = self.path / "model.zip"
        self.log = self.path / "progress.csv"
        self.tensorboard = self.path / "tensorboard"
        self.curve = self.path / "learning-curve.png"
        self.snapshots = self.path / ".curve.json"  # of a benchmark's run, until it has finished
        self.result = self.path / RESULT_FILE  # written last: it marks the run as finished
        self.earlier_result = self.path / "earlier-result.json"  # of a finished run that was then extended

    @contextmanager
    def locked(self) -> Iterator[None]:
        with holding(self.path / ".lock", f"{self.path} is in use by another run"):
            files = (each for each in vars(self).values() if isinstance(each, Path) and each != self.path)
            remove_drafts(self.path, *(file.name for file in files))
            yield

    def check_unused(self) -> None:
        if self.settings.exists():
            raise ValueError(
                f"{self.path} already holds a run: continue it with --resume, or choose another folder"
            )
        if is_occupied(self.path):
            raise ValueError(f"{self.path} is not an empty folder: choose another one")

    def begin(self, settings: RunSettings) -> None:
        """Mark the run as unfinished, under these settings. If that fails, it stays as it was."""
        finished = self.result.exists()
        if finished:
            if self.earlier_result.exists():
                self.earlier_result.rename(next(f for f in numbered(self.earlier_result) if not f.exists()))
            self.result.replace(self.earlier_result)
        try:
            self._write_settings(settings)
        except OSError:
            if finished:
                self.earlier_result.replace(self.result)
            raise

    def _write_settings(self, settings: RunSettings) -> None:
        write_json(self.settings, {"format": FORMAT, "settings": asdict(settings), "versions": versions()})

    def read_settings(self) -> RunSettings:
        if not self.settings.is_file():
            raise ValueError(f"{self.path} holds no run: it has no {self.settings.name}")
        stored = read_json(self.settings, FORMAT)
        settings = stored.get("settings")
        if not isinstance(settings, dict):
            raise ValueError(f"{self.settings} is damaged: it holds no settings")
        own = [name for name in (settings.get("algo"), settings.get("policy")) if names_code(name)]
        for name in own:
            check_trusted(self.settings, name, self.trust)
        try:
            return make_settings(_flat(as_trained(settings)))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.settings} {'does not fit its code' if own else 'is damaged'}: {error}"
            ) from None

    def resumed_settings(self, changes: Mapping[str, Any]) -> RunSettings:
        """Return the stored settings with these changes. Only the budget and the like are allowed."""
        stored = self.read_settings()
        if (algo := algo_name(changes.get("algo", stored.algo))) != stored.algo:
            raise ValueError(
                f"{self.path} was started with algo={stored.algo}, and cannot resume with {algo}"
            )
        kept = _flat(asdict(stored))
        if changes.keys() & {"steps", "minutes"}:  # a new budget replaces the old one, of either kind
            kept.update(steps=None, minutes=None)
        changed = make_settings({**kept, **changes})
        old, new = ({**asdict(each), **asdict(each.game_rules)} for each in (stored, changed))
        for name in changes:
            if name not in _CHANGEABLE and old.get(name) != new.get(name):
                raise ValueError(
                    f"{self.path} was started with {name}={old[name]}, and cannot resume with {new[name]}"
                )
        return replace(changed, rules=stored.rules)

    def read_checkpoint(self, settings: RunSettings) -> tuple[dict[str, Array], dict[str, Any]]:
        from spider_agents.models.tensor_file import read_tensors

        arrays, description = read_tensors(self.checkpoint, CHECKPOINT_FORMAT)
        self.check_settings(description, settings)
        return arrays, description

    def check_settings(self, description: dict[str, Any], settings: RunSettings) -> None:
        """Check that these are the settings in a checkpoint's description."""
        now = fixed_settings(settings)
        for name, value in description.get("settings", {}).items():  # format 1 has none
            if now.get(name) != value:
                raise ValueError(
                    f"{self.checkpoint} does not belong to these settings: it was trained with "
                    f"{name}={value}, and {self.settings.name} has {now.get(name)}"
                )

    def read_log(self) -> list[dict[str, float]]:
        """Return the log's rows, without a last line that a kill cut short."""
        try:
            text = self.log.read_text("utf-8") if self.log.exists() else ""
            rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
            if rows.fieldnames and rows.fieldnames[0] != "steps":
                raise ValueError("its first column is not steps")
            return [{name: float(value or "nan") for name, value in row.items()} for row in rows]
        except (TypeError, ValueError, csv.Error) as error:
            raise ValueError(f"{self.log} is damaged: {error}. The run can go on without that file") from None

    def cut_log(self, steps: int) -> None:
        """Drop what was logged after a checkpoint."""
        if self.log.exists():
            rows = sum(row["steps"] <= steps for row in self.read_log())
            lines = [
                line for line in self.log.read_text("utf-8").splitlines(keepends=True) if line.endswith("\n")
            ]
            write_atomically(self.log, "".join(lines[: rows + 1]))

    def append_log(self, row: Mapping[str, float]) -> None:
        """Add a row to the log. It may lack a column, or bring a new one."""
        header: list[str] = []
        if self.log.exists():
            with self.log.open(encoding="utf-8") as file:
                header = next(csv.reader(file), [])
        columns = list(dict.fromkeys([*header, *row]))
        if header and columns != header:
            write_atomically(self.log, _lines(columns, [*self.read_log(), row], with_header=True))
        else:
            append(self.log, _lines(columns, [row], with_header=not header).encode())


def _lines(columns: list[str], rows: Iterable[Mapping[str, float]], with_header: bool) -> str:
    cells = [[_cell(row.get(name, math.nan)) for name in columns] for row in rows]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([columns] * with_header + cells)
    return text.getvalue()


def append(path: Path, content: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _cell(value: float) -> str:
    if math.isnan(value):
        return ""
    return str(int(value)) if value % 1 == 0 and abs(value) < 2**53 else f"{value:.6g}"
