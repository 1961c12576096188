"""A Minari dataset, read as examples to imitate: what the player saw, might do, did, and went on to earn."""

import hashlib
import json
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import minari
import numpy as np
import torch
from minari.storage import get_dataset_path

from spider_agents.models.packing import packed
from spider_agents.offline import dataset_checksum
from spider_agents.support.folders import hdf5_advice
from spider_agents.variants import rules_of
from spider_gym import RULES, TEST_DEALS
from spider_gym.kernels import ACTIONS, OBSERVATIONS, RULE_NAMES, observation_space
from spider_gym.support import Array
from spider_gym.support.checks import flag, one_of
from spider_gym.support.files import notify, user_path

FORMAT, FORMAT_KEY = 1, "spider_gym_format"


def _packed(name: str, values: Array) -> Array:
    return packed(name, torch.from_numpy(values)).numpy()


@cache
def _example_type(observation: str) -> np.dtype:
    row = _packed("observations", observation_space(observation).high[None])[0]
    columns = [("observations", row.dtype, row.shape), ("masks", "u1", -(-ACTIONS // 8))]
    return np.dtype([*columns, ("actions", "i2"), ("returns", "f4")])


def _data_folder(name: str) -> Path:
    """Return the folder with a dataset's files. A folder comes before an id of the same name."""
    folder = user_path(name)
    for data in (folder / "data", folder):
        if (data / "metadata.json").is_file():
            return data
    if (get_dataset_path(name) / "data/metadata.json").is_file():
        return get_dataset_path(name) / "data"
    missing = f"{name} is no Minari dataset, as a folder or as an id in {get_dataset_path()}"
    if known := list(minari.list_local_datasets()):
        try:
            one_of("dataset", name, known)
        except ValueError as error:
            raise ValueError(f"{missing}:{str(error).rpartition(':')[2]}") from None
    raise ValueError(missing)


class Dataset:
    """Any Minari dataset of our envs with `action_mask` among its infos."""

    def __init__(self, name: str) -> None:
        self.name, self.data = name, _data_folder(name)
        with self._reading():
            self._metadata = metadata = json.loads((self.data / "metadata.json").read_bytes())
            spec = json.loads(metadata["env_spec"])
            keywords, self.env = spec["kwargs"], spec["id"]
            if metadata.get(FORMAT_KEY, FORMAT) > FORMAT:
                raise ValueError(f"it has format {metadata[FORMAT_KEY]}, which needs a newer spider-gym")
            if self.env not in RULES:
                raise ValueError(f"it holds games of {self.env}")
            if keywords.get("reveal"):
                raise ValueError("its observations reveal the unseen cards, which no policy may learn from")
            self.observation = one_of("observation", keywords.get("observation", "features"), OBSERVATIONS)
            # Without its spaces, Minari would import whatever module the dataset names.
            if not {"observation_space", "action_space", "dataset_id"} <= metadata.keys():
                raise ValueError("its metadata is incomplete")
            self.rules = rules_of(self.env, {name: keywords[name] for name in RULE_NAMES if name in keywords})
            self.prune = flag("prune", keywords.get("prune", False))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (AssertionError, AttributeError, LookupError, OSError, RuntimeError, TypeError) as error:
            if advice := hdf5_advice(error):
                raise OSError(f"cannot read the dataset {self.name}{advice}") from None
            raise ValueError(f"the dataset {self.name} is damaged: {error!r}") from None
        except ValueError as error:
            raise ValueError(f"cannot learn from the dataset {self.name}: {error}") from None

    def checksum(self) -> str:
        """Return the checksum of the dataset as it is now."""
        with self._reading():
            return dataset_checksum.checksum(self.data, self._metadata)

    def _check_unchanged(self, found: str) -> None:
        """Check the stored checksum. Datasets from Minari's own tools and from version 0.1.0 have none."""
        stored = self._metadata.get(dataset_checksum.KEY)
        if stored is None or stored["sha256"] == found:
            return
        if (added := self._metadata["total_episodes"] - stored["episodes"]) <= 0:
            raise ValueError(
                "it is damaged, or was changed: its checksum does not match. If you changed it on purpose, "
                f"remove {dataset_checksum.KEY} from its metadata.json"
            )
        notify(f"{self.name} has gained {added:,} episodes, so its checksum no longer applies")

    def examples(self, gamma: float) -> Iterator[Array]:
        """Yield the examples of one episode at a time, without its illegal actions."""
        found = self.checksum()
        with self._reading():
            self._check_unchanged(found)
            dataset = minari.MinariDataset(self.data)
            # A few at a time, because HDF5's cache grows for as long as its file is open.
            for start in range(0, len(dataset), 20):
                ids = dataset.episode_indices[start : start + 20]
                abouts = list(dataset.storage.get_episode_metadata(ids))
                for episode, about in zip(dataset.iterate_episodes(ids), abouts, strict=True):
                    _check_no_test_deal(episode, about)
                    yield _examples(episode, self.observation, gamma)
        if self.checksum() != found:
            raise ValueError(f"the dataset {self.name} changed while it was read")


def _check_no_test_deal(episode: minari.EpisodeData, about: dict[str, Any]) -> None:
    """Minari's collector keeps the deal among the infos, and `make_dataset` among the reset's options."""
    for holder in (episode.infos, about.get("options")):
        for deal in np.ravel((holder or {}).get("deal", -1))[:1].tolist():
            if int(deal) in TEST_DEALS:
                raise ValueError(
                    f"episode {episode.id} is of test deal {deal}, which no policy may learn from. "
                    "Record training deals: an env draws those by itself, and deals=N keeps to the first N"
                )


def _examples(episode: minari.EpisodeData, kind: str, gamma: float) -> Array:
    if "action_mask" not in (episode.infos or {}):
        raise ValueError("its infos have no action_mask. Minari's DataCollector needs record_infos=True")
    actions, observations, masks = episode.actions, episode.observations, episode.infos["action_mask"]
    size, high = len(actions), observation_space(kind).high
    if np.shape(observations) != (size + 1, len(high)) or masks.shape != (size + 1, ACTIONS):
        raise ValueError(f"episode {episode.id} does not hold the env's own observations and masks")
    # The networks' kernels index with these numbers, unchecked.
    in_bounds = ((observations >= 0) & (observations <= high)).all() and np.isin(
        actions, range(ACTIONS)
    ).all()
    if not in_bounds or not np.isfinite(episode.rewards).all():
        raise ValueError(f"episode {episode.id} holds numbers that no game gives")
    examples = np.empty(size, _example_type(kind))
    examples["observations"] = _packed("observations", observations[:-1].astype(high.dtype))
    examples["masks"], examples["actions"] = _packed("masks", masks[:-1]), actions
    rewards = episode.rewards[::-1].tolist()
    examples["returns"][::-1] = list(accumulate(rewards, lambda later, reward: reward + gamma * later))
    return examples[masks[np.arange(size), actions] != 0]


class Examples:
    """A dataset's examples in a temporary file: Minari reads only whole episodes, and they may be many."""

    def __init__(self, dataset: Dataset, gamma: float) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._type, self._count, digest = _example_type(dataset.observation), 0, hashlib.sha256()
        for examples in dataset.examples(gamma):
            try:
                examples.tofile(self._file)
            except OSError as error:
                raise OSError(f"cannot copy {dataset.name} to {tempfile.gettempdir()}: {error}") from None
            digest.update(examples.tobytes())
            self._count += len(examples)
        if not self._count:
            raise ValueError(f"the dataset {dataset.name} holds no legal move to learn from")
        self.digest = digest.digest()

    def __len__(self) -> int:
        return self._count

    def read(self, indexes: Array) -> Array:
        parts = []
        for index in indexes.tolist():
            self._file.seek(index * self._type.itemsize)
            parts.append(self._file.read(self._type.itemsize))
        return np.frombuffer(b"".join(parts), self._type)
