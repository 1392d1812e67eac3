"""Runs in Firedrake's own interpreter, with the CPU device in a GPU's place."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(sys.executable).parent
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
    "OMP_NUM_THREADS": "1",
    "OMPI_CC": "gcc",
    "OMPI_CXX": "g++",
}
MPIRUN = [PROGRAMS / "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n"]

POISSON = """
import sys, json, firedrake as fd
mesh = fd.UnitSquareMesh(16, 16)
space = fd.FunctionSpace(mesh, "CG", 1)
u, v, solution = fd.TrialFunction(space), fd.TestFunction(space), fd.Function(space)
fd.solve(fd.inner(fd.grad(u), fd.grad(v)) * fd.dx == fd.Constant(0) * v * fd.dx, solution,
         bcs=fd.DirichletBC(space, 1, "on_boundary"), options_prefix="",
         solver_parameters={"ksp_type": "cg", "ksp_rtol": 1e-11, "pc_type": "python"})
print("error", abs(solution.dat.data - 1).max())
"""


def run(tmp_path, *arguments, ranks=1):
    ledger = tmp_path / "ledger.json"
    done = subprocess.run(
        [*MPIRUN, str(ranks), sys.executable, *arguments, "-pc_offload_ledger", ledger],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=500,
    )
    error = re.search(r"^error (\S+)", done.stdout, re.MULTILINE)
    done.is_right = done.returncode == 0 and float(error[1]) < 1e-8
    done.ledger = json.loads(ledger.read_text()) if ledger.exists() else None
    return done


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("example", ["poisson", "time_loop", "stokes"])
def test_examples(example, ranks, tmp_path):
    flags = "-pc_offload_device", "cpu", "-pc_offload_mode", "always"
    done = run(tmp_path, f"examples/firedrake/{example}.py", *flags, ranks=ranks)
    assert done.is_right, done.stdout + done.stderr
    assert done.ledger["offloaded"]
    assert done.ledger["device_flop_share"] > 0.8
    updates = done.ledger["matrix_uploads"] - 1
    assert done.ledger["value_updates"] == updates
    assert (updates > 5) == (example == "time_loop")


@pytest.mark.parametrize(
    ("flags", "offloaded", "message"),
    [
        ("AssembledPC -mat_type matfree", None, ""),
        ("AssembledPC -assembled_pc_offload always -assembled_pc_type jacobi", True, ""),
        ("AssembledPC -assembled_pc_offload try -assembled_pc_type sor", False, "falls back"),
        (
            "OffloadPC -offload_pc_type python -offload_pc_python_type firedrake.AssembledPC",
            False,
            "",
        ),
        ("AssembledPC -assembled_pc_offload always -assembled_pc_type sor", "fails", "'sor'"),
        ("AssembledPC -assembled_pc_offload maybe", "fails", "never, try or always"),
        ("OffloadPC -offload_pc_type sor -pc_offload_min_share 0.5", "fails", "share of the flops"),
    ],
)
def test_modes(flags, offloaded, message, tmp_path):
    (tmp_path / "poisson.py").write_text(POISSON)
    chosen = f"-pc_offload_device cpu -pc_python_type gpuyard.firedrake.{flags}"
    done = run(tmp_path, tmp_path / "poisson.py", *chosen.split())
    assert done.is_right == (offloaded != "fails"), done.stdout + done.stderr
    assert message in done.stdout + done.stderr
    if done.is_right:
        assert (done.ledger and done.ledger["offloaded"]) == offloaded
