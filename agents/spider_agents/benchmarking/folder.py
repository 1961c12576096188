"""A benchmark's folder, as the benchmark writes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spider_agents.benchmarking.entry import Entry
from spider_agents.benchmarking.plan import SHARED, Plan, Run
from spider_agents.benchmarking.stored import (
    PLAN_FILE,
    StoredBenchmark,
    reference_place,
    run_place,
    task_folder,
)
from spider_agents.registry import file_name
from spider_agents.support.folders import holding, is_occupied, set_aside
from spider_gym import RULES, Rules
from spider_gym.support.files import PathLike, notify, remove_drafts, user_path, write_json


class BenchmarkFolder(StoredBenchmark):
    def __init__(self, path: PathLike) -> None:
        self.path = user_path(path).absolute()
        super().__init__(self.path)

    def run(self, run: Run) -> Path:
        return self.path / self.place(run_place(run))

    def has_runs(self, entry: Entry) -> bool:
        places = (self.place(f"runs/{env}/{file_name(entry.name)}") for env in RULES)
        return any(is_occupied(run) for place in places for run in self.path.glob(f"{place}/seed-*/"))

    def reference_file(self, agent: str, rules: Rules) -> Path:
        return self.path / self.place(reference_place(agent, rules))

    def dataset(self, rules: Rules, observation: str) -> Path:
        return self.path / "datasets" / (task_folder(rules) + f"-{observation}" * (observation != "features"))

    def set_aside(self, work: Path, why: str) -> None:
        """Makes room for a job to start again."""
        place = set_aside(work, self.path / "set-aside" / work.relative_to(self.path))
        notify(f"moved {work} to {place}, to start that job again: {why}")

    @contextmanager
    def claimed(self, plan: Plan) -> Iterator[Plan]:
        """Locked, and grown by this plan. Yields the plan of the whole folder."""
        with holding(self.path / ".lock", f"{self.path} is in use by another benchmark"):
            whole = self.grown(plan)
            for pattern in ("", "inputs", "references/*", "runs/*/*", "datasets", "datasets/*"):
                for each in self.path.glob(f"{pattern}/") if pattern else [self.path]:
                    remove_drafts(each, "*.json", "*.error.txt", "*.safetensors")
            if whole != self.plan():
                write_json(self.path / PLAN_FILE, whole.as_json())
            yield whole

    def grown(self, plan: Plan) -> Plan:
        """The stored plan with the runs of this one. Refuses a plan that does not fit."""
        if not (stored := self.plan()):
            if is_occupied(self.path):
                raise ValueError(
                    f"{self.path} is not an empty folder, and holds no benchmark: choose another"
                )
            return plan
        different = f"{self.path} holds a benchmark with different settings"
        for key in SHARED:
            if (old := getattr(stored, key)) != (new := getattr(plan, key)):
                raise ValueError(f"{different}: {key} was {old}, and is now {new}. Choose another folder")
        earlier = {entry.name: entry for entry in stored.entries}
        for entry in plan.entries:
            old = earlier.get(entry.name, entry)
            alike = entry.trains_like(old) and (entry.uses_train or entry.settings == old.settings)
            if not alike and self.has_runs(entry):
                raise ValueError(
                    f"{different}: {entry.name!r} was {old.algo} with {old.settings}, and is now "
                    f"{entry.algo} with {entry.settings}. Give it another name, or choose another folder"
                )
        return stored.grown_by(plan)
