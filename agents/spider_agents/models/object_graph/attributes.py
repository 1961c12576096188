"""What a user's network holds beside its `state_dict`, such as a normaliser's count, for its model file."""

from typing import Any

from torch import nn

from spider_agents.models.devices import device_of
from spider_agents.models.object_graph.graph import Graph
from spider_agents.models.object_graph.restoring import Restorer
from spider_gym.support import Array

_OF_TORCH = {*vars(nn.Module()), "_compiled_call_impl"}


def changed_attributes(network: nn.Module, fresh: nn.Module, name: str) -> dict[str, Array]:
    """Return the attributes in which a network differs from a fresh one, as arrays under `name`."""
    base, fresh_base, changed = _layers(network), _layers(fresh), {}
    for path, layer in ((k, v) for k, v in base.owned.items() if isinstance(v, nn.Module)):
        if type(layer).__name__ != type(twin := fresh_base.owned.get(path)).__name__:
            raise ValueError(f"{path} holds a {type(layer).__name__}, which the constructor must put there")
        for key in sorted({*vars(layer), *layer._non_persistent_buffers_set} - _OF_TORCH):  # noqa: SLF001
            is_same = _content(getattr(layer, key), base) == _content(getattr(twin, key, ...), fresh_base)
            if not is_same and key not in getattr(layer, "transient", ()):
                changed[f"{path}.{key}"] = getattr(layer, key)
    return base.stored(changed, name, "a model file") if changed else {}


def restore_attributes(network: nn.Module, arrays: dict[str, Array], name: str) -> None:
    for path, value in Restorer(arrays, base := _layers(network)).roots(name).items():
        layer, _, key = path.rpartition(".")
        setattr(base.owned[layer], key, value)


def _layers(network: nn.Module) -> Graph:
    """Return a graph of the layers and their parameters alone, to which an attribute may refer."""
    parts = *network.named_modules(prefix="network"), *network.named_parameters(prefix="network")
    owned = {path.replace("._orig_mod", ""): part for path, part in parts}  # `torch.compile` adds that name.
    return Graph({}, owned, {type(network).__module__.partition(".")[0]}, device_of(network))


def _content(value: Any, base: Graph) -> Any:
    nodes = Graph({"value": [value]}, base.owned, base.packages, base.device).nodes
    return {label: node for label, node in nodes.items() if label not in base.owned}
