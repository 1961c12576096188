"""Our networks as a policy for sb3-contrib's MaskablePPO."""

import warnings
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from spider_agents.models import WIDTHS
from spider_agents.models.any_network import ILLEGAL, build_network, legal_scores
from spider_agents.models.features import COMPACT
from spider_agents.models.networks import BuiltIn, Scores, check_untraced
from spider_agents.support.own_code import built_in_or_own
from spider_gym import layout
from spider_gym.kernels import ACTIONS, OBSERVATIONS, observation_space

_NORMALISED = (
    "SpiderPolicy got observations that no game gives, and will misread them: it decodes them, so they must "
    "not be normalised or scaled. With VecNormalize, pass norm_obs=False"
)
_DTYPES = {"int32": torch.int32, "uint8": torch.uint8}


def _is_raw(observations: Tensor) -> bool:
    """Whether the first holds whole numbers over the features' divisors. The network checks the shape."""
    first = observations[:1].detach().float().cpu().numpy()
    if first.shape[1:] not in (layout.FEATURE_DIVISORS.shape, (COMPACT,)):
        return True
    numbers = first if first.shape[1] == COMPACT else first * layout.FEATURE_DIVISORS
    return bool((np.abs(numbers - np.rint(numbers)) <= 0.01 * numbers).all())


def legal_log_probabilities(out: Scores) -> Tensor:
    """A log-softmax over each game's legal actions: a tenth of the work of one over all 236."""
    size = len(out.values)
    largest = out.scores.new_zeros(size).scatter_reduce_(
        0, out.games, out.scores.detach(), "amax", include_self=False
    )
    shifted = out.scores - largest.index_select(0, out.games)
    return shifted - _sum_by_game(out, shifted.exp()).log().index_select(0, out.games)


def _sum_by_game(out: Scores, terms: Tensor) -> Tensor:
    return terms.new_zeros(len(out.values)).index_add_(0, out.games, terms)


class SpiderPolicy(MaskableActorCriticPolicy):
    """`MaskablePPO(SpiderPolicy, env)`, on observations as the env gives them: do not normalise them.

    `network` is "structured", "mlp", or "module:Class", which gets `network_kwargs`.
    """

    _warned = False
    _kind: Any
    _network_kwargs: dict[str, Any] | None = None

    def __init__(
        self,
        *args: Any,
        network: str | nn.Module = "structured",
        width: int | None = None,
        network_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        # In a dict, or torch would take a ready network for a layer, before it is set up for any.
        vars(self)["_kind"] = (
            network if isinstance(network, nn.Module) else built_in_or_own("network", network, WIDTHS)
        )
        self._width, self._network_kwargs = width, network_kwargs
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

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"network": self._kind, "width": self._width, "network_kwargs": self._network_kwargs}
        return super()._get_constructor_parameters() | own

    def _scores(self, observations: Any, masks: Any) -> Scores:
        check_untraced()
        if self._kind == "structured" and not self._warned and not _is_raw(observations):
            self._warned = True
            warnings.warn(_NORMALISED, stacklevel=2)
        if masks is None:
            masks = np.ones((len(observations), ACTIONS), np.bool_)
        masks = np.asarray(masks.cpu() if isinstance(masks, Tensor) else masks)
        observations = observations.to(_DTYPES.get(str(self.observation_space.dtype), torch.float32))
        return legal_scores(self.network, observations, masks.reshape(-1, ACTIONS) != 0)

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        out = self._scores(obs, action_masks)
        # The largest score, after adding Gumbel noise, is a sample of the softmax.
        noise = 0 if deterministic else -(-torch.rand_like(out.scores).clamp_(min=1e-20).log()).log()
        actions = out._replace(scores=out.scores + noise).best()
        return (
            actions,
            out.values,
            _sum_by_game(out, legal_log_probabilities(out) * (out.actions == actions[out.games])),
        )

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        out = self._scores(obs, action_masks)
        log_probs = legal_log_probabilities(out)
        chosen = _sum_by_game(out, log_probs * (out.actions == actions.index_select(0, out.games)))
        return out.values, chosen, -_sum_by_game(out, log_probs.exp() * log_probs)

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        return self.action_dist.proba_distribution(
            action_logits=self._scores(obs, action_masks).dense(ILLEGAL)
        )

    def predict_values(self, obs: Any) -> Tensor:
        """SB3 gives no masks here. With none legal, a built-in network skips its scores."""
        return self._scores(obs, np.full((len(obs), ACTIONS), not isinstance(self.network, BuiltIn))).values
