"""Times the calls of an engine's step loop while a peer on another host is sick.

The other host is a network namespace at the end of a veth pair. Exits with 1 if a call took longer
than the limit.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from nixl._api import nixl_agent

LIMIT_SECONDS = 0.05
PAGE_BYTES, PAGES = 16384, 1024
FAULTS = ("frozen before the first transfer", "frozen", "dropping packets", "dead")


def ip(arguments: str, *launcher: str) -> None:
    subprocess.run([*launcher, "ip", *arguments.split()], check=True)


def make_end(name: str) -> tuple[Any, Any]:
    agent, cache = nixl_agent(name), np.ones(PAGE_BYTES * PAGES, np.uint8)
    agent.register_memory([(cache.ctypes.data, cache.nbytes, 0, "")], "DRAM")
    return agent, cache


def serve() -> None:
    print(flush=True)
    sys.stdin.readline()
    agent, cache = make_end("prefill")
    print(agent.get_agent_metadata().hex(), cache.ctypes.data, flush=True)
    sys.stdin.read()


def longest_calls(prefill: subprocess.Popen[str], fault: str) -> dict[str, float]:
    assert prefill.stdout is not None
    metadata, start = prefill.stdout.readline().split()
    agent, cache = make_end("decode")
    longest: dict[str, float] = {}

    def timed(call: Callable[..., Any], *arguments: object) -> Any:
        started = time.perf_counter()
        try:
            return call(*arguments)
        finally:
            seconds = time.perf_counter() - started
            longest[call.__name__] = max(seconds, longest.get(call.__name__, 0))

    def freeze() -> None:
        prefill.send_signal(signal.SIGSTOP)
        os.waitpid(prefill.pid, os.WUNTRACED)

    if fault == FAULTS[0]:
        freeze()
    timed(agent.add_remote_agent, bytes.fromhex(metadata))
    ours, theirs = (
        timed(
            agent.prep_xfer_dlist, name, np.array([[at, PAGE_BYTES, 0, PAGE_BYTES, PAGES]]), "DRAM"
        )
        for name, at in (("", cache.ctypes.data), ("prefill", int(start)))
    )
    pages = np.arange(0, PAGES, 2)
    if fault != FAULTS[0]:
        handle = agent.make_prepped_xfer("READ", ours, pages, theirs, pages)
        state = agent.transfer(handle)
        while state == "PROC":
            state = agent.check_xfer_state(handle)
    if fault == "frozen":
        freeze()
    elif fault == "dropping packets":
        ip("neighbour replace 10.9.0.2 lladdr 02:00:00:00:00:01 dev wire")
    elif fault == "dead":
        prefill.kill()
    for operation in ("WRITE", "READ") * 10:
        with contextlib.suppress(Exception):  # a failure is an answer too
            timed(agent.send_notif, "prefill", b"heartbeat")
        with contextlib.suppress(Exception):
            handle = timed(agent.make_prepped_xfer, operation, ours, pages, theirs, pages, b"done")
            timed(agent.transfer, handle)
            time.sleep(0.01)
            timed(agent.check_xfer_state, handle)
            timed(agent.release_xfer_handle, handle)
        timed(agent.get_new_notifs)
    timed(agent.remove_remote_agent, "prefill")
    return longest


def holds(transport: str, fault: str) -> bool:
    os.environ["GPUYARD_TRANSPORTS"] = transport
    prepare = 'mount -t sysfs sysfs /sys && ip link set lo up && exec "$@"'
    command = ["unshare", "--net", "--mount", "sh", "-c", prepare, "-", sys.executable, __file__]
    with subprocess.Popen([*command, "serve"], stdin=-1, stdout=-1, text=True) as prefill:
        assert prefill.stdin is not None and prefill.stdout is not None
        try:
            prefill.stdout.readline()
            ip(f"link add wire type veth peer name wire netns {prefill.pid}")
            for number, launcher in (1, ()), (2, ("nsenter", f"--net=/proc/{prefill.pid}/ns/net")):
                ip(f"address add 10.9.0.{number}/24 dev wire", *launcher)
                ip("link set wire up", *launcher)
            time.sleep(1.1)  # UCX takes only an interface that the kernel reports as running
            print(file=prefill.stdin, flush=True)
            longest = longest_calls(prefill, fault)
        finally:
            subprocess.run(["ip", "link", "delete", "wire"], stderr=subprocess.DEVNULL)
            prefill.kill()
    call = max(longest, key=longest.__getitem__)
    verdict = "" if longest[call] <= LIMIT_SECONDS else ": MISSED"
    print(
        f"{transport}, peer {fault}: the longest call is {call}, {longest[call] * 1e3:.1f} ms, "
        f"limit {LIMIT_SECONDS * 1e3:.0f}{verdict}",
        flush=True,
    )
    return not verdict


if __name__ == "__main__":
    os.environ.update(NIXL_LOG_LEVEL="WARN", UCX_LOG_LEVEL="fatal")
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        met = [holds(transport, fault) for transport in ("tcp", "ucx") for fault in FAULTS]
        sys.exit(0 if all(met) else 1)
