"""The latest of self-play: tables with their targets to learn from, and forecasts to calibrate on."""

import hashlib
import zlib

import numpy as np

from spider_agents.players.search.calibration import fit_calibration
from spider_gym.kernels import GAME
from spider_gym.support import Array

_FORECASTS = 200_000  # of plans: those of some 4,000 games
# Tables are stored as the engine's bytes. A release with another layout fills a new buffer instead.
_PREFIX = "lessons." + hashlib.sha256(repr(GAME.descr).encode()).hexdigest()[:12]


class _Ring:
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
        """Compressed, since tables are mostly zeros."""
        used = {key: array[: max(len(self), 1)] for key, array in self._stored.items()}
        return {key: np.frombuffer(zlib.compress(array.data, 1), np.uint8) for key, array in used.items()}

    def restore(self, arrays: dict[str, Array]) -> None:
        for key in self._stored.keys() & arrays.keys():
            content = np.frombuffer(zlib.decompress(arrays[key].data), np.uint8)
            self._stored[key].reshape(-1).view(np.uint8)[: len(content)] = content


class ReplayBuffer:
    def __init__(self, size: int) -> None:
        tables = np.zeros((size, GAME.itemsize), np.uint8)  # NumPy copies bytes much faster than structs
        self._lessons = _Ring(
            _PREFIX, tables=tables, chances=np.zeros(size, "f4"), costs=np.zeros(size, "f4")
        )
        values, packets, won, luck = (np.zeros(_FORECASTS, kind) for kind in ("f4", "u1", "?", "f4"))
        self._forecasts = _Ring("forecasts", values=values, packets=packets, won=won, luck=luck)

    def __len__(self) -> int:
        return len(self._lessons)

    def add(self, tables: Array, targets: Array, won: bool) -> None:
        """One game's. tables: uint8[n, GAME.itemsize]; targets: TARGET[n]"""
        self._lessons.add(tables, targets["win_probability"], targets["cost"])
        at = np.flatnonzero(targets["forecast"])
        packets = np.unpackbits(tables.view(GAME)["stock"][at].view(np.uint8), 1).sum(1)
        self._forecasts.add(targets["forecast"][at], packets, np.array(won), targets["luck"][at])

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Array, Array, Array]:
        """Tables, win probabilities and costs."""
        total, memory = int(self._lessons.total[0]), self._lessons.size
        # Early on, the older half of the games is of a much weaker player.
        at = rng.integers(max(total - memory, total // 2), total, size) % memory
        tables, win_probabilities, costs = (column[at] for column in self._lessons.columns.values())
        return tables.view(GAME).ravel(), win_probabilities, costs

    def calibration(self) -> Array:
        columns, count = self._forecasts.columns.values(), len(self._forecasts)
        values, packets, won, luck = (column[:count] for column in columns)
        return fit_calibration(values, packets, won - luck)

    def state(self) -> dict[str, Array]:
        return self._lessons.state() | self._forecasts.state()

    def restore(self, arrays: dict[str, Array]) -> None:
        self._lessons.restore(arrays)
        self._forecasts.restore(arrays)
