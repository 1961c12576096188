"""Writes a Minari dataset in a hidden draft, which gets its name only when it is whole."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import NAMESPACE_METADATA_FILENAME
from minari.storage import get_dataset_path

import spider_gym
from spider_agents.offline import dataset_checksum
from spider_agents.offline.examples import FORMAT, FORMAT_KEY
from spider_agents.support.folders import hdf5_advice, holding
from spider_agents.support.stopping import uninterrupted
from spider_gym import Outcome
from spider_gym.support.files import PathLike, notify, user_path, write_atomically

# Minari's own form, without its empty namespaces.
_ID = re.compile(r"(?:[-\w]{2,}/)*[-\w]+-v\d+")
_EPISODE_BYTES = 100_000  # more than HDF5 needs beside the data
_FILLER = os.urandom(2**18)  # zeros take no room on a disk that compresses


class Writer:
    def __init__(self, folder: Path, draft: Path, env: gymnasium.Env) -> None:
        self.folder, self._env = folder, env
        self._endings: Counter[str] = Counter()
        self._scores = self._written = 0
        self.whole_episodes = 0  # none, while a write is under way or after it has failed
        self._storage = MinariStorage.new(draft, env.observation_space, env.action_space, env.spec)

    def add(self, games: Iterable[tuple[int, bytes]]) -> None:
        """Append games to the dataset. Each is given as the seed of its `reset` and its actions."""
        with uninterrupted():
            self.whole_episodes = 0
            self._add(games)
            self.whole_episodes = self._written

    def _add(self, games: Iterable[tuple[int, bytes]]) -> None:
        episodes, endings = [], []
        for seed, actions in games:
            if not actions:  # Minari cannot hold an episode without a step
                self._endings["resigned at once"] += 1
                continue
            episodes.append(_episode(self._env, seed, actions))
            infos = episodes[-1].infos or {}
            outcome = Outcome(infos["outcome"][-1])
            endings.append({"ending": outcome.name.lower() if outcome else "resigned"})
            self._endings[endings[-1]["ending"]] += 1
            self._scores += int(infos["score"][-1])
        try:
            _check_room(self._storage.data_path / "main_data.hdf5", episodes)
            self._storage.update_episodes(episodes)
            self._storage.update_episode_metadata(endings, range(self._written, self._written + len(endings)))
        except (OSError, RuntimeError) as error:  # HDF5 raises either
            raise OSError(f"cannot write {self.folder}: {error}{hdf5_advice(error)}") from None
        self._written += len(episodes)

    def finish(self, metadata: dict[str, Any]) -> None:
        if not self._written:
            raise ValueError("the agent resigned every game before its first move: there is nothing to write")
        results = {"endings": dict(self._endings), "mean_score": self._scores / self._endings.total()}
        versions = {"minari_version": minari.__version__, FORMAT_KEY: FORMAT}
        needs = {"requirements": [f"spider-gym>={spider_gym.__version__}"]}
        self._storage.update_metadata(metadata | results | versions | needs)
        data = self._storage.data_path
        found = dataset_checksum.checksum(data, json.loads((data / "metadata.json").read_bytes()))
        self._storage.update_metadata({dataset_checksum.KEY: {"sha256": found, "episodes": self._written}})
        for path in data.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _check_room(path: Path, episodes: list[EpisodeBuffer]) -> None:
    """Check that the file can grow by more than it needs: HDF5 can crash the process on a full disk."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        room = sum(_EPISODE_BYTES + 3 * np.asarray(episode.observations).nbytes for episode in episodes)
        try:
            while file.tell() < size + room:
                file.write(_FILLER)
        finally:
            file.truncate(size)


def _episode(env: gymnasium.Env, seed: int, actions: bytes) -> EpisodeBuffer:
    observation, info = env.reset(seed=seed)
    observations, rewards, terminations, truncations, infos = zip(*map(env.step, actions), strict=True)
    # The env has no action for resigning. The game has not ended, so the episode is marked as truncated.
    truncations = (*truncations[:-1], not terminations[-1])
    columns: dict[str, Any] = {
        "observations": np.array([observation, *observations]),
        "actions": np.array(list(actions)),
        "rewards": np.array(rewards),
        "terminations": np.array(terminations),
        "truncations": np.array(truncations),
        # A deal's number gives its unseen cards away, so it stays out of what learners read.
        "infos": {key: np.array([each[key] for each in (info, *infos)]) for key in info if key != "deal"},
    }
    return EpisodeBuffer(seed=seed, options={"deal": info["deal"]}, **columns)


@contextmanager
def new_dataset(
    root: PathLike | None, dataset_id: str, env: gymnasium.Env, about: dict[str, Any], force: bool
) -> Iterator[Writer]:
    if not isinstance(dataset_id, str) or not _ID.fullmatch(dataset_id):
        raise ValueError(f"a dataset's id reads like mine-v0 or spider/light/search-v0, not {dataset_id!r}")
    root = get_dataset_path() if root is None else user_path(root)
    folder = root / dataset_id
    _check_free(folder, force)
    draft = folder.absolute().with_name(f".{folder.name}.draft")  # Minari cannot write to a relative path
    with holding(folder.with_name(f".{folder.name}.lock"), f"{folder} is being written by another process"):
        _clear(draft, folder)  # what a kill left
        _check_free(folder, force)
        draft.mkdir()
        try:
            writer = Writer(folder, draft / "data", env)
            try:
                yield writer
                _check_free(folder, force)
            except BaseException:
                if writer.whole_episodes:
                    kept = _spare_id(root, dataset_id)
                    _publish(writer, draft, root, kept, about)
                    notify(f"the {writer.whole_episodes:,} finished episodes are kept as {root / kept}")
                raise
            _publish(writer, draft, root, dataset_id, about)
        finally:
            _clear(draft, folder)


def _clear(draft: Path, folder: Path) -> None:
    """Remove the draft. If it was to replace a dataset and did not get there, that one comes back."""
    if (draft / "replaced").exists() and not (folder / "data").exists():
        (draft / "replaced").rename(folder / "data")
    for path in (draft / "replaced").glob("*"):
        # Minari's Arrow formats have a numbered folder for each episode.
        if not ((folder / "data" / path.name).exists() or path.name.isdigit()):
            path.rename(folder / "data" / path.name)
    shutil.rmtree(draft, ignore_errors=True)


def _spare_id(root: Path, dataset_id: str) -> str:
    ids = (f"{dataset_id.rpartition('-v')[0]}-kept-v{version}" for version in count())
    return next(each for each in ids if not (root / each).exists())


def _check_free(folder: Path, force: bool) -> None:
    if (folder / "data/metadata.json").is_file():
        if not force:
            raise ValueError(f"{folder} already holds a dataset: choose another id, or pass --force")
    elif folder.is_file() or any(folder.glob("*")):
        raise ValueError(f"{folder} exists, and is no dataset: choose another id")


def _publish(writer: Writer, draft: Path, root: Path, dataset_id: str, about: dict[str, Any]) -> None:
    """Move the draft into place. Files that a user keeps beside the dataset, or in its `data`, stay."""
    with uninterrupted():
        writer.finish({"dataset_id": dataset_id, **about})
        for namespace in Path(dataset_id).parents[:-1]:
            if not (path := root / namespace / NAMESPACE_METADATA_FILENAME).exists():
                write_atomically(path, "{}")
        data = root / dataset_id / "data"
        data.parent.mkdir(exist_ok=True)
        if data.exists():
            data.rename(draft / "replaced")
        (draft / "data").rename(data)
