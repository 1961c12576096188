"""The policies that ship with the package: one for each id."""

from functools import cache
from pathlib import Path
from typing import Any

from spider_agents.models.model import Model, ModelAgent
from spider_agents.players.agent import BatchedAgent, BatchPolicy, reduced
from spider_agents.players.scored import Appraisal
from spider_agents.variants import weights_name
from spider_gym import Rules, View


def shipped_policy(rules: Rules) -> Path:
    return Path(__file__).parent / f"{weights_name(rules)}.safetensors"


@cache
def _load(path: Path) -> Model:
    return Model.load(path)


class PretrainedAgent(BatchedAgent):
    """Plays the shipped policy for the rules of each view, with no search."""

    def __init__(self) -> None:
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("pretrained", vars(self))

    def trained_on(self, rules: Rules) -> Rules:
        return _load(shipped_policy(rules)).rules

    def reset(self) -> None:
        self._players: dict[Rules, ModelAgent] = {}

    def act(self, view: View) -> int | None:
        return self._player(view.rules).act(view)

    def batch_policy(self, rules: Rules, count: int) -> BatchPolicy:
        return ModelAgent(_load(shipped_policy(rules))).batch_policy(rules, count)

    def appraise(self, view: View) -> Appraisal:
        return self._player(view.rules).appraise(view)

    def _player(self, rules: Rules) -> ModelAgent:
        if rules not in self._players:
            self._players[rules] = ModelAgent(_load(shipped_policy(rules)))
        return self._players[rules]
