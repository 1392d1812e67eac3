"""NIXL's Python API on gpuyard's transfer library. docs/transfer-from-nixl.md is the guide."""

from typing import Any

from . import _api, _bindings, _utils, logging
from ._api import *  # noqa: F403
from ._switch import NAMES as NAMES
from ._switch import install as install


def __getattr__(name: str) -> Any:
    """NIXL's top level also has the names of its other modules."""
    for module in (_bindings, _utils, logging, _api):
        if not name.startswith("_") and hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
