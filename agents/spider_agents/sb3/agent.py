"""A model of Stable-Baselines3 as an agent, which plays by the same rule as a trained model of ours."""

from typing import Any

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from spider_agents.models.any_network import ADVANTAGE_SCALE
from spider_agents.models.model import Model, ModelAgent
from spider_agents.models.raw_observations import is_raw
from spider_agents.models.scores import ILLEGAL
from spider_agents.sb3.policy import SpiderPolicy
from spider_gym import Rules
from spider_gym.kernels import ACTIONS, OBSERVATIONS, observation_space

_INSTEAD = "Make an agent of it with spider_agents.from_scores"


class _Scores(nn.Module):
    """A policy of Stable-Baselines3 with the `forward` of our networks."""

    def __init__(self, policy: Any, normalize: Any) -> None:
        super().__init__()
        self.policy, self._normalize = policy, normalize

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        policy = self.policy
        policy.set_training_mode(False)  # as its `predict` does
        if self._normalize:
            observations = torch.as_tensor(self._normalize(observations.numpy(force=True))).to(masks.device)
        if isinstance(policy, SpiderPolicy):
            return policy.network(observations, masks)
        if hasattr(policy, "q_net"):
            q_values = policy.q_net(observations)
            return q_values / ADVANTAGE_SCALE, q_values.where(masks, ILLEGAL).amax(1)
        logits = policy.get_distribution(observations).distribution.logits
        return logits, policy.predict_values(observations).squeeze(1)


class _WithoutEnv(ModelAgent):
    """The agent of a model that was loaded without its env, whose rules are then unknown."""

    _own_rules: Any = None

    def trained_on(self, rules: Rules) -> Rules:
        return rules


def sb3_agent(model: Any) -> ModelAgent:
    """Return the agent, with the masks and the normalisation of the model's env.

    Without an env it gets pruned masks, since they hold no kind of move that it never saw in training.
    """
    name, policy, envs = f"this {type(model).__name__}", model.policy, model.get_env()
    kinds = [kind for kind in OBSERVATIONS if model.observation_space.shape == observation_space(kind).shape]
    if not kinds or model.action_space != Discrete(ACTIONS):
        raise ValueError(f"{name} learned on other observations or actions than an env gives. {_INSTEAD}")
    if hasattr(policy, "lstm_actor") or not (hasattr(policy, "q_net") or hasattr(policy, "get_distribution")):
        raise ValueError(f"{name} is recurrent, or gives neither logits nor Q-values. {_INSTEAD}")
    normalizer = model.get_vec_normalize_env()
    normalize = normalizer.normalize_obs if normalizer and normalizer.norm_obs else None
    latest = model._last_obs  # noqa: SLF001 (SB3 saves it with the model)
    if not normalize and latest is not None and not is_raw(torch.as_tensor(latest)):
        raise ValueError(
            f"{name} learned on normalised or scaled observations. Load it with its VecNormalize as `env`. "
            f"Or else: {_INSTEAD}"
        )
    has_q_values = hasattr(policy, "q_net")
    known = envs is not None and envs.has_attr("_rules_and_prune")
    rules, prune = envs.get_attr("_rules_and_prune", 0)[0] if known else (Rules(), True)
    stored = Model(
        _Scores(policy, normalize), type(model).__name__, None, rules, prune, has_q_values, kinds[0]
    )
    return ModelAgent(stored) if known else _WithoutEnv(stored)
