"""The env in the forms that other libraries and language models take."""

from spider_gym.support.pickles import export as _export
from spider_gym.wrappers.adapters import (
    MaskInObservation,
    TianshouVectorEnv,
    VectorMaskInObservation,
    _Packing,  # noqa: F401 (pickles of 0.2.0 and before name it here)
    join_deal,
    split_deal,
)
from spider_gym.wrappers.text import TextEnv, ToolEnv

__all__ = [
    "MaskInObservation",
    "TextEnv",
    "TianshouVectorEnv",
    "ToolEnv",
    "VectorMaskInObservation",
    "join_deal",
    "split_deal",
]

_export(__name__)
