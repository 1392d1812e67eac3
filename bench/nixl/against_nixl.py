"""Times the facade beside the real NIXL. Both run contender.py, in alternating rounds."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# For each path and shape, how many times as fast as NIXL gpuyard must be.
TARGETS: dict[str, dict[str, float]] = {
    "host": {"16384x4": 3.5, "1024x16": 2, "1x4": 1.2, "1x65536": 1.2},
    "tcp": {"16384x4": 6, "1024x16": 2, "1x4": 1.8, "1x65536": 1},
    "allocated": {"16384x4": 5},
    "file": {"16384x4": 1, "1024x16": 1, "32x1024": 1},
}
IMPORT_SECONDS = 0.1
ON_TCP = {
    "GPUYARD_TRANSPORTS": "tcp",
    "UCX_TLS": "tcp",
    "UCX_TCP_TX_SEG_SIZE": "256k",  # NIXL's reads are four times as fast with these
    "UCX_TCP_RX_SEG_SIZE": "256k",
}


def one_round(python: str, path: str, variables: dict[str, str]) -> dict[str, float]:
    output = subprocess.check_output(
        [python, Path(__file__).with_name("contender.py"), path, *TARGETS[path]],
        env={**os.environ, **(ON_TCP if path == "tcp" else {}), **variables},
        text=True,
    )
    seconds: dict[str, float] = json.loads(output.splitlines()[-1])
    return seconds


def compare(nixl_python: str, path: str, rounds: int) -> bool:
    theirs, ours = [], []
    for _ in range(rounds):
        theirs.append(one_round(nixl_python, path, {"PYTHONPATH": ""}))
        ours.append(one_round(sys.executable, path, {"NIXL_LOG_LEVEL": "WARN"}))
    met = True
    for case in ours[0]:
        nixl, gpuyard = (statistics.median(r[case] for r in side) for side in (theirs, ours))
        target = TARGETS[path][case.split()[0]]
        holds = nixl / gpuyard >= target
        met &= holds
        print(
            f"{path:10}{case:15} NIXL {nixl * 1e6:9.1f} us   gpuyard {gpuyard * 1e6:8.1f} us  "
            f"{nixl / gpuyard:5.2f}, target {target:g}{'' if holds else ': MISSED'}",
            flush=True,
        )
    return met


def import_is_quick(module: str) -> bool:
    """With byte code cached, as pip leaves it, whatever the environment says."""
    program = f"from time import monotonic as m; t = m(); import {module}; print(m() - t)"
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", program]
        runs = (float(subprocess.check_output(command, env=variables)) for _ in range(7))
        seconds = statistics.median(runs)
    print(f"import {module}: {seconds * 1e3:.0f} ms, target {IMPORT_SECONDS * 1e3:.0f}")
    return seconds < IMPORT_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nixl_python", help="the interpreter that has the real NIXL")
    parser.add_argument("paths", nargs="*", help=f"of {', '.join(TARGETS)} and step-loop")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_intermixed_args()
    paths = given.paths or [*TARGETS, "step-loop"]
    met = [compare(given.nixl_python, path, given.rounds) for path in paths if path != "step-loop"]
    if "step-loop" in paths:
        met.append(subprocess.call([sys.executable, Path(__file__).with_name("step_loop.py")]) == 0)
    met += [import_is_quick(module) for module in ("gpuyard", "gpuyard.nixl")]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
