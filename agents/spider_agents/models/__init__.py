"""Networks, the model file and the shipped policies. This module itself needs no torch."""

from pathlib import Path

from spider_gym.support.files import PathLike, user_path

POLICY_FILE = "policy.safetensors"
WIDTHS = {"structured": 64, "afterstate": 128, "relational": 32, "mlp": 256}  # each network's default
MAX_WIDTH = 4096


def policy_file(path: PathLike) -> Path:
    """The file that holds the model at `path`."""
    path = user_path(path)
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if path.suffix == ".zip" and path.is_file():
        raise ValueError(f"loading {path} would run the code in it: name its run's folder or {POLICY_FILE}")
    if path.is_dir() and not (path / POLICY_FILE).is_file():
        raise ValueError(f"{path} holds no trained model: it has no {POLICY_FILE}")
    return path / POLICY_FILE if path.is_dir() else path
