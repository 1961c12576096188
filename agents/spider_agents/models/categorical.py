"""A categorical distribution that computes on the legal actions alone."""

import numpy as np
import torch
from torch import Tensor


def _true_indices(masks: Tensor) -> Tensor:
    if masks.device == torch.device("cpu"):  # NumPy finds them several times as fast.
        return torch.as_tensor(np.flatnonzero(masks.numpy(force=True)))
    return masks.flatten().nonzero().flatten()


class MaskedCategorical:
    """The softmax of `logits` [n, 236] over the actions that `masks` allows, for each of n positions.

    It gives what `torch.distributions.Categorical` gives for masked logits, several times as fast: a position
    has some ten legal actions of 236. Each position needs at least one.
    """

    def __init__(self, logits: Tensor, masks: Tensor) -> None:
        if logits.dim() != 2 or logits.shape != masks.shape:
            raise ValueError(
                f"logits and masks must have one shape, [n, actions], not {list(logits.shape)} and "
                f"{list(masks.shape)}"
            )
        # These tensors have an entry for each legal action: its flat index, and its position.
        self._indices, self._shape = _true_indices(masks), logits.shape
        self._rows = self._indices // logits.shape[1]
        logits = logits.flatten().gather(0, self._indices)
        shifted = logits - self._spread(self._max(logits.detach()))
        self._log_probs = shifted - self._spread(self._sum(shifted.exp()).log())

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """Draw an action for each position, by the Gumbel-max trick."""
        device = self._rows.device if generator is None else generator.device
        noise = torch.rand(self._rows.shape, generator=generator, device=device).clamp_(min=1e-20)
        return self._argmax(self._log_probs.detach() - noise.log_().neg_().log_().to(self._rows.device))

    @property
    def mode(self) -> Tensor:
        """The most likely action of each position."""
        return self._argmax(self._log_probs.detach())

    def log_prob(self, actions: Tensor) -> Tensor:
        """Return the log-probability of an action in each position. That of an illegal one is -inf."""
        if actions.shape != self._shape[:1]:
            raise ValueError(f"log_prob takes actions of shape [{self._shape[0]}], not {list(actions.shape)}")
        wanted = actions + torch.arange(0, self._shape.numel(), self._shape[1], device=actions.device)
        at = torch.searchsorted(self._indices, wanted).clamp_(max=len(self._indices) - 1)
        return self._log_probs.gather(0, at).where(self._indices[at] == wanted, -torch.inf)

    def entropy(self) -> Tensor:
        log_probs = self._log_probs.clamp(min=-1e8)  # A logit of -inf would give NaN.
        return -self._sum(log_probs.exp() * log_probs)

    def kl_divergence(self, other: "MaskedCategorical") -> Tensor:
        """Return KL(self, other) for each position. Both must have the same masks."""
        if not self._indices.equal(other._indices):
            raise ValueError("kl_divergence needs two distributions with the same masks")
        return self._sum(self._log_probs.exp() * (self._log_probs - other._log_probs))

    @property
    def probs(self) -> Tensor:
        """The probabilities of all actions, [n, 236]."""
        zeros = self._log_probs.new_zeros(self._shape.numel())
        return zeros.scatter(0, self._indices, self._log_probs.exp()).view(self._shape)

    def _spread(self, by_position: Tensor) -> Tensor:
        return by_position.index_select(0, self._rows)

    def _sum(self, by_action: Tensor) -> Tensor:
        return by_action.new_zeros(self._shape[0]).scatter_add_(0, self._rows, by_action)

    def _max(self, by_action: Tensor) -> Tensor:
        zeros = by_action.new_zeros(self._shape[0])
        return zeros.scatter_reduce_(0, self._rows, by_action, "amax", include_self=False)

    def _argmax(self, scores: Tensor) -> Tensor:
        is_best = scores == self._spread(self._max(scores))
        return self._max(self._indices * is_best) % self._shape[1]
