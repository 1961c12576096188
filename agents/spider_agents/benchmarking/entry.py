"""An algorithm with its settings: a line in a benchmark's plots."""

from pathlib import Path
from typing import Any, NamedTuple

from spider_agents.algorithms import ALGORITHMS, is_algorithm, make_settings, settings_class
from spider_agents.algorithms.settings import VALIDATION, is_offline
from spider_agents.models import POLICY_FILE, policy_file
from spider_agents.support.own_code import imported, names_code
from spider_agents.support.source_files import named_files
from spider_agents.variants import rules_of
from spider_gym import Rules
from spider_gym.kernels import RULE_NAMES

PRIVILEGES = ("search", "teacher", "unseen cards")  # An entry that trains with any is ranked apart.


class Entry(NamedTuple):
    name: str
    algo: str
    settings: dict[str, Any]
    seeds: dict[str, int]  # by env
    uses: tuple[str, ...] = ()  # of PRIVILEGES

    def rules_on(self, env: str) -> Rules:
        return rules_of(env, {name: value for name, value in self.settings.items() if name in RULE_NAMES})

    @property
    def uses_train(self) -> bool:
        """Whether `train` runs it, which a generator does by itself. This imports a user's code."""
        return self.algo in ALGORITHMS or is_algorithm(imported(self.algo))

    @property
    def offline(self) -> bool:
        return self.uses_train and is_offline(settings_class(self.algo))

    @property
    def run_settings(self) -> dict[str, Any]:
        """What `make_settings` takes."""
        return {"algo": self.algo} | {key: value for key, value in self.settings.items() if key != "callback"}

    @property
    def device(self) -> str:
        """The device that it trains on. A generator has one only if its settings name it."""
        return (
            make_settings(self.run_settings).device if self.uses_train else str(self.settings.get("device"))
        )

    @property
    def needs_teacher(self) -> bool:
        return self.offline and self.settings.get("dataset") is None

    def trains_like(self, other: "Entry") -> bool:
        return (self.algo, self.hyperparameters) == (other.algo, other.hyperparameters)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Its settings without the device, the callback and validation, which change no result."""
        left_out = ("callback", "device", *VALIDATION)
        return {key: value for key, value in self.settings.items() if key not in left_out}


def evident_privileges(algo: str, settings: dict[str, Any]) -> tuple[str, ...]:
    """Return the privileged information that the settings show. A model to start from is a teacher."""
    taught = algo == "bc" or settings.get("init") or settings.get("dataset")
    peeks = settings.get("critic") == "privileged"
    return ("teacher",) * bool(taught) + ("unseen cards",) * bool(peeks)


def code_of(entry: Entry) -> list[str]:
    """Return the names that its runs may have to import."""
    if not entry.uses_train:
        return [entry.algo]
    return [entry.algo, make_settings(entry.run_settings).policy, entry.settings.get("callback") or ""]


def files_of(entry: Entry) -> list[str]:
    """Return the files that its settings name for a user's code to read, such as a generator's weights."""
    if not any(map(names_code, code_of(entry)[:2])):
        return []
    read_by_train = inputs_of(entry)
    others = {key: value for key, value in entry.settings.items() if key not in read_by_train}
    return list(named_files(others, POLICY_FILE))


def inputs_of(entry: Entry) -> dict[str, Path]:
    """Return the settings that name a file or a folder, which a run on another machine needs a copy of."""
    inputs = {}
    if entry.uses_train and entry.settings.get("init") not in (None, "pretrained"):
        inputs["init"] = policy_file(str(entry.settings["init"])).absolute()
    if entry.offline and not entry.needs_teacher:
        from spider_agents.offline.examples import Dataset

        inputs["dataset"] = Dataset(str(entry.settings["dataset"])).data.absolute()
    return inputs
