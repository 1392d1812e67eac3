"""NIXL's Python API on gpuyard's transfer library. docs/transfer-from-nixl.md is the guide."""

import sys
from typing import Any

from .._errors import Error
from . import _api, _bindings, _utils, logging
from ._api import *  # noqa: F403

NAMES = ("nixl", "rixl", "nixl_rocm")


def __getattr__(name: str) -> Any:
    """NIXL's top level also has the names of its other modules."""
    for module in (_bindings, _utils, logging, _api):
        if not name.startswith("_") and hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def install() -> None:
    """Makes `nixl`, `rixl` and `nixl_rocm` mean this package, in this process.

    Raises Error if one of the real ones has been imported already.
    """
    for name in NAMES:
        if sys.modules.get(f"{name}._api", _api) is not _api:
            raise Error(
                f"the real {name} has been imported; call gpuyard.nixl.install() before that"
            )
    for name in NAMES:
        sys.modules[name] = sys.modules[__name__]
        for module in (_api, _bindings, _utils, logging):
            sys.modules[f"{name}.{module.__name__.rpartition('.')[2]}"] = module
