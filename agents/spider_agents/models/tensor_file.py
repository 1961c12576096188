"""Safetensors files with a versioned description and a checksum. Reading one runs no code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from spider_gym.support import Array
from spider_gym.support.files import Snapshot, parse_json, write_atomically

# One key only: safetensors writes several in a random order, and equal models should be equal files.
_KEY = "spider_gym"


def _checksum(arrays: Mapping[str, Array], description: Mapping[str, Any] | None) -> str:
    """Return a file's checksum. Without a description, it covers the arrays' bytes alone, as in format 1."""
    layout = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
    digest = hashlib.sha256(
        json.dumps([description, layout], sort_keys=True).encode() if description else b""
    )
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the arrays whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def tensor_bytes(arrays: Mapping[str, Any], description: Mapping[str, Any]) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({**description, "checksum": _checksum(arrays, description)}, sort_keys=True)
    return save(arrays, {_KEY: text})


def write_tensors(path: Path, arrays: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    write_atomically(path, tensor_bytes(arrays, description))


def read_tensors(path: Path | Snapshot, newest_format: int) -> tuple[dict[str, Array], dict[str, Any]]:
    content = path.read_bytes()
    try:
        arrays = load(content)
    except (SafetensorError, KeyError) as error:  # KeyError: a dtype that NumPy lacks
        raise ValueError(f"{path} is damaged, or is no safetensors file: {error}") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    description = parse_json((header.get("__metadata__") or {}).get(_KEY, "{}"), path, newest_format)
    bytes_only = description["format"] == 1 and "checksum" not in description
    stored = description.pop("sha256" if bytes_only else "checksum", None)
    if stored != _checksum(arrays, None if bytes_only else description):
        raise ValueError(f"{path} is damaged, or was changed: its checksum does not match")
    return arrays, description
