"""Our networks as a policy for sb3-contrib's MaskablePPO."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from spider_agents.models import WIDTHS
from spider_agents.models.any_network import build_network, dense_scores
from spider_agents.models.categorical import MaskedCategorical
from spider_agents.models.raw_observations import check_raw, is_raw, kind_of
from spider_agents.models.relational import Relational
from spider_agents.sb3.masks import legal_actions
from spider_agents.support.own_code import built_in_or_own
from spider_gym.kernels import ACTIONS, OBSERVATIONS, observation_space
from spider_gym.support import Array

_DTYPES = {"int32": torch.int32, "uint8": torch.uint8}
_NO_MASKS = (
    "SpiderPolicy got no action_masks, and cannot work the legal actions out from these observations: "
    'normalised ones do not show them, and "cards" does not show whether an undo can be paid for. Pass '
    "action_masks, and take evaluate_policy and MaskableEvalCallback from sb3_contrib.common.maskable"
)


def _masks_of(observations: Tensor) -> tuple[Array, bool]:
    """Return masks that allow every action that may be legal, and whether they allow no other."""
    if not (kind := kind_of(observations)) or not is_raw(observations):
        return np.ones((len(observations), ACTIONS), np.bool_), False
    masks, certain = legal_actions(observations.detach().float().numpy(force=True), kind)
    return masks, bool(certain.all())


class SpiderPolicy(MaskableActorCriticPolicy):
    """`MaskablePPO(SpiderPolicy, env)`, on observations as the env gives them: do not normalise them.

    `network` is a built-in network's name, or "module:Class", which gets `network_kwargs`.
    `predict` without `action_masks` works the legal actions out from the observation. With `q_values`, it is
    the policy of an exported DQN, and `predict` is always greedy.
    """

    __module__ = "spider_agents"
    _q_values = False
    _kind: Any
    _network_kwargs: dict[str, Any] | None = None

    def __init__(
        self,
        *args: Any,
        network: str | nn.Module = "structured",
        width: int | None = None,
        network_kwargs: dict[str, Any] | None = None,
        q_values: bool = False,
        **kwargs: Any,
    ) -> None:
        # In a dict, or torch would take a ready network for a layer, before it is set up for any.
        vars(self)["_kind"] = (
            network if isinstance(network, nn.Module) else built_in_or_own("network", network, WIDTHS)
        )
        self._width, self._network_kwargs = width, network_kwargs
        self._q_values = self._q_values or q_values
        kwargs.setdefault("optimizer_kwargs", {"eps": 1e-5, "fused": True})
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        if isinstance(self._kind, nn.Module):
            self.network = self._kind
        else:
            kinds = (kind for kind in OBSERVATIONS if self.observation_space == observation_space(kind))
            observation = next(kinds, "features")
            self.network = build_network(self._kind, self._width, observation, self._network_kwargs)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
        if self._q_values:  # SB3's DQN looks for both. As a layer, `q_net` would be stored a second time.
            self.q_net_target = deepcopy(self.network).requires_grad_(False)
            vars(self)["q_net"] = self.network

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"network": self._kind, "width": self._width, "network_kwargs": self._network_kwargs}
        return super()._get_constructor_parameters() | own | {"q_values": self._q_values}

    def _check(self, observations: Tensor) -> None:
        if torch.jit.is_tracing() or torch.compiler.is_exporting():
            raise RuntimeError(
                "SpiderPolicy cannot be traced or exported, since it reads observations outside torch: "
                "export its `network`, which takes the masks too"
            )
        if isinstance(self.network, Relational) or self.observation_space.dtype != np.float32:
            check_raw(observations)

    def _scores(self, observations: Any, masks: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Return the masked scores, the values [n, 1], and the masks as a tensor."""
        self._check(observations)
        if masks is None:  # MaskablePPO learns with `use_masking=False`
            masks = np.ones((len(observations), ACTIONS), np.bool_)
        masks = torch.as_tensor(masks, device=observations.device).reshape(-1, ACTIONS).bool()
        observations = observations.to(_DTYPES.get(str(self.observation_space.dtype), torch.float32))
        scores, values = dense_scores(self.network, observations, masks)
        return scores, values[:, None], masks

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores, values, masks = self._scores(obs, action_masks)
        policy = MaskedCategorical(scores, masks)
        actions = policy.mode if deterministic else policy.sample()
        return actions, values, policy.log_prob(actions)

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores, values, masks = self._scores(obs, action_masks)
        policy = MaskedCategorical(scores, masks)
        return values, policy.log_prob(actions.long()), policy.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        if action_masks is None:
            self._check(obs)
            action_masks, certain = _masks_of(obs)
            if not certain:
                raise ValueError(_NO_MASKS)
        return self.action_dist.proba_distribution(action_logits=self._scores(obs, action_masks)[0])

    def _predict(self, observation: Any, deterministic: bool = False, action_masks: Any = None) -> Tensor:
        return super()._predict(observation, deterministic or self._q_values, action_masks)

    def predict_values(self, obs: Any) -> Tensor:
        """Return the values. SB3 gives no masks here, and with none legal a built-in network is quick."""
        built_in = self._kind in WIDTHS
        return self._scores(obs, np.zeros((len(obs), ACTIONS)) if built_in else _masks_of(obs)[0])[1]


class QPolicy(SpiderPolicy):
    """The `model.zip` of a DQN of version 0.2.0 or before names this class."""

    _q_values = True
