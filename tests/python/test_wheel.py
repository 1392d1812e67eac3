"""Builds the repaired wheel, and uses it and the companion in an environment with nothing else."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

USE = """
import time, gpuyard, nixl, rixl._api, nixl_rocm._utils as raw
agent = nixl.nixl_agent("a")
first, second = raw.malloc_passthru(64), raw.malloc_passthru(64)
raw.ba_buf(first, 64)
sides = [agent.register_memory([(at, 64, 0, "")], "DRAM").trim() for at in (first, second)]
print(agent.transfer(agent.initialize_xfer("WRITE", *sides, "a")))
raw.verify_transfer(first, second, 64)
before = time.process_time()
time.sleep(1)
assert time.process_time() - before < 0.5, "an idle agent spins"
with gpuyard.clocks.ClockLock(lock="never") as lock:
    print(gpuyard.inventory()["schema"], lock.host["cpu"]["count"] > 0)
"""


def test_wheel(tmp_path):
    def run(*command, timeout=300):
        return subprocess.check_output(command, env=CLEAN, cwd=tmp_path, text=True, timeout=timeout)

    wheel = run(os.path.abspath("scripts/build-wheel"), tmp_path, timeout=None).strip()
    names = zipfile.ZipFile(wheel).namelist()
    assert "manylinux_2_34" in wheel
    for needed in ("libexec/gpuyard-helper", "libexec/gpuyard-guardian", "_native.pyi", "py.typed"):
        assert f"gpuyard/{needed}" in names
    for unwanted in ("libuc", "libmpi", "libcuda", "libamdhip", "libOpenCL", "libpetsc", "libgrpc"):
        assert not [name for name in names if unwanted in name]

    shutil.copytree("python/companion", tmp_path / "companion")
    pip = "-m", "pip", "--quiet", "--disable-pip-version-check"
    run(sys.executable, *pip, "wheel", "--no-deps", "--no-build-isolation", "./companion")
    run(sys.executable, "-m", "venv", "new")
    run("new/bin/python", *pip, "install", "--no-index", "--find-links", ".", "gpuyard-nixl")
    assert run("new/bin/python", "-c", USE).split() == ["DONE", "1", "True"]
    solved = run("new/bin/gpuyard", "solve", "poisson:10", "--device", "cpu", "--json")
    assert json.loads(solved)["converged"]
