"""The search's weights are stored as a NumPy archive without pickle, which the base install can read."""

import json
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from spider_agents.players.search.calibration import IDENTITY
from spider_agents.players.search.networks import LARGE_SHAPES, large_weights
from spider_agents.players.search.small_network import SHAPES
from spider_gym import Rules
from spider_gym.support import Array
from spider_gym.support.files import PathLike, Snapshot, parse_json, user_path, write_atomically

FORMAT = 2  # Format 1 has only the small value network, and no calibration.
SHIPPED = Path(__file__).parent / "weights"


def write_weights(path: PathLike, weights: dict[str, Array], description: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {**weights, "description": json.dumps({"format": FORMAT, **description})}
    archive = BytesIO()
    np.savez(archive, **arrays)
    write_atomically(path, archive.getvalue())


def rules_in(description: dict[str, Any]) -> Rules | None:
    """Return the rules that weights were fitted for, if their description names any."""
    return Rules(**description["rules"]) if "rules" in description else None


@cache
def shipped_weights(name: str) -> dict[str, Array]:
    return read_weights(SHIPPED / f"{name}.npz")[0]


def read_weights(path: PathLike | Snapshot) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a file's weights and its description. Raise ValueError if it is damaged."""
    content = BytesIO((path if isinstance(path, Snapshot) else user_path(path)).read_bytes())
    try:
        # NumPy reads only as much as an array's header asks for, and then misses the archive's checksum.
        if damaged := ZipFile(content).testzip():
            raise ValueError(f"the checksum of {damaged} does not match")
        weights = {name: np.asarray(array) for name, array in np.lib.npyio.NpzFile(content).items()}
    except Exception as error:  # Between them, zipfile and NumPy raise a dozen kinds.
        raise ValueError(f"{path} is damaged, or is no file of search weights: {error}") from None
    description = parse_json(str(weights.pop("description", "{}")), path, FORMAT)
    shapes = SHAPES | (LARGE_SHAPES if large_weights(weights) else {})
    shapes |= {"calibration": IDENTITY.shape} if "calibration" in weights else {}
    for name, shape in shapes.items():
        array = weights.get(name)
        if array is None or array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
            raise ValueError(f"{path} is damaged: it has no finite {name} of the shape {shape}")
    return weights, description
