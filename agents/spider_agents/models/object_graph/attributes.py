"""What a user's network holds beside its `state_dict`, such as a normaliser's count, for its model file."""

from itertools import chain
from typing import Any

import torch
from torch import nn

from spider_agents.models.devices import device_of
from spider_agents.models.object_graph.graph import Graph
from spider_agents.models.object_graph.names import Names
from spider_agents.models.object_graph.restoring import restore
from spider_gym.support import Array

_OF_TORCH = {*vars(nn.Module()), "_compiled_call_impl"}


def changed_attributes(network: nn.Module, fresh: nn.Module, name: str) -> dict[str, Array]:
    """Return the attributes in which a network differs from a fresh one, as arrays under `name`.

    Raises:
        ValueError: if a layer was replaced, or a changed attribute cannot be stored.
    """
    layers, fresh_layers = _layers(network), _layers(fresh)
    for path, layer in layers.items():
        if type(layer).__name__ != type(fresh_layers.get(path)).__name__:
            raise ValueError(
                f"{path} holds a {type(layer).__name__} that the constructor does not put there, so a saved "
                "model would play otherwise. Make each layer in the constructor, and switch by an attribute"
            )
    now, at_first = _attributes(network), _attributes(fresh)
    baseline, fresh_baseline = _baseline(network), _baseline(fresh)
    changed = {
        path: value
        for path, value in now.items()
        if path not in at_first or baseline.content_of(value) != fresh_baseline.content_of(at_first[path])
    }
    return baseline.stored(changed, name, "a model file") if changed else {}


@torch.no_grad()
def restore_attributes(network: nn.Module, arrays: dict[str, Array], name: str) -> None:
    """Give a fresh network the attributes that `changed_attributes` has stored."""
    layers = _layers(network)
    for path, value in restore(arrays, name, _baseline(network)).items():
        layer, _, attribute = path.rpartition(".")
        buffers = layers[layer]._buffers  # noqa: SLF001
        (buffers if attribute in buffers else vars(layers[layer]))[attribute] = value


def _layers(network: nn.Module) -> dict[str, nn.Module]:
    """Return the modules by their paths, with those that `torch.compile` wraps in place of the wrappers."""
    modules = network.named_modules(prefix="network")
    return {path.replace("._orig_mod", ""): module for path, module in modules}


def _attributes(network: nn.Module) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for path, layer in _layers(network).items():
        unsaved = {name: getattr(layer, name) for name in sorted(layer._non_persistent_buffers_set)}  # noqa: SLF001
        left_out = _OF_TORCH.union(getattr(layer, "transient", ()))
        attributes |= {
            f"{path}.{name}": each for name, each in (vars(layer) | unsaved).items() if name not in left_out
        }
    return attributes


def _baseline(network: nn.Module) -> Graph:
    """Return a graph of the layers and weights alone, to which an attribute may refer."""
    weights = network.state_dict(prefix="network.", keep_vars=True)
    owned = dict(
        chain(_layers(network).items(), ((k.replace("._orig_mod", ""), v) for k, v in weights.items()))
    )
    return Graph({}, owned, Names([type(network)]), device_of(network))
