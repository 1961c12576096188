"""A ring of the latest tables of self-play, with their targets."""

import hashlib
import zlib

import numpy as np

from spider_agents.players.search.calibration import fit_calibration
from spider_agents.players.search.self_play import TARGET
from spider_gym.kernels import GAME
from spider_gym.support import Array

# Tables are stored as the engine's bytes. A release with another layout fills a new buffer instead.
_PREFIX = "lessons." + hashlib.sha256(repr(GAME.descr).encode()).hexdigest()[:12]
_STORED = {"chances": "win_probability", "costs": "cost", "forecasts": "forecast", "won": "won"}


class ReplayBuffer:
    def __init__(self, size: int) -> None:
        self._tables = np.zeros(
            (size, GAME.itemsize), np.uint8
        )  # NumPy copies bytes much faster than structs
        self._columns = {name: np.zeros(size, np.float32) for name in _STORED.values()}
        self._total = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return min(int(self._total[0]), len(self._tables))

    def add(self, tables: Array, targets: Array) -> None:
        """tables: uint8[n, GAME.itemsize]; targets: TARGET[n]"""
        at = (self._total + np.arange(len(targets))) % len(self._tables)
        self._tables[at] = tables
        for name in TARGET.names or ():
            self._columns[name][at] = targets[name]
        self._total += len(targets)

    def sample(self, rng: np.random.Generator, size: int) -> tuple[Array, Array, Array]:
        """Tables, win probabilities and costs."""
        total, memory = int(self._total[0]), len(self._tables)
        # Early on, the older half of the games is of a much weaker player.
        at = rng.integers(max(total - memory, total // 2), total, size) % memory
        return (
            self._tables[at].view(GAME).ravel(),
            self._columns["win_probability"][at],
            self._columns["cost"][at],
        )

    def calibration(self) -> Array:
        at = np.flatnonzero(self._columns["forecast"])
        stocks = self._tables.view(GAME)["stock"][at].view(np.uint8)
        packets = np.unpackbits(stocks, 1).sum(1)
        return fit_calibration(self._columns["forecast"][at], packets, self._columns["won"][at])

    def _arrays(self) -> dict[str, Array]:
        columns = {key: self._columns[name] for key, name in _STORED.items()}
        return {
            f"{_PREFIX}.{key}": array
            for key, array in {**columns, "tables": self._tables, "total": self._total}.items()
        }

    def state(self) -> dict[str, Array]:
        used = max(len(self), 1)
        # Tables are mostly zeros.
        return {
            key: np.frombuffer(zlib.compress(array[:used], 1), np.uint8)
            for key, array in self._arrays().items()
        }

    def restore(self, arrays: dict[str, Array]) -> None:
        for key, array in self._arrays().items():
            content = zlib.decompress(arrays[key].data) if key in arrays else b""
            array.reshape(-1).view(np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)
