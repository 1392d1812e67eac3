"""The facade under an engine's step loop, with peers that are frozen, dead or out of reach."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from gpuyard import nixl

PAGE = 16384
PAGES = 1024

PREFILL = f"""
import os, pickle, sys
import numpy as np
from gpuyard import nixl
agent, data = nixl.nixl_agent("prefill"), np.full({PAGES * PAGE}, 7, np.uint8)
agent.register_memory([(data.ctypes.data, data.nbytes, 0, "")], "DRAM")
sys.stdout.buffer.write(pickle.dumps((agent.get_agent_metadata(), data.ctypes.data)))
sys.stdout.flush()
sys.stdin.read()
"""


class Pair:
    """A decoder in this process, and a prefill in another."""

    def __init__(self, process):
        self.process = process
        self.metadata, self.remote = pickle.load(process.stdout)
        self.agent, self.data = nixl.nixl_agent("decode"), np.zeros(PAGES * PAGE, np.uint8)
        self.agent.register_memory([(self.data.ctypes.data, self.data.nbytes, 0, "")], "DRAM")

    def meet(self):
        self.agent.add_remote_agent(self.metadata)
        self.ours, self.theirs = (
            self.agent.prep_xfer_dlist(name, np.uint64([[start, PAGE, 0, PAGE, PAGES]]), "DRAM")
            for name, start in (("", self.data.ctypes.data), ("prefill", self.remote))
        )

    def post(self, operation, pages=(0,), note=b""):
        handle = self.agent.make_prepped_xfer(operation, self.ours, pages, self.theirs, pages, note)
        self.agent.transfer(handle)
        return handle

    def finish(self, handle):
        while self.agent.check_xfer_state(handle) == "PROC":
            time.sleep(0.001)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture
def start(monkeypatch):
    with contextlib.ExitStack() as stack:

        def pair(transport, **variables):
            for name, value in dict(variables, GPUYARD_TRANSPORTS=transport, UCX_TLS="tcp").items():
                monkeypatch.setenv(name, value)
            process = subprocess.Popen([sys.executable, "-c", PREFILL], stdin=-1, stdout=-1)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Pair(process)

        yield pair


@contextlib.contextmanager
def without_waiting():
    """A call that waited for the peer would take 5 or 10 s. bench_nixl holds each to 50 ms."""
    started = time.monotonic()
    yield
    assert time.monotonic() - started < 3


@pytest.mark.parametrize("transport", ["cma", "tcp", "ucx"])
def test_no_call_waits_for_a_frozen_peer(start, transport):
    pair = start(transport)
    pair.freeze()
    with without_waiting():
        pair.meet()
        first = pair.post("READ")
        pair.agent.send_notif("prefill", b"heartbeat")
        assert pair.agent.check_xfer_state(first) == "PROC"
    pair.thaw()
    pair.finish(first)
    assert (pair.data[:PAGE] == 7).all()

    healthy = nixl.nixl_agent("healthy")
    pair.freeze()
    with without_waiting():
        pair.agent.send_notif("prefill", b"heartbeat")
        for operation in ["WRITE"] * 20 + ["READ"]:
            pair.agent.release_xfer_handle(pair.post(operation, range(PAGES), b"done"))
        pair.agent.add_remote_agent(healthy.get_agent_metadata())
        pair.agent.send_notif("healthy", b"goodbye")
        pair.agent.remove_remote_agent("healthy")
        pair.agent.remove_remote_agent("prefill")
    assert healthy.native.notifications(30) == [("decode", b"goodbye")]


def test_the_limits_can_be_set_and_a_known_failure_is_raised_at_once(start, monkeypatch):
    pair = start("tcp", GPUYARD_TRANSFER_CONNECT_TIMEOUT="0.5", GPUYARD_TRANSFER_TIMEOUT=" 1 ")
    pair.freeze()
    pair.meet()
    with pytest.raises(nixl.nixlRemoteDisconnectError, match="cannot reach"):
        pair.finish(pair.post("READ"))
    with without_waiting():
        for _ in range(50):
            with pytest.raises(nixl.nixlRemoteDisconnectError):
                pair.agent.send_notif("prefill", b"heartbeat")
    pair.thaw()
    while not pair.agent.native.find_peer("prefill").connected:
        time.sleep(0.01)
    pair.finish(pair.post("READ"))
    pair.freeze()
    with pytest.raises(nixl.nixlBackendError, match="made no progress for 1 s"):
        pair.finish(pair.post("READ"))

    for bad in ("0", "nan", "1m"):
        monkeypatch.setenv("GPUYARD_TRANSFER_TIMEOUT", bad)
        with pytest.raises(nixl.nixlInvalidParamError, match="GPUYARD_TRANSFER_TIMEOUT is"):
            nixl.nixl_agent("other")


def test_a_write_that_may_still_land_is_no_disconnection(start):
    pair = start("ucx")
    pair.meet()
    pair.finish(pair.post("WRITE"))
    pair.freeze()
    write = pair.post("WRITE", [2])
    pair.agent.release_xfer_handle(pair.post("READ", [3]))  # UCX can only close the endpoint
    with pytest.raises(nixl.nixlBackendError, match="may still land"):
        pair.finish(write)


def test_a_dead_peer_is_a_disconnection_and_its_route_was_logged_once(start, capfd):
    pair = start("tcp")
    for _ in range(2):
        pair.agent.remove_remote_agent("prefill")  # as Ray does for every object
        pair.meet()
        pair.finish(pair.post("WRITE"))
        pair.finish(pair.post("WRITE"))
    assert capfd.readouterr().err.count("agent 'decode' reaches 'prefill' over tcp") == 1
    pair.freeze()
    write = pair.post("WRITE")
    pair.process.kill()
    with pytest.raises(nixl.nixlRemoteDisconnectError):
        pair.finish(write)
