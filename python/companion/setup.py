"""pyproject.toml has no way to put a .pth file at the top of site-packages."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHook(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        self.copy_file("gpuyard_nixl.pth", self.build_lib)


setup(cmdclass={"build_py": BuildWithHook})
