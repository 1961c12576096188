"""A stand-in for a GPU. Its tensors lie on the CPU, but mix with neither NumPy nor other tensors."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu:7")
_MAY_MIX = ("copy_", "_has_compatible_shallow_copy_type", "__set__", "is_set_to")


def _is_there(tensor):
    return getattr(tensor.untyped_storage(), "there", False)


class StandIn(TorchFunctionMode):
    calls = 0  # on its tensors

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        leaves = tree_leaves(
            (args[:1] if name in ("__getitem__", "index_put", "index_put_") else args, kwargs)
        )
        tensors = [
            each for each in leaves if isinstance(each, Tensor) and not torch.nn.parameter.is_lazy(each)
        ]
        there = any(map(_is_there, tensors))
        self.calls += there
        if there and name == "__get__" and function.__self__.__name__ == "device":
            return DEVICE
        if there and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("NumPy cannot read a tensor of another device")
        if there and name not in _MAY_MIX and any(each.dim() and not _is_there(each) for each in tensors):
            raise RuntimeError(f"{name} got tensors of two devices")
        if there and name == "as_tensor" and kwargs == {"device": DEVICE}:
            return args[0]  # The real one sees a tensor of the CPU, and would copy it.
        result = function(*args, **kwargs)
        asked = [str(each) for each in leaves if isinstance(each, torch.device | str) and "cpu" in str(each)]
        if (asked or name == "cpu") and isinstance(result, Tensor):
            there = asked == [str(DEVICE)]
            result = result if _is_there(result) == there else result.clone()
        for each in tree_leaves(result) if name not in _MAY_MIX else ():
            if there and isinstance(each, Tensor):
                each.untyped_storage().there = True
        return result
