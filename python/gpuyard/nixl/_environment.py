"""What the facade takes from the environment, and what it says of the settings that it drops."""

from __future__ import annotations

import functools
import logging
import math
import os
from typing import Any

from .._errors import InputError
from .logging import get_logger

# NIXL has no variables for these files, so the facade takes Dynamo's, and then etcdctl's.
_ETCD_TLS = {
    "ca_file": ("ETCD_AUTH_CA", "ETCDCTL_CACERT"),
    "certificate_file": ("ETCD_AUTH_CLIENT_CERT", "ETCDCTL_CERT"),
    "key_file": ("ETCD_AUTH_CLIENT_KEY", "ETCDCTL_KEY"),
}


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise InputError(f"{variable} is {text!r}, which is not a positive number of seconds")
    return seconds


def agent_options() -> dict[str, Any]:
    """NIXL has no timeouts, so the facade's end only a transfer that makes no progress."""
    return {
        "connect_timeout": _seconds("GPUYARD_TRANSFER_CONNECT_TIMEOUT", 10),
        "request_timeout": _seconds("GPUYARD_TRANSFER_TIMEOUT", 60),
        "timeout_counts_stalls": True,
        "log_routes": get_logger("gpuyard").isEnabledFor(logging.INFO),
    }


def etcd_endpoints() -> list[str]:
    return os.environ.get("NIXL_ETCD_ENDPOINTS", "").replace(";", ",").replace(",", " ").split()


def etcd_tls_files() -> dict[str, Any]:
    return {
        option: next(filter(None, map(os.environ.get, names)), "")
        for option, names in _ETCD_TLS.items()
    }


@functools.cache
def _warn_of_exporter(variables: tuple[str, ...]) -> None:
    get_logger("gpuyard").warning(
        "gpuyard has no telemetry exporter, and ignores %s; get_xfer_telemetry() still works",
        ", ".join(variables),
    )


def warn_of_ignored_variables() -> None:
    """Each agent calls this as it starts, and a process logs the warning once."""
    dropped = sorted(
        name
        for name, value in os.environ.items()
        if value and name.startswith("NIXL_TELEMETRY_") and name != "NIXL_TELEMETRY_ENABLE"
    )
    if dropped:
        _warn_of_exporter(tuple(dropped))
