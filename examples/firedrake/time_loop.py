"""Nonlinear diffusion. Each Newton step changes the matrix, and only its values are uploaded.

python time_loop.py -pc_offload_view
"""

from typing import Any

import firedrake as fd

mesh = fd.UnitSquareMesh(48, 48)
space = fd.FunctionSpace(mesh, "CG", 1)
x, y = fd.SpatialCoordinate(mesh)


def evolve(parameters: dict[str, Any]) -> Any:
    u = fd.Function(space).interpolate(fd.sin(fd.pi * x) * fd.sin(fd.pi * y))
    earlier, v = fd.Function(space), fd.TestFunction(space)
    residual = ((u - earlier) / 0.01 * v + (1 + u**2) * fd.inner(fd.grad(u), fd.grad(v))) * fd.dx
    solver = fd.NonlinearVariationalSolver(
        fd.NonlinearVariationalProblem(residual, u, fd.DirichletBC(space, 0, "on_boundary")),
        solver_parameters={"snes_rtol": 1e-11, **parameters},
    )
    for _ in range(5):
        earlier.assign(u)
        solver.solve()
    return u


offloaded = evolve(
    {
        "ksp_type": "fgmres",
        "ksp_rtol": 1e-9,
        "pc_type": "python",
        "pc_python_type": "gpuyard.firedrake.OffloadPC",
    }
)
direct = evolve({"ksp_type": "preonly", "pc_type": "lu"})
fd.PETSc.Sys.Print(f"error {fd.errornorm(direct, offloaded):.1e}")
