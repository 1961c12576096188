"""The memory that a training run takes at its peak, from measurements. Importing this needs no torch."""

from spider_agents.learning.settings import Settings
from spider_gym.batch import batch_bytes
from spider_gym.memory import check_memory

_LIBRARIES = 500_000_000
_ROLLOUT_STEP = 3000  # SB3 keeps observation and mask as floats, and copies them to shuffle them
_REPLAYED_STEP = 2500  # 840, and two copies while a checkpoint is written
_WEIGHT = 40  # with its gradient, Adam's moments, and their copies in a checkpoint and in model.zip


def run_bytes(settings: Settings) -> dict[str, int]:
    """By the settings that each part grows with."""
    width, algo = settings.width or 0, settings.algo
    structured = settings.policy == "structured"
    weights = 7 * width**2 + 224 * width if structured else 2 * width**2 + 620 * width
    example = 6000 + 190 * width if structured else 3000 + 20 * width  # in a batch, with its gradients
    parts = {"width": _WEIGHT * weights}
    if algo != "bc":
        parts["num_envs"] = batch_bytes(settings.num_envs) + settings.num_envs * example // 2
    if algo in ("ppo", "a2c"):
        parts["num_envs or rollout_steps"] = settings.rollout_size * (
            _ROLLOUT_STEP + example * (algo == "a2c")
        )
    if algo != "a2c":
        parts["batch_size"] = settings.batch_size * example
    if algo == "dqn":
        parts["buffer_size"] = settings.buffer_size * _REPLAYED_STEP
    return parts


def check_run_fits(*runs: Settings) -> None:
    """That these runs fit in memory at once."""
    parts = [run_bytes(run) for run in runs]
    largest = max((size, name) for each in parts for name, size in each.items())[1]
    total = sum(_LIBRARIES + sum(each.values()) for each in parts)
    if len(runs) > 1:
        check_memory(f"{len(runs)} runs at once", total, f"lower jobs, or {largest}")
    else:
        check_memory("this run", total, f"lower {largest}")
