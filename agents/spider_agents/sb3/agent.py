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
    """Return the agent, with the rules, the masks and the normalisation that the model learned with.

    If those masks are unknown, it gets pruned ones, which hold no kind of move that it never saw in training.
    """
    name, policy = type(model).__name__, model.policy
    kinds = [kind for kind in OBSERVATIONS if model.observation_space.shape == observation_space(kind).shape]
    if not kinds or model.action_space != Discrete(ACTIONS):
        raise ValueError(f"this {name} learned on other observations or actions than an env's. {_INSTEAD}")
    has_q_values = hasattr(policy, "q_net")
    if hasattr(policy, "lstm_actor") or not (has_q_values or hasattr(policy, "get_distribution")):
        raise ValueError(f"this {name} is recurrent, or gives neither logits nor Q-values. {_INSTEAD}")
    known = _rules_and_prune(model)
    rules, prune = known or (Rules(), True)
    stored = Model(_Scores(policy, _normalizer(model)), name, None, rules, prune, has_q_values, kinds[0])
    return ModelAgent(stored) if known else _WithoutEnv(stored)


def _rules_and_prune(model: Any) -> tuple[Rules, bool] | None:
    """Return those of the model's env, or else of the run that exported it, if it has not learned since."""
    envs, run = model.get_env(), getattr(model, "spider_run", None)
    if envs is not None and envs.has_attr("_rules_and_prune"):
        return envs.get_attr("_rules_and_prune", 0)[0]
    return (Rules(**run["rules"]), run["prune"]) if run and run["steps"] == model.num_timesteps else None


def _normalizer(model: Any) -> Any:
    """Return the function that normalised its observations, if any. Refuse a model that has lost that."""
    envs, name = model.get_vec_normalize_env(), type(model).__name__
    # SB3 saves both, the second only under VecNormalize. Loading with an env drops the first.
    latest, original = model._last_obs, model._last_original_obs  # noqa: SLF001
    if envs and envs.norm_obs:
        lost = original is not None and envs.obs_rms.count < 1
    elif latest is not None:
        lost = not is_raw(torch.as_tensor(latest))
    else:  # DQN keeps the second in any case, so there it tells nothing.
        lost = original is not None and not envs and not hasattr(model, "replay_buffer")
    if lost:
        raise ValueError(
            f"this {name} learned on normalised or scaled observations, or under VecNormalize. Load it with "
            f"env=VecNormalize.load(...). For any other wrapper: {_INSTEAD}"
        )
    return envs.normalize_obs if envs and envs.norm_obs else None
