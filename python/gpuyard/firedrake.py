"""Firedrake preconditioners that offload to an AMD or NVIDIA GPU, with no GPU build of PETSc."""

from __future__ import annotations

from typing import Any

import firedrake
from firedrake import dmhooks
from firedrake.petsc import PETSc

from . import petsc
from ._errors import InputError

__all__ = ["AssembledPC", "OffloadPC"]


def _make_offload_pc(outer: Any, prefix: str, operators: tuple[Any, Any]) -> Any:
    """It reads its options when it is set up. setFromOptions() would read the prefix's pc_type."""
    petsc.register()
    inner = PETSc.PC().create(comm=outer.comm)
    inner.incrementTabLevel(1, parent=outer)
    inner.setOptionsPrefix(prefix)
    inner.setType("offload")
    inner.setDM(outer.getDM())
    inner.setOperators(*operators)
    return inner


class _TellsOfSolves:
    """The plugin takes its tolerance from the outer solver, and checks the result after it."""

    pc: Any

    def preSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        if self.pc.getType() == "offload":
            petsc._call("PCPreSolve", self.pc.handle, ksp.handle)

    def postSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        if self.pc.getType() == "offload":
            petsc._call("PCPostSolve", self.pc.handle, ksp.handle)


class OffloadPC(_TellsOfSolves, firedrake.PCBase):  # type: ignore[misc]
    """Takes the place of firedrake.OffloadPC, with the same `offload_` options."""

    def initialize(self, pc: Any) -> None:
        self._context = dmhooks.get_appctx(pc.getDM())
        self.pc = _make_offload_pc(pc, pc.getOptionsPrefix() or "", pc.getOperators())
        with dmhooks.add_hooks(pc.getDM(), self, appctx=self._context, save=False):
            self.pc.setUp()

    def update(self, pc: Any) -> None:
        self.pc.setOperators(*pc.getOperators())  # the next application uploads what has changed

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        with dmhooks.add_hooks(pc.getDM(), self, appctx=self._context):
            self.pc.apply(x, y)

    def applyTranspose(self, pc: Any, x: Any, y: Any) -> None:
        with dmhooks.add_hooks(pc.getDM(), self, appctx=self._context):
            self.pc.applyTranspose(x, y)

    def view(self, pc: Any, viewer: Any = None) -> None:
        super().view(pc, viewer)
        if hasattr(self, "pc"):
            self.pc.view(viewer)


class AssembledPC(_TellsOfSolves, firedrake.AssembledPC):  # type: ignore[misc]
    """Firedrake's, and `assembled_pc_offload`: never (the default), try or always.

    The other `assembled_` options keep their meaning, and describe the solver on the device.
    """

    def initialize(self, pc: Any) -> None:
        prefix = (pc.getOptionsPrefix() or "") + self._prefix
        options = PETSc.Options(prefix)
        mode = options.getString("pc_offload", "never").lower()
        if mode not in ("never", "try", "always"):
            raise InputError(f"{prefix}pc_offload is {mode!r}, and must be never, try or always")
        super().initialize(pc)
        if mode == "never":
            return
        given = options.getAll()
        inner = {
            f"offload_{name}": value
            for name, value in given.items()
            if not name.startswith(("pc_offload", "offload_", "mat_type", "sub_mat_type"))
        }
        self._added = {"pc_offload_mode": mode, **inner}
        self._added = {name: value for name, value in self._added.items() if name not in given}
        self._options = options
        for name, value in self._added.items():
            options[name] = value
            options.hasName(name)  # or PETSc would report it as unused
        on_host, self.pc = self.pc, _make_offload_pc(pc, prefix, self.pc.getOperators())
        on_host.destroy()
        with dmhooks.add_hooks(pc.getDM(), self, appctx=self._ctx_ref, save=False):
            self.pc.setUp()

    def destroy(self, pc: Any) -> None:
        for name in getattr(self, "_added", ()):
            self._options.delValue(name)
        super().destroy(pc)
