"""Matrix-free Stokes under a Schur fieldsplit. The velocity block is assembled and offloaded, and
multigrid is given the rigid-body modes.

python stokes.py -pc_offload_view
"""

import firedrake as fd

mesh = fd.UnitSquareMesh(16, 16)
velocities = fd.VectorFunctionSpace(mesh, "CG", 2)
space = velocities * fd.FunctionSpace(mesh, "CG", 1)
x, y = fd.SpatialCoordinate(mesh)
exact = fd.as_vector([y * (1 - y), 0])  # Poiseuille flow, which these elements hold exactly

(u, p), (v, q) = fd.TrialFunctions(space), fd.TestFunctions(space)
strain = 2 * fd.inner(fd.sym(fd.grad(u)), fd.sym(fd.grad(v)))
stokes = (strain - p * fd.div(v) - q * fd.div(u)) * fd.dx

rigid_modes = fd.VectorSpaceBasis(
    [fd.Function(velocities).interpolate(fd.as_vector(mode)) for mode in ([1, 0], [0, 1], [-y, x])]
)
rigid_modes.orthonormalize()
constants = fd.VectorSpaceBasis(constant=True, comm=mesh.comm)

solution = fd.Function(space)
fd.solve(
    stokes == fd.inner(fd.Constant((0, 0)), v) * fd.dx,
    solution,
    bcs=fd.DirichletBC(space.sub(0), exact, "on_boundary"),
    nullspace=fd.MixedVectorSpaceBasis(space, [space.sub(0), constants]),
    near_nullspace=fd.MixedVectorSpaceBasis(space, [rigid_modes, space.sub(1)]),
    solver_parameters={
        "mat_type": "matfree",
        "ksp_type": "fgmres",
        "ksp_rtol": 1e-11,
        "pc_type": "fieldsplit",
        "pc_fieldsplit_type": "schur",
        "pc_fieldsplit_schur_fact_type": "lower",
        "fieldsplit_0": {
            "ksp_type": "cg",
            "ksp_rtol": 1e-4,
            "pc_type": "python",
            "pc_python_type": "gpuyard.firedrake.AssembledPC",
            "assembled_pc_offload": "try",
            "assembled_pc_type": "gamg",
        },
        "fieldsplit_1": {
            "ksp_type": "preonly",
            "pc_type": "python",
            "pc_python_type": "firedrake.MassInvPC",
            "Mp_pc_type": "jacobi",
        },
    },
)
fd.PETSc.Sys.Print(f"error {fd.errornorm(exact, solution.subfunctions[0]):.1e}")
