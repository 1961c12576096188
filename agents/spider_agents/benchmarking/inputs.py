"""The code, models and datasets that a benchmark's command names, as they are when it starts."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spider_agents.algorithms import ALGORITHMS, make_settings
from spider_agents.benchmarking.entry import Entry, code_of, files_of, inputs_of
from spider_agents.benchmarking.folder import BenchmarkFolder
from spider_agents.benchmarking.plan import Plan
from spider_agents.benchmarking.provenance import (
    Provenance,
    changes_since,
    code_provenance,
    differences,
    file_checksum,
    unrecorded,
)
from spider_agents.benchmarking.stored import shared_settings
from spider_agents.benchmarking.teacher import shipped_checksum
from spider_agents.models import policy_file
from spider_agents.registry import Recipe, is_model
from spider_agents.support.own_code import plain
from spider_gym.support.files import notify, write_atomically


class Inputs:
    """`entries` and `references` hold the provenance of each, by its name."""

    def __init__(self, plan: Plan, folder: BenchmarkFolder, trust_code: bool) -> None:
        self._plan, self._folder, self.trust_code = plan, folder, trust_code
        names = [str(entry.settings["init"]) for entry in plan.entries if "init" in inputs_of(entry)]
        names += filter(is_model, plan.references)
        self._models = {name: Recipe.of(policy_file(name)) for name in dict.fromkeys(names)}
        self._checksums = {name: hashlib.sha256(self._bytes(name)).hexdigest() for name in self._models}
        self.entries = {entry.name: self._of_entry(entry) for entry in plan.entries}
        self.references = {agent: self._of_reference(agent) for agent in plan.references}

    def _bytes(self, model: str) -> bytes:
        source: Any = self._models[model].source
        return bytes(source.read_bytes())

    def code(self) -> list[str]:
        """Return the names of the models' networks."""
        return [recipe.code() for recipe in self._models.values()]

    def copy_of(self, model: str) -> Path:
        """Return a copy of the model, for jobs to read: the run that it comes from may still be training."""
        copy = self._folder.path / "inputs" / f"{self._checksums[model][:16]}.safetensors"
        if not copy.exists() or file_checksum(copy) != self._checksums[model]:
            copy.parent.mkdir(exist_ok=True)
            write_atomically(copy, self._bytes(model))
        return copy

    def _of_entry(self, entry: Entry) -> Provenance:
        given, init = inputs_of(entry), str(entry.settings.get("init"))
        inputs = {name: file_checksum(name) for name in files_of(entry)}
        if "init" in given:
            inputs[init] = self._checksums[init]
        if entry.needs_teacher or (entry.uses_train and init == "pretrained"):
            inputs["pretrained"] = shipped_checksum()
        if "dataset" in given:
            dataset = str(entry.settings["dataset"])
            inputs[dataset] = self._dataset_checksum(dataset)
        networks = [self._models[init].code()] if "init" in given else []
        # A callback changes no result, and a built-in algorithm goes on with the defaults that it began with.
        provenance = code_provenance(code_of(entry)[:2], networks) | {"inputs": inputs}
        is_own = entry.uses_train and entry.algo not in ALGORITHMS
        return provenance | ({"all_settings": defaults_of(entry)} if is_own else {})

    def _dataset_checksum(self, name: str) -> str:
        if name not in self._checksums:
            self._checksums[name] = dataset_checksum(name)
        return self._checksums[name]

    def _of_reference(self, agent: str) -> Provenance:
        if agent not in self._models:
            return code_provenance([], [agent]) | {"inputs": {}}
        return code_provenance([], [self._models[agent].code()]) | {"inputs": {agent: self._checksums[agent]}}

    def check_results(self, whole: Plan) -> None:
        """Refuse the command if the folder holds, under one of its names, results of something else."""
        folder = self._folder
        for entry in self._plan.entries:
            runs = [run for run in whole.runs() if run.entry.name == entry.name]
            results = [(folder.run(run).parent, folder.result(whole, run)) for run in runs]
            _check_same(f"the runs of {entry.name!r}", results, self.entries[entry.name])
            self._check_recorded(entry, [result for _, result in results if result])
        for agent, now in self.references.items():
            tasks = whole.tasks().values()
            results = [
                (folder.reference_file(agent, each), folder.reference(whole, agent, each)) for each in tasks
            ]
            _check_same(f"the games of {agent!r}", results, now)

    def _check_recorded(self, entry: Entry, results: Sequence[Provenance]) -> None:
        """Runs of an earlier release still report, but get no more seeds of what may be something else."""
        now, plan = self.entries[entry.name], self._plan
        if unknown := [each for result in results for each in unrecorded(result, now, entry)]:
            doubt = (
                f"the runs of {entry.name!r} are of an earlier release, and do not say whether {unknown[0]} "
                "has changed"
            )
            if not all(self._folder.result(plan, run) for run in plan.runs() if run.entry.name == entry.name):
                raise ValueError(f"{doubt}: for more runs, choose another folder")
            notify(f"{doubt}: to train it as it is now, choose another folder")


def _check_same(what: str, results: Sequence[tuple[Path, Provenance | None]], now: Provenance) -> None:
    found = (each for _, result in results if result for each in differences(result, now))
    if changed := list(dict.fromkeys(found)):
        places = dict.fromkeys(str(place) for place, result in results if result)
        raise ValueError(
            f"{changes_since(changed, f'{what} were made')}. To keep the old results, choose "
            "another folder, and give both to `spider-gym report`. To start again here, move these out of "
            f"the benchmark's folder: {', '.join(places)}"
        )


def defaults_of(entry: Entry) -> dict[str, Any]:
    """Return the settings that a new run of this entry would take from its algorithm's defaults."""
    decided = {*entry.settings, *["observation"] * entry.offline}
    if "init" in entry.settings:
        decided |= {"policy", "policy_kwargs", "width", "observation"}
    settings = shared_settings(asdict(make_settings(entry.run_settings)))
    return {name: plain(name, value) for name, value in settings.items() if name not in decided}


def dataset_checksum(name: str) -> str:
    """A dataset may be too large to copy, so each run checks it instead."""
    from spider_agents.offline.examples import Dataset

    return Dataset(name).checksum()
