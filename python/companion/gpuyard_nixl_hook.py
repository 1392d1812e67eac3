"""Lets the modules beside this one win over an installed NIXL.

In one directory, Python prefers the package nixl/ to the module nixl.py. So gpuyard_nixl.pth has
every interpreter import this as it starts, and it must stay quick: it imports nothing of gpuyard.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder

_HERE = os.path.dirname(os.path.abspath(__file__))


def _is_turned_off() -> bool:
    return os.environ.get("GPUYARD_NIXL", "").strip().lower() in ("0", "false", "n", "no", "off")


class _Finder:
    def __init__(self) -> None:
        self._has_said_so = False

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in ("nixl", "rixl", "nixl_rocm"):
            return None
        if not _is_turned_off():
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, os.path.join(_HERE, f"{name}.py"))
        if not self._has_said_so:
            self._has_said_so = True
            print("gpuyard: NIXL itself is in use, because of GPUYARD_NIXL", file=sys.stderr)
        return None

    def find_distributions(self, context: "DistributionFinder.Context") -> "Iterable[Distribution]":
        """vLLM checks the version of the first distribution that provides `nixl`."""
        if _is_turned_off() or context.name is not None or context.path is not sys.path:
            return ()
        from importlib.metadata import distributions

        return distributions(name="gpuyard-nixl", path=[_HERE])


sys.meta_path.insert(0, _Finder())
