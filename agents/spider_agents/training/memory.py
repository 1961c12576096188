"""Estimating the memory that a run takes at its peak, to refuse settings that cannot fit."""

from typing import Any

from spider_agents.algorithms import built_in_base
from spider_agents.algorithms.settings import is_offline
from spider_agents.models import WIDTHS
from spider_gym.kernels import batch_bytes, observation_space
from spider_gym.support.memory import check_memory

# These are measured, in bytes.
_LIBRARIES = 500_000_000
_WEIGHT = 40  # with its gradient, Adam's moments, and their copies in a checkpoint and in model.zip
_FEATURES = 10_000  # those of one position, which are twice as large for "cards"
_REPLAYED_STEP = {"features": 2500, "cards": 7000, "compact": 1400}  # with two copies for a checkpoint


def peak_memory(settings: Any) -> dict[str, int]:
    """Return the bytes of each part, by the settings that it grows with. A user's own parts are not known."""
    width, copies = settings.width if settings.policy in WIDTHS else 0, 1 + settings.privileged
    weights, example = 2 * width**2 + 620 * width, 3000 + 20 * width  # An example includes its gradients.
    if settings.policy in ("structured", "relational"):
        weights, example = 7 * width**2 + 224 * width, 6000 + 190 * width
    elif settings.policy == "afterstate":
        weights, example = 9 * width**2 + 550 * width, 6000 + 600 * width
    parts = {"width": _WEIGHT * weights}
    example = (example + 25_000 * (settings.observation == "cards")) * copies
    if not is_offline(settings):
        parts["num_envs"] = (
            batch_bytes(settings.num_envs, settings.observation) + settings.num_envs * example // 2
        )

    on_cards = (settings.policy, settings.observation) == ("afterstate", "cards")
    keeps_features = (
        2 if on_cards else settings.policy in ("structured", "afterstate") and settings.device != "cpu"
    )
    step = 500 + 2 * copies * observation_space(settings.observation).high.nbytes + _FEATURES * keeps_features
    base = built_in_base(settings.algo)
    if base in ("ppo", "a2c"):  # The steps exist twice while they are joined, and A2C's batch has them all.
        steps = settings.num_envs * settings.rollout_steps
        parts["num_envs or rollout_steps"] = steps * (2 * step + example * (base == "a2c"))
    if base in ("ppo", "dqn", "bc"):  # The last two prepare 16 batches at once.
        parts["batch_size"] = settings.batch_size * (example + step * {"ppo": 1, "dqn": 32, "bc": 16}[base])
    if base == "dqn":
        parts["buffer_size"] = settings.buffer_size * _REPLAYED_STEP[settings.observation]
    return parts


def check_fits(*runs: Any) -> None:
    """Raise an error unless runs with these settings fit in memory at once."""
    parts = list(map(peak_memory, runs))
    largest = max((size, name) for each in parts for name, size in each.items())[1]
    total = sum(_LIBRARIES + sum(each.values()) for each in parts)
    if len(runs) > 1:
        check_memory(f"{len(runs)} runs at once", total, f"lower jobs, or {largest}")
    else:
        check_memory("this run", total, f"lower {largest}")
