"""Playing validation deals while a run trains, so that tuning has a signal."""

from contextlib import nullcontext

import torch

from spider_agents.algorithms.settings import RunSettings
from spider_agents.evaluation.evaluate import evaluate
from spider_agents.models import WIDTHS
from spider_agents.models.model import Model, ModelAgent, rebuilt
from spider_agents.models.seeding import seeded
from spider_gym import VALIDATION_DEALS

SCORE, WIN_RATE = METRICS = ("validation_score", "validation_win_rate")


def validate(model: Model, settings: RunSettings, device: torch.device) -> dict[str, float]:
    """Return the metrics of the model as its file would hold it now.

    A copy plays, because a user's network may change itself in a call, or draw noise.
    """
    design = model.policy, model.width, model.observation, model.policy_kwargs
    with nullcontext() if model.policy in WIDTHS else seeded(0, device):
        agent = ModelAgent(model._replace(network=rebuilt(*design, model.arrays(), "this model").to(device)))
        played = evaluate(agent, settings.final_rules, deals=VALIDATION_DEALS[: settings.validation_games])
    return {SCORE: played.mean_score, WIN_RATE: played.win_rate}
