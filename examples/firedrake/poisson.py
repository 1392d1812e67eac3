"""Poisson's equation, with the whole linear solve on a GPU.

python poisson.py -pc_offload_view
python poisson.py -pc_offload_view -pc_offload_device cpu    # where there is no GPU
"""

import firedrake as fd

mesh = fd.UnitSquareMesh(64, 64)
space = fd.FunctionSpace(mesh, "CG", 1)
x, y = fd.SpatialCoordinate(mesh)
exact = fd.Function(space).interpolate(1 + 2 * x + 3 * y)

u, v = fd.TrialFunction(space), fd.TestFunction(space)
solution = fd.Function(space)
fd.solve(
    fd.inner(fd.grad(u), fd.grad(v)) * fd.dx == fd.inner(fd.Constant(0), v) * fd.dx,
    solution,
    bcs=fd.DirichletBC(space, exact, "on_boundary"),
    solver_parameters={
        "ksp_type": "preonly",
        "pc_type": "python",
        "pc_python_type": "gpuyard.firedrake.OffloadPC",  # in place of firedrake.OffloadPC
        "offload": {
            "pc_type": "ksp",
            "ksp": {"ksp_type": "cg", "ksp_rtol": 1e-12, "pc_type": "gamg"},
        },
    },
)
fd.PETSc.Sys.Print(f"error {fd.errornorm(exact, solution):.1e}")
