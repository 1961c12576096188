"""The replay buffer keeps the latest of self-play: samples to learn from, and forecasts to calibrate on."""

import hashlib
import zlib

import numpy as np

from spider_agents.players.search.calibration import fit_calibration
from spider_gym.kernels import GAME
from spider_gym.support import Array

_FORECASTS = 200_000  # This many forecasts, one for each plan, cover about 4,000 games.
# States are stored as the engine's bytes, so the key includes a hash of their layout. A release with another
# layout starts with an empty buffer.
_PREFIX = "lessons." + hashlib.sha256(repr(GAME.descr).encode()).hexdigest()[:12]


class _Ring:
    """A ring buffer keeps the latest rows of some named columns."""

    def __init__(self, prefix: str, **columns: Array) -> None:
        self.columns, self.total = columns, np.zeros(1, np.int64)
        self.size = len(next(iter(columns.values())))
        self._stored = {
            f"{prefix}.{name}": array for name, array in (columns | {"total": self.total}).items()
        }

    def __len__(self) -> int:
        return min(int(self.total[0]), self.size)

    def add(self, *rows: Array) -> None:
        at = (self.total + np.arange(len(rows[0]))) % self.size
        for column, new in zip(self.columns.values(), rows, strict=True):
            column[at] = new
        self.total += len(at)

    def state(self) -> dict[str, Array]:
        """Return the filled rows for a checkpoint. They are compressed, since states are mostly zeros."""
        used = {key: array[: max(len(self), 1)] for key, array in self._stored.items()}
        return {key: np.frombuffer(zlib.compress(array.data, 1), np.uint8) for key, array in used.items()}

    def restore(self, arrays: dict[str, Array]) -> None:
        for key in self._stored.keys() & arrays.keys():
            content = np.frombuffer(zlib.decompress(arrays[key].data), np.uint8)
            self._stored[key].reshape(-1).view(np.uint8)[: len(content)] = content


class ReplayBuffer:
    def __init__(self, size: int) -> None:
        states = np.zeros((size, GAME.itemsize), np.uint8)  # NumPy copies bytes much faster than structs.
        # The prefixes and the columns' names are keys in checkpoints.
        self._samples = _Ring(
            _PREFIX, tables=states, chances=np.zeros(size, "f4"), costs=np.zeros(size, "f4")
        )
        values, packets, won, luck = (np.zeros(_FORECASTS, kind) for kind in ("f4", "u1", "?", "f4"))
        self._forecasts = _Ring("forecasts", values=values, packets=packets, won=won, luck=luck)

    def __len__(self) -> int:
        return len(self._samples)

    def add(self, states: Array, targets: Array, won: bool) -> None:
        """Add one game's states, uint8[n, GAME.itemsize], and their targets, TARGET[n]."""
        self._samples.add(states, targets["win_probability"], targets["cost"])
        at = np.flatnonzero(targets["forecast"])
        packets = np.unpackbits(states.view(GAME)["stock"][at].view(np.uint8), 1).sum(1)
        self._forecasts.add(targets["forecast"][at], packets, np.array(won), targets["luck"][at])

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Array, Array, Array]:
        """Return a random batch of states, with their target win probabilities and costs."""
        total, capacity = int(self._samples.total[0]), self._samples.size
        # Early on, the older half of the games comes from a much weaker player, so it is skipped.
        at = rng.integers(max(total - capacity, total // 2), total, size) % capacity
        states, win_probabilities, costs = (column[at] for column in self._samples.columns.values())
        return states.view(GAME).ravel(), win_probabilities, costs

    def calibration(self) -> Array:
        """Fit a calibration to the stored forecasts, with the outcomes corrected for luck."""
        columns, count = self._forecasts.columns.values(), len(self._forecasts)
        values, packets, won, luck = (column[:count] for column in columns)
        return fit_calibration(values, packets, won - luck)

    def state(self) -> dict[str, Array]:
        return self._samples.state() | self._forecasts.state()

    def restore(self, arrays: dict[str, Array]) -> None:
        self._samples.restore(arrays)
        self._forecasts.restore(arrays)
