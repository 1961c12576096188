"""The base class of every algorithm, built in or not."""

from collections.abc import Mapping
from typing import Any, ClassVar

from spider_agents.algorithms.games import Games
from spider_agents.models.masked_network import MaskedNetwork


class Algorithm:
    """Write `setup` and `update`. The run around them seeds, logs, stores checkpoints and evaluates.

    Attributes:
        settings: the run's settings, with those of `defaults`, as attributes.
        network: the policy to train: `scores, values = self.network(observations, masks)`.
        games: the games to learn from.
        share_done: how much of the budget is spent, from 0 to 1, for schedules.
        steps: the budget spent before this update. The steps of `games` count by themselves; add any others.

    All that you set on `self` goes into each checkpoint, and is put back after `setup` when a run resumes.
    """

    __module__ = "spider_agents"

    defaults: ClassVar[Mapping[str, Any]] = {}  # new settings, and other defaults for the run's own
    transient: ClassVar[tuple[str, ...]] = ()  # attributes to leave out of checkpoints
    uses: ClassVar[tuple[str, ...]] = ()  # "search", "teacher" or "unseen cards": a benchmark lists it apart

    def __init__(self, settings: Any, network: MaskedNetwork, games: Games) -> None:
        self.settings, self.network, self.games = settings, network, games
        self.share_done, self.steps = 0.0, 0

    def setup(self) -> None:
        """Make the optimiser, and whatever else lasts from one update to the next."""

    def update(self) -> Mapping[str, Any] | None:
        """Play some steps and learn from them. Returns numbers for a row of the log."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint needs, beside the network and the games."""
        left_out = ("settings", "network", "games", "share_done", "steps", *self.transient)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
