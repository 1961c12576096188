"""The models and datasets that a benchmark names, held to what they were when it began."""

from pathlib import Path

from spider_agents.benchmarking.entry import inputs_of
from spider_agents.benchmarking.folder import FORMAT, BenchmarkFolder
from spider_agents.benchmarking.plan import Plan
from spider_agents.models import policy_file
from spider_agents.registry import Recipe, is_model
from spider_gym.support.files import Snapshot, notify, read_json, write_atomically, write_json


class Inputs:
    def __init__(self, plan: Plan, folder: BenchmarkFolder, trust_code: bool) -> None:
        self._plan, self._folder, self.trust_code = plan, folder, trust_code
        names = [str(entry.settings["init"]) for entry in plan.entries if "init" in inputs_of(entry)]
        names += filter(is_model, plan.references)
        self.models = {name: self._copy(name) for name in dict.fromkeys(names)}
        datasets = (str(entry.settings["dataset"]) for entry in plan.entries if "dataset" in inputs_of(entry))
        self.checksums = {name: self._checksum(name) for name in dict.fromkeys(datasets)}

    def code(self) -> list[str]:
        """The names of the models' networks."""
        return [Recipe.of(copy).code() for copy in self.models.values()]

    def _copy(self, name: str) -> Path:
        from spider_agents.models import model
        from spider_agents.models.tensor_file import read_tensors

        now, copy = Snapshot(policy_file(name)), self._folder.input(name, ".safetensors")
        if not copy.exists():
            read_tensors(now, model.FORMAT)
            if self._was_used(name):
                notify(
                    f"{self._folder.path} has no copy of {name}, so it cannot tell whether that has changed"
                )
            copy.parent.mkdir(exist_ok=True)
            write_atomically(copy, now.read_bytes())
        elif copy.read_bytes() != now.read_bytes():
            try:
                read_tensors(copy, model.FORMAT)
            except ValueError as error:
                raise ValueError(
                    f"{error}. Without that file, the benchmark takes {name} as it is now"
                ) from None
            notify(
                f"{name} has changed since this benchmark began. Its results are those of the model as it "
                f"was, {copy}: for the new one, choose another folder"
            )
        return copy

    def _was_used(self, name: str) -> bool:
        plan, folder = self._plan, self._folder
        started = any(entry.settings.get("init") == name and folder.has_runs(entry) for entry in plan.entries)
        return started or any(folder.reference_file(name, rules).exists() for rules in plan.tasks().values())

    def _checksum(self, name: str) -> str:
        """A dataset may be too large to copy."""
        from spider_agents.offline.examples import Dataset

        file = self._folder.input(name, ".json")
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            write_json(file, {"format": FORMAT, "dataset": name, "checksum": Dataset(name).checksum()})
        checksum = str(read_json(file, FORMAT).get("checksum"))
        check_dataset(name, checksum)
        return checksum


def check_dataset(name: str, checksum: str) -> None:
    from spider_agents.offline.examples import Dataset

    if Dataset(name).checksum() != checksum:
        raise ValueError(
            f"the dataset {name} has changed since this benchmark began: put it back, or use another folder"
        )
