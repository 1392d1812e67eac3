"""NIXL's back ends, as names for kinds of memory. The library picks the transport."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ..transfer import Agent, Bucket
from ._lists import Row
from ._types import (
    nixl_errors,
    nixl_mem_t,
    nixlInvalidParamError,
    nixlNotFoundError,
    nixlNotSupportedError,
)

PLUGINS = {
    "OBJ": (nixl_mem_t.DRAM_SEG, nixl_mem_t.OBJ_SEG),
    "POSIX": (nixl_mem_t.FILE_SEG, nixl_mem_t.DRAM_SEG, nixl_mem_t.VRAM_SEG),
    "UCX": (nixl_mem_t.DRAM_SEG, nixl_mem_t.VRAM_SEG),
}

_STAND_INS = {
    **dict.fromkeys(("LIBFABRIC", "Mooncake", "UCCL", "GPUNETIO", "UCX_MO"), "UCX"),
    **dict.fromkeys(("GDS", "GDS_MT", "HF3FS", "GUSLI"), "POSIX"),
    **dict.fromkeys(("AZURE_BLOB", "INFINIA"), "OBJ"),
}


# These are NIXL's names and defaults, which callers read, change and pass back.
DEFAULT_PARAMETERS: dict[str, dict[str, str]] = {
    "OBJ": {},
    "POSIX": {
        "ios_pool_size": "65536",
        "kernel_queue_size": "256",
        "use_aio": "false",
        "use_posix_aio": "false",
        "use_uring": "false",
    },
    "UCX": {"num_workers": "1", "ucx_devices": "", "ucx_error_handling_mode": "peer"},
}


def refuse_if_unsupported(plugin: str) -> None:
    if plugin in _STAND_INS:
        raise nixlNotSupportedError(f"gpuyard has no {plugin} back end; use {_STAND_INS[plugin]}")


def memories_of(plugin: str) -> list[str]:
    refuse_if_unsupported(plugin)
    if plugin not in PLUGINS:
        raise nixlNotFoundError(f"{plugin!r} is not a back end; choose from {', '.join(PLUGINS)}")
    return [memory.name for memory in PLUGINS[plugin]]


def _bucket(parameters: Mapping[str, str]) -> Bucket:
    endpoint = parameters.get("endpoint_override", "")
    if endpoint and "://" not in endpoint:
        endpoint = f"{parameters.get('scheme', 'https')}://{endpoint}"
    virtual = parameters.get("use_virtual_addressing")
    with nixl_errors():
        return Bucket(
            parameters.get("bucket", ""),
            endpoint=endpoint,
            region=parameters.get("region", ""),
            access_key=parameters.get("access_key", ""),
            secret_key=parameters.get("secret_key", ""),
            session_token=parameters.get("session_token", ""),
            ca_file=parameters.get("ca_bundle", ""),
            virtual_addressing=None if virtual is None else virtual == "true",
        )


def object_key(row: Row) -> bytes:
    return bytes(row[3]) or str(row[2]).encode()


class Backends:
    """Those that an agent has created. A handle is a place in PLUGINS, from 1."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.parameters: dict[str, dict[str, str]] = {}
        self._bucket: Bucket | None = None

    def create(self, plugin: str, parameters: Mapping[str, str]) -> int:
        memories_of(plugin)
        if not all(isinstance(text, str) for pair in parameters.items() for text in pair):
            raise TypeError("a back end's parameters are strings")
        if plugin in self.parameters:
            raise nixlInvalidParamError(f"the agent has a {plugin} back end already")
        if plugin == "UCX":
            devices = parameters.get("device_list") or parameters.get("ucx_devices", "")
            with nixl_errors():
                self._agent.open_network(
                    devices.replace(",", " ").split(), parameters.get("engine_config", "")
                )
        self.parameters[plugin] = dict(parameters)
        return self.handle_of(plugin)

    @property
    def bucket(self) -> Bucket:
        if self._bucket is None:
            self._bucket = _bucket(self.parameters["OBJ"])
        return self._bucket

    @staticmethod
    def handle_of(plugin: str) -> int:
        return list(PLUGINS).index(plugin) + 1

    def name_of(self, handle: int) -> str:
        for plugin in self.parameters:
            if self.handle_of(plugin) == handle:
                return plugin
        raise nixlInvalidParamError(f"{handle} is not the handle of a back end of this agent")

    def serving(self, memories: Iterable[nixl_mem_t], handles: Iterable[int]) -> str | None:
        """The back end among `handles`, or among all, that takes these kinds of memory."""
        allowed = [self.name_of(handle) for handle in handles] or self.parameters
        kinds = set(memories)
        # Between two buffers of host memory, the storage back ends have nothing to do.
        ranked = (name for name in reversed(PLUGINS) if name in allowed)
        return next((name for name in ranked if kinds.issubset(PLUGINS[name])), None)

    def query(self, handle: int, rows: Iterable[Row]) -> list[dict[str, str] | None]:
        plugin = self.name_of(handle)
        if plugin == "POSIX":
            return [_file_facts(row[3]) for row in rows]
        if plugin != "OBJ":
            raise nixlNotSupportedError("only files and objects can be queried")
        with nixl_errors():
            sizes = self.bucket.sizes_of(map(object_key, rows))
        return [None if size is None else {"size": str(size)} for size in sizes]


def _file_facts(path: bytes) -> dict[str, str] | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return {
        "mode": str(found.st_mode),
        "mtime": str(int(found.st_mtime)),
        "size": str(found.st_size),
    }
