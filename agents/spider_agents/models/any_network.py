"""Building and calling a network, be it built in or a user's, whose contract is checked."""

import inspect
import math
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spider_agents.models import WIDTHS
from spider_agents.models.card_networks import Afterstate, MlpCards, StructuredCards
from spider_agents.models.categorical import MaskedCategorical
from spider_agents.models.devices import device_of
from spider_agents.models.feature_extractor import Features, cache_features, cached_features
from spider_agents.models.networks import Mlp, Structured
from spider_agents.models.relational import Relational
from spider_agents.models.scores import ILLEGAL, at_least_float32
from spider_agents.models.seeding import seeded
from spider_agents.support.own_code import imported
from spider_gym import TRAINING_DEALS, Game, observe
from spider_gym.kernels import ACTIONS, observation_space

ADVANTAGE_SCALE = 0.1  # Scores then have one size as logits and as advantages, so `init` carries over.

_BUILT_IN = {"structured": Structured, "afterstate": Afterstate, "relational": Relational, "mlp": Mlp}
_FOR_CARDS = {"structured": StructuredCards, "afterstate": Afterstate, "mlp": MlpCards}


class BrokenNetwork(ValueError):
    def __init__(self, kind: type, fault: str) -> None:
        super().__init__(f"{kind.__module__}:{kind.__qualname__} {fault}")

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


def built_in_name(network: Any) -> str | None:
    """Return the name of the built-in network that this one is, or derives from."""
    kinds = (*_BUILT_IN.items(), *_FOR_CARDS.items())
    return next((name for name, kind in kinds if isinstance(network, kind)), None)


def own_class(policy: str, width: int | None, keywords: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the class that `policy` names, and the arguments that follow its observation space."""
    kind = imported(policy)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ValueError(f"{policy} is no network: that is a subclass of torch.nn.Module")
    if width is not None and "width" in keywords:
        raise ValueError("width is given twice: as a setting, and in policy_kwargs")
    arguments = {**keywords, **({} if width is None else {"width": width})}
    try:
        inspect.signature(kind).bind(None, **arguments)
    except TypeError as error:
        raise BrokenNetwork(
            kind, f"must take the observation space, and then policy_kwargs: {error}"
        ) from None
    return kind, arguments


def build_network(
    policy: str, width: int | None, observation: str, keywords: Mapping[str, Any] | None
) -> nn.Module:
    """Return a new network in evaluation mode. This imports a user's class."""
    if policy in WIDTHS:
        built_in = (_FOR_CARDS if observation == "cards" else _BUILT_IN).get(policy)
        if not built_in:
            raise ValueError(f'the {policy} network takes "features" or "compact" observations, not "cards"')
        return built_in(observation_space(observation), width or WIDTHS[policy]).eval()
    kind, arguments = own_class(policy, width, keywords or {})
    with _reporting(kind, "cannot be built"):
        network: nn.Module = kind(observation_space(observation), **arguments)
    network.eval()
    for count in (3, 1):  # so that a fault shows before a run begins
        _try_out(network, observation, count)
    return network


@contextmanager
def _reporting(kind: type, fault: str) -> Iterator[None]:
    try:
        yield
    except (BrokenNetwork, MemoryError):
        raise
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_globals.get("__name__") == kind.__module__]
        place = f" (line {lines[-1]})" if lines else ""
        raise BrokenNetwork(kind, f"{fault}{place}: {type(error).__name__}: {error}") from error


@torch.no_grad()
def _try_out(network: nn.Module, observation: str, count: int) -> Tensor:
    """Return its scores and values in a few positions. This also gives lazy layers their sizes."""
    games = [Game(deal=deal) for deal in TRAINING_DEALS[:count]]
    seen, masks = observe(games, observation), np.array([game.action_mask() for game in games]) != 0
    fault = f"fails on {observation!r} observations, {seen.dtype}{list(seen.shape)}"
    with _reporting(type(network), fault), seeded(0, device_of(network)):  # it may draw noise
        state = [initial_state(network, count)] if is_recurrent(network) else []
        scores, values, *_ = dense_scores(network, seen, masks, *state)
    return torch.column_stack([scores, values]).cpu()


def check_same(network: nn.Module, copy: nn.Module, observation: str) -> None:
    """Check that a copy, built anew and given the network's `state_dict`, computes what it does."""
    modes = {module: module.training for module in network.modules()}
    try:
        first, second = (_try_out(each.eval(), observation, 3) for each in (network, copy))
    finally:
        for module, training in modes.items():
            module.training = training
    if not torch.allclose(
        first, second, rtol=1e-2, atol=1e-2 if device_of(network) != device_of(copy) else 1e-5
    ):
        raise BrokenNetwork(
            type(network),
            "computes something else when it is built again and given its weights: keep random tensors with "
            "register_buffer, and give its arguments as policy_kwargs",
        )


def is_recurrent(network: nn.Module) -> bool:
    return hasattr(network, "initial_state")


def initial_state(network: Any, count: int) -> Tensor:
    if not is_recurrent(network):
        raise BrokenNetwork(type(network), "is not recurrent: that needs a method initial_state(n)")
    state = network.initial_state(count)
    if not isinstance(state, Tensor) or state.shape[:1] != (count,):
        raise BrokenNetwork(type(network), "must return one tensor [n, ...] from initial_state(n)")
    return state.to(device_of(network))


def dense_scores(network: nn.Module, observations: Any, masks: Any, *state: Tensor) -> tuple[Tensor, ...]:
    """Return the masked scores [n, 236], the values [n], and for a recurrent network the next state."""
    legal, scores, values, *following = _call(network, observations, masks, state)
    scores = scores.where(legal, ILLEGAL)
    _check_finite(network, scores, values)
    return scores, values, *following


def legal_policy(network: nn.Module, observations: Any, masks: Any, *state: Tensor) -> tuple[Any, ...]:
    """Return what `dense_scores` does, but a distribution for the scores. It reads only the legal ones."""
    legal, scores, values, *following = _call(network, observations, masks, state)
    policy = MaskedCategorical(scores, legal)
    _check_finite(network, policy._log_probs, values)  # noqa: SLF001 (a member would be public)
    return policy, values, *following


def _call(network: nn.Module, observations: Any, masks: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Return the masks as a tensor, and then the network's answer, whose shapes are checked."""
    device = device_of(network)
    observations, masks = torch.as_tensor(observations, device=device), torch.as_tensor(masks, device=device)
    if masks.shape != (*observations.shape[:1], ACTIONS):
        raise ValueError(
            f"a network takes a batch: observations [n, ...] and masks [n, {ACTIONS}], "
            f"not {list(observations.shape)} and {list(masks.shape)}"
        )
    legal = masks.bool()
    if is_recurrent(network) and not state:
        raise BrokenNetwork(
            type(network), "is recurrent, so call it with a state, first that of initial_state(n)"
        )
    inputs = observations.clone(), legal.clone()  # A network may change them in place.
    if features := cached_features(observations, masks):
        inputs = cache_features(*inputs, Features(*(each.clone() for each in features))), inputs[1]
    answer = network(*inputs, *state)
    _check_shapes(network, answer, [legal.shape, legal.shape[:1], *(each.shape for each in state)])
    return legal, at_least_float32(answer[0]), at_least_float32(answer[1]), *answer[2:]


def _check_finite(network: nn.Module, scores: Tensor, values: Tensor) -> None:
    for part, numbers in (("a legal action's score", scores), ("a value", values)):
        if not (torch.compiler.is_exporting() or math.isfinite(numbers.detach().sum())):
            raise BrokenNetwork(type(network), f"returned NaN or infinity as {part}: has training diverged?")


def _check_shapes(network: nn.Module, answer: Any, shapes: list[torch.Size]) -> None:
    def describe(part: Any) -> str:
        return str(list(part.shape)) if isinstance(part, Tensor) else f"a {type(part).__name__}"

    parts = answer if isinstance(answer, tuple | list) else [answer]
    if [part.shape if isinstance(part, Tensor) else None for part in parts] != shapes:
        wanted = zip(("scores", "values", "state"), shapes, strict=False)
        raise BrokenNetwork(
            type(network),
            f"must return ({', '.join(f'{name} {list(shape)}' for name, shape in wanted)}) for a batch of "
            f"{shapes[1][0]}, but returned ({', '.join(map(describe, parts))})",
        )


def q_values(scores: Tensor, values: Tensor) -> Tensor:
    """Read scores [n, actions] as the advantages of a duelling head: the best action is worth the value."""
    return values[:, None] + ADVANTAGE_SCALE * (scores - scores.max(1, keepdim=True).values)
