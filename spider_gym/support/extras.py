"""Optional dependencies, and how to get them."""

from importlib.util import find_spec

_TRAIN = ("torch", "stable_baselines3", "sb3_contrib", "safetensors", "tensorboard", "matplotlib", "filelock")
_MODULES = {
    "train": _TRAIN,
    "benchmark": (*_TRAIN, "scipy"),
    "offline": (*_TRAIN, "minari", "h5py", "PIL"),
    "jax": ("jax",),
    "ray": ("ray",),
    "render": ("pygame", "PIL"),
}


class MissingExtra(ImportError):
    pass


def require(extra: str, purpose: str) -> None:
    """Raise `MissingExtra` unless an extra is installed. Nothing is imported, since torch loads slowly."""
    missing = [module for module in _MODULES[extra] if find_spec(module) is None]
    if missing:
        raise MissingExtra(
            f"{purpose} needs spider-gym[{extra}] ({', '.join(missing)} not found). "
            f"In the project's folder, run: pip install '.[{extra}]'"
        )
