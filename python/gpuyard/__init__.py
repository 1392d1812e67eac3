"""GPU nodes from bare to proven. docs/python.md is the guide."""

from __future__ import annotations

from ._errors import Error, InputError, NotConverged, NotRegistered, PeerLost, Timeout, Unavailable
from ._native import version as __version__
from ._node import doctor, inventory
from ._solve import Solution, Solver, solve

__all__ = [
    "Error",
    "InputError",
    "NotConverged",
    "NotRegistered",
    "PeerLost",
    "Solution",
    "Solver",
    "Timeout",
    "Unavailable",
    "__version__",
    "doctor",
    "inventory",
    "solve",
]


def __getattr__(name: str) -> object:
    """Imports a part when it is first used, since some need PETSc or Firedrake."""
    if name not in ("clocks", "firedrake", "nixl", "petsc", "transfer"):
        raise AttributeError(f"module 'gpuyard' has no attribute {name!r}")
    from importlib import import_module

    return import_module(f"gpuyard.{name}")
