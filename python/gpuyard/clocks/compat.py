"""TensorRT-LLM's GPUClockLock, for AMD and NVIDIA alike: change the import and nothing else."""

from __future__ import annotations

import datetime
import os
import platform
import re
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._errors import Error, InputError
from ._lock import ClockLock, InvalidRun, Locking, OnInvalid, Sample

__all__ = [
    "GPUClockLock",
    "GPUClockLockFailFastError",
    "GPUState",
    "InvalidGPUMonitoringResultError",
]

_PCI_VENDORS = {"amd": 0x1002, "nvidia": 0x10DE}


class InvalidGPUMonitoringResultError(InvalidRun):
    """A GPU throttled or left its clock."""


class GPUClockLockFailFastError(Error):
    """The clocks could not be locked. None has been left changed."""


@dataclass
class GPUState:
    """One GPU at one moment. What it does not report is None."""

    gpu_id: int | str
    gpu_clock__MHz: float | None
    memory_clock__MHz: float | None
    graphics_clock__MHz: float | None
    gpu_utilization__pct: float | None
    memory_utilization__pct: float | None
    encoder_utilization__pct: float | None
    decoder_utilization__pct: float | None
    gpu_temperature__C: float | None
    memory_temperature__C: float | None
    fan_speed__pct: float | None
    perf_state: int | str | None
    power_draw__W: float | None
    process_num: int | None
    timestamp: datetime.datetime


def _state(name: str, sample: Sample, started: float) -> GPUState:
    level = sample["performance_state"]
    temperature = sample["temperature_c"]
    return GPUState(
        gpu_id=int(name) if name.isdecimal() else name,
        gpu_clock__MHz=sample["core_mhz"],
        memory_clock__MHz=sample["memory_mhz"],
        graphics_clock__MHz=sample["core_mhz"],
        gpu_utilization__pct=sample["activity_percent"],
        memory_utilization__pct=sample["memory_activity_percent"],
        encoder_utilization__pct=sample["encoder_percent"],
        decoder_utilization__pct=sample["decoder_percent"],
        gpu_temperature__C=sample["hotspot_temperature_c"] if temperature is None else temperature,
        memory_temperature__C=sample["memory_temperature_c"],
        fan_speed__pct=sample["fan_percent"],
        perf_state=int(level[1:]) if level and level[1:].isdecimal() else level,
        power_draw__W=sample["power_w"],
        process_num=sample["process_count"],
        timestamp=datetime.datetime.fromtimestamp(started + sample["seconds"]),
    )


def _cpu_mhz(name: str) -> float | None:
    try:
        with open(f"/sys/devices/system/cpu/cpu0/cpufreq/scaling_{name}_freq") as file:
            return int(file.read()) / 1000
    except (OSError, ValueError):
        return None


class GPUClockLock:
    """Enter it once for each test. `gpu_id` is indices or UUIDs, with commas.

    The target is the base clock, since a GPU cannot hold its highest under load.
    `enable_clock_locking=False` means `lock="never"`.
    """

    def __init__(
        self,
        gpu_id: str,
        interval_ms: float,
        enable_clock_locking: bool = True,
        *,
        lock: Locking = "always",
        on_invalid: OnInvalid = "warn",
        target: int | str = "base",
        root: str | os.PathLike[str] = "/",
    ) -> None:
        self._gpu_id = gpu_id
        arguments: dict[str, Any] = {
            "lock": lock if enable_clock_locking else "never",
            "on_invalid": on_invalid,
            "interval": interval_ms / 1000,
            "history": 100_000,
            "root": root,
        }
        self._clocks = ClockLock(None, target, **arguments)
        # A suite makes its one lock on machines without GPUs too.
        if self._clocks.host["gpu_count"] > 0:
            self._clocks = ClockLock(gpu_id, target, **arguments)

    def __enter__(self) -> GPUClockLock:
        try:
            self._clocks.__enter__()
        except InputError:
            raise
        except Error as error:
            raise GPUClockLockFailFastError(str(error)) from error
        return self

    def __exit__(self, failure: object = None, *_: object) -> None:
        self.teardown()
        if failure is None:
            self.validate_gpu_monitoring_data()

    def start_monitor(self) -> None:
        """Forgets earlier samples, and starts sampling. Locks nothing."""
        self._clocks._stop_watching()
        self._clocks._start_watching()

    def stop_monitor(self) -> None:
        self._clocks._stop_watching()

    def teardown(self) -> None:
        """Stops sampling and puts the clocks back. The lock can be entered again."""
        self._clocks.release()

    def get_state_data(self) -> list[GPUState]:
        """A copy of the samples of this run so far, or of the last, in the order of time."""
        names = [name.strip() for name in str(self._gpu_id).split(",")]
        states = [
            _state(name, sample, self._clocks.started or 0)
            for name, samples in zip(names, self._clocks.samples)
            for sample in samples
        ]
        return sorted(states, key=lambda state: state.timestamp)

    def validate_gpu_monitoring_data(
        self, deviation_perc: float = 0.07, num_entries: int = 3
    ) -> None:
        """Warns or raises if a busy GPU throttled, or strayed that far for so many samples."""
        rules = {"tolerance": deviation_perc, "in_a_row": num_entries}
        result = self._clocks.result
        if result is not None and rules.items() <= self._clocks._options.items():
            reasons = result.reasons if result.validity == "invalid" else []
        else:
            reasons = [why for gpu in self._watched() for why in _native.faults_under(gpu, rules)]
        if reasons:
            self._clocks._report(reasons, InvalidGPUMonitoringResultError)

    def _watched(self) -> list[dict[str, Any]]:
        clocks = self._clocks
        if clocks.result is not None:
            return clocks.result.gpus
        locks = {lock["pci"]: lock for lock in clocks.locks} if clocks._lock else {}
        return [
            {"pci": gpu["pci"], "lock": locks.get(gpu["pci"]), "samples": samples}
            for gpu, samples in zip(clocks.host["gpus"], clocks.samples)
        ]

    def get_target_gpu_clocks(self) -> tuple[int | None, int | None] | None:
        """The first GPU's core and memory clocks under the latest lock. None before that."""
        for lock in self._clocks.locks:
            return lock["core_mhz"], lock["memory_mhz"]
        return None

    def get_gpu_id(self) -> str:
        return self._gpu_id

    def get_driver_version(self) -> str | None:
        version: str | None = self._first_gpu().get("driver_version")
        return version

    def get_device_count(self) -> int:
        return int(self._clocks.host["gpu_count"])

    def get_ip_address(self) -> str:
        return str(self._clocks.host["address"] or "127.0.0.1")

    def get_os_properties(self) -> dict[str, str]:
        return {
            "os_name": os.name,
            "platform": platform.system(),
            "platform_version": platform.version(),
        }

    def get_cpu_properties(self) -> dict[str, Any]:
        mhz = {"current": _cpu_mhz("cur"), "min": _cpu_mhz("min"), "max": _cpu_mhz("max")}
        return {"cpu_count": os.cpu_count(), "cpu_freq": mhz}

    def get_gpu_properties(self) -> dict[str, Any]:
        """The id is the device's above the vendor's, as NVML packs them."""
        gpu = self._first_gpu()
        device = gpu.get("device_id")
        return {
            "device_product_name": self._product_name(),
            "device_subtype": self.get_device_subtype(),
            "pci_device_id": device and device << 16 | _PCI_VENDORS[gpu["vendor"]],
        }

    def get_device_subtype(self) -> str | None:
        name = self._product_name()
        return name and re.sub("[ -]", "_", name)

    def _product_name(self) -> str | None:
        """Recorded results are keyed by the name without "NVIDIA"."""
        name: str | None = self._first_gpu().get("name")
        return name and name.removeprefix("NVIDIA ")

    def _first_gpu(self) -> dict[str, Any]:
        return next(iter(self._clocks.host["gpus"]), {})
