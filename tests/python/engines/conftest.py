"""These suites run in the environment of install.sh, and in a network namespace of their own."""

import subprocess
import time
from pathlib import Path

import pytest


class FarHost:
    """Another network namespace, at the end of a veth pair."""

    address = "10.9.0.2"

    def __init__(self):
        prepare = "mount -t sysfs sysfs /sys && ip link set lo up && echo && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", prepare],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline()
        self.launcher = ["nsenter", "--net", "--mount", "--wd", "--target", str(self.holder.pid)]
        self.ip(f"link add wire type veth peer name wire netns {self.holder.pid}")
        for launcher, address in ((), "10.9.0.1"), (self.launcher, self.address):
            self.ip(f"address add {address}/24 dev wire", launcher)
            self.ip("link set wire up", launcher)
        while Path("/sys/class/net/wire/operstate").read_text() != "up\n":
            time.sleep(0.05)

    @staticmethod
    def ip(arguments, launcher=()):
        subprocess.run([*launcher, "ip", *arguments.split()], check=True)

    def drop_packets(self):
        for launcher, address in ((), self.address), (self.launcher, "10.9.0.1"):
            self.ip(f"neighbour replace {address} lladdr 02:00:00:00:00:01 dev wire", launcher)

    def close(self):
        self.ip("link delete wire")
        self.holder.communicate()


@pytest.fixture
def far_host():
    interfaces = {path.name for path in Path("/sys/class/net").iterdir()}
    assert interfaces == {"lo"}, "run this in a network namespace of its own, with its own sysfs"
    host = FarHost()
    yield host
    host.close()


@pytest.fixture(autouse=True)
def facade_is_in_use():
    from nixl._api import nixl_agent

    assert nixl_agent.__module__.startswith("gpuyard.")
