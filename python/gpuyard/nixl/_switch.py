"""Puts the facade in the place of NIXL, unless GPUYARD_NIXL turns that off."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from logging import INFO

from .. import _native
from .._errors import Error
from . import _api, _bindings, _utils, logging

NAMES = ("nixl", "rixl", "nixl_rocm")
NIXL_VERSION = "1.5.2"
"""The release of NIXL that the facade follows. python/companion carries the same version."""

_STAND_INS = os.path.join(os.path.dirname(__file__), "_stand_ins")


def _is_turned_off() -> bool:
    return os.environ.get("GPUYARD_NIXL", "").strip().lower() in ("0", "false", "n", "no", "off")


def _replace_modules() -> None:
    for name in NAMES:
        if sys.modules.get(f"{name}._api", _api) is not _api:
            raise Error(
                f"the real {name} has been imported; call gpuyard.nixl.install() before that"
            )
    is_news = "nixl._api" not in sys.modules
    for name in NAMES:
        sys.modules[name] = sys.modules["gpuyard.nixl"]
        for module in (_api, _bindings, _utils, logging):
            sys.modules[f"{name}.{module.__name__.rpartition('.')[2]}"] = module
    # The logger writes to standard output, where the program's own results may be expected.
    if is_news and logging.get_logger("gpuyard").isEnabledFor(INFO):
        print(
            f"gpuyard: gpuyard {_native.version} is in use in place of NIXL {NIXL_VERSION}; "
            "GPUYARD_NIXL=0 turns that off",
            file=sys.stderr,
        )


def stand_in(name: str) -> None:
    """The small modules that have NIXL's names call this as they are imported."""
    if not _is_turned_off():
        _replace_modules()
        return
    for directory in sys.path:
        spec = PathFinder.find_spec(name, [directory])
        # The real ones are packages, and the stand-ins are not.
        if spec and spec.loader and spec.submodule_search_locations:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
            return
    raise ModuleNotFoundError(
        f"GPUYARD_NIXL turns gpuyard's facade off, and the real {name} is not installed", name=name
    )


def install() -> None:
    """Makes `nixl`, `rixl` and `nixl_rocm` mean the facade, here and in new child processes.

    Raises Error if one of the real ones has been imported already.
    """
    if _is_turned_off():
        return
    _replace_modules()
    # multiprocessing hands sys.path to its workers, and other children inherit the variable.
    if _STAND_INS not in sys.path:
        sys.path.insert(0, _STAND_INS)
    inherited = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if _STAND_INS not in inherited:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STAND_INS, *inherited])
