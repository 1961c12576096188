"""The checksum in a dataset's metadata."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

KEY = "spider_gym_checksum"
# The id, the description and the authors are left out, since Minari and its users change those at will.
_COVERED = (
    *("env_spec", "observation_space", "action_space", "total_episodes", "total_steps"),
    *("algorithm_name", "endings", "mean_score"),
)


def checksum(data: Path, metadata: Mapping[str, Any]) -> str:
    """Return a hash of the episode files in a dataset's `data` folder, and of the metadata about them."""
    digest = hashlib.sha256(json.dumps([metadata.get(key) for key in _COVERED], sort_keys=True).encode())
    for path in sorted(path for kind in ("hdf5", "arrow", "parquet") for path in data.rglob(f"[!.]*.{kind}")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
