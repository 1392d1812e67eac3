"""The companion package, installed by pip before and after the real NIXL's own files."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

WHICH = "import nixl._api as api; print(api.nixl_agent.__module__.split('.')[0])"

WORKER = f"""
import multiprocessing, subprocess, sys
def work():
    {WHICH}
if __name__ == "__main__":
    if sys.argv[1:]:
        import gpuyard.nixl
        gpuyard.nixl.install()
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
    subprocess.run([sys.executable, "-c", {WHICH!r}])
"""

# This is the question that vLLM asks.
VERSIONS = """
from importlib.metadata import packages_distributions, version
for name in "nixl", "nixl_rocm", "rixl":
    print(version(packages_distributions()[name][0]))
"""

PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    work = tmp_path_factory.mktemp("wheel")
    shutil.copytree("python/companion", work / "source")
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "--no-build-isolation", "./source"], cwd=work, check=True
    )
    return next(work.glob("*.whl"))


class Environment:
    def __init__(self, directory, wheel, real):
        self.directory, self.wheel, self.real = directory, wheel, real
        self.python = directory / "bin/python"
        subprocess.run([real / "bin/python", "-m", "venv", "--without-pip", directory], check=True)
        self.packages = next(directory.glob("lib/*/site-packages"))

    def pip(self, *arguments):
        subprocess.run([*PIP, "--python", self.python, *arguments], check=True)

    def add_companion(self):
        self.pip("install", "--no-deps", "--no-index", self.wheel)

    def add_nixl(self):
        for path in self.real.glob("lib/*/site-packages/*"):
            if path.name.lstrip(".").startswith(("nixl", "numpy")):
                (self.packages / path.name).symlink_to(path)

    def run(self, *arguments, **variables):
        command = [self.python, *arguments]
        return subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=120
        )

    def output(self, *arguments, **variables):
        done = self.run(*arguments, **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()


@pytest.fixture
def environment(tmp_path, wheel, tool):
    (tmp_path / "worker.py").write_text(WORKER)
    return Environment(tmp_path / "environment", wheel, tool("nixl"))


@pytest.mark.parametrize("order", [("add_nixl", "add_companion"), ("add_companion", "add_nixl")])
def test_it_wins_in_either_order_and_one_variable_turns_it_off(environment, order, tmp_path):
    for step in order:
        getattr(environment, step)()
    ours, theirs = environment.run("-c", WHICH), environment.run("-c", WHICH, GPUYARD_NIXL="0")
    assert (ours.stdout, theirs.stdout) == ("gpuyard\n", "nixl_cu12\n")
    assert len(ours.stderr.splitlines()) == 1
    assert "is in use in place of NIXL 1.5.2" in ours.stderr
    assert "NIXL itself is in use" in theirs.stderr
    assert environment.output(tmp_path / "worker.py") == ["gpuyard"] * 2
    assert (
        environment.output(tmp_path / "worker.py", "install", GPUYARD_NIXL="0") == ["nixl_cu12"] * 2
    )

    # It needs PyTorch for CUDA to load, so it is only found, together with what it imports.
    program = """if True:
        import importlib.util, nixl, nixl_meta_utils
        for name in "nixl_ep", "nixl_ep_cu12":
            print(importlib.util.find_spec(name).origin)"""
    found = [Path(origin).parent.name for origin in environment.output("-c", program)]
    assert found == ["nixl_ep", "nixl_ep_cu12"]


def test_it_reports_the_version_of_the_facade_even_beside_an_old_nixl(environment, tmp_path):
    from gpuyard.nixl._switch import NIXL_VERSION

    environment.add_companion()
    old = tmp_path / "earlier-on-the-path/nixl-0.6.0.dist-info"
    old.mkdir(parents=True)
    (old / "METADATA").write_text("Name: nixl\nVersion: 0.6.0\n")
    (old / "top_level.txt").write_text("nixl\n")
    assert environment.output("-c", VERSIONS, PYTHONPATH=str(old.parent)) == [NIXL_VERSION] * 3

    assert environment.output("-c", "import sys; print('gpuyard' in sys.modules)") == ["False"]
    refusal = environment.run("-c", WHICH, GPUYARD_NIXL="off").stderr
    assert "the real nixl is not installed" in refusal
    environment.pip("uninstall", "--yes", "gpuyard-nixl")
    assert list(environment.directory.rglob("*nixl*")) == []


def test_install_reaches_workers_without_the_companion(environment, tmp_path):
    environment.add_nixl()
    assert environment.output(tmp_path / "worker.py") == ["nixl_cu12"] * 2
    assert environment.output(tmp_path / "worker.py", "install") == ["gpuyard"] * 2


def test_the_facade_has_every_public_name_of_nixl(environment):
    program = """if True:
        import nixl, sys, types
        def show(owner, thing):
            for name in dir(thing):
                value = getattr(thing, name, None)
                home = getattr(value, "__module__", None) or "nixl"
                imported = isinstance(value, types.ModuleType) or "nixl" not in home
                if name[0] != "_" and not (imported and isinstance(thing, types.ModuleType)):
                    print(f"={owner}.{name}")
        agent = nixl.nixl_agent("a", nixl.nixl_agent_config(backends=[]))
        for module in "_api", "_bindings", "_utils", "logging":
            show(module, sys.modules["nixl." + module])
        show("agent", agent), show("lower_agent", agent.agent)
        show("config", nixl.nixl_agent_config()), show("lower_config", nixl.nixlAgentConfig())
    """
    environment.add_nixl()
    environment.add_companion()
    ours, theirs = (
        {word for word in environment.output("-c", program, GPUYARD_NIXL=on) if word[0] == "="}
        for on in "10"
    )
    assert len(theirs) > 100
    assert sorted(theirs - ours) == ["=_api.TYPE_CHECKING", "=logging.LOGGING_CONFIG"]
