"""Times whichever `nixl` this interpreter has: contender.py PATH COUNTxKIB...

Blocks lie at random in pools of 128 MiB, one request is in flight, and what was written is read
back and compared. Prints the median seconds of each case as JSON.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
from nixl._api import nixl_agent, nixl_agent_config
from numpy.typing import NDArray

POOL_BYTES = 128 << 20
Pool = NDArray[np.uint8]


def make_end(name: str, path: str) -> tuple[Any, Pool]:
    # An initiator polls, so a progress thread would only take a core from the target.
    config = nixl_agent_config(name == "target", backends=["POSIX" if path == "file" else "UCX"])
    agent = nixl_agent(name, config)
    if path == "allocated" and hasattr(agent, "native"):
        pool = np.frombuffer(agent.native.allocate(POOL_BYTES).memory, np.uint8)
    else:
        pool = np.empty(POOL_BYTES, np.uint8)
        agent.register_memory([(pool.ctypes.data, POOL_BYTES, 0, "")], "DRAM")
    pool.fill(1)
    return agent, pool


def timed(agent: Any, request: Any) -> float:
    start = time.perf_counter()
    state = agent.transfer(request)
    while state == "PROC":
        state = agent.check_xfer_state(request)
    return time.perf_counter() - start


def median_seconds(agent: Any, request: Any) -> float:
    times, end = [timed(agent, request) for _ in range(4)][1:], time.monotonic() + 0.2
    while time.monotonic() < end:
        times.append(timed(agent, request))
    return statistics.median(times)


def measure(agent: Any, pool: Pool, remote: tuple[str, str, int, int]) -> dict[str, float]:
    peer, memory, start, device = remote
    random = np.random.default_rng(1)
    seconds = {}
    for shape in sys.argv[2:]:
        count, size = int(shape.split("x")[0]), int(shape.split("x")[1]) << 10
        blocks = pool.reshape(-1, size)
        here, there = (random.choice(len(blocks), count, replace=False).tolist() for _ in "ab")
        sides = (
            agent.get_xfer_descs([(pool.ctypes.data + i * size, size, 0) for i in here], "DRAM"),
            agent.get_xfer_descs([(start + i * size, size, device) for i in there], memory),
        )
        sent = random.integers(256, size=(count, size), dtype=np.uint8)
        for operation, before in ("WRITE", sent), ("READ", 0):
            blocks[here] = before
            request = agent.initialize_xfer(operation, *sides, peer)
            seconds[f"{shape} {operation}"] = median_seconds(agent, request)
            agent.release_xfer_handle(request)
        if not np.array_equal(blocks[here], sent):
            sys.exit(f"wrong bytes after {shape}")
    return seconds


def with_file() -> dict[str, float]:
    agent, pool = make_end("initiator", "file")
    with tempfile.TemporaryFile() as file:
        file.write(pool.data)
        file.flush()
        os.fsync(file.fileno())
        agent.register_memory([(0, POOL_BYTES, file.fileno(), "")], "FILE")
        return measure(agent, pool, ("initiator", "FILE", 0, file.fileno()))


def with_target(path: str) -> dict[str, float]:
    agent, pool = make_end("initiator", path)
    command = [sys.executable, __file__, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdout is not None
        _, metadata, start = next(line for line in target.stdout if line.startswith(b"at ")).split()
        agent.add_remote_agent(bytes.fromhex(metadata.decode()))
        return measure(agent, pool, ("target", "DRAM", int(start), 0))


def serve(path: str) -> None:
    agent, pool = make_end("target", path)
    print("at", agent.get_agent_metadata().hex(), pool.ctypes.data, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    if not sys.argv[2:]:
        serve(sys.argv[1])
    print(
        json.dumps(with_file() if sys.argv[1] == "file" else with_target(sys.argv[1])), flush=True
    )
    os._exit(0)  # the real one may crash as it exits
