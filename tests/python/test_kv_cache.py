"""Scattered pages of VRAM between processes, on the doubles of old and new drivers."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

DRIVERS = {
    "CUDA 13": ("cuda", 13000),
    "CUDA 12.8": ("cuda", 12080),
    "CUDA 12.4": ("cuda", 12040),
    "CUDA 10.2": ("cuda", 10020),
    "ROCm 6.3": ("hip", 60342134),
    "ROCm 7.1": ("hip", 70125424),
    "ROCm 7.12": ("hip", 71260610),
}


class End:
    def __init__(self, driver, log, variables, **cache):
        api, version = DRIVERS[driver]
        doubles = json.loads(os.environ["GPUYARD_GPU_DOUBLES"]) | {f"{api}_version": version}
        self.log = log
        with open(log, "w") as errors:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    Path(__file__).with_name("vram_end.py"),
                    json.dumps(cache | {"api": api}),
                ],
                env=os.environ | {"GPUYARD_GPU_DOUBLES": json.dumps(doubles)} | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def __call__(self, method, *arguments):
        print(f"cache.{method}(*{arguments!r})", file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("> "):
                return json.loads(line[2:])
            with open(self.log, "a") as log:
                log.write(line)
        raise AssertionError(self.log.read_text())


@pytest.fixture
def pair(tmp_path):
    ends = []

    def start(driver, variables=None, memory="plain", **cache):
        for name, gpu, label in ("decode", 0, 9), ("prefill", 1, 0):
            log = tmp_path / name
            ends.append(
                End(
                    driver,
                    log,
                    variables or {},
                    name=name,
                    gpu=gpu,
                    label=label,
                    memory=memory,
                    **cache,
                )
            )
        for seed, end in enumerate(ends):
            end("scramble", seed)
        ends[0]("meet", *ends[1]("card"))
        return ends

    yield start
    for end in ends:
        end.process.kill()
        end.process.wait()


def move_half(decode, prefill, operation):
    """Moves every other page, checks all of both caches, and returns the route."""
    ours, theirs = decode("sums"), prefill("sums")
    here, there = list(range(0, len(ours), 2)), list(range(len(ours) - 1, 0, -2))
    if operation == "WRITE":
        here, there = there, here
    route = decode("move", operation, here, there)
    for near, far in zip(here, there):
        ours[near] = theirs[far] = ours[near] if operation == "WRITE" else theirs[far]
    assert (decode("sums"), prefill("sums")) == (ours, theirs)
    return route


@pytest.mark.parametrize(
    "driver, transport, page_bytes, uses_kernel",
    [
        ("CUDA 13", "ipc", 4096, False),
        ("CUDA 13", "tcp", 16384, False),
        ("CUDA 12.8", "ipc", 256, False),
        ("CUDA 12.4", "ipc", 256, True),
        ("ROCm 6.3", "ipc", 4096, True),
        ("ROCm 6.3", "tcp", 4096, True),
        ("ROCm 7.1", "tcp", 256, False),
    ],
)
def test_4096_pages_take_8_calls_at_most(
    pair, driver, transport, page_bytes, uses_kernel, tmp_path
):
    (tmp_path / "lib").mkdir()  # NVRTC must be of the driver's major version
    (tmp_path / "lib/libnvrtc.so.12").symlink_to(
        Path(os.environ["CUDA_HOME"], "lib/libnvrtc.so.13")
    )
    ends = pair(
        driver,
        {"GPUYARD_TRANSPORTS": transport, "CUDA_HOME": str(tmp_path)},
        pages=8192,
        page_bytes=page_bytes,
        layers=16,
    )
    for operation in "READ", "WRITE":
        before = sum(end("counter", "copy calls") for end in ends)
        assert move_half(*ends, operation)[:2] == [transport, transport != "ipc"]
        assert 1 <= sum(end("counter", "copy calls") for end in ends) - before <= 8
    assert (ends[0]("counter", "launches") > 0) == uses_kernel


def test_without_a_batched_copy_or_a_compiler_each_page_is_copied_and_the_log_says_so(
    pair, tmp_path
):
    doubles = json.loads(os.environ["GPUYARD_GPU_DOUBLES"]) | {"compiler_fails": 1}
    broken = {"XDG_CACHE_HOME": str(tmp_path), "GPUYARD_GPU_DOUBLES": json.dumps(doubles)}
    ends = pair("ROCm 6.3", broken, pages=64, page_bytes=256)
    assert move_half(*ends, "READ")[0] == "ipc"
    assert ends[0]("counter", "copy calls") == 32
    assert "a driver call for each descriptor" in ends[0].log.read_text()


@pytest.mark.parametrize(
    "driver, memory",
    [
        ("CUDA 13", "virtual"),
        ("CUDA 13", "fabric"),
        ("ROCm 6.3", "virtual"),
        ("ROCm 7.1", "virtual"),
        ("ROCm 7.12", "virtual"),
    ],
)
def test_virtual_memory_is_mapped_and_let_go(pair, driver, memory):
    decode, prefill = pair(driver, memory=memory, pages=256, page_bytes=48 << 10, layers=2)
    chunks = 194  # the counter is higher while the keys are being exported in the background
    for operation in "READ", "WRITE":
        assert move_half(decode, prefill, operation)[:2] == ["ipc", False]
    assert (prefill("counter", "chunks"), decode("counter", "chunks")) == (chunks, chunks)
    assert decode("counter", "mappings") == 2 * chunks
    prefill.process.kill()
    end = time.monotonic() + 30
    while decode("counter", "mappings") != chunks:
        assert time.monotonic() < end
        time.sleep(0.01)


@pytest.mark.parametrize(
    "driver, memory, reason",
    [("CUDA 13", "unshareable", "shareable handle type"), ("CUDA 10.2", "virtual", "cannot share")],
)
def test_virtual_memory_that_cannot_be_exported_is_staged(pair, driver, memory, reason):
    _, staged, why = move_half(*pair(driver, memory=memory, pages=16, page_bytes=4096), "READ")
    assert staged
    assert reason in why
